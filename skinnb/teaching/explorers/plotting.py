"""Plot elements that several explorers share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from skinnb.data.dataset import ISIC_CLASSES
from skinnb.metrics import Estimate
from skinnb.report import plots

CLASS_NAMES = [name.replace("_", " ") for name in ISIC_CLASSES]


def draw_interval(ax: Axes, x: float, estimate: Estimate, **style: Any) -> None:
    errors = [[estimate.value - estimate.low], [estimate.high - estimate.value]]
    ax.errorbar(x, estimate.value, errors, fmt="o", **style)


def draw_code_histograms(ax: Axes, code: str, histograms: dict[str, np.ndarray]) -> None:
    """Draw two named ``histograms`` of the texture descriptor ``code``."""
    (first, before), (second, after) = histograms.items()
    ax.plot(before, color=plots.ORANGE, linewidth=2.5, label=first)
    ax.plot(after, color=plots.BLUE, linewidth=1, label=second)
    ax.set(xlabel=f"{code} code", ylabel="Proportion of pixels")
