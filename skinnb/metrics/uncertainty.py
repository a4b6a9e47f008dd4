"""Confidence limits of one metric over clustered cases, and of means and differences of metrics.

``patients`` is each case's patient index, from 0. ``alpha`` is 1 minus the confidence level.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from skinnb.metrics.estimates import UNDEFINED, Estimate, compute_proportion_limits

# The effective number of patients with the rarer outcome, from which a design effect is estimated.
MIN_OUTCOME_COUNT = 20
# A correlation that narrows an interval is multiplied by 1 - CORRELATION_SHRINKAGE / sample size.
CORRELATION_SHRINKAGE = 4


class Uncertainty(NamedTuple):
    """An estimate, with what is needed to combine it with others from the same patients."""

    value: float
    low: float
    high: float
    #: One term for each patient or bootstrap resample. Their squares sum to the variance.
    deviations: np.ndarray
    #: The effective number of patients that limits the precision.
    sample_size: float

    def widen_to(self, low: np.ndarray, high: np.ndarray) -> "Uncertainty":
        """Return a copy whose interval also contains the scalars ``low`` and ``high``."""
        return self._replace(low=min(self.low, float(low)), high=max(self.high, float(high)))

    def to_estimate(self) -> Estimate:
        """Return the value and its limits."""
        if np.isnan(self.value):
            return UNDEFINED
        low, high = min(self.low, self.value), max(self.high, self.value)
        return Estimate(float(self.value), float(low), float(high))


UNKNOWN = Uncertainty(np.nan, np.nan, np.nan, np.empty(0), 0)


def compute_effective_size(sizes: np.ndarray) -> float:
    """Return Kish's effective number of patients, given each patient's number of cases."""
    return float(sizes.sum() ** 2 / np.sum(sizes**2.0))


def compute_t_quantile(sizes: np.ndarray, alpha: float) -> float:
    """Return Student's quantile, with Satterthwaite's degrees of freedom for patient ``sizes``."""
    degrees_of_freedom = compute_effective_size(sizes**2.0) - 1
    return float(stdtrit(max(degrees_of_freedom, 1), 1 - alpha / 2))


def count_cases_by_side(is_positive: np.ndarray, patients: np.ndarray) -> list[np.ndarray]:
    """Return each patient's number of positive cases, and of negative cases."""
    return [np.bincount(patients, side) for side in (is_positive, ~is_positive)]


def measure_proportion(
    successes: np.ndarray, trials: np.ndarray, patients: np.ndarray, alpha: float
) -> Uncertainty:
    """Estimate the sum of the (n,) ``successes`` over that of ``trials``, by Wilson's method.

    A patient's cases count as perfectly correlated, unless there are enough patients to estimate
    the design effect (Korn and Graubard, 1998).
    """
    trial_count = trials.sum()
    if not trial_count:
        return UNKNOWN
    value = successes.sum() / trial_count
    deviations = _sum_deviations(successes - value * trials, trials, patients)
    sizes = np.bincount(patients, trials)
    sample_size = compute_effective_size(sizes)
    variance = deviations @ deviations
    if variance and min(value, 1 - value) * sample_size >= MIN_OUTCOME_COUNT:
        t_correction = (ndtri(1 - alpha / 2) / compute_t_quantile(sizes, alpha)) ** 2
        sample_size = max(sample_size, t_correction * value * (1 - value) / variance)
    sample_size = min(sample_size, trial_count)
    low, high = compute_proportion_limits(value, sample_size, alpha)
    return Uncertainty(value, float(low), float(high), deviations, sample_size)


def measure_auc(
    scores: np.ndarray, is_positive: np.ndarray, patients: np.ndarray, alpha: float
) -> Uncertainty:
    """Estimate the mean AUC of (repeats, n) ``scores``, by DeLong's method on the logit scale.

    The variance is Obuchowski's (1997) for clustered cases.
    """
    if is_positive.all() or not is_positive.any():
        return UNKNOWN
    placements = np.mean([_compute_placements(row, is_positive) for row in scores], axis=0)
    value = placements[is_positive].mean()
    residuals = placements - value
    deviations = _sum_deviations(residuals * is_positive, is_positive, patients)
    deviations += _sum_deviations(residuals * ~is_positive, ~is_positive, patients)
    sides = count_cases_by_side(is_positive, patients)
    # An unseen kind of positive that scores like the negatives moves its placement by a half.
    auc = measure_bounded(value, deviations, sides, alpha, max_shift=0.5)
    # No AUC varies more than a proportion of the smaller class (Birnbaum and Klose, 1957).
    low, high = compute_proportion_limits(value, auc.sample_size, alpha)
    if auc.sample_size < 3:  # too few patients to estimate a variance
        return auc._replace(low=float(low), high=float(high))
    return auc._replace(low=max(auc.low, float(low)), high=min(auc.high, float(high)))


def measure_bounded(
    value: float,
    deviations: np.ndarray,
    sides: Sequence[np.ndarray],
    alpha: float,
    *,
    max_shift: float = 1,
) -> Uncertainty:
    """Estimate a metric in [0, 1] by Student's interval on the logit scale.

    ``sides`` is as :func:`count_cases_by_side` returns it. A sample says nothing of the kinds of
    patient that it lacks, so the interval also allows for Wilson's upper limit of their
    proportion, with a metric that differs from ``value`` by up to ``max_shift``.
    """
    sample_size = min(map(compute_effective_size, sides))
    quantile = max(compute_t_quantile(sizes, alpha) for sizes in sides)
    low, high = _compute_logit_limits(value, quantile * np.linalg.norm(deviations))
    unseen_proportion = float(compute_proportion_limits(0, sample_size, alpha)[1])
    low = min(low, value - unseen_proportion * min(value, max_shift))
    high = max(high, value + unseen_proportion * min(1 - value, max_shift))
    return Uncertainty(value, low, high, deviations, sample_size)


def measure_unbounded(
    value: float, deviations: np.ndarray, sides: Sequence[np.ndarray], alpha: float
) -> Uncertainty:
    """Estimate a metric of any range by Student's interval."""
    sample_size = min(map(compute_effective_size, sides))
    quantile = max(compute_t_quantile(sizes, alpha) for sizes in sides)
    half_width = quantile * float(np.linalg.norm(deviations))
    return Uncertainty(value, value - half_width, value + half_width, deviations, sample_size)


def average_metrics(metrics: Sequence[Uncertainty], alpha: float) -> Uncertainty:
    """Estimate the unweighted mean of ``metrics``."""
    if len(metrics) == 1:
        return metrics[0]
    value = float(np.mean([metric.value for metric in metrics]))
    mean = _combine_limits(value, metrics, np.full(len(metrics), 1 / len(metrics)))
    # The limits of many small classes all lean towards 0.5, so MOVER alone would be off centre.
    half_width = ndtri(1 - alpha / 2) * np.linalg.norm(mean.deviations)
    low, high = _compute_logit_limits(value, half_width)
    return mean._replace(low=min(mean.low, low), high=max(mean.high, high))


def subtract_metrics(first: Uncertainty, second: Uncertainty) -> Uncertainty:
    """Estimate the paired difference ``first`` - ``second``."""
    return _combine_limits(first.value - second.value, [first, second], np.array([1.0, -1.0]))


def _combine_limits(
    value: float, metrics: Sequence[Uncertainty], weights: np.ndarray
) -> Uncertainty:
    """Return the limits of ``value``, a weighted sum, by MOVER (Zou and Donner, 2008)."""
    if np.isnan(value):
        return UNKNOWN
    values, lows, highs, deviations, sample_sizes = map(np.array, zip(*metrics, strict=True))
    deviations = deviations * weights[:, None]
    norms = np.linalg.norm(deviations, axis=1, keepdims=True)
    directions = np.divide(deviations, norms, out=np.zeros_like(deviations), where=norms > 1e-12)
    correlations = directions @ directions.T
    correlations[correlations < 0] *= max(1 - CORRELATION_SHRINKAGE / sample_sizes.min(), 0)
    np.fill_diagonal(correlations, 1)
    limits = weights * np.array([lows, highs])
    below = weights * values - limits.min(axis=0)
    above = limits.max(axis=0) - weights * values
    low = value - np.sqrt(below @ correlations @ below)
    high = value + np.sqrt(above @ correlations @ above)
    return Uncertainty(value, low, high, deviations.sum(axis=0), sample_sizes.min())


def _compute_logit_limits(value: float, half_width: float) -> tuple[float, float]:
    """Return ``value`` -+ ``half_width``, taken on the logit scale by the delta method."""
    if not 0 < value < 1:
        return value, value
    logit_half_width = half_width / (value * (1 - value))
    return expit(logit(value) - logit_half_width), expit(logit(value) + logit_half_width)


def _sum_deviations(residuals: np.ndarray, trials: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Return each patient's term of the bias-reduced sandwich variance of a mean."""
    trial_count = trials.sum()
    leverages = np.bincount(patients, trials) / trial_count
    return np.bincount(patients, residuals) / trial_count / np.sqrt(np.maximum(1 - leverages, 1e-9))


def _compute_placements(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Return the proportion of the other class that each case is correctly ranked against."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(ranks, is_positive)
    negatives = np.bincount(ranks, ~is_positive)
    negatives_below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    positives_above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    return np.where(is_positive, negatives_below[ranks], positives_above[ranks])
