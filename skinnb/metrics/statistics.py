"""Metrics as functions of (resamples, n) case weights, with one value for each resample.

One definition serves both the point value (all weights 1) and its bootstrap. Except for
``accuracies``, each returns shape (resamples, classes), one class against the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from skinnb.metrics.predictions import Predictions

Statistic = Callable[[Predictions, np.ndarray], np.ndarray]
GRID = np.linspace(0, 1, 101)
FIXED_FPR = 0.1
MIN_SENSITIVITY = 0.8
MAX_RESAMPLED_THRESHOLDS = 500


def accuracies(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the proportion of correct predictions, with shape (resamples,)."""
    return weights @ np.mean(p.predicted == p.truth, axis=0) / weights.sum(axis=1)


def recalls(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return each class's recall."""
    counts = compute_confusions(p, weights)
    return np.diagonal(counts, axis1=1, axis2=2) / counts.sum(axis=2)


def precisions(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return each class's precision, which is NaN if the class is never predicted."""
    counts = compute_confusions(p, weights)
    return np.diagonal(counts, axis1=1, axis2=2) / counts.sum(axis=1)


def f1_scores(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return each class's F1 score."""
    counts = compute_confusions(p, weights)
    return 2 * np.diagonal(counts, axis1=1, axis2=2) / (counts.sum(axis=1) + counts.sum(axis=2))


def aucs(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the area under each class's ROC curve."""

    def compute_area(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
        return np.trapezoid(tp / tp[:, -1:], fp / fp[:, -1:])

    return _measure_curves(compute_area, p, weights)


def average_precisions(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the area under each class's stepwise precision-recall curve."""

    def compute_area(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
        precision = tp / np.maximum(tp + fp, 1)
        return (np.diff(tp) * precision[:, 1:]).sum(axis=1) / tp[:, -1]

    return _measure_curves(compute_area, p, weights)


def aucs_above(
    p: Predictions, weights: np.ndarray, *, sensitivity: float = MIN_SENSITIVITY
) -> np.ndarray:
    """Return the area under the part of each ROC curve that reaches ``sensitivity``."""

    def compute_area(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
        rates = tp / tp[:, -1:]
        widths = np.diff(fp) / fp[:, -1:]
        start, end = np.maximum(rates[:, :-1], sensitivity), rates[:, 1:]
        rise = np.diff(rates)
        fraction_above = np.divide(end - start, rise, out=np.ones_like(rise), where=rise > 0)
        return (widths * fraction_above * (start + end) / 2 * (end >= sensitivity)).sum(axis=1)

    return _measure_curves(compute_area, p, weights)


def partial_aucs(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the area between each ROC curve and ``MIN_SENSITIVITY``, over its maximum."""

    def compute_area(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
        tpr, fpr = tp / tp[:, -1:], fp / fp[:, -1:]
        heights = np.diff(np.maximum(tpr, MIN_SENSITIVITY))
        fraction_above = np.divide(heights, np.diff(tpr), out=heights * 0, where=heights > 0)
        mean_fpr = fpr[:, 1:] - np.diff(fpr) * fraction_above / 2
        return (heights * (1 - mean_fpr)).sum(axis=1)

    return np.minimum(_measure_curves(compute_area, p, weights) / (1 - MIN_SENSITIVITY), 1)


def rocs(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return each class's true-positive rate at the false-positive rates ``GRID``, on axis 2."""

    def interpolate_curve(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
        curves = zip(fp / fp[:, -1:], tp / tp[:, -1:], strict=True)
        return np.array([np.interp(GRID, *points) for points in curves])

    return _measure_curves(interpolate_curve, p, weights)


def true_positive_rates(
    p: Predictions, weights: np.ndarray, *, at: float = FIXED_FPR
) -> np.ndarray:
    """Return each class's highest true-positive rate with a false-positive rate up to ``at``."""

    def find_rate(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
        return np.where(fp <= at * fp[:, -1:], tp, 0).max(axis=1) / tp[:, -1]

    return _measure_curves(find_rate, p, weights)


class macro:  # lower case, since it is used like a function
    """The unweighted mean of a per-class ``statistic`` over ``classes``, by default all."""

    def __init__(self, statistic: Statistic, *classes: Any) -> None:
        self.statistic, self.classes = statistic, classes

    def get_indices(self, p: Predictions) -> list[int]:
        """Return the indices in ``p.classes`` of the averaged classes."""
        return [*map(p.position, self.classes)] or list(range(len(p.classes)))

    def __call__(self, p: Predictions, weights: np.ndarray) -> np.ndarray:
        return self.statistic(p, weights)[:, self.get_indices(p)].mean(axis=1)


def micro(statistic: Statistic) -> Statistic:
    """Return ``statistic`` of the pooled curve, on which each (case, class) pair is one case."""

    def evaluate_pooled(p: Predictions, weights: np.ndarray) -> np.ndarray:
        is_class = np.eye(len(p.classes), dtype=int)[p.truth].ravel()
        scores = p.scores.reshape(len(p.scores), -1, 1) * [-1, 1]
        pairs = Predictions(np.arange(2), is_class, scores)
        return statistic(pairs, weights.repeat(len(p.classes), axis=1))[:, 1]

    return evaluate_pooled


def support_weighted(statistic: Statistic) -> Statistic:
    """Return the mean of ``statistic`` weighted by class size. As in scikit-learn, NaN is 0."""

    def evaluate_weighted(p: Predictions, weights: np.ndarray) -> np.ndarray:
        supports = compute_confusions(p, weights).sum(axis=2) / weights.sum(axis=1, keepdims=True)
        return np.nansum(statistic(p, weights) * supports, axis=1)

    return evaluate_weighted


def compute_confusions(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the confusion matrices, averaged over repeats, as (resamples, true, predicted)."""
    predicted = np.eye(len(p.classes))[p.predicted].mean(axis=0)
    masks = (p.truth == index for index in range(len(p.classes)))
    return np.stack([weights[:, mask] @ predicted[mask] for mask in masks], axis=1)


def compute_roc(scores: np.ndarray, is_positive: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the true-positive rate of (n,) ``scores`` at false-positive ``rates``; 0 below 0."""
    (tp,), (fp,) = _count_positives(scores, is_positive, np.ones((len(scores), 1)))
    return np.interp(rates, fp / fp[-1], tp / tp[-1], left=0)


def _measure_curves(
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray], p: Predictions, weights: np.ndarray
) -> np.ndarray:
    """Apply ``measure`` to each class's true and false positives, and average over repeats."""
    case_weights = np.ascontiguousarray(weights.T)

    def measure_class(scores: np.ndarray, index: int) -> np.ndarray:
        return measure(*_count_positives(scores[:, index], p.truth == index, case_weights))

    values = [[measure_class(scores, i) for i in range(len(p.classes))] for scores in p.scores]
    return np.mean(values, axis=0).swapaxes(0, 1)


def _count_positives(
    scores: np.ndarray, is_positive: np.ndarray, case_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and false positives at falling thresholds, as (resamples, thresholds).

    A single curve is exact. Several are bootstrap resamples, which only measure a variance, and
    are evaluated at up to ``MAX_RESAMPLED_THRESHOLDS``.
    """
    case_count, resample_count = case_weights.shape
    order = np.argsort(-scores)
    is_positive = is_positive[order]
    ends = np.flatnonzero(np.r_[True, np.diff(scores[order]) != 0, True])
    positive_ends = np.r_[0, is_positive.cumsum()][ends]
    vertices = np.flatnonzero(np.r_[True, positive_ends[2:] != positive_ends[:-2], True])
    if resample_count > 1 and len(vertices) > MAX_RESAMPLED_THRESHOLDS:
        vertices = vertices[np.linspace(0, len(vertices) - 1, MAX_RESAMPLED_THRESHOLDS, dtype=int)]

    def accumulate_weights(cases: np.ndarray, case_ends: np.ndarray) -> np.ndarray:
        row_starts = np.r_[0, case_ends[vertices]]
        segments = csr_array((np.ones(len(cases)), cases, row_starts), (len(vertices), case_count))
        return np.cumsum(segments @ case_weights, axis=0).T

    tp = accumulate_weights(order[is_positive], positive_ends)
    return tp, accumulate_weights(order[~is_positive], ends - positive_ends)
