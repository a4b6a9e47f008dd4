"""Stacked generalisation over feature blocks, so that a small block counts beside a large one."""

from collections.abc import Mapping
from typing import Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skinnb.models.calibration import apply_calibration, compute_log, fit_calibration
from skinnb.models.grouped_fitting import convert_rows, fit_estimator, predict_held_out
from skinnb.models.rows import Rows


class BlockFits(dict):
    """Fitted blocks by a hash of their inputs. All clones of a stack share one instance."""

    def __sklearn_clone__(self) -> Self:
        return self


class StackedClassifier(ClassifierMixin, BaseEstimator):
    """One of ``estimators`` for each block, and a weighted sum of their log-probabilities.

    ``X`` is a DataFrame whose first level of columns names the blocks. A block's weight is not
    negative, and is fitted to predictions that ``folds`` grouped inner folds held out. Stacks that
    share a ``memory`` fit each block to the same rows only once.
    """

    def __init__(
        self,
        estimators: Mapping[str, BaseEstimator],
        *,
        folds: int = 5,
        memory: BlockFits | None = None,
    ) -> None:
        self.estimators = estimators
        self.folds = folds
        self.memory = memory

    def fit(self, X: pd.DataFrame, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        self.classes_, truth = np.unique(y, return_inverse=True)
        self.named_estimators_, held_out = {}, []
        for name in X.columns.unique(0):
            estimator = self.estimators[name]
            inputs = estimator, convert_rows(estimator, X[name]), y, groups, self.folds
            if self.memory is None:
                block_fit = _fit_block(*inputs)
            elif (key := joblib.hash(inputs, "sha1")) in self.memory:
                block_fit = self.memory[key]
            else:
                block_fit = self.memory[key] = _fit_block(*inputs)
            self.named_estimators_[name], block_scores = block_fit
            held_out.append(block_scores)
        scores = compute_log(np.hstack(held_out))
        self.calibration_ = fit_calibration(scores, truth, block_count=len(held_out))
        self.held_out_ = apply_calibration(scores, self.calibration_)
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        probabilities = [
            estimator.predict_proba(convert_rows(estimator, X[name]))
            for name, estimator in self.named_estimators_.items()
        ]
        return apply_calibration(compute_log(np.hstack(probabilities)), self.calibration_)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _fit_block(
    estimator: BaseEstimator, X: Rows, y: np.ndarray, groups: np.ndarray | None, folds: int
) -> tuple[BaseEstimator, np.ndarray]:
    """Return a fitted clone of ``estimator``, and its held-out probabilities for ``X``."""
    fitted = fit_estimator(estimator, X, y, groups)
    classifier = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    if hasattr(classifier, "held_out_"):  # Kernel ridge regression has them in closed form.
        return fitted, classifier.held_out_
    return fitted, predict_held_out(estimator, X, y, groups, folds)
