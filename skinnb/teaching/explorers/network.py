"""Explorers of VGG16. TensorFlow loads when one is made."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from skinnb.preprocessing import resize_nearest
from skinnb.replication import ledger
from skinnb.report import plots
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.explorer import Drawing, Explorer, make_dropdown, make_slider
from skinnb.teaching.explorers.plotting import CLASS_NAMES, draw_interval
from skinnb.teaching.figures import draw_image
from skinnb.teaching.snippets import make_snippet_runner

if TYPE_CHECKING:  # skinnb.cnn must import Keras first, to configure it.
    import keras


def freezing(course: Course, model: "keras.Model") -> Explorer:
    """Explore how many of ``model``'s blocks are frozen."""
    from skinnb.teaching.vgg import Inspector

    inspector, run_snippet = Inspector(model), make_snippet_runner(course, model=model)
    layer_prefixes = {str(block): f"block{block}" for block in range(1, 6)} | {
        "head": ("dense", "logits")
    }
    counts = {layer.name: layer.count_params() for layer in model.layers}
    sizes = np.array(
        [sum(counts[n] for n in counts if n.startswith(p)) for p in layer_prefixes.values()]
    )
    recorded = {int(depth): auc for depth, auc in ledger.recorded("isic2017")["depths"].items()}

    def draw_frame(sample: Sample, frozen_blocks: int) -> Drawing:
        image = resize_nearest(sample.image, model.input_shape[1:3])
        figure, (weights_ax, input_ax, auc_ax) = get_canvas("pip")
        colours = [plots.GREY] * frozen_blocks + [plots.BLUE] * (6 - frozen_blocks)
        weights_ax.bar(range(6), sizes / 1e6, color=colours, tick_label=list(layer_prefixes))
        weights_ax.set(
            xlabel="Block", ylabel="Million weights", title="Grey: frozen. Blue: trainable"
        )
        if frozen_blocks:
            image = inspector.feature_maps(image, frozen_blocks).mean(axis=2)
            image = image.clip(max=np.percentile(image, 95))  # The corners are outliers.
        draw_image(input_ax, image, "Input to the trainable layers", cmap="viridis")
        for depth, auc in recorded.items():
            colour = plots.BLUE if depth == frozen_blocks else plots.GREY
            draw_interval(auc_ax, depth, auc, color=colour)
        auc_ax.set(xlabel="Frozen blocks", xticks=range(6), xlim=(-0.5, 5.5))
        auc_ax.set(ylabel="Validation AUC", title="Recorded on real ISIC-2017")
        frozen = tuple(f"block{block + 1}" for block in range(frozen_blocks))
        snippet = run_snippet(
            None,
            f"trainable = [each for each in model.layers if not each.name.startswith({frozen})]",
            "sum(each.count_params() for each in trainable), model.count_params()",
        )
        trainable_count, total_count = snippet.value
        summary = (
            f"{trainable_count:,} of {total_count:,} weights are trainable. The AUCs are recorded, "
            "with intervals over patients, and do not depend on the image."
        )
        source = f"middle panel: {course.source if sample.label else 'your image'}"
        return Drawing(figure, summary, snippet.code, source)

    alt = (
        "The weights of each block, the last frozen block's output, and each depth's recorded AUC."
    )
    return Explorer(course, draw_frame, alt, is_slow=True, frozen_blocks=make_slider(4, 0, 5))


def inside(course: Course, model: "keras.Model") -> Explorer:
    """Explore ``model``'s feature maps and Grad-CAM."""
    setup_lines = "from skinnb.teaching import vgg", "inspector = vgg.Inspector(model)"
    # Tracing the network is slow, so every image shares one inspector.
    inspector = make_snippet_runner(course, model=model)(None, *setup_lines, "inspector").value
    run_snippet = make_snippet_runner(course, model=model, inspector=inspector)

    def draw_frame(sample: Sample, block: int, rank: int, evidence_for: int) -> Drawing:
        snippet = run_snippet(
            sample,
            "resized = sk.preprocessing.resize_nearest(chosen.image, model.input_shape[1:3])",
            "probabilities = model.predict_on_batch(resized[None].astype('float32'))[0]",
            f"heat_map = inspector.grad_cam(resized, {evidence_for})",
            f"maps = inspector.feature_maps(resized, {block})",
            f"probabilities[{evidence_for}], maps.shape",
        )
        image, maps, heat_map = (
            snippet.variables[name] for name in ("resized", "maps", "heat_map")
        )
        channel = np.argsort(-maps.mean(axis=(0, 1)))[rank - 1]
        figure, (image_ax, feature_ax, saliency_ax) = get_canvas("iii")
        draw_image(image_ax, image, f"Score {snippet.value[0]:.2f} (not a diagnosis)")
        draw_image(
            feature_ax, maps[..., channel], f"Block {block}, channel {channel}", cmap="viridis"
        )
        name = CLASS_NAMES[evidence_for]
        brightness = cv2.resize(heat_map / (heat_map.max() or 1), image.shape[1::-1])[..., None]
        draw_image(
            saliency_ax,
            (image * (0.2 + 0.8 * brightness)).astype(np.uint8),
            f"Grad-CAM: {name}",
        )
        height, width, channels = maps.shape
        summary = f"Block {block} gives {channels} feature maps of {height} x {width}."
        return Drawing(figure, summary, "\n".join([*setup_lines, snippet.code]))

    return Explorer(
        course,
        draw_frame,
        "An image, one of the network's feature maps, and the regions that raise a class's score.",
        is_slow=True,
        block=make_slider(3, 1, 5),
        rank=make_slider(1, 1, 64),
        evidence_for=make_dropdown(*((name, index) for index, name in enumerate(CLASS_NAMES))),
    )
