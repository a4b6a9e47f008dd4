"""What paper B states, the evaluation of its claims, and a check of its arithmetic.

Dutta, Hasan and Ahmad, medRxiv, 2020, doi:10.1101/2020.11.24.20238246. Only the values in its
running text are included.
"""

from collections.abc import Sequence

import numpy as np

from skinnb import metrics
from skinnb.data.dataset import ISIC_CLASSES
from skinnb.evaluation.claims import (
    ArithmeticCheck,
    ClaimResult,
    estimate_difference_over_runs,
    estimate_over_runs,
    evaluate_ranking_claim,
    evaluate_value_claim,
)
from skinnb.metrics import Estimate, Predictions, macro, micro, support_weighted
from skinnb.replication.isic2017_results import ISIC2017Results, OverallMetrics

CONFUSION = np.array([[72, 28, 17], [57, 300, 36], [8, 16, 66]])
STATED_SUPPORT = (117, 393, 92)
# Each metric's title, its value in the paper, and its statistic.
SCORES: dict[str, tuple[str, float | None, metrics.Statistic]] = {
    "macro_auc": ("Macro AUC", 0.873, macro(metrics.aucs)),
    "recall": ("Recall, support-weighted", 0.73, support_weighted(metrics.recalls)),
    "precision": ("Precision, support-weighted", 0.76, support_weighted(metrics.precisions)),
    "f1": ("F1, support-weighted", 0.74, support_weighted(metrics.f1_scores)),
    "tpr_at_fpr_10": (
        "Macro true-positive rate at 10% false positives",
        0.62,
        macro(metrics.true_positive_rates),
    ),
    "macro_average_precision": (
        "Macro average precision",
        0.806,
        macro(metrics.average_precisions),
    ),
    # The paper calls its value "macro", but it is closer to the micro average.
    "micro_average_precision": (
        "Micro average precision",
        0.806,
        micro(metrics.average_precisions),
    ),
    "challenge_auc": (
        "Mean of melanoma and keratosis AUC (the challenge's metric)",
        None,
        macro(metrics.aucs, "melanoma", "seborrheic_keratosis"),
    ),
}
CLASS_RECALLS = (0.62, 0.76, 0.73)
# The best earlier results that it cites: its own values, minus its stated margins.
EARLIER_BEST = {"recall": 0.73 - 0.12, "precision": 0.76 - 0.05}


def measure_metrics(predictions: Predictions) -> OverallMetrics:
    """Measure each of ``SCORES``, and the usual summary metrics."""
    estimates = {
        id: metrics.bootstrap(statistic, predictions) for id, (_, _, statistic) in SCORES.items()
    }
    return OverallMetrics(**estimates, **metrics.summary(predictions))


def evaluate_claims(runs: Sequence[ISIC2017Results]) -> list[ClaimResult]:
    """Evaluate each claim on those ``runs`` that recorded its metric."""
    claims = []
    for id, (statement, stated, _) in SCORES.items():
        values = [run.test[id].value for run in runs if id in run.test]
        if values and stated is not None:
            claims.append(evaluate_value_claim(id, statement, stated, estimate_over_runs(values)))
    for name, stated in zip(ISIC_CLASSES, CLASS_RECALLS, strict=True):
        recall = estimate_over_runs([run.classes[name]["sensitivity"].value for run in runs])
        statement = f"Recall, {name.replace('_', ' ')}"
        claims.append(evaluate_value_claim(f"{name}_recall", statement, stated, recall))
    for id, earlier_best in EARLIER_BEST.items():
        statement = f"{id.capitalize()} beats the earlier work that it cites ({earlier_best:.2f})"
        differences = [Estimate(*np.subtract(run.test[id], earlier_best)) for run in runs]
        difference = estimate_difference_over_runs(differences)
        claims.append(evaluate_ranking_claim(f"{id}_beats_earlier_work", statement, difference))
    for id, technique, control in (
        ("augmentation_helps", "Augmentation", "no_augmentation"),
        ("transfer_helps", "ImageNet pretraining", "random_weights"),
    ):
        statement = f"{technique} raises the macro AUC (short trial, validation images)"
        differences = [run.controls[control].default_leads_by for run in runs]
        difference = estimate_difference_over_runs(differences)
        claims.append(evaluate_ranking_claim(id, statement, difference))
    return claims


def check_arithmetic() -> list[ArithmeticCheck]:
    """Check whether the paper's values follow from its own confusion matrix."""
    truth, predicted = np.divmod(np.repeat(np.arange(9), CONFUSION.ravel()), 3)
    predictions = Predictions(np.array(ISIC_CLASSES), truth, np.eye(3)[None, predicted])
    weights = np.ones((1, len(truth)))
    support = tuple(CONFUSION.sum(axis=1).tolist())
    recalls = metrics.recalls(predictions, weights)[0]
    checks = [
        ArithmeticCheck(
            check="The class sizes match the confusion matrix",
            holds=support == STATED_SUPPORT,
            finding=f"The text says {STATED_SUPPORT}; the rows sum to {support}.",
        ),
        ArithmeticCheck(
            check="Each class's recall follows from the matrix",
            holds=bool(np.allclose(recalls, CLASS_RECALLS, atol=0.005)),
            finding="It gives " + ", ".join(f"{recall:.3f}" for recall in recalls) + ".",
        ),
    ]
    macro_averages = {
        "recall": macro(metrics.recalls)(predictions, weights).item(),
        "precision": macro(metrics.precisions)(predictions, weights).item(),
        "f1": macro(metrics.f1_scores)(predictions, weights).item(),
    }
    for id, macro_average in macro_averages.items():
        statement, stated, statistic = SCORES[id]
        weighted = statistic(predictions, weights).item()
        checks.append(
            ArithmeticCheck(
                check=f"{statement}, follows from the matrix",
                holds=round(weighted, 2) == stated,
                finding=f"It gives {weighted:.3f}; the plain mean over classes is "
                f"{macro_average:.3f}.",
            )
        )
    precision = macro_averages["precision"]
    checks.append(
        ArithmeticCheck(
            check='The "macro-average precision" is the mean of the precisions',
            holds=round(precision, 3) == SCORES["macro_average_precision"][1],
            finding=f"That mean is {precision:.3f}. We read it as area under precision-recall "
            "curves.",
        )
    )
    return checks
