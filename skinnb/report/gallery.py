"""The images that a classifier got most wrong. These plots are private."""

import numpy as np
from matplotlib.axes import Axes

from skinnb.data.dataset import Case, Dataset
from skinnb.data.images import read_image
from skinnb.errors import InputError
from skinnb.metrics import Predictions
from skinnb.report import plots
from skinnb.report.lettering import format_label
from skinnb.report.page import Plot

_COLUMN_COUNT = 4
_MAX_ERRORS = 8


def select_errors(p: Predictions, positive: str | None) -> list[int]:
    """Return the indices of the eight most confident errors, led by up to four false negatives."""
    scores = p.scores[0]
    margins = scores.max(axis=1) - scores[np.arange(len(scores)), p.truth]
    order = np.argsort(-margins, kind="stable")
    errors = order[p.predicted[0, order] != p.truth[order]]
    false_negatives = errors[p.classes[p.truth[errors]] == positive]
    indices = [*false_negatives[: _MAX_ERRORS // 2].tolist(), *errors[:_MAX_ERRORS].tolist()]
    return list(dict.fromkeys(indices))[:_MAX_ERRORS]


def plot_errors(
    dataset: Dataset, p: Predictions, positive: str | None, *, has_scores: bool = True
) -> Plot:
    """Plot the images of :func:`select_errors`, with the predicted class's score if it has one."""
    indices = select_errors(p, positive)
    row_count = 1 + (len(indices) > _COLUMN_COUNT)
    figure, axes = plots.create_panels(
        _COLUMN_COUNT, rows=row_count, height=2.6 * row_count, width=10
    )
    for ax in axes:
        ax.set_axis_off()
    for ax, index in zip(axes, indices, strict=False):
        _draw_thumbnail(ax, dataset[index])
        true_class, predicted_class = p.classes[[p.truth[index], p.predicted[0, index]]]
        score = f" ({p.scores[0, index].max():.2f})" if has_scores else ""
        lines = [
            format_label(dataset[index].image_id, 28, 1),
            f"True: {format_label(str(true_class), 20, 1)}",
            f"Predicted: {format_label(str(predicted_class), 18, 1)}{score}",
        ]
        ax.set_title("\n".join(lines), fontsize=9)
    selection = "The errors made with the most confidence" if has_scores else "The first errors"
    return Plot(figure, f"{selection}, with their true and predicted classes.", private=True)


def _draw_thumbnail(ax: Axes, case: Case) -> None:
    try:
        image = read_image(case.path, at_least=320)
    except InputError:
        ax.text(0.5, 0.5, "(cannot be read)", ha="center")
    else:
        step = max(1, max(image.shape) // 400)
        ax.imshow(image[::step, ::step])
