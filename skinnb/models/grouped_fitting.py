"""Fitting any scikit-learn estimator so that its inner folds keep each group whole."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, check_cv
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skinnb.classifiers import predict_scores
from skinnb.data.folds import compute_fold_indices, count_groups
from skinnb.models.rows import Rows

type Hyperparameters = dict[str, bool | int | float | str | None]

_POSITIONAL_TYPES = {Pipeline, StandardScaler, LogisticRegression}
# What estimators such as LogisticRegressionCV and RFECV choose, in place of `best_params_`.
_TUNED_ATTRIBUTES = ("alpha_", "l1_ratio_", "n_features_", "best_threshold_")


class GroupedSplitter(BaseCrossValidator):
    """A splitter that applies ``cv`` to groups in place of rows.

    ``groups`` serves estimators that cannot pass groups to ``split``, such as StackingClassifier.
    """

    __metadata_request__split = {"groups": True}

    def __init__(self, cv: Any, groups: np.ndarray) -> None:
        self.cv = cv
        self.groups = groups

    def __repr__(self) -> str:
        return f"GroupedSplitter({self.cv!r})"

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Any, Any]]:
        y, groups = np.asarray(y), np.asarray(self.groups if groups is None else groups)
        if len(groups) != len(y):
            message = "An estimator passed no groups to an inner `cv`, which may divide a group."
            warnings.warn(message, stacklevel=1)
            groups = np.arange(len(y))
        # A group is stratified by the rarest of its classes.
        _, truth, counts = np.unique(y, return_inverse=True, return_counts=True)
        by_rarity = np.argsort(counts[truth], kind="stable")
        rows = np.sort(by_rarity[np.unique(groups[by_rarity], return_index=True)[1]])
        for train, test in check_cv(self.cv, y, classifier=True).split(rows, y[rows]):
            is_train, is_test = (np.isin(groups, groups[rows[part]]) for part in (train, test))
            yield np.flatnonzero(is_train), np.flatnonzero(is_test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return check_cv(self.cv).get_n_splits(np.unique(self.groups if groups is None else groups))


def fit_estimator(
    estimator: BaseEstimator,
    X: Rows,
    y: np.ndarray,
    groups: np.ndarray | None = None,
    **params: Any,
) -> BaseEstimator:
    """Return a fitted clone of ``estimator``. Every ``cv`` and ``fit`` in it gets ``groups``."""
    fitted = clone(estimator)
    if groups is None:
        return fitted.fit(X, y, **params)
    if has_fit_parameter(fitted, "groups"):
        return fitted.fit(X, y, groups=groups, **params)
    parts = list_estimators(fitted)
    if not any(hasattr(part, "cv") or has_fit_parameter(part, "groups") for part in parts):
        return fitted.fit(X, y, **params)

    if len(np.unique(groups)) < len(groups):
        for part in parts:
            if hasattr(part, "cv") and _ignores_groups(part.cv):
                part.cv = GroupedSplitter(part.cv, groups)
    if not _consumes_groups(fitted, "fit"):
        return fitted.fit(X, y, **params)
    with config_context(enable_metadata_routing=True):
        return fitted.fit(X, y, groups=groups, **params)


def predict_held_out(
    estimator: BaseEstimator, X: Rows, y: np.ndarray, groups: np.ndarray | None, folds: int = 5
) -> np.ndarray:
    """Return each row's (n, k) scores from a clone that was not fitted to its group.

    In very small data, a fold can leave too few rows of a class to fit. Its scores are then NaN.
    """
    classes, truth = np.unique(y, return_inverse=True)
    scores = np.full((len(y), len(classes)), np.nan)
    fold_count = min(folds, max(count_groups(y, groups).values()))
    if fold_count < 2:
        return scores
    fold_indices = compute_fold_indices(y, groups, fold_count, seed=0)
    for held_out in fold_indices == np.unique(fold_indices)[:, None]:
        if np.bincount(truth[~held_out], minlength=len(classes)).min() >= 2:
            training_groups = None if groups is None else np.asarray(groups)[~held_out]
            fitted = fit_estimator(estimator, X[~held_out], y[~held_out], training_groups)
            scores[held_out] = predict_scores(fitted, X[held_out])
    return scores


def get_chosen_hyperparameters(fitted: BaseEstimator) -> Hyperparameters:
    """Return what the searches in a ``fitted`` estimator chose. It is empty if nothing was tuned.

    Where several parts were tuned, each name starts with that of its part.
    """
    chosen = dict(getattr(fitted, "best_params_", {}))
    if hasattr(fitted, "cv"):
        chosen |= {
            name[:-1]: vars(fitted)[name] for name in _TUNED_ATTRIBUTES if name in vars(fitted)
        }
    by_part = {name: get_chosen_hyperparameters(part) for name, part in _get_fitted_parts(fitted)}
    by_part = {name: values for name, values in by_part.items() if values}
    for part_name, values in by_part.items():
        prefix = f"{part_name}__" if len(by_part) > 1 else ""
        chosen |= {prefix + name: value for name, value in values.items()}
    return {name: _to_scalar(value) for name, value in chosen.items()}


def list_estimators(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Return ``estimator`` and all that are nested in its parameters."""
    values = [estimator, *estimator.get_params().values()]
    return [value for value in values if isinstance(value, BaseEstimator)]


def ignores_column_names(estimator: BaseEstimator) -> bool:
    """Return whether ``estimator`` is known to treat a DataFrame as an array, only more slowly."""
    types = {type(part) for part in list_estimators(estimator)} - _POSITIONAL_TYPES
    return all(each.__module__.startswith("skinnb.") for each in types)


def convert_rows(estimator: BaseEstimator, X: Any) -> Rows:
    """Return ``X`` as an array, unless it is a DataFrame whose names ``estimator`` may read."""
    if not isinstance(X, pd.DataFrame):
        return np.asarray(X)
    if X.columns.nlevels > 1:  # The first level names a stack's blocks.
        return X
    has_names = X.columns.is_unique and X.columns.inferred_type == "string"
    return X if has_names and not ignores_column_names(estimator) else np.asarray(X)


def _ignores_groups(cv: Any) -> bool:
    """Return False also for "prefit" and for splits that name their rows."""
    if cv is None or isinstance(cv, int | np.integer):
        return True
    is_splitter = hasattr(cv, "get_n_splits") and not isinstance(cv, PredefinedSplit)
    return is_splitter and not _consumes_groups(cv, "split")


def _consumes_groups(consumer: Any, method: str) -> bool:
    try:
        return bool(get_routing_for_object(consumer).consumes(method, ["groups"]))
    except NotImplementedError:  # AdaBoost routes nothing.
        return False


def _get_fitted_parts(fitted: BaseEstimator) -> list[tuple[str, Any]]:
    if hasattr(fitted, "calibrated_classifiers_"):
        copies = enumerate(fitted.calibrated_classifiers_)
        return [(f"copy{index}", copy.estimator) for index, copy in copies]
    for name in ("named_steps", "named_transformers_", "named_estimators_"):
        if hasattr(fitted, name):
            return list(getattr(fitted, name).items())
    names = ("best_estimator_", "estimator_")
    return [(name, getattr(fitted, name)) for name in names if hasattr(fitted, name)]


def _to_scalar(value: Any) -> bool | int | float | str | None:
    value = value.item() if isinstance(value, np.generic) else value
    is_scalar = value is None or isinstance(value, bool | int | float | str)
    return value if is_scalar else " ".join(repr(value).split())
