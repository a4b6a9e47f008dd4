"""The metrics that a claim may name, and their statistics."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skinnb import metrics
from skinnb.errors import InputError, require_choice
from skinnb.metrics import Predictions, Statistic
from skinnb.metrics.statistics import compute_confusions


def _compute_specificities(p: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return each class's true-negative rate, with shape (resamples, classes)."""
    counts = compute_confusions(p, weights)
    false_positives = counts.sum(axis=1) - np.diagonal(counts, axis1=1, axis2=2)
    negatives = weights.sum(axis=1, keepdims=True) - counts.sum(axis=2)
    return 1 - false_positives / negatives


_OVERALL_METRICS = ("accuracy", "balanced_accuracy")
_CLASS_STATISTICS: dict[str, Statistic] = {
    "sensitivity": metrics.recalls,
    "recall": metrics.recalls,
    "specificity": _compute_specificities,
    "precision": metrics.precisions,
    "f1": metrics.f1_scores,
    "auc": metrics.aucs,
    "average_precision": metrics.average_precisions,
}
_ACRONYMS = {"auc": "AUC", "f1": "F1"}


@dataclass(frozen=True)
class ClaimedMetric:
    """A metric's ``name``. One that each class has is of ``positive``, or an ``average``."""

    name: str
    positive: Any = None
    average: str | None = None

    def __post_init__(self) -> None:
        require_choice("metric", self.name, [*_OVERALL_METRICS, *_CLASS_STATISTICS])
        if self.average is not None:
            require_choice("average", self.average, ("macro", "weighted"))
            if self.positive is not None:
                raise InputError(
                    f"Pass only one of `positive` and `average`, got {self.positive!r} and "
                    f"{self.average!r}."
                )
        if self.name in _OVERALL_METRICS and (self.positive, self.average) != (None, None):
            raise InputError(f"{self.name!r} is of all classes. Omit `positive` and `average`.")

    @property
    def title(self) -> str:
        title = _ACRONYMS.get(self.name, self.name.replace("_", " "))
        if self.average:
            return f"{self.average} {title}"
        return title if self.positive is None else f"{title} for {self.positive}"

    @property
    def needs_class(self) -> bool:
        """Whether it is a metric of one class, and ``positive`` does not name that class."""
        return self.name in _CLASS_STATISTICS and (self.positive, self.average) == (None, None)

    @property
    def needs_scores(self) -> bool:
        return self.name in ("auc", "average_precision")

    def build_statistic(self, p: Predictions) -> Statistic:
        """Return the statistic for the classes that have cases in ``p``."""
        if self.name == "accuracy":
            return metrics.accuracies
        if self.name == "balanced_accuracy":
            return metrics.macro(metrics.recalls, *p.present)
        statistic = _CLASS_STATISTICS[self.name]
        if self.average == "macro":
            return metrics.macro(statistic, *p.present)
        if self.average == "weighted":
            return metrics.support_weighted(statistic)
        if self.positive is not None:
            require_choice("positive", self.positive, p.present)
        return metrics.macro(statistic, self.positive)

    def measure_repeats(self, p: Predictions) -> list[float]:
        """Return the metric in each repeat of ``p``, with NaN where it is undefined."""
        statistic, weights = self.build_statistic(p), np.ones((1, len(p.truth)))
        repeats = (replace(p, scores=scores[None]) for scores in p.scores)
        with np.errstate(invalid="ignore", divide="ignore"):
            return [statistic(repeat, weights).item() for repeat in repeats]
