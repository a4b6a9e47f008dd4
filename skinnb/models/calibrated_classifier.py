"""A classifier whose scores are calibrated by grouped cross-validation."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skinnb.classifiers import predict_scores
from skinnb.errors import InputError
from skinnb.models.calibration import apply_calibration, fit_calibration
from skinnb.models.grouped_fitting import fit_estimator, predict_held_out
from skinnb.models.rows import Rows


class CalibratedClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """An ``estimator`` whose scores are calibrated by ``folds``-fold grouped cross-validation."""

    __metadata_request__fit = {"groups": True}

    def __init__(self, estimator: BaseEstimator, *, folds: int = 5) -> None:
        self.estimator = estimator
        self.folds = folds

    def fit(self, X: Rows, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        X, y = validate_data(self, X, y, **_get_validation_options(X))
        check_classification_targets(y)
        self.classes_, truth = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("`y` must have 2 or more classes, got one class.")
        self.estimator_ = fit_estimator(self.estimator, X, y, groups)
        scores = predict_held_out(self.estimator, X, y, groups, self.folds)
        self.calibration_ = fit_calibration(scores, truth)
        self.held_out_ = apply_calibration(scores, self.calibration_)
        return self

    def predict_proba(self, X: Rows) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_get_validation_options(X))
        return apply_calibration(predict_scores(self.estimator_, X), self.calibration_)

    def predict(self, X: np.ndarray) -> np.ndarray:
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


def _get_validation_options(X: Rows) -> dict[str, bool]:
    """Return the options of ``validate_data`` that pass on a DataFrame, and any missing value."""
    return {"skip_check_array": isinstance(X, pd.DataFrame), "ensure_all_finite": False}
