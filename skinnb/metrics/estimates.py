"""Estimates with confidence intervals, and the intervals of proportions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from skinnb.errors import InputError

ALPHA = 0.05
MAX_ERROR_RATIO = 1.4  # the 95% interval of a binomial proportion covers at least 0.93


class Estimate(NamedTuple):
    """A point estimate and its 95% confidence interval. All are NaN if the metric is undefined.

    Examples
    --------
    >>> f"{Estimate(0.5, 0.25, 0.75):.0%}"
    '50% (25% to 75%)'
    """

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if np.isnan(self.value):
            return "undefined"
        spec = spec or ".3f"
        if np.isnan(self.low):
            return f"{self.value:{spec}} (no interval)"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def wilson(share: float, count: float) -> Estimate:
    """Return a proportion with Wilson's score interval.

    Parameters
    ----------
    share : float
        The observed proportion, in [0, 1].
    count : float
        The number of independent trials.

    Examples
    --------
    >>> f"{wilson(1.0, 40):.1%}"
    '100.0% (91.2% to 100.0%)'
    """
    if not 0 <= share <= 1:
        raise InputError(f"`share` must be a proportion in [0, 1], got {share}.")
    if not count > 0:
        raise InputError(f"`count` must be positive, got {count}.")
    low, high = compute_wilson_limits(share, count, ALPHA)
    return Estimate(float(share), float(low), float(high))


def compute_wilson_limits(
    proportion: ArrayLike, count: float, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's lower and upper limits for ``count`` trials, at confidence 1 - ``alpha``."""
    proportion = np.asarray(proportion, float)
    shrinkage = ndtri(1 - alpha / 2) ** 2 / count
    centre = proportion + shrinkage / 2
    half_width = np.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4)
    low = np.clip((centre - half_width) / (1 + shrinkage), 0, proportion)
    high = np.clip((centre + half_width) / (1 + shrinkage), proportion, 1)
    return low, high


def compute_proportion_limits(
    proportion: ArrayLike, count: float, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's limits, extended to guarantee a coverage of 1 - MAX_ERROR_RATIO * alpha.

    With few successes or few failures, Wilson's 95% interval alone covers less than 0.85. So it is
    widened to contain the exact (Clopper-Pearson) interval of the guaranteed level.
    """
    low, high = compute_wilson_limits(proportion, count, alpha)
    successes = np.asarray(proportion) * count
    failures = count - successes
    tail = MAX_ERROR_RATIO * alpha / 2
    exact_low = betaincinv(successes, failures + 1, tail)
    exact_high = betaincinv(successes + 1, failures, 1 - tail)
    return np.fmin(low, exact_low), np.fmax(high, exact_high)
