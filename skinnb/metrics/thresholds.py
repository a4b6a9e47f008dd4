"""Decision thresholds on one class's score."""

from dataclasses import replace
from typing import Any

import numpy as np

from skinnb.metrics.predictions import Predictions


def binarise(p: Predictions, positive: Any) -> Predictions:
    """Return the class ``positive`` as class 1 and the rest as class 0, for ranking metrics."""
    index = p.position(positive)
    scores = p.scores[..., [index, index]] * [-1, 1]
    return Predictions(np.arange(2), (p.truth == index).astype(int), scores, p.groups)


def find_threshold(positive_scores: np.ndarray, sensitivity: float) -> float:
    """Return the highest threshold that a new positive reaches with probability ``sensitivity``.

    A new score is equally likely to fall in any of the n + 1 gaps between ``positive_scores``.
    If they are too few for that probability, the threshold is their minimum.

    >>> find_threshold(np.arange(1.0, 40), 0.95)
    2.0
    """
    rank = int((1 - sensitivity) * (len(positive_scores) + 1) + 1e-9)
    return float(np.sort(positive_scores)[max(rank, 1) - 1]) if len(positive_scores) else -np.inf


def apply_threshold(binary: Predictions, threshold: float | np.ndarray) -> Predictions:
    """Return one-hot predictions: class 1 wherever its score reaches ``threshold``."""
    is_positive = binary.scores[..., 1] >= threshold
    return replace(binary, scores=np.eye(2)[is_positive.astype(int)])
