"""The plots that every report and lesson shares, in one style."""

import io
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from skinnb.metrics import GRID, Estimate
from skinnb.report.lettering import format_label

STYLE = "skinnb.report.course"
BLUE, ORANGE, GREEN, RED = "C0", "C1", "C2", "C5"
GREY = "#777777"
DASHES = ("-", "--", "-.", ":")
_SERIES_LABEL_WIDTH = 45


def create_panels(
    columns: int = 1, *, rows: int = 1, height: float = 3.2, width: float = 9.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure outside pyplot's registry, and return it with a flat list of its axes.

    ``height`` and ``width`` are in inches, and ``options`` go to ``Figure.subplots``.
    """
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def encode_figure(
    figure: Figure, format: str = "png", *, fast: bool = False, **options: Any
) -> bytes:
    """Return ``figure`` as the bytes of an image file. ``options`` go to Pillow.

    ``fast`` gives a somewhat larger PNG in a third of the time.
    """
    # An existing canvas has cached the sizes of its texts.
    canvas = figure.canvas if type(figure.canvas) is FigureCanvasAgg else FigureCanvasAgg(figure)
    canvas.draw()
    rgba = np.asarray(canvas.buffer_rgba())
    if fast:
        return cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR))[1].tobytes()
    stream = io.BytesIO()
    Image.fromarray(rgba).convert("RGB").save(stream, format, **options)
    return stream.getvalue()


def draw_confusion(ax: Axes, counts: ArrayLike, names: Sequence[str], title: str = "") -> None:
    """Draw (true, predicted) ``counts``, each shaded by its proportion of the row."""
    counts = np.asarray(counts, dtype=float)
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    ax.imshow(proportions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if proportions[row, column] > 0.55 else "black"
        ax.text(column, row, f"{round(count, 1):g}", ha="center", va="center", color=colour)
    column_labels = row_labels = [format_label(name, 11) for name in names]
    is_crowded = len(names) > 3 and max(map(len, names)) > 5
    if is_crowded or any("…" in label for label in column_labels):
        column_labels = [str(number) for number, _ in enumerate(names, 1)]
        row_labels = [f"{format_label(name)} ({number})" for number, name in enumerate(names, 1)]
    ax.set_xticks(range(len(names)), column_labels)
    ax.set_yticks(range(len(names)), row_labels)
    ax.set(xlabel="Predicted class", ylabel="True class", title=title)
    ax.spines[:].set_visible(False)


def draw_diagonal(ax: Axes) -> None:
    """Draw the line from (0, 0) to (1, 1), which is chance or perfect calibration."""
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)


def draw_band(
    ax: Axes,
    x: ArrayLike,
    estimates: np.ndarray,
    index: int,
    name: str,
    marker: str = "",
    *,
    fill: bool = True,
) -> None:
    """Draw the series at ``index`` from (3, n) ``estimates``: its values, lows and highs.

    Overlapping bands are illegible, so pass ``fill=False`` for all series but one.
    """
    values, lows, highs = estimates
    _draw_series(ax, x, values, index, name, marker)
    if fill:
        ax.fill_between(x, lows, highs, color=f"C{index}", alpha=0.18, linewidth=0)


def draw_roc(ax: Axes, curves: Mapping[str, Any], title: str = "ROC curves") -> None:
    """Draw the ROC curve of each of ``curves``, which are results of ``metrics.curves`` by name."""
    draw_diagonal(ax)
    for index, (name, curve) in enumerate(curves.items()):
        _draw_series(ax, [0, *GRID], [0, *curve["roc"]], index, name)
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity", title=title, aspect=1)


def draw_precision_recall(
    ax: Axes, curves: Mapping[str, Any], title: str = "Precision and recall"
) -> None:
    """Draw the precision-recall curve of each of ``curves``, as :func:`draw_roc` takes them."""
    for index, (name, curve) in enumerate(curves.items()):
        _draw_series(ax, GRID, curve["precision"], index, name)
    ax.set(xlabel="Recall", ylabel="Precision", title=title, ylim=(0, 1.03), aspect=1)


def draw_estimates(
    ax: Axes,
    estimates: Mapping[str, Estimate],
    *,
    label: str = "Accuracy",
    paper: Mapping[str, float] | None = None,
    majority: float | None = None,
) -> None:
    """Draw a row for each of ``estimates``, with any ``paper`` value and ``majority`` baseline."""
    values, lows, highs = np.array(list(estimates.values())).T
    rows = np.arange(len(estimates))
    ax.hlines(rows, lows, highs, color=BLUE)
    ax.plot(values, rows, "o", color=BLUE, label="Measured, 95% interval")
    if paper:
        paper_rows = [list(estimates).index(name) for name in paper]
        ax.plot(list(paper.values()), paper_rows, "D", color=RED, label="Paper")
    if majority is not None:
        ax.axvline(majority, color=GREY, linestyle="--", linewidth=1, label="Majority class")
    ax.set_yticks(rows, [format_label(name, _SERIES_LABEL_WIDTH) for name in estimates])
    ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    ax.grid(axis="x")


def add_legend_above(ax: Axes) -> None:
    """Add a legend in the title's position, where it hides no data."""
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, borderpad=0, columnspacing=1)


def add_legend_below(figure: Figure, suffixes: Sequence[str] = ()) -> None:
    """Add one legend for the whole ``figure``, from its first axes. ``suffixes`` end the labels."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    labels = [label + suffix for label, suffix in zip_longest(labels, suffixes, fillvalue="")]
    entry_width = 0.7 + 0.075 * max(map(len, labels))  # inches
    column_count = max(1, int(figure.get_figwidth() / entry_width))
    figure.legend(handles, labels, loc="outside lower center", ncols=column_count)


def plot_curves(curves: Mapping[str, Any]) -> Figure:
    """Plot the ROC and precision-recall curves of ``curves`` side by side."""
    figure, (left, right) = create_panels(2, height=3.9, width=8)
    draw_roc(left, curves)
    draw_precision_recall(right, curves)
    add_legend_below(figure)
    return figure


def _draw_series(
    ax: Axes, x: ArrayLike, y: ArrayLike, index: int, name: str, marker: str = ""
) -> None:
    style = marker + DASHES[index % len(DASHES)]
    ax.plot(x, y, style, color=f"C{index}", label=format_label(name, _SERIES_LABEL_WIDTH))
