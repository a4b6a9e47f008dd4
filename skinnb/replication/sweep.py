"""A hyperparameter sweep over what paper A leaves open, with a nested estimate of the best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from skinnb import metrics
from skinnb._runtime import cache
from skinnb.data.dataset import Dataset
from skinnb.data.folds import assign_folds
from skinnb.data.groups import resolve_groups
from skinnb.errors import InputError
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.metrics.intervals import estimate_proportion
from skinnb.models.extraction import build_feature_tables
from skinnb.models.methods import Method
from skinnb.replication.paper_a import STAGES
from skinnb.replication.ph2_methods import OPTIONS, PAPER_A, add_dictionary, select_features
from skinnb.replication.ph2_results import FailedSetting, Selection, SweepResults, SweepSize
from skinnb.replication.stages import select_stage

# A change to any of these needs the features to be extracted again.
IMAGE_CHOICES: dict[str, Sequence[Any]] = {
    "wavelet": ("haar", "db4", "sym8", "coif1", "bior4.4"),
    "channels": ("grey", "rgb"),
    "scan": ("rows", "columns"),
    "gate": ("gaussian", "excess_3", "none"),
    "region": ("lesion", "box", "image"),
    "masks": ("kmeans", "reference"),
    "circle": ((8, 1), (8, 3), (10, 2)),
    "sampling": ("nearest", "bilinear"),
    "blurred": (False, False, False, False, True),
}
MODEL_CHOICES: dict[str, Sequence[Any]] = {
    "level": (1, 2, 3, 4),
    "dictionary": (None, 0.9),
    "percent": (1, 2, 5, 10),
    "hidden": ((16, 8), (32, 16, 8), (64, 32)),
}
INNER_FOLDS = 3


def run_sweep(
    dataset: Dataset, size: SweepSize, *, folds: int = 10, seed: int = 0, progress: bool = False
) -> SweepResults:
    """Cross-validate ``size`` random combinations, and score the best with and without nesting."""
    rng = np.random.default_rng(seed)
    combinations, failed = [], []
    scores: dict[str, list[np.ndarray]] = {stage: [] for stage in STAGES}
    settings = sample_combinations(IMAGE_CHOICES, size.image_settings, rng)
    for setting in tqdm(settings, "Sweep", disable=not progress):
        sampled = [setting | each for each in sample_combinations(MODEL_CHOICES, size.models, rng)]
        methods = {repr(combination): build_method(combination) for combination in sampled}
        tables = build_feature_tables(dataset, methods)
        if failures := next(iter(tables.values())).failures:
            image_ids = [failure.image_id for failure in failures]
            failed.append(FailedSetting(setting=setting, images=image_ids))
            continue
        combinations += sampled
        for key, table in tables.items():
            rows = {stage: select_stage(table.features, dataset.labels, stage) for stage in STAGES}
            for stage, (X, y) in rows.items():
                scores[stage].append(_score_method(methods[key], key, X, y, folds, seed))
    if not combinations:
        raise InputError(f"Every setting of the sweep failed on `dataset`: {failures[0].message}")

    def select_in_stage(stage: str) -> Selection:
        X, y = rows[stage]  # Every table has the same labels and groups.
        groups = resolve_groups(X)
        inner_accuracies, is_correct = np.hsplit(np.array(scores[stage]), [folds])
        fold_indices = assign_folds(y, folds=folds, groups=groups, seed=seed)
        return select_best(is_correct, inner_accuracies, fold_indices, groups)

    return SweepResults(
        size=size,
        inner_folds=INNER_FOLDS,
        combinations={name: [each[name] for each in combinations] for name in combinations[0]},
        failed=failed,
        stage1=select_in_stage("stage1"),
        stage2=select_in_stage("stage2"),
    )


def sample_combinations(
    choices: Mapping[str, Sequence[Any]], count: int, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Sample ``count`` distinct combinations, with each choice's values about equally common."""

    def sample_values(values: Sequence[Any]) -> list[Any]:
        balanced_indices = np.resize(rng.permutation(len(values)), count)
        return [values[index] for index in rng.permutation(balanced_indices)]

    while True:
        rows = list(zip(*map(sample_values, choices.values()), strict=True))
        if len(set(rows)) == count:
            return [dict(zip(choices, row, strict=True)) for row in rows]


def build_method(combination: Mapping[str, Any]) -> Method:
    """Return paper A's method with a value for each of ``IMAGE_CHOICES`` and ``MODEL_CHOICES``."""
    points, radius = combination["circle"]
    changes = {name: combination[name] for name in IMAGE_CHOICES.keys() - {"circle", "masks"}}
    options = replace(OPTIONS, points=points, radius=radius, **changes)
    method = replace(PAPER_A, masks=combination["masks"]).set_params(
        ttestselector__percent=combination["percent"], deepmlp__hidden=combination["hidden"]
    )
    method = select_features(method, options, levels=combination["level"])
    coverage = combination["dictionary"]
    return method if coverage is None else add_dictionary(method, coverage)


def select_best(
    is_correct: np.ndarray,
    inner_accuracies: np.ndarray,
    fold_indices: np.ndarray,
    groups: np.ndarray | None,
) -> Selection:
    """Select the best combination by its own accuracy, and by nested cross-validation.

    ``is_correct`` is (combinations, cases): 1 where the held-out prediction is correct.
    ``inner_accuracies`` is (combinations, folds), each from a cross-validation without that fold.
    """
    accuracies = is_correct.mean(axis=1)
    best, best_by_fold = int(accuracies.argmax()), inner_accuracies.argmax(axis=0)
    is_nested_correct = is_correct[best_by_fold[fold_indices], np.arange(len(fold_indices))]
    return Selection(
        accuracies=accuracies.tolist(),
        best=best,
        naive=estimate_proportion(is_correct[best], groups),
        winner_of_each_fold=best_by_fold.tolist(),
        nested=estimate_proportion(is_nested_correct, groups),
    )


def _score_method(
    method: Method, cache_key: str, features: pd.DataFrame, y: np.ndarray, folds: int, seed: int
) -> np.ndarray:
    """Return each outer fold's inner accuracy, followed by 1 for each correct prediction."""
    X, groups = features.to_numpy(), np.asarray(resolve_groups(features))

    def predict_rows(rows: np.ndarray | slice, fold_count: int) -> metrics.Predictions:
        return cross_validate(
            method.estimator, X[rows], y[rows], folds=fold_count, groups=groups[rows], seed=seed
        )

    def compute_scores() -> np.ndarray:
        fold_indices = assign_folds(y, folds=folds, groups=groups, seed=seed)
        inner = [predict_rows(fold_indices != fold, INNER_FOLDS) for fold in range(folds)]
        inner_accuracies = [metrics.accuracy(p).value for p in inner]
        is_correct = predict_rows(slice(None), folds).predicted[0] == y
        return np.r_[inner_accuracies, is_correct]

    key_parts = [repr((cache_key, folds, seed)), X, y, groups]
    return cache.get_or_compute([__name__], key_parts, compute_scores)
