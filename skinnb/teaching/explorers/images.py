"""Explorers of preprocessing, segmentation and augmentation."""

from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array

from skinnb.data.images import read_working_image
from skinnb.data.synthetic import Lesion
from skinnb.errors import InputError
from skinnb.preprocessing import hair_mask
from skinnb.report import plots
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.explorer import (
    Drawing,
    Explorer,
    make_checkbox,
    make_dropdown,
    make_selection_slider,
    make_slider,
)
from skinnb.teaching.figures import BLUE, draw_image, outlined
from skinnb.teaching.snippets import format_call, make_snippet_runner

_PROFILE_FUNCTIONS = """\
from scipy import ndimage
def compute_normals(region, radius):
    edge = np.argwhere(region & ~ndimage.binary_erosion(region, border_value=1))[::5].T
    dy, dx = np.gradient(ndimage.gaussian_filter(region.astype(float), 2))
    angle = np.arctan2(-dy[*edge], -dx[*edge])
    offsets = np.arange(-radius, radius + 1)[:, None]
    return edge[0] + offsets * np.sin(angle), edge[1] + offsets * np.cos(angle)
def compute_profile(image, coordinates):
    grey_levels = sk.preprocessing.to_grey(image)
    return ndimage.map_coordinates(grey_levels, coordinates, order=0, mode='nearest').mean(1)"""


def browser(course: Course) -> Explorer:
    """Explore the images, their masks and a magnified patch."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, outline: bool, close_up: int) -> Drawing:
        figure, (image_ax, patch_ax) = get_canvas("Ii")
        title = (sample.label or sample.name).replace("_", " ")
        draw_image(image_ax, outlined(sample.image, sample.mask if outline else None), title)
        patch = sample.patch(close_up)
        draw_image(patch_ax, patch, f"Central patch, {len(patch)} x {len(patch)} pixels")
        snippet = run_snippet(sample, "chosen.mask.mean()")
        return Drawing(figure, f"The lesion covers {snippet.value:.0%} of the image.", snippet.code)

    alt = "A lesion with its outline, and a close-up of its middle."
    return Explorer(
        course, draw_frame, alt, outline=make_checkbox(True), close_up=make_slider(160, 32, 384, 32)
    )


def smoothing(course: Course) -> Explorer:
    """Explore the average filter and hair removal."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, window: int, inpaint_hair: bool) -> Drawing:
        source = "sk.preprocessing.remove_hair(chosen.image)" if inpaint_hair else "chosen.image"
        snippet = run_snippet(
            sample,
            _PROFILE_FUNCTIONS,
            "hair = sk.preprocessing.hair_mask(chosen.image)",
            "normals = {'Hair': compute_normals(hair, 12)} if hair.any() else {}",
            "normals['Border'] = compute_normals(chosen.mask, 30)",
            "before = {name: compute_profile(chosen.image, normals[name]) for name in normals}",
            f"unfiltered = {source}",
            f"smoothed = sk.preprocessing.average_filter(unfiltered, window={window})",
            "after = {name: compute_profile(smoothed, normals[name]) for name in normals}",
            "{name: (np.ptp(after[name]), np.ptp(before[name])) for name in normals}",
        )
        figure, (image_ax, hair_ax, border_ax) = get_canvas("Ipp")
        draw_image(image_ax, snippet.variables["smoothed"], f"{window} x {window} average")
        hair_ax.set(xlabel="Pixels from a hair's edge", ylabel="Mean grey level")
        border_ax.set(xlabel="Pixels from the border")
        sentences = {"Hair": "No hair was detected."}
        for name, (contrast, original_contrast) in snippet.value.items():
            ax = hair_ax if name == "Hair" else border_ax
            before, after = snippet.variables["before"][name], snippet.variables["after"][name]
            offsets = np.arange(len(after)) - len(after) // 2
            ax.plot(offsets, before, "--", color=plots.GREY, label="before")
            ax.plot(offsets, after, label="after")
            plots.add_legend_above(ax)
            sentences[name] = (
                f"{name} contrast: {contrast:.0f} grey levels ({original_contrast:.0f} before)."
            )
        return Drawing(figure, " ".join(sentences.values()), snippet.code)

    alt = "A smoothed image, and its mean intensity profiles across the hairs and the border."
    explorer = Explorer(
        course, draw_frame, alt, window=make_slider(21, 1, 61, 2), inpaint_hair=make_checkbox(False)
    )
    hair_areas = {
        case: hair_mask(read_working_image(case)[::2, ::2], width=9).sum()
        for case in course.examples
    }
    explorer.image_menu.value = max(hair_areas, key=hair_areas.__getitem__)
    return explorer


def lesion_builder(course: Course) -> Explorer:
    """Explore the parameters of a synthetic lesion."""
    defaults, run_snippet = asdict(Lesion()), make_snippet_runner(course)

    def draw_frame(sample: Sample, **controls: Any) -> Drawing:
        figure, (synthetic_ax, target_ax) = get_canvas("II")
        changed = {name: value for name, value in controls.items() if value != defaults[name]}
        lesion = format_call("sk.synthetic.Lesion", **changed)
        snippet = run_snippet(
            None,
            f"rendered, rendered_mask = sk.synthetic.render({lesion}, size=(288, 384))",
            "rendered_mask.mean()",
        )
        draw_image(synthetic_ax, snippet.variables["rendered"], "Your synthetic lesion")
        draw_image(target_ax, sample.image, f"To imitate: {sample.name}")
        return Drawing(
            figure, f"Your lesion covers {snippet.value:.0%} of the image.", snippet.code
        )

    sliders = {
        name: make_slider(value, 0, 20) if name == "seed" else make_slider(value, 0, 1, 0.05)
        for name, value in defaults.items()
    }
    alt = "A synthetic lesion built from the sliders, beside an image to imitate."
    return Explorer(course, draw_frame, alt, **sliders)


def clustering(course: Course) -> Explorer:
    """Explore k-means segmentation."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, k: int, space: Any, lesion: Any, skip_corners: bool) -> Drawing:
        options = {"k": k, "space": space, "inside_field": skip_corners}
        cluster_call = format_call("sk.segmentation.cluster_image", "chosen.image", **options)
        cluster_line = f"clustering = {cluster_call}"
        clusters = run_snippet(sample, cluster_line, "clustering").value
        if isinstance(lesion, str):
            selection = f"sk.segmentation.lesion_clusters(clustering, rule={lesion!r})"
        elif lesion < len(clusters.mean_lab):
            selection = f"[{lesion}]"
        else:
            raise InputError(f"Cluster {lesion} has no pixels in this image. Select another.")
        snippet = run_snippet(
            sample,
            cluster_line,
            f"selected = {selection}",
            "lesion_mask = sk.segmentation.lesion_mask(clustering, selected, chosen.image.shape)",
            "selected"
            + ", sk.segmentation.dice(lesion_mask, chosen.mask)" * (sample.reference is not None),
        )
        selected, mask = snippet.variables["selected"], snippet.variables["lesion_mask"]

        figure, (scatter_ax, clusters_ax, mask_ax) = get_canvas("pii")
        labels, lab = clusters.labels[::4, ::4], clusters.lab[::4, ::4]
        for index in range(len(clusters.mean_lab)):
            scatter_ax.plot(*lab[labels == index, 1:].T, ".", markersize=2, color=f"C{index}")
        for index, (_, a, b) in enumerate(clusters.mean_lab):
            scatter_ax.text(a, b, str(index), weight="bold", size=12, ha="center", va="center")
        scatter_ax.set(xlabel="a* (green to red)", ylabel="b* (blue to yellow)")
        colours = to_rgba_array([*(f"C{n}" for n in range(6)), "#EEEEEE"])
        palette = (255 * colours[:, :3]).astype(np.uint8)
        draw_image(clusters_ax, palette[clusters.labels], "Clusters, from darkest (0)")
        title, overlap = "Predicted (blue)", "There is no reference mask, so no Dice."
        if sample.reference is not None:
            title += ", reference (white)"
            overlap = f"Dice {snippet.value[1]:.2f}."
        draw_image(mask_ax, outlined(outlined(sample.image, sample.reference), mask, BLUE), title)
        return Drawing(figure, f"Lesion clusters: {selected}. {overlap}", snippet.code)

    def list_lesion_options() -> list[tuple[str, str | int]]:
        rules = [("most central", "central"), ("darkest", "darkest")]
        return [*rules, *((f"cluster {index}", index) for index in range(k_slider.value))]

    def update_lesion_options(_: object) -> None:
        previous, options = lesion_menu.value, list_lesion_options()
        lesion_menu.options = options
        lesion_menu.value = previous if previous in dict(options).values() else "central"

    k_slider = make_slider(3, 2, 6)
    lesion_menu = make_dropdown(*list_lesion_options())
    # Registered before the explorer's observer, so that the menu is updated before the redraw.
    k_slider.observe(update_lesion_options, "value")
    return Explorer(
        course,
        draw_frame,
        "The pixels' colours in the a*b* plane, their clusters, and the lesion's outline.",
        k=k_slider,
        space=make_dropdown(("a*b*", "ab"), ("L*a*b*", "lab"), ("RGB", "rgb")),
        lesion=lesion_menu,
        skip_corners=make_checkbox(True),
    )


def augmentations(course: Course) -> Explorer:
    """Explore the ranges of random augmentations."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, rotation: int, seed: int, **ranges: Any) -> Drawing:
        augmentation = format_call("sk.augmentation.Augmentation", rotation=(0, rotation), **ranges)
        snippet = run_snippet(
            sample,
            "resized = sk.preprocessing.resize_nearest(chosen.image)",
            f"random_transform = {augmentation}",
            f"generators = np.random.default_rng({seed}).spawn(6)",
            "six_epochs = np.array([random_transform.apply(resized, g) for g in generators])",
            "six_epochs.shape",
        )
        image = snippet.variables["resized"]
        figure, (image_ax, augmented_ax) = get_canvas("iI")
        padding = ((3, 3), (3, 3), (0, 0))
        augmented = [
            np.pad(each, padding, constant_values=255) for each in snippet.variables["six_epochs"]
        ]
        montage = np.vstack([np.hstack(augmented[:3]), np.hstack(augmented[3:])])
        draw_image(image_ax, image, "The training image")
        draw_image(augmented_ax, montage, "Its augmented images in six epochs")
        return Drawing(figure, "Each augmented image keeps the original's label.", snippet.code)

    return Explorer(
        course,
        draw_frame,
        "A training image and six random augmentations of it.",
        rotation=make_slider(90, 0, 180, 15),
        shift=make_slider(0.1, 0, 0.5, 0.05),
        shear=make_slider(0.2, 0, 0.8, 0.05),
        zoom=make_slider(0.2, 0, 0.6, 0.05),
        flip=make_checkbox(True),
        seed=make_selection_slider(0, range(10)),
    )
