"""Groups in the inner folds of any estimator, and the hyperparameters that it chose."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    RandomizedSearchCV,
    StratifiedKFold,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skinnb as sk
from skinnb.models.calibrated_classifier import CalibratedClassifier
from skinnb.models.grouped_fitting import fit_estimator, get_chosen_hyperparameters
from skinnb.models.kernel_ridge import KernelRidgeClassifier


@pytest.fixture
def twins(rng):
    """Each of 30 lesions twice, with labels that only the twin reveals."""
    groups = np.tile(np.arange(30), 2)
    order = rng.permutation(60)
    return rng.normal(size=(30, 4))[groups][order], (groups % 2)[order], groups[order]


class LeakDetector(KNeighborsClassifier):
    """Records whether it is asked about a row that it was fitted to."""

    leaks: list[bool] = []

    def predict_proba(self, X):
        self.leaks.append(bool((self.kneighbors(X, 1)[0] < 1e-9).any()))
        return super().predict_proba(X)


def make_search(estimator, parameter="n_neighbors", cv=2):
    return GridSearchCV(estimator, {parameter: [1, 3]}, cv=cv, scoring="neg_brier_score")


ESTIMATORS = {
    "search": make_search(LeakDetector()),
    "shuffled": make_search(LeakDetector(), cv=StratifiedKFold(2, shuffle=True, random_state=0)),
    "group-aware": make_search(LeakDetector(), cv=GroupKFold(2, shuffle=True, random_state=0)),
    "random": RandomizedSearchCV(LeakDetector(), {"p": [1]}, n_iter=1, cv=2, scoring="roc_auc"),
    "in a pipeline": make_pipeline(StandardScaler(), make_search(LeakDetector())),
    "two levels": make_search(CalibratedClassifierCV(LeakDetector(), cv=2), "estimator__p"),
    "in our calibration": CalibratedClassifier(make_search(LeakDetector()), folds=2),
    "without routing": StackingClassifier([("nearest", LeakDetector())], cv=2),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_no_inner_fold_divides_a_group(name, twins, monkeypatch):
    monkeypatch.setattr(LeakDetector, "leaks", [])
    fit_estimator(ESTIMATORS[name], *twins)
    assert LeakDetector.leaks and not any(LeakDetector.leaks)


def test_the_same_search_leaks_without_groups(twins, monkeypatch):
    monkeypatch.setattr(LeakDetector, "leaks", [])
    fit_estimator(ESTIMATORS["search"], *twins[:2])
    assert all(LeakDetector.leaks)


def test_a_splitter_is_applied_to_groups(twins):
    X, y, groups = twins
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=LeaveOneOut())
    actual = fit_estimator(search, X, y, groups).best_score_
    expected = search.set_params(cv=LeaveOneGroupOut()).fit(X, y, groups=groups).best_score_
    assert actual == pytest.approx(expected) and actual < 0.8


def test_groups_reach_an_estimator_in_a_pipeline(twins):
    X, y, groups = twins
    fitted = fit_estimator(make_pipeline("passthrough", KernelRidgeClassifier()), X, y, groups)
    expected = KernelRidgeClassifier().fit(X, y, groups).held_out_
    np.testing.assert_allclose(fitted[-1].held_out_, expected)


def test_an_estimator_that_cannot_route_groups_is_still_fitted(twins):
    estimator = CalibratedClassifierCV(AdaBoostClassifier(n_estimators=2), cv=2)
    assert fit_estimator(estimator, *twins).predict_proba(twins[0]).shape == (60, 2)


def test_each_fold_reports_its_hyperparameters_in_order(twins):
    X, y, groups = twins
    estimator = make_pipeline(StandardScaler(), make_search(KNeighborsClassifier()))
    copies = []
    sk.cross_validate(estimator, X, y, folds=3, groups=groups, on_fit=copies.append)
    fold_indices = sk.assign_folds(y, folds=3, groups=groups)
    for fold, fitted in enumerate(copies):
        np.testing.assert_allclose(fitted[0].mean_, X[fold_indices != fold].mean(axis=0))
        assert get_chosen_hyperparameters(fitted) == fitted[-1].best_params_


def test_only_what_was_tuned_is_reported(twins):
    assert get_chosen_hyperparameters(fit_estimator(LogisticRegression(), *twins)) == {}
    tuned = fit_estimator(LogisticRegressionCV(alphas=[7.0], cv=2, scoring="roc_auc"), *twins)
    assert get_chosen_hyperparameters(tuned)["alpha"] == 7
