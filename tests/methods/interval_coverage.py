"""Measure the coverage of every interval, by simulating studies whose true metrics are known.

``python -m tests.methods.interval_coverage`` prints the table that docs/methods.md summarises.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from skinnb import metrics
from skinnb.metrics import GRID, Predictions, intervals, macro, statistics


class Design(NamedTuple):
    """Binormal scores. A score above 0 is a positive prediction."""

    positive_sizes: list[int]  # the number of images of each patient
    negative_sizes: list[int]
    positive_mean: float = 0.75
    negative_mean: float = -0.75
    correlation: float = 0.5  # between the scores of one patient
    shares_patients: bool = False  # whether the positives' patients also have the negatives


UNEQUAL = [1, 1, 1, 2, 2, 3, 5, 8]
DESIGNS = {
    "40 of 100": Design([1] * 40, [1] * 60),
    "40 of 200, AUC 0.99": Design([1] * 40, [1] * 160, 1.5, -1.8),
    "40 of 200, AUC 0.5": Design([1] * 40, [1] * 160, -0.5, -0.5),
    "5 of 100": Design([1] * 5, [1] * 95),
    "5 of 100, sensitivity 0.3": Design([1] * 5, [1] * 95, -0.5, -2),
    "5 of 100, AUC 0.98": Design([1] * 5, [1] * 95, 1.5, -1.5),
    "5 of 100, AUC 0.36": Design([1] * 5, [1] * 95, -1, -0.5),
    "2 of 12": Design([1] * 2, [1] * 10),
    "10 of 5,000": Design([1] * 10, [1] * 4990, 0, -1.5),
    "2,000 of 10,000": Design([1] * 2000, [1] * 8000),
    "1 to 8 images each": Design(UNEQUAL * 3, UNEQUAL * 5),
    "1 to 8 images each, 800 patients": Design(UNEQUAL * 40, UNEQUAL * 60),
    "10 identical images each": Design([10] * 8, [10] * 12, correlation=1),
    "three of 30 images among 63": Design([30] + [1] * 24, [30] * 2 + [1] * 36, correlation=1),
    "both classes in a patient": Design([1] * 15, [6] * 30, shares_patients=True),
}
STUDY_COUNT = 500
RIVAL_SHIFT = 0.2  # of each class's mean, towards the other
RIVAL_CORRELATION = 0.8
BAND_POINTS = [1, 10, 50, 90]


def simulate_study(rng, design):
    """Return the predictions of a model and of a weaker, correlated rival."""
    sizes = design.positive_sizes + design.negative_sizes
    patients = np.repeat(np.arange(len(sizes)), sizes)
    truth = (patients < len(design.positive_sizes)).astype(int)
    if design.shares_patients:
        patients = np.where(truth, patients, patients - len(design.positive_sizes))
    noise = design.correlation**0.5 * rng.normal(size=(2, len(sizes)))[:, patients]
    noise += (1 - design.correlation) ** 0.5 * rng.normal(size=(2, len(patients)))
    means = np.where(truth, design.positive_mean, design.negative_mean)
    rival_noise = RIVAL_CORRELATION * noise[0] + (1 - RIVAL_CORRELATION**2) ** 0.5 * noise[1]
    scores = means + noise[0], means - RIVAL_SHIFT * (2 * truth - 1) + rival_noise
    return [Predictions([0, 1], truth, np.c_[-each, each][None], patients) for each in scores]


def compute_true_metrics(design, shift=0.0):
    """Return the population value of each metric, with the means moved together by ``shift``."""
    positive_mean, negative_mean = design.positive_mean - shift, design.negative_mean + shift
    separation = positive_mean - negative_mean
    prevalence = sum(design.positive_sizes) / sum(design.positive_sizes + design.negative_sizes)
    thresholds = np.linspace(8, -8, 16001)
    tpr, fpr = ndtr(positive_mean - thresholds), ndtr(negative_mean - thresholds)
    precisions = prevalence * tpr / (prevalence * tpr + (1 - prevalence) * fpr)
    sensitivity, specificity, precision = tpr[8000], 1 - fpr[8000], precisions[8000]
    roc = ndtr(separation + ndtri(GRID))
    return {
        "accuracy": prevalence * sensitivity + (1 - prevalence) * specificity,
        "sensitivity": sensitivity,
        "balanced accuracy": (sensitivity + specificity) / 2,
        "precision": precision,
        "F1": 2 / (1 / precision + 1 / sensitivity),
        "AUC": ndtr(separation / 2**0.5),
        "average precision": np.trapezoid(precisions, tpr),
        "AUC above 80%": np.trapezoid(tpr[tpr >= 0.8], fpr[tpr >= 0.8]),
        "partial AUC": np.trapezoid(np.maximum(tpr - 0.8, 0), fpr) / 0.2,
        "TPR at 10%": roc[10],
    } | {f"ROC at {point}%": roc[point] for point in BAND_POINTS}


CLOSED_FORMS = {
    "accuracy": metrics.accuracies,
    "sensitivity": macro(metrics.recalls, 1),
    "balanced accuracy": macro(metrics.recalls),
    "precision": macro(metrics.precisions, 1),
    "F1": macro(metrics.f1_scores, 1),
    "AUC": macro(metrics.aucs, 1),
}
RESAMPLED = {
    "average precision": macro(metrics.average_precisions, 1),
    "AUC above 80%": macro(statistics.aucs_above, 1),
    "partial AUC": macro(statistics.partial_aucs, 1),
    "TPR at 10%": macro(metrics.true_positive_rates, 1),
}
PAIRED = ["accuracy", "sensitivity", "balanced accuracy", "AUC"]


def estimate_closed_forms(p, rival):
    estimates = {name: metrics.bootstrap(statistic, p) for name, statistic in CLOSED_FORMS.items()}
    for name in PAIRED:
        estimates[f"difference in {name}"] = metrics.lead(p, rival, statistic=CLOSED_FORMS[name])
    band = intervals.bootstrap_band(statistics.rocs, p)[:, 1]
    return estimates | {f"ROC at {point}%": band[:, point] for point in BAND_POINTS}


def estimate_resampled(p, rival):
    return {name: metrics.bootstrap(statistic, p) for name, statistic in RESAMPLED.items()}


def measure_coverage(design, estimate_metrics, study_count):
    """Return the proportion of studies in which each defined interval holds the true value."""
    rng = np.random.default_rng(0)
    true, rival_true = compute_true_metrics(design), compute_true_metrics(design, RIVAL_SHIFT)
    true |= {f"difference in {name}": true[name] - rival_true[name] for name in PAIRED}
    is_covered = defaultdict(list)
    for _ in range(study_count):
        for name, (value, low, high) in estimate_metrics(*simulate_study(rng, design)).items():
            if not np.isnan(value):
                is_covered[name].append(low <= true[name] <= high)
    return {name: np.mean(hits) for name, hits in is_covered.items()}


if __name__ == "__main__":
    intervals.RESAMPLES = intervals.MIN_RESAMPLES  # the least favourable number, and the fastest
    table = {}
    for title, each in DESIGNS.items():
        table[title] = measure_coverage(each, estimate_closed_forms, STUDY_COUNT)
        table[title] |= measure_coverage(each, estimate_resampled, STUDY_COUNT // 2)
    print(pd.DataFrame(table).T.round(3).to_csv())
