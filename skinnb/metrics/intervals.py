"""95% confidence intervals of metrics. The sampling unit is the patient, not the image."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import pdtr

from skinnb.errors import InputError
from skinnb.metrics import uncertainty
from skinnb.metrics.estimates import ALPHA, UNDEFINED, Estimate, compute_proportion_limits
from skinnb.metrics.predictions import Predictions
from skinnb.metrics.statistics import (
    FIXED_FPR,
    GRID,
    MIN_SENSITIVITY,
    Statistic,
    accuracies,
    aucs,
    aucs_above,
    average_precisions,
    compute_roc,
    f1_scores,
    macro,
    partial_aucs,
    precisions,
    recalls,
    rocs,
    true_positive_rates,
)
from skinnb.metrics.uncertainty import UNKNOWN, Uncertainty

RESAMPLES = 2000
MIN_RESAMPLES = 200
LARGE_SAMPLE_SIZE = 3000  # above this many cases, the number of resamples falls in proportion
_BLOCK_SIZE = 4_000_000  # weights in memory at a time
# Maps a random byte to a Poisson(1) weight.
_POISSON_QUANTILES = pdtr(np.arange(8), 1).searchsorted((np.arange(256) + 0.5) / 256).astype(float)


def estimate_proportion(hits: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """Return the mean of (n,) or (repeats, n) ``hits``, with Wilson's interval over ``groups``."""
    if not hits.size:
        return UNDEFINED
    successes = np.atleast_2d(hits).mean(axis=0)
    patients = _index_patients(len(successes), groups)
    proportion = uncertainty.measure_proportion(successes, np.ones_like(successes), patients, ALPHA)
    return proportion._replace(value=hits.mean()).to_estimate()


def estimate_f1(
    is_predicted: np.ndarray, is_positive: np.ndarray, groups: np.ndarray | None = None
) -> Estimate:
    """Return the F1 score of the (n,) bool decisions ``is_predicted``, with its interval."""
    patients = _index_patients(len(is_positive), groups)
    return _measure_f1(is_predicted.astype(float), is_positive, patients, ALPHA).to_estimate()


def estimate_mean(values: ArrayLike, groups: np.ndarray | None = None) -> Estimate:
    """Return the mean of (n,) ``values``, with a t interval from the jackknife over ``groups``."""
    values = np.asarray(values, float)
    mean = float(values.mean())
    patients = _index_patients(len(values), groups)
    sizes = np.bincount(patients)
    if len(sizes) < 2:
        return Estimate(mean, -np.inf, np.inf)
    jackknife_means = (values.sum() - np.bincount(patients, values)) / (len(values) - sizes)
    standard_error = np.sqrt((len(sizes) - 1) * np.mean((jackknife_means - mean) ** 2))
    half_width = float(uncertainty.compute_t_quantile(sizes, ALPHA) * standard_error)
    return Estimate(mean, mean - half_width, mean + half_width)


def bootstrap(statistic: Statistic, p: Predictions, *, seed: int = 0) -> Estimate:
    """Return a statistic with its 95% confidence interval over patients.

    Accuracy, recall, precision, F1, the AUC and their macro averages have closed forms. Any other
    statistic gets Student's interval from its bootstrap standard error, on the logit scale if it
    lies in [0, 1].

    Parameters
    ----------
    statistic : callable
        Maps the predictions and (resamples, n) case weights to (resamples,) values.
    p : Predictions
    seed : int
        Seeds the resamples: 2,000 up to 3,000 images, falling to 200 from 30,000 images.

    Examples
    --------
    >>> p = Predictions([0, 1], [0, 1] * 100, np.eye(2)[None, [0, 1, 0, 0] * 50])
    >>> f"{bootstrap(accuracies, p):.2f}"
    '0.75 (0.69 to 0.80)'
    """
    return _measure_statistic(statistic, p, ALPHA, seed).to_estimate()


def bootstrap_by_class(statistic: Statistic, p: Predictions) -> list[Estimate]:
    """Return :func:`bootstrap` for each column of a (resamples, classes) ``statistic``."""
    by_class = _measure_classes(statistic, p, range(len(p.classes)), ALPHA)
    return [metric.to_estimate() for metric in by_class]


def bootstrap_band(statistic: Statistic, p: Predictions) -> np.ndarray:
    """Return each class's ROC curve and its pointwise limits, with shape (3, classes, len(GRID)).

    ``statistic`` must be ``rocs``.
    """
    if statistic is not rocs:
        raise InputError(f"`statistic` must be `rocs`, got {statistic!r}.")
    curves = _evaluate_statistic(rocs, p)
    patients = _index_patients(len(p.truth), p.groups)
    limits = [_compute_roc_limits(p, i, GRID, patients, ALPHA) for i in range(len(p.classes))]
    return np.stack([curves, *np.swapaxes(limits, 0, 1)])


def estimate_paired_differences(
    models: Mapping[str, Predictions], statistic: Statistic
) -> dict[tuple, Estimate]:
    """Return :func:`lead` for each ordered pair of ``models``, which share one order of cases."""
    metrics = dict(zip(models, _measure_paired(statistic, [*models.values()], ALPHA), strict=True))
    return {
        (first, second): uncertainty.subtract_metrics(metrics[first], metrics[second]).to_estimate()
        for first, second in itertools.permutations(models, 2)
    }


def lead(p: Predictions, *rivals: Predictions, statistic: Statistic = accuracies) -> Estimate:
    """Return the paired difference between one model and the best of its rivals.

    The differences from the rivals get simultaneous intervals by Bonferroni's correction, and the
    smallest value and limits are returned. So more rivals do not raise the type I error rate.

    Parameters
    ----------
    p, *rivals : Predictions
        For the same images and labels. They are paired by id if they have ids.
    statistic : callable
        The metric to compare, as for :func:`bootstrap`. The default is accuracy.

    Examples
    --------
    >>> perfect = Predictions([0, 1], [0, 1] * 100, np.eye(2)[None, [0, 1] * 100])
    >>> always_0 = Predictions([0, 1], [0, 1] * 100, np.eye(2)[None, [0, 0] * 100])
    >>> f"{lead(perfect, always_0):+.2f}"
    '+0.50 (+0.43 to +0.57)'
    """
    if not rivals:
        raise InputError("`rivals` is empty. Pass the predictions of at least one other model.")
    models = [p, *(rival.aligned_with(p) for rival in rivals)]
    own, *others = _measure_paired(statistic, models, ALPHA / len(rivals))
    differences = [uncertainty.subtract_metrics(own, other).to_estimate() for other in others]
    return Estimate(*np.min(differences, axis=0).tolist())


def _measure_paired(
    statistic: Statistic, models: Sequence[Predictions], alpha: float
) -> list[Uncertainty]:
    """Measure ``statistic`` for each of ``models``, over the coarsest groups that any has."""
    known_groups = [p.groups for p in models if p.groups is not None]
    groups = min(known_groups, key=lambda groups: len(np.unique(groups)), default=None)
    return [_measure_statistic(statistic, replace(p, groups=groups), alpha) for p in models]


def _measure_statistic(
    statistic: Statistic, p: Predictions, alpha: float, seed: int = 0
) -> Uncertainty:
    """Measure a ``statistic`` that has one value for all classes."""
    if not len(p.truth):
        return UNKNOWN
    if isinstance(statistic, macro):
        by_class = _measure_classes(statistic.statistic, p, statistic.get_indices(p), alpha, seed)
        return uncertainty.average_metrics(by_class, alpha)
    patients = _index_patients(len(p.truth), p.groups)
    value = _evaluate_statistic(statistic, p)
    if statistic is accuracies:
        successes = np.mean(p.predicted == p.truth, axis=0)
        accuracy = uncertainty.measure_proportion(successes, np.ones(len(p.truth)), patients, alpha)
        return accuracy._replace(value=float(value))
    is_majority = p.truth == np.bincount(p.truth).argmax()
    resampled = _resample_statistic(statistic, p, patients, seed)
    return _measure_resampled(float(value), resampled, is_majority, patients, alpha)


def _measure_classes(
    statistic: Statistic, p: Predictions, indices: Sequence[int], alpha: float, seed: int = 0
) -> list[Uncertainty]:
    """Measure the columns ``indices`` of a ``statistic`` that has one value for each class."""
    if not len(p.truth):
        return [UNKNOWN] * len(indices)
    patients = _index_patients(len(p.truth), p.groups)
    values = _evaluate_statistic(statistic, p)
    if statistic in (aucs, recalls, precisions, f1_scores):
        by_class = {i: _measure_closed_form(statistic, p, i, patients, alpha) for i in indices}
        return [by_class[i]._replace(value=values[i]) for i in indices]
    resampled = _resample_statistic(statistic, p, patients, seed)
    metrics = []
    for i in indices:
        metric = _measure_resampled(values[i], resampled[:, i], p.truth == i, patients, alpha)
        if statistic is average_precisions and not np.isnan(metric.value):
            # Boyd, Eng and Page's (2013) binomial interval, for the skew with few positives.
            limits = compute_proportion_limits(min(metric.value, 1), metric.sample_size, alpha)
            metric = metric.widen_to(*limits)
        elif statistic in (true_positive_rates, aucs_above, partial_aucs):
            metric = metric.widen_to(*_compute_quantile_limits(statistic, p, i, patients, alpha))
        metrics.append(metric)
    return metrics


def _compute_quantile_limits(
    statistic: Statistic, p: Predictions, index: int, patients: np.ndarray, alpha: float
) -> np.ndarray:
    """Return limits from the ROC band for a ``statistic`` that depends on a quantile of the scores.

    The bootstrap alone misjudges a quantile's variance.
    """
    if statistic is true_positive_rates:
        return _compute_roc_limits(p, index, np.array([FIXED_FPR]), patients, alpha)[:, 0]
    rates = np.linspace(0, 1, 1001)
    band = _compute_roc_limits(p, index, rates, patients, alpha)
    if statistic is aucs_above:
        return np.trapezoid(band * (band >= MIN_SENSITIVITY), rates)
    return np.trapezoid(np.maximum(band - MIN_SENSITIVITY, 0), rates) / (1 - MIN_SENSITIVITY)


def _compute_roc_limits(
    p: Predictions, index: int, rates: np.ndarray, patients: np.ndarray, alpha: float
) -> np.ndarray:
    """Return the (2, len(rates)) limits of class ``index``'s ROC curve at false-positive ``rates``.

    MOVER combines the uncertainty of the true-positive rate with that of the false-positive rate,
    which the curve converts to a true-positive rate.
    """
    is_positive = p.truth == index
    if is_positive.all() or not is_positive.any():
        return np.full((2, len(rates)), np.nan)
    sides = uncertainty.count_cases_by_side(is_positive, patients)
    positive_count, negative_count = map(uncertainty.compute_effective_size, sides)
    left, right = compute_proportion_limits(rates, negative_count, alpha)
    step = 1 / negative_count  # the curve is known only to within one negative
    all_rates = np.array([rates, left - step, right + step])
    curves = [compute_roc(scores, is_positive, all_rates) for scores in p.scores[..., index]]
    curve, at_left, at_right = np.mean(curves, axis=0)
    low, high = compute_proportion_limits(curve, positive_count, alpha)
    below = np.hypot(curve - low, curve - at_left)
    above = np.hypot(high - curve, at_right - curve)
    return np.clip([curve - below, curve + above], 0, 1)


def _measure_closed_form(
    statistic: Statistic, p: Predictions, index: int, patients: np.ndarray, alpha: float
) -> Uncertainty:
    """Measure the AUC, recall, precision or F1 of class ``index`` against the rest."""
    is_positive = p.truth == index
    if statistic is aucs:
        return uncertainty.measure_auc(p.scores[..., index], is_positive, patients, alpha)
    predicted = np.mean(p.predicted == index, axis=0)
    if statistic is f1_scores:
        return _measure_f1(predicted, is_positive, patients, alpha)
    trials = is_positive if statistic is recalls else predicted
    return uncertainty.measure_proportion(predicted * is_positive, trials, patients, alpha)


def _measure_f1(
    predicted: np.ndarray, is_positive: np.ndarray, patients: np.ndarray, alpha: float
) -> Uncertainty:
    """Measure F1 as 2J / (1 + J), where the Jaccard index J = TP / (TP + FP + FN)."""
    union = np.maximum(predicted, is_positive)
    jaccard = uncertainty.measure_proportion(predicted * is_positive, union, patients, alpha)
    value, low, high = (2 * limit / (1 + limit) for limit in jaccard[:3])
    deviations = jaccard.deviations * 2 / (1 + jaccard.value) ** 2
    return Uncertainty(value, low, high, deviations, jaccard.sample_size)


def _measure_resampled(
    value: float, resampled: np.ndarray, is_positive: np.ndarray, patients: np.ndarray, alpha: float
) -> Uncertainty:
    """Measure a statistic from its bootstrap values, which are NaN where it is undefined."""
    is_defined = np.isfinite(resampled)
    if np.isnan(value) or not is_defined.any():
        return UNKNOWN
    defined = resampled[is_defined]
    deviations = np.where(is_defined, resampled - defined.mean(), 0) / np.sqrt(len(defined))
    sides = uncertainty.count_cases_by_side(is_positive, patients)
    sides = [sizes for sizes in sides if sizes.any()]
    if defined.min() >= 0 and defined.max() <= 1 + 1e-9:
        return uncertainty.measure_bounded(value, deviations, sides, alpha)
    return uncertainty.measure_unbounded(value, deviations, sides, alpha)


def _evaluate_statistic(statistic: Statistic, p: Predictions) -> np.ndarray:
    """Return the point value of ``statistic``, which is NaN where it is undefined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return statistic(p, np.ones((1, len(p.truth))))[0]


def _resample_statistic(
    statistic: Statistic, p: Predictions, patients: np.ndarray, seed: int
) -> np.ndarray:
    """Return ``statistic`` for each resample of the patients."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.concatenate([statistic(p, weights) for weights in _draw_weights(patients, seed)])


def _draw_weights(patients: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield the Poisson bootstrap's (resamples, n) case weights, in blocks of bounded memory."""
    rng = np.random.default_rng(seed)
    case_count = len(patients)
    resample_count = max(RESAMPLES * LARGE_SAMPLE_SIZE // case_count, MIN_RESAMPLES)
    resample_count = min(resample_count, RESAMPLES)
    block_count = min(resample_count * case_count // _BLOCK_SIZE + 1, resample_count // 10)
    for block in np.array_split(range(resample_count), block_count):
        random_bytes = rng.integers(256, size=(patients.max() + 1, len(block)), dtype=np.uint8)
        yield _POISSON_QUANTILES[random_bytes[patients]].T


def _index_patients(case_count: int, groups: np.ndarray | None) -> np.ndarray:
    """Return each case's patient index. Without ``groups``, each case is a patient."""
    return np.arange(case_count) if groups is None else np.unique(groups, return_inverse=True)[1]
