"""Tests for shortcut learning: whether the class can be predicted without the lesion's pigment."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from skinnb import metrics, thresholding
from skinnb._runtime import cache
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import map_cases, stack_rows
from skinnb.data.folds import MIN_GROUP_COUNT, count_groups
from skinnb.data.images import read_image, read_image_size
from skinnb.errors import InputError
from skinnb.metrics import Estimate, Predictions

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# Each shortcut's title, and its columns among those of `_extract_shortcut_features`.
SHORTCUT_FEATURES = {
    "rim": ("The colours of the image's rim", slice(0, 9)),
    "size": ("The lesion's proportion of the image", slice(9, 10)),
    "resolution": ("The image's width and height", slice(10, 12)),
}


def cross_validate_shortcuts(
    estimator: "BaseEstimator", tables: Mapping[str, Any], y: np.ndarray, **options: Any
) -> dict[str, Predictions]:
    """Predict ``y`` from each of ``tables`` alone. ``options`` go to ``cross_validate``."""
    # Imported here, since `score` needs scikit-learn only if it has the images.
    from skinnb.evaluation.cross_validation import cross_validate

    def predict_from(features: Any) -> Predictions:
        p = cross_validate(estimator, features, y, **options)
        # From constant features, only the folds' class proportions would rank the cases.
        is_constant = not np.ptp(np.asarray(features), axis=0).any()
        return replace(p, scores=np.zeros_like(p.scores)) if is_constant else p

    return {name: predict_from(features) for name, features in tables.items()}


def evaluate_shortcuts(
    dataset: Dataset, groups: np.ndarray | None, positive: str | None, *, progress: bool = False
) -> dict[str, Estimate]:
    """Return a random forest's AUC for each of ``SHORTCUT_FEATURES``, or none for a tiny class."""

    def extract_cached(case: Case) -> np.ndarray:
        return cache.get_or_compute(
            [__name__], [case.path], lambda: _extract_shortcut_features(case)
        )

    rows = map_cases(extract_cached, dataset.cases, title="Shortcuts", progress=progress)
    X, succeeded, _ = stack_rows(rows, len(dataset))
    y = (dataset.labels if positive is None else dataset.labels == positive)[succeeded]
    groups = (np.arange(len(dataset)) if groups is None else groups)[succeeded]
    group_counts = count_groups(y, groups)
    if len(group_counts) < 2 or min(group_counts.values()) < MIN_GROUP_COUNT:
        return {}
    aucs = cache.get_or_compute([__name__], [X, y, groups], lambda: _measure_aucs(X, y, groups))
    return {
        name: Estimate(*row) for name, row in zip(SHORTCUT_FEATURES, aucs.tolist(), strict=True)
    }


def _measure_aucs(X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the AUC and its two limits for each of ``SHORTCUT_FEATURES``."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(40, min_samples_leaf=max(2, len(y) // 200), random_state=0)
    tables = {name: X[:, columns] for name, (_, columns) in SHORTCUT_FEATURES.items()}
    predictions = cross_validate_shortcuts(forest, tables, y, folds=MIN_GROUP_COUNT, groups=groups)
    macro_auc = metrics.macro(metrics.aucs)
    return np.array([metrics.bootstrap(macro_auc, p) for p in predictions.values()])


def _extract_shortcut_features(case: Case) -> np.ndarray:
    image = read_image(case.path, at_least=256)
    thumbnail = cv2.resize(image, (40, 40), interpolation=cv2.INTER_AREA)
    rim = thumbnail[np.pad(np.zeros((36, 36), bool), 2, constant_values=True)]
    corners = thumbnail[[0, 0, -1, -1], [0, -1, 0, -1]]
    try:
        area = thresholding.segment(image).mean().round(2)  # More digits reveal the resolution.
    except InputError:
        area = np.float64(0)
    return np.r_[rim.mean(0), rim.std(0), corners.mean(0), area, read_image_size(case.path)]
