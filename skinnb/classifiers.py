"""Paper A's classifier as one scikit-learn pipeline, and its two-stage cascade."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skinnb.errors import InputError
from skinnb.mlp import DeepMLP
from skinnb.moments import COLOURS
from skinnb.selection import DominantPatterns, TTestSelector


def paper_a_pipeline(
    names: Sequence[str] = (),
    *,
    percent: float = 2.0,
    dictionary: float | None = None,
    classifier: BaseEstimator | None = None,
) -> Pipeline:
    """Build paper A's pipeline: t-test feature selection, standardisation and the deep MLP.

    Parameters
    ----------
    names : list of str
        The features' names, which only a ``dictionary`` needs.
    percent : float
        The percentage of features that the t-test keeps.
    dictionary : float, optional
        First keep the DRLBP patterns that cover this proportion of pixels. The paper does not.
    classifier : scikit-learn classifier, optional
        To use in place of the MLP.

    Examples
    --------
    >>> list(paper_a_pipeline().named_steps)
    ['ttestselector', 'standardscaler', 'deepmlp']
    """
    steps: list[BaseEstimator] = []
    if dictionary is not None:
        if len(names) == 0:
            raise InputError(f"`dictionary`={dictionary} needs `names`, to find the DRLBP columns.")
        steps.append(DominantPatterns(dictionary, histograms=_find_histogram_spans(names)))
    classifier = DeepMLP() if classifier is None else classifier
    return make_pipeline(*steps, TTestSelector(percent), StandardScaler(), classifier)


def _find_histogram_spans(names: Sequence[str]) -> list[tuple[int, int]]:
    """Return the (start, stop) indices in ``names`` of each channel's DRLBP histogram."""
    spans = []
    for colour in COLOURS:
        if indices := [i for i, name in enumerate(names) if name.startswith(f"drlbp_{colour}")]:
            spans.append((indices[0], indices[-1] + 1))
    return spans


def logistic_regression() -> LogisticRegression:
    """Build the linear baseline for the MLP, with scikit-learn's default regularisation.

    Examples
    --------
    >>> logistic_regression().fit([[0], [4]], ["nevus", "melanoma"]).predict([[5]]).tolist()
    ['melanoma']
    """
    return LogisticRegression(max_iter=2000)


def make_regularised_logistic_regression() -> Pipeline:
    """Build a standardised, strongly regularised model, for more features than images."""
    return make_pipeline(StandardScaler(), LogisticRegression(alpha=100.0, max_iter=2000))


def predict_scores(estimator: BaseEstimator, X: np.ndarray) -> np.ndarray:
    """Return (n, k) scores: probabilities, or else decision values, or else one-hot classes."""
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X)
    if not hasattr(estimator, "decision_function"):
        return (estimator.predict(X)[:, None] == estimator.classes_).astype(float)
    margin = estimator.decision_function(X)
    return np.column_stack([-margin, margin]) if margin.ndim == 1 else margin


class Cascade(ClassifierMixin, BaseEstimator):
    """An ordinal classifier whose stages each separate one class from all the more severe ones.

    Parameters
    ----------
    estimator : scikit-learn classifier
        Each stage is a clone of it.
    order : list, optional
        The classes from normal to malignant. The default, sorted order, suits numbered classes.

    Examples
    --------
    >>> cascade = Cascade(logistic_regression(), order=["common", "atypical", "melanoma"])
    >>> cascade.fit([[0], [5], [10]], cascade.order).predict([[6]]).tolist()
    ['atypical']
    """

    def __init__(self, estimator: BaseEstimator, *, order: Sequence | None = None) -> None:
        self.estimator = estimator
        self.order = order

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit each stage to the rows of ``X`` whose class no earlier stage separates."""
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self.order_ = self.classes_ if self.order is None else np.array(self.order)
        if sorted(self.order_) != list(self.classes_):
            raise InputError(
                f"`order` must list each of {self.classes_.tolist()} once, got {self.order}."
            )
        self.stages_ = []
        for label in self.order_[:-1]:
            is_more_severe = y != label
            self.stages_.append(clone(self.estimator).fit(X, is_more_severe.astype(int)))
            X, y = X[is_more_severe], y[is_more_severe]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the class of the first stage that predicts a negative, or else the last class."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        class_indices = np.zeros(len(X), int)
        for index, stage in enumerate(self.stages_):
            class_indices += (class_indices == index) & (stage.predict(X) == 1)
        return self.order_[class_indices]
