"""The tables and plots of a study of lesion masks. Its page is ``templates/masks.html``."""

from collections.abc import Mapping

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skinnb.data.dataset import Case
from skinnb.data.images import read_image
from skinnb.evaluation.mask_scoring import MaskMetrics, MaskResults, MaskStudy
from skinnb.evaluation.mask_submissions import MaskSubmission, read_reference_mask
from skinnb.preprocessing import resize_mask
from skinnb.report import plots
from skinnb.report.lettering import format_label
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import Cell, build_table
from skinnb.report.templating import render_paragraphs

METRIC_TITLES = {
    "threshold_jaccard": "Thresholded Jaccard",
    "jaccard": "Jaccard",
    "dice": "Dice",
    "boundary_distance": "95% Hausdorff distance, pixels",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
}
_THUMBNAIL_WIDTH = 320


def write_conclusion(results: MaskResults) -> list[str]:
    """Return a paragraph on each segmenter, and on each paired difference."""
    return render_paragraphs("masks.txt", "conclusion", results)


def build_metric_table(
    corner: str, rows: Mapping[str, MaskMetrics], sign: str = ""
) -> pd.DataFrame:
    """Tabulate the metrics of ``rows``. ``corner`` names the index, and ``sign`` may be "+"."""

    def build_row(metrics: MaskMetrics) -> dict[str, Cell]:
        row: dict[str, Cell] = {"Images": metrics["images"]} if "images" in metrics else {}
        for name, title in METRIC_TITLES.items():
            decimal_count = 1 if name == "boundary_distance" else 3
            row[title] = Number(metrics[name], f"{sign}.{decimal_count}f")
        return row

    return build_table(corner, {name: build_row(metrics) for name, metrics in rows.items()})


def build_difference_table(results: MaskResults) -> pd.DataFrame:
    """Tabulate the paired differences between segmenters."""
    rows = {f"{each.of} minus {each.over}": each for each in results.leads}
    return build_metric_table("Paired difference", rows, "+")


def plot_metrics(results: MaskResults) -> Plot:
    """Plot each segmenter's thresholded Jaccard index and boundary distance."""
    figure, axes = plots.create_panels(2, height=1.1 + 0.36 * len(results.masks), sharey=True)
    for ax, metric in zip(axes, ("threshold_jaccard", "boundary_distance"), strict=True):
        estimates = {name: metrics[metric] for name, metrics in results.masks.items()}
        plots.draw_estimates(ax, estimates, label=METRIC_TITLES[metric])
    return Plot(figure, "Overlap and boundary distance of each segmenter, with 95% intervals.")


def plot_worst_masks(study: MaskStudy, name: str) -> Plot:
    """Plot the four masks of segmenter ``name`` with the lowest Jaccard index, on their images."""
    jaccard = study.scores[name]["jaccard"].to_numpy()
    figure, axes = plots.create_panels(4, height=2.4, width=10)
    for ax in axes:
        ax.set_axis_off()
    for ax, index in zip(axes, np.argsort(jaccard), strict=False):
        case = study.dataset[index]
        _draw_contours(ax, case, study.submissions[name])
        label = format_label(case.image_id, 28, 1)
        ax.set_title(f"{label}\nJaccard {jaccard[index]:.2f}", fontsize=9)
    alt = f"The worst masks of {name} in blue, and their references in white."
    return Plot(figure, alt, private=True)


def _draw_contours(ax: Axes, case: Case, submission: MaskSubmission) -> None:
    reference = read_reference_mask(case)
    prediction = submission.read_mask(case.image_id, reference.shape)
    if case.path == case.mask_path:  # There is no image, so the reference is shaded instead.
        image = np.dstack([reference * np.uint8(70) + 40] * 3)
    else:
        image = read_image(case.path, at_least=_THUMBNAIL_WIDTH)
    height = max(2, round(_THUMBNAIL_WIDTH * reference.shape[0] / reference.shape[1]))
    ax.imshow(cv2.resize(image, (_THUMBNAIL_WIDTH, height), interpolation=cv2.INTER_AREA))
    for mask, colour in ((reference, "white"), (prediction, "C4")):
        thumbnail = resize_mask(mask, (height, _THUMBNAIL_WIDTH))
        if thumbnail.any() and not thumbnail.all():
            ax.contour(thumbnail.astype(int), [0.5], colors=colour)
