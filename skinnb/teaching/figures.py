"""The lessons' plots, so that the page shows the algorithm and not the plotting."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skinnb import metrics
from skinnb.errors import InputError
from skinnb.metrics import Estimate, Predictions
from skinnb.report import plots
from skinnb.report.lettering import escape_mathtext
from skinnb.report.page import Plot

MARKERS = "os^Dv"
WHITE, BLUE = (255, 255, 255), (86, 180, 233)


def outlined(
    image: np.ndarray, mask: np.ndarray | None, colour: tuple[int, ...] = WHITE
) -> np.ndarray:
    """Return a copy of ``image`` with the border of ``mask`` drawn in ``colour``."""
    canvas = image.copy()
    if mask is not None:
        contours, _ = cv2.findContours(
            mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        width = max(1, max(mask.shape) // 170)
        cv2.drawContours(canvas, contours, -1, (0, 0, 0), 2 * width, cv2.LINE_AA)
        cv2.drawContours(canvas, contours, -1, colour, width, cv2.LINE_AA)
    return canvas


def draw_image(ax: Axes, image: np.ndarray, title: str = "", **options: Any) -> None:
    """Draw ``image`` on ``ax``. Signed values are centred on grey, up to their 99th percentile."""
    if image.dtype.kind == "f" and image.min() < 0 < image.max() and not options:
        limit = np.percentile(np.abs(image), 99)
        options = {"vmin": -limit, "vmax": limit}
    scale = ax.bbox.width / image.shape[1]
    if image.dtype == np.uint8 and scale < 0.8:  # Many times faster than Matplotlib's resampling.
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    ax.imshow(image, **options)
    ax.set_title(escape_mathtext(title), y=1)
    ax.set_axis_off()


def gallery(images: Mapping[str, np.ndarray], alt: str, *, columns: int | None = None) -> Plot:
    """Plot ``images`` under their titles, in rows of ``columns``."""
    columns = columns or len(images)
    rows, (height, width) = -(-len(images) // columns), next(iter(images.values())).shape[:2]
    panel_width = min(9 / columns, 3.6)
    figure, axes = plots.create_panels(
        columns,
        rows=rows,
        width=panel_width * columns,
        height=rows * (panel_width * height / width + 0.3) + 0.16,
    )
    for ax in axes:
        ax.set_axis_off()
    for ax, (title, image) in zip(axes, images.items(), strict=False):
        draw_image(ax, image, title)
    return Plot(figure, alt)


def number_grids(grids: Mapping[str, np.ndarray], alt: str) -> Plot:
    """Plot each of ``grids``, a small array, as an annotated heat map."""
    import seaborn as sns

    figure, axes = plots.create_panels(len(grids), width=2.3 * len(grids), height=2.4)
    for ax, (title, grid) in zip(axes, grids.items(), strict=True):
        options = {"annot": True, "fmt": ".3g", "cbar": False, "square": True, "linewidths": 1}
        sns.heatmap(grid, cmap="Blues_r", xticklabels=False, yticklabels=False, ax=ax, **options)
        ax.set_title(title)
    return Plot(figure, alt)


def lines(
    series: Mapping[str, Any], alt: str, *, x: Any = None, apart: bool = False, **axis: Any
) -> Plot:
    """Plot ``series`` over ``x``, in stacked panels if ``apart``. ``axis`` goes to ``Axes.set``."""
    rows = len(series) if apart else 1
    figure, axes = plots.create_panels(
        rows=rows, width=8, height=0.6 + 1.3 * rows if apart else 3, sharex=True, sharey=True
    )
    for index, (name, y) in enumerate(series.items()):
        ax = axes[index if apart else 0]
        style = (
            {"linewidth": 0.7 if len(y) > 300 else 1.6}
            if apart
            else {"linestyle": plots.DASHES[index % 4]}
        )
        marker = MARKERS[index % 5] if len(y) < 20 else ""
        ax.plot(
            np.arange(len(y)) if x is None else x,
            y,
            color=f"C{index}",
            marker=marker,
            label=name,
            **style,
        )
        ax.set(title=name if apart else "", **axis)
        ax.label_outer()
    if not apart:
        plots.add_legend_above(axes[0])
    return Plot(figure, alt)


def histograms(samples: Mapping[str, Any], alt: str, *, bins: Any = 40, **axis: Any) -> Plot:
    """Plot the distribution of each of ``samples``, on shared ``bins``."""
    import seaborn as sns

    figure, (ax,) = plots.create_panels(width=7, height=3)
    edges = np.histogram_bin_edges(np.concatenate([np.ravel(s) for s in samples.values()]), bins)
    for name, values in samples.items():
        sns.histplot(
            np.ravel(values),
            bins=edges,
            stat="density",
            element="step",
            alpha=0.25,
            label=name,
            ax=ax,
        )
    ax.set(**axis)
    plots.add_legend_above(ax)
    return Plot(figure, alt)


def by_class(features: pd.DataFrame, labels: np.ndarray, order: Sequence[str], alt: str) -> Plot:
    """Plot each column of ``features`` by class, as a box plot with a point for each image."""
    import seaborn as sns

    figure, axes = plots.create_panels(features.shape[1], height=2.8, sharey=True)
    names = [name.replace("_", " ") for name in order]
    rows = np.array([list(order).index(label) for label in labels])
    # Seaborn's own jitter is unseeded.
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
    for ax, (name, values) in zip(axes, features.items(), strict=True):
        classes = np.array(names)[rows]
        sns.boxplot(
            x=values.to_numpy(),
            y=classes,
            order=names,
            fill=False,
            color=plots.GREY,
            showfliers=False,
            linewidth=1,
            ax=ax,
        )
        ax.scatter(values, rows + jitter, s=10, c=[f"C{row}" for row in rows], alpha=0.7)
        ax.set(xlabel=name, ylabel="")
        ax.locator_params(axis="x", nbins=4)
    return Plot(figure, alt)


def estimates(scores: Mapping[str, Estimate], alt: str, **options: Any) -> Plot:
    """Plot ``scores`` with their intervals; ``options`` go to ``plots.draw_estimates``."""
    figure, (ax,) = plots.create_panels(width=8, height=1.3 + 0.28 * len(scores))
    plots.draw_estimates(ax, scores, **options)
    plots.add_legend_below(figure)
    return Plot(figure, alt)


def differences(paired: Mapping[str, Estimate], alt: str, *, label: str) -> Plot:
    """Plot the ``paired`` differences in the metric ``label``, with their intervals, against 0."""
    plot = estimates(paired, alt, label=f"{label}, with its interval over patients")
    plot.figure.axes[0].axvline(0, color="black", linewidth=1)
    return plot


def confusion(predictions: Predictions, names: Sequence[str], alt: str) -> Plot:
    """Plot the confusion matrix in the order of ``names``: the classes, or names for 0, 1..."""
    is_numbered = predictions.classes.tolist() == list(range(len(names)))
    if len(names) != len(predictions.classes):
        raise InputError(f"`names` must list each of {predictions.classes.tolist()}, got {names}.")
    order = range(len(names)) if is_numbered else [predictions.position(name) for name in names]
    figure, (ax,) = plots.create_panels(width=4.4)
    plots.draw_confusion(ax, metrics.confusion(predictions)[np.ix_(order, order)], names)
    return Plot(figure, alt)


def curves(models: Mapping[str, Predictions], alt: str, *, positive: Any = None) -> Plot:
    """Plot the ROC and precision-recall curves of ``models``, for ``positive`` against the rest."""
    first = next(iter(models.values()))
    positive = first.classes[first.position(positive)]
    name = escape_mathtext(positive if isinstance(positive, str) else f"class {positive}")
    figure, (left, right) = plots.create_panels(2, height=3.7, width=8)
    model_curves = {
        model: metrics.curves(predictions, positive) for model, predictions in models.items()
    }
    plots.draw_roc(left, model_curves, f"ROC curves: {name}")
    plots.draw_precision_recall(right, model_curves, f"Precision and recall: {name}")
    plots.add_legend_below(figure)
    return Plot(figure, alt)


def draw_decision_curves(ax: Axes, models: Mapping[str, pd.DataFrame]) -> None:
    """Draw the results of ``compute_decision_curve`` for ``models``, which share their cases."""
    for index, (name, curve) in enumerate(models.items()):
        ax.plot(curve["net_benefit"], linestyle=plots.DASHES[index % 4], label=name)
    ax.plot(curve["treat_all"], color=plots.GREY, label="treat all")
    ax.axhline(0, color="black", linewidth=1, label="treat none")
    limit = 1.2 * curve["treat_all"].max()
    ax.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-0.6 * limit, limit))


def decision_curves(models: Mapping[str, pd.DataFrame], alt: str) -> Plot:
    """Plot the decision curves of ``models``, as :func:`draw_decision_curves` takes them."""
    figure, (ax,) = plots.create_panels(width=7, height=3.4)
    draw_decision_curves(ax, models)
    plots.add_legend_above(ax)
    return Plot(figure, alt)
