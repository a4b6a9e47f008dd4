"""The overlap of a mask with its reference, and its mean over images."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from skinnb.metrics import Estimate
from skinnb.metrics.intervals import estimate_mean
from skinnb.segmentation import boundary_distance, dice, jaccard

JACCARD_THRESHOLD = 0.65  # ISIC 2018 counts a lower Jaccard index as 0.


def _compute_thresholded_jaccard(mask: np.ndarray, reference: np.ndarray) -> float:
    index = jaccard(mask, reference)
    return index if index >= JACCARD_THRESHOLD else 0.0


def _compute_recall(mask: np.ndarray, reference: np.ndarray) -> float:
    area = np.count_nonzero(reference)
    return float(np.count_nonzero(mask & reference) / area) if area else 1.0


MASK_METRICS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "threshold_jaccard": _compute_thresholded_jaccard,
    "jaccard": jaccard,
    "dice": dice,
    "boundary_distance": boundary_distance,
    "sensitivity": _compute_recall,
    "specificity": lambda mask, reference: _compute_recall(~mask, ~reference),
    "accuracy": lambda mask, reference: np.mean(mask == reference),
}


def measure_overlap(
    mask: np.ndarray, reference: np.ndarray, metrics: Iterable[str] = tuple(MASK_METRICS)
) -> dict[str, float]:
    """Compute ``metrics`` for a bool ``mask`` and a ``reference`` of the same shape."""
    return {name: MASK_METRICS[name](mask, reference) for name in metrics}


def estimate_mean_overlap(
    table: pd.DataFrame, groups: np.ndarray, *, is_difference: bool = False
) -> dict[str, Estimate]:
    """Estimate the mean of each metric in ``table``, with an interval over the rows' ``groups``.

    The interval is clipped to the metric's range, which is symmetric if ``is_difference``. For a
    single group, it is NaN.
    """
    estimates = {}
    for name in filter(MASK_METRICS.__contains__, table):
        maximum = np.inf if name == "boundary_distance" else 1
        mean, *bounds = estimate_mean(table[name].to_numpy(), groups)
        finite_bounds = np.where(np.isfinite(bounds), bounds, np.nan)
        low, high = finite_bounds.clip(-maximum if is_difference else 0, maximum).tolist()
        estimates[name] = Estimate(mean, low, high)
    return estimates
