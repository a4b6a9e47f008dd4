"""The metrics of the ISIC challenges and MILK10k."""

import re
from dataclasses import replace

import numpy as np

from skinnb import metrics
from skinnb.data.names import make_class_matcher, normalise_label
from skinnb.evaluation.study_results import ChallengeMetrics
from skinnb.metrics import Estimate, Predictions, statistics
from skinnb.metrics.intervals import bootstrap_by_class, estimate_f1, estimate_proportion

THRESHOLD = 0.5

_MILK10K_CLASS = re.compile("akiec|bcc|benoth|bkl|df|inf|maloth|mel|nv|sccka|vasc")


def measure_challenge_metrics(
    p: Predictions, positive: str | None, *, is_label_only: bool
) -> ChallengeMetrics:
    """Return the ranking metric of each challenge whose classes ``p`` has, and each class's rates.

    Metrics of a ranking need scores, and those at ``THRESHOLD`` need probabilities.
    """
    # The challenges count a tie for the highest score as a wrong prediction.
    strict_scores = np.where(_encode_truth(p), np.nextafter(p.scores, -np.inf), p.scores)
    balanced_accuracy = metrics.macro(metrics.recalls, *p.present)
    results = ChallengeMetrics(
        balanced_accuracy=metrics.bootstrap(balanced_accuracy, replace(p, scores=strict_scores)),
        classes={},
    )
    if p.scores.min() >= 0 and p.scores.max() <= 1:
        results = replace(results, classes=_measure_classes(p, is_label_only))
        if all(_MILK10K_CLASS.fullmatch(normalise_label(name)) for name in p.present):
            macro_f1 = metrics.bootstrap(metrics.macro(_compute_f1_scores, *p.present), p)
            results = replace(results, milk10k_macro_f1=macro_f1)
    if is_label_only:
        return results
    isic2017_classes = [*map(make_class_matcher(p.present), ("melanoma", "seborrheic_keratosis"))]
    if all(isic2017_classes):
        mean_auc = metrics.bootstrap(metrics.macro(metrics.aucs, *isic2017_classes), p)
        results = replace(results, isic2017_auc=mean_auc)
    if len(p.present) == 2 and positive in p.present:
        proportion = metrics.bootstrap(metrics.macro(statistics.partial_aucs, positive), p)
        partial_auc = Estimate(*((1 - statistics.MIN_SENSITIVITY) * each for each in proportion))
        results = replace(results, isic2024_partial_auc=partial_auc)
    return results


def _measure_classes(p: Predictions, is_label_only: bool) -> dict[str, dict[str, Estimate]]:
    """Return the metrics that ``isic-challenge-scoring`` gives each class."""
    by_class = {}
    if not is_label_only:
        by_class["auc_above_80"] = bootstrap_by_class(statistics.aucs_above, p)
        by_class["average_precision"] = bootstrap_by_class(metrics.average_precisions, p)
    results = {}
    for name in p.present:
        index = p.position(name)
        is_positive, is_predicted = p.truth == index, p.scores[0, :, index] > THRESHOLD
        is_correct = is_predicted == is_positive
        denominators = {
            "accuracy": np.ones_like(is_correct),
            "sensitivity": is_positive,
            "specificity": ~is_positive,
            "precision": is_predicted,
            "negative_predictive_value": ~is_predicted,
        }
        estimates = {
            metric: estimate_proportion(is_correct[rows], _select_groups(p, rows))
            for metric, rows in denominators.items()
        }
        estimates["f1"] = estimate_f1(is_predicted, is_positive, p.groups)
        results[name] = estimates | {metric: each[index] for metric, each in by_class.items()}
    return results


def _compute_f1_scores(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return each class's F1 score at ``THRESHOLD``, with shape (resamples, classes)."""
    is_predicted, is_positive = p.scores[0] > THRESHOLD, _encode_truth(p)
    true_positives = weights @ (is_predicted & is_positive)
    return 2 * true_positives / (weights @ is_predicted + weights @ is_positive)


def _encode_truth(p: Predictions) -> np.ndarray:
    return np.eye(len(p.classes), dtype=bool)[p.truth]


def _select_groups(p: Predictions, rows: np.ndarray) -> np.ndarray | None:
    return None if p.groups is None else p.groups[rows]
