"""Stratified cross-validation, with everything that is learned kept inside the folds."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from skinnb._runtime.parallel import map_parallel
from skinnb._runtime.warning_filters import guard_warning_filters
from skinnb.classifiers import predict_scores
from skinnb.data.folds import assign_folds
from skinnb.data.groups import align_values, require_labelled, resolve_groups
from skinnb.errors import InputError
from skinnb.metrics import Predictions
from skinnb.models.grouped_fitting import convert_rows, fit_estimator


def cross_validate(
    estimator: BaseEstimator,
    features: Any,
    labels: Any,
    *,
    folds: int = 10,
    repeats: int = 1,
    groups: Any = None,
    seed: int = 0,
    fit_params: Mapping[str, Any] | None = None,
    on_fit: Callable[[BaseEstimator], object] | None = None,
) -> Predictions:
    """Score each fold with a copy of a classifier that was fitted on the other folds.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline
        Put every step that learns from data inside it. Any ``cv`` in it, such as
        ``GridSearchCV``'s, keeps the groups whole too.
    features : (n, d) DataFrame or array
        A table from :func:`skinnb.feature_table` knows its groups. Any other needs ``groups``.
    labels : (n,) Series or array
        A Series is matched to a table by id, and anything else by position.
    folds, repeats : int
        The cases are split into stratified folds, anew for each repeat.
    groups : (n,) Series or array, or "independent"
        Equal for images of one patient or lesion, which then share a fold, such as
        ``dataset.groups``. ``"independent"`` states that each row is of a different patient.
    seed : int
        Repeat r is split with ``seed + r``, so models that share a seed share their folds.
    fit_params : dict of (n,) arrays, optional
        Further arguments of ``fit`` that have a value for each case.
    on_fit : callable, optional
        Is called with each fitted copy in turn, for instance to record which features it kept.

    Returns
    -------
    Predictions
        For the functions of :mod:`skinnb.metrics`.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> sizes, labels = [[2], [3], [8], [9]], ["nevus", "nevus", "melanoma", "melanoma"]
    >>> nearest = KNeighborsClassifier(1)
    >>> held_out = cross_validate(nearest, sizes, labels, folds=2, groups="independent")
    >>> held_out.classes[held_out.predicted[0]].tolist()
    ['nevus', 'nevus', 'melanoma', 'melanoma']
    """
    if repeats < 1:
        raise InputError(f"`repeats` must be at least 1, got {repeats}.")
    X, y = convert_rows(estimator, features), align_values("labels", labels, features)
    if not isinstance(labels, pd.Series):
        require_labelled(features)
    groups = resolve_groups(features, groups)
    params = {name: align_values(name, each, features) for name, each in (fit_params or {}).items()}
    if groups is not None:
        params.setdefault("groups", groups)
    classes, truth = np.unique(y, return_inverse=True)
    splits = [assign_folds(y, folds=folds, groups=groups, seed=seed + r) for r in range(repeats)]
    jobs = [(repeat, fold) for repeat, split in enumerate(splits) for fold in np.unique(split)]

    def score_fold(job: tuple[int, int]) -> tuple[BaseEstimator, np.ndarray]:
        repeat, fold = job
        held_out = splits[repeat] == fold
        for name in np.setdiff1d(classes, y[~held_out]).tolist():
            raise InputError(
                f"Class {name!r} is absent from the training split of fold {fold}; check `groups`."
            )
        fold_params = {name: values[~held_out] for name, values in params.items()}
        fitted = fit_estimator(estimator, X[~held_out], y[~held_out], **fold_params)
        return fitted, predict_scores(fitted, X[held_out])

    scores = np.empty((repeats, len(y), len(classes)))
    map_jobs: Callable = map if getattr(estimator, "uses_all_cores", False) else map_parallel
    with threadpool_limits(1, "blas"), guard_warning_filters():
        for (repeat, fold), (fitted, fold_scores) in zip(
            jobs, map_jobs(score_fold, jobs), strict=True
        ):
            scores[repeat, splits[repeat] == fold] = fold_scores
            if on_fit:
                on_fit(fitted)
    # Rows that are merely numbered, as pandas does by default, have no ids.
    index = features.index if isinstance(features, pd.DataFrame) else None
    has_ids = index is not None and (index.name is not None or index.dtype.kind != "i")
    return Predictions(classes, truth, scores, groups, np.asarray(index) if has_ids else None)
