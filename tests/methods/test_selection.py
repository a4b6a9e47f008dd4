import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from skinnb.selection import DominantPatterns, TTestSelector, t_statistic


@parametrize_with_checks([TTestSelector(), DominantPatterns()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_t_equals_scipy(rng):
    first, second = rng.normal(1, 3, (11, 20)), rng.normal(size=(30, 20))
    assert np.allclose(
        t_statistic(first, second), stats.ttest_ind(first, second, equal_var=False)[0]
    )


def test_constant_columns():
    first, second = np.tile([0.1, 1.0], (7, 1)), np.tile([0.1, 0.0], (13, 1))
    assert t_statistic(first, second).tolist() == [0, np.inf]


def test_absolute_ranking_keeps_a_feature_with_negative_t(rng):
    y, X = np.arange(100) % 2, rng.normal(size=(100, 100))
    X[:, 7] += y
    X[:, 9] -= 3 * y
    assert TTestSelector(2).fit(X, y).get_support(indices=True).tolist() == [7, 9]
    assert TTestSelector(0.01).fit(X, y).get_support(indices=True).tolist() == [9]
    assert TTestSelector(1, ranking="signed").fit(X, y).get_support(indices=True).tolist() == [7]


@pytest.mark.parametrize(("share", "kept"), [(0.5, [0, 2]), (0.8, [0, 2, 4]), (0.81, [0, 1, 2, 4])])
def test_dictionary_by_hand(share, kept):
    X = [[99, 0.1, 0.6, 0.0, 0.3], [99, 0.2, 0.4, 0.1, 0.3]]
    selector = DominantPatterns(share, histograms=[(1, 5)]).fit(X)
    assert selector.get_support(indices=True).tolist() == kept


def test_a_class_with_one_sample_is_named_in_the_error():
    with pytest.raises(ValueError, match="class 'wart' has 1 sample"):
        TTestSelector().fit(np.eye(3), ["nevus", "nevus", "wart"])
