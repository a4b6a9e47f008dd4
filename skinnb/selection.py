"""Feature selection: paper A's t-test, and DRLBP's dictionary of dominant patterns."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skinnb.errors import InputError, require_choice

Ranking = Literal["absolute", "signed"]


def t_statistic(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute Welch's t (equation 9) for each of d features, with sample variances.

    A constant feature gets 0. One that is constant within each class but
    differs between them gets an infinite t.

    Parameters
    ----------
    first, second : (n, d) and (m, d) arrays
        The features of the two classes.

    Examples
    --------
    >>> t_statistic(np.array([[4.0], [6.0]]), np.array([[1.0], [1.0]]))
    array([4.])
    """
    if min(len(first), len(second)) < 2:
        raise InputError(
            "The t-test needs more than 1 sample in each class, got "
            f"{len(first)} in `first` and {len(second)} in `second`."
        )
    # Shifting by one sample makes a constant column exactly zero, not rounding noise.
    first, second = first - first[0], second - first[0]
    difference = first.mean(axis=0) - second.mean(axis=0)
    variance = first.var(axis=0, ddof=1) / len(first) + second.var(axis=0, ddof=1) / len(second)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(difference == 0, 0.0, difference / np.sqrt(variance))


class _Selector(SelectorMixin, BaseEstimator):
    support_: np.ndarray

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_


class TTestSelector(_Selector):
    """Select the features with the highest univariate t statistic between classes.

    With more than two classes, a feature's score is its best over each class against the rest.

    Parameters
    ----------
    percent : float
        The percentage of features to keep, rounded, and at least one.
    ranking : {"absolute", "signed"}
        By absolute t, or by the paper's literal "high t values", which miss every feature that is
        lower in the later class.

    Examples
    --------
    >>> TTestSelector(50).fit([[1, 5], [2, 0], [8, 4], [9, 1]], [0, 0, 1, 1]).get_support().tolist()
    [True, False]
    """

    def __init__(self, percent: float = 2.0, *, ranking: Ranking = "absolute") -> None:
        self.percent = percent
        self.ranking = ranking

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        require_choice("ranking", self.ranking, Ranking)
        if not 0 < self.percent <= 100:
            raise InputError(f"`percent` must be in (0, 100], got {self.percent}.")
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        classes, class_sizes = np.unique(y, return_counts=True)
        if class_sizes.min() < 2:
            raise InputError(
                "The t-test needs 2 training samples in each class, but class "
                f"'{classes[class_sizes.argmin()]}' has 1 sample. Add images, or use more folds."
            )
        positive_classes = classes[1:] if len(classes) == 2 else classes
        t = np.array([t_statistic(X[y == label], X[y != label]) for label in positive_classes])
        self.scores_ = (np.abs(t) if self.ranking == "absolute" else t).max(axis=0)
        selected_count = max(1, round(X.shape[1] * self.percent / 100))
        self.support_ = np.zeros(X.shape[1], bool)
        self.support_[np.argsort(-self.scores_, kind="stable")[:selected_count]] = True
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class DominantPatterns(_Selector):
    """Mehta and Egiazarian's dictionary, which keeps only the most frequent patterns.

    Parameters
    ----------
    share : float
        The proportion of all pixels, in (0, 1], that the kept patterns cover.
    histograms : list of (start, stop), optional
        The columns of each histogram, by default all as one. Other columns pass through.

    Examples
    --------
    >>> DominantPatterns(0.9).fit([[0.05, 0.6, 0.35]]).get_support().tolist()
    [False, True, True]
    """

    def __init__(
        self, share: float = 0.9, *, histograms: Sequence[tuple[int, int]] | None = None
    ) -> None:
        self.share = share
        self.histograms = histograms

    def fit(self, X: np.ndarray, y: np.ndarray | None = None) -> Self:
        if not 0 < self.share <= 1:
            raise InputError(f"`share` must be in (0, 1], got {self.share}.")
        X = validate_data(self, X, dtype=float)
        self.support_ = np.ones(X.shape[1], bool)
        for start, stop in [(0, X.shape[1])] if self.histograms is None else self.histograms:
            totals = X[:, start:stop].sum(axis=0)
            order = np.argsort(-totals, kind="stable")
            cumulative = totals[order].cumsum()
            last_selected = np.argmax(cumulative >= self.share * cumulative[-1] * (1 - 1e-12))
            self.support_[start + order[last_selected + 1 :]] = False
        return self
