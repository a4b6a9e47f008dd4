"""Metrics of held-out predictions, each with a 95% confidence interval."""

from skinnb.metrics.decision_curves import compute_decision_curve
from skinnb.metrics.estimates import Estimate, wilson
from skinnb.metrics.intervals import bootstrap, lead
from skinnb.metrics.predictions import Predictions, majority_baseline
from skinnb.metrics.scores import (
    accuracy,
    auc,
    class_summary,
    confusion,
    curves,
    predictive_value,
    sensitivity,
    specificity,
    summary,
)
from skinnb.metrics.statistics import (
    GRID,
    Statistic,
    accuracies,
    aucs,
    average_precisions,
    f1_scores,
    macro,
    micro,
    precisions,
    recalls,
    support_weighted,
    true_positive_rates,
)

__all__ = [
    "Estimate",
    "GRID",
    "Predictions",
    "Statistic",
    "accuracies",
    "accuracy",
    "auc",
    "aucs",
    "average_precisions",
    "bootstrap",
    "class_summary",
    "compute_decision_curve",
    "confusion",
    "curves",
    "f1_scores",
    "lead",
    "macro",
    "majority_baseline",
    "micro",
    "precisions",
    "predictive_value",
    "recalls",
    "sensitivity",
    "specificity",
    "summary",
    "support_weighted",
    "true_positive_rates",
    "wilson",
]
