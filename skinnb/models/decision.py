"""From probabilities to a decision: the threshold, and recalibration on a clinic's own labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skinnb.errors import InputError, format_option
from skinnb.metrics.thresholds import find_threshold
from skinnb.models.calibration import apply_calibration, compute_log, fit_calibration
from skinnb.models.image_score import SENSITIVITY


@dataclass(frozen=True)
class DecisionThreshold:
    """An image is positive if its ``positive`` classes' probabilities sum to ``value`` or more.

    ``sensitivity`` is the rate that ``value`` was chosen to reach on new images.
    """

    positive: tuple[str, ...]
    value: float
    sensitivity: float = SENSITIVITY

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        classes: Sequence[str],
        positive: Sequence[str],
        sensitivity: float = SENSITIVITY,
    ) -> Self:
        """Choose the threshold from held-out (n, k) ``probabilities``. Rows of NaN are skipped.

        Few positive images cannot support ``sensitivity``. The result states what they support.
        """
        scores = probabilities[np.isin(labels, positive)] @ np.isin(classes, positive)
        scores = scores[~np.isnan(scores)]
        supported = min(sensitivity, len(scores) / (len(scores) + 1))
        return cls(tuple(positive), find_threshold(scores, sensitivity), supported)

    def apply(self, probabilities: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Return whether each row of ``probabilities``, with columns ``classes``, is positive."""
        return probabilities @ np.isin(classes, self.positive) >= self.value

    def describe(self) -> str:
        return (
            f"`decision` is 1 where the probability of {' or '.join(self.positive)} is "
            f"{self.value:.4g} or more. That threshold was chosen for a sensitivity of "
            f"{self.sensitivity:.0%}, and may give many false positives."
        )


def require_sensitivity(sensitivity: float) -> None:
    if not 0 < sensitivity < 1:
        raise InputError(f"{format_option('sensitivity')} must be in (0, 1), got {sensitivity}.")


def recalibrate_probabilities(
    probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    positive: Sequence[str],
    sensitivity: float = SENSITIVITY,
) -> tuple[np.ndarray, DecisionThreshold | None]:
    """Return the weights for :func:`apply_recalibration`, and the threshold on its output.

    ``probabilities`` is (n, k), with columns ``classes``, for images with these ``labels`` that the
    model was not trained on. The weights are one temperature and an intercept for each class.
    """
    truth = np.array([list(classes).index(label) for label in labels])
    calibration = fit_calibration(compute_log(probabilities), truth)
    if not positive:
        return calibration, None
    recalibrated = apply_recalibration(probabilities, calibration)
    return calibration, DecisionThreshold.fit(recalibrated, labels, classes, positive, sensitivity)


def apply_recalibration(probabilities: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    return apply_calibration(compute_log(probabilities), calibration)
