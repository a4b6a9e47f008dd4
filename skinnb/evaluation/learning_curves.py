"""Learning curves: cross-validation with only a part of each fold's training patients."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from skinnb.classifiers import predict_scores
from skinnb.data.folds import MIN_GROUP_COUNT, count_groups
from skinnb.data.groups import align_values, resolve_groups
from skinnb.data.sampling import sample_groups
from skinnb.errors import InputError
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.metrics import Predictions
from skinnb.models.grouped_fitting import fit_estimator
from skinnb.models.rows import Rows

PROPORTIONS = (0.1, 0.25, 0.5, 0.75, 1.0)


class _SubsampledClassifier(ClassifierMixin, BaseEstimator):
    """``estimator``, fitted to a stratified ``proportion`` of the training groups."""

    def __init__(self, estimator: BaseEstimator, proportion: float, seed: int) -> None:
        self.estimator = estimator
        self.proportion = proportion
        self.seed = seed

    @property
    def uses_all_cores(self) -> bool:
        return getattr(self.estimator, "uses_all_cores", False)

    def fit(self, X: Rows, y: np.ndarray, groups: np.ndarray | None = None, **params: Any) -> Self:
        members = np.arange(len(y)) if groups is None else groups
        size = self.proportion if self.proportion < 1 else len(y)
        rows = sample_groups(y, members, size, self.seed)
        params = {name: each[rows] for name, each in (params | {"groups": members}).items()}
        self.estimator_ = fit_estimator(self.estimator, X[rows], y[rows], **params)
        self.classes_, self.row_count_ = self.estimator_.classes_, int(rows.sum())
        return self

    def predict_proba(self, X: Rows) -> np.ndarray:
        return predict_scores(self.estimator_, X)


def compute_learning_curve(
    estimator: BaseEstimator,
    features: Any,
    labels: Any,
    *,
    proportions: Sequence[float] = PROPORTIONS,
    folds: int = 10,
    repeats: int = 1,
    groups: Any = None,
    seed: int = 0,
    fit_params: Mapping[str, Any] | None = None,
) -> dict[int, Predictions]:
    """Cross-validate a classifier several times, with more of each fold's training data each time.

    Each part is a stratified random sample of whole groups. The held-out folds stay the same, so
    :func:`skinnb.metrics.lead` gives the paired difference between two sizes.

    Parameters
    ----------
    estimator, features, labels : scikit-learn classifier, (n, d) array, (n,) array
        As for :func:`skinnb.cross_validate`.
    proportions : list of float
        The proportions of the training data, in (0, 1]. One below 1 is skipped if it would leave
        a class with fewer than 5 groups.
    folds, repeats, groups, seed, fit_params : optional
        As for :func:`skinnb.cross_validate`.

    Returns
    -------
    dict of Predictions
        The held-out scores, by the mean number of training images in a fold, in ascending order.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> sizes, labels = np.arange(100.0)[:, None], ["nevus"] * 50 + ["melanoma"] * 50
    >>> list(compute_learning_curve(GaussianNB(), sizes, labels, folds=5, groups="independent"))
    [20, 40, 60, 80]
    """
    if not all(0 < proportion <= 1 for proportion in proportions):
        raise InputError(f"`proportions` must be in (0, 1], got {list(proportions)}.")
    y = align_values("labels", labels, features)
    rarest_count = min(count_groups(y, resolve_groups(features, groups)).values())
    curve, row_counts = {}, list[int]()
    for proportion in sorted(proportions):
        if proportion < 1 and proportion * rarest_count * (folds - 1) < MIN_GROUP_COUNT * folds:
            continue
        row_counts.clear()
        predictions = cross_validate(
            _SubsampledClassifier(estimator, proportion, seed),
            features,
            labels,
            folds=folds,
            repeats=repeats,
            groups=groups,
            seed=seed,
            fit_params=fit_params,
            on_fit=lambda fitted: row_counts.append(fitted.row_count_),
        )
        curve[round(float(np.mean(row_counts)))] = predictions
    return curve
