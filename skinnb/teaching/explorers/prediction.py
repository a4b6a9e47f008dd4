"""The explorer of the shipped models."""

from functools import lru_cache

import cv2
import numpy as np
from matplotlib.axes import Axes

from skinnb.errors import InputError
from skinnb.features import FeatureOptions, extract
from skinnb.models.image_score import NOTICE, ImageScore
from skinnb.models.segmenters import SEGMENTER_TITLES, SegmenterName, get_segmenter
from skinnb.models.sources import CLASSES
from skinnb.preprocessing import resize_mask
from skinnb.report import plots
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.explorer import Drawing, Explorer, make_dropdown
from skinnb.teaching.figures import draw_image, outlined
from skinnb.teaching.snippets import make_snippet_runner

_RED, _BLUE = (213, 40, 0), (0, 100, 190)
_DISPLAYED_FEATURES = {
    "Red: mean": "moments_red_mean",
    "Red: std": "moments_red_std",
    "Blue: mean": "moments_blue_mean",
    "Blue: skewness": "moments_blue_skewness",
    "GARCH alpha": "garch_L3_HH_alpha",
    "GARCH beta": "garch_L3_HH_beta",
    "DRLBP code 0": "drlbp_blue_000",
}


def whole_pipeline(course: Course) -> Explorer:
    """Explore an image's mask, features, probabilities and saliency map."""
    run_snippet = make_snippet_runner(course)

    @lru_cache(8)
    def extract_features(
        sample: Sample, method: SegmenterName
    ) -> tuple[np.ndarray | None, dict[str, str]]:
        try:
            mask = resize_mask(get_segmenter(method)(sample.as_read), sample.image.shape)
            features = dict(zip(FeatureOptions().names(), extract(sample.image, mask), strict=True))
        except InputError:  # The classifier has its own segmenter, and may still succeed.
            return None, {"No lesion found": ""}
        return mask, {title: f"{features[name]:.2f}" for title, name in _DISPLAYED_FEATURES.items()}

    def draw_frame(sample: Sample, mask: SegmenterName, evidence_for: str) -> Drawing:
        snippet = run_snippet(
            sample, "score, saliency = sk.explain(chosen.as_read)", "score.probabilities"
        )
        prediction, saliency = snippet.variables["score"], snippet.variables["saliency"]
        lesion_mask, features = extract_features(sample, mask)
        figure, (mask_ax, features_ax, probabilities_ax, saliency_ax) = get_canvas("IiiI")
        draw_image(mask_ax, outlined(sample.image, lesion_mask), SEGMENTER_TITLES[mask])
        _draw_rows(features_ax, features, "Paper A's features")
        _draw_probabilities(probabilities_ax, prediction)
        name = _shorten_class_name(evidence_for)
        if prediction.unfamiliar:
            draw_image(saliency_ax, sample.image, "No saliency map")
            summary = f"Not scored: {prediction.reason}."
        else:
            heat_map = saliency[evidence_for]
            limit = max(np.abs(each).max() for each in saliency.values())
            draw_image(
                saliency_ax, _overlay_heat_map(sample.image, heat_map / limit), f"For {name}: red"
            )
            summary = (
                f"The model gives {name} about {snippet.value[evidence_for]:.1f}. "
                "Red regions raise that, and blue ones lower it."
            )
        return Drawing(figure, f"{summary} {NOTICE}", snippet.code)

    return Explorer(
        course,
        draw_frame,
        "A lesion's mask, some of paper A's features, five probabilities and a saliency map.",
        is_slow=True,
        extra_cases=course.get_cases("melanoma")[:40],
        mask=make_dropdown(
            *((title, method) for method, title in reversed(SEGMENTER_TITLES.items()))
        ),
        evidence_for=make_dropdown(*((_shorten_class_name(name), name) for name in CLASSES)),
    )


def _shorten_class_name(name: str) -> str:
    return name.removeprefix("seborrheic_").replace("_", " ")


def _draw_rows(ax: Axes, rows: dict[str, str], title: str) -> None:
    for index, (name, value) in enumerate(rows.items()):
        ax.text(0.06, index, name, va="center", size=9)
        ax.text(0.94, index, value, va="center", ha="right", size=9)
    ax.set(title=title, xlim=(0, 1), ylim=(max(len(rows), len(_DISPLAYED_FEATURES)), -1))
    ax.set_axis_off()


def _draw_probabilities(ax: Axes, prediction: ImageScore) -> None:
    if prediction.unfamiliar:
        _draw_rows(ax, {"Not scored:": "", prediction.reason: ""}, "Not a diagnosis")
        return
    rows: dict[str, str] = {}
    for index, (name, probability) in enumerate(prediction.probabilities.items()):
        rows |= {_shorten_class_name(name): f"{probability:.2f}", " " * (index + 1): ""}
        for width, colour in ((1, "#e6e6e6"), (probability, plots.BLUE)):
            ax.barh(2 * index + 0.8, 0.88 * width, 0.5, 0.06, color=colour)
    _draw_rows(ax, rows, "Not a diagnosis")


def _overlay_heat_map(image: np.ndarray, heat_map: np.ndarray) -> np.ndarray:
    """Return ``image`` in grey, red where ``heat_map`` nears 1 and blue where it nears -1."""
    grey = image[::2, ::2].mean(axis=2, keepdims=True) * 0.6 + 90
    heat_map = cv2.resize(heat_map, grey.shape[1::-1])[..., None]
    opacity = 0.85 * np.abs(heat_map) ** 0.7
    return (grey * (1 - opacity) + np.where(heat_map > 0, _RED, _BLUE) * opacity).astype(np.uint8)
