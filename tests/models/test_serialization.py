"""Other libraries' estimators in a model file."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import (
    calibration,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    model_selection,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.pipeline import make_pipeline

import skinnb as sk
from skinnb.models.grouped_fitting import fit_estimator
from skinnb.models.kernel_ridge import KernelRidgeClassifier
from skinnb.models.serialization import decode_value, encode_value

pytestmark = pytest.mark.slow  # skops imports every scikit-learn estimator.

LINEAR = linear_model.LogisticRegression()
ESTIMATORS = {
    "forest": ensemble.RandomForestClassifier(2),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=2),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2),
    "support vectors": svm.SVC(),
    "stochastic": linear_model.SGDClassifier(),
    "neighbours": neighbors.KNeighborsClassifier(),
    "perceptron": neural_network.MLPClassifier((2,), tol=1, n_iter_no_change=1),
    "gaussian process": gaussian_process.GaussianProcessClassifier(),
    "calibrated": calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    "voting": ensemble.VotingClassifier(
        [
            ("bayes", naive_bayes.GaussianNB()),
            ("lda", discriminant_analysis.LinearDiscriminantAnalysis()),
        ],
        voting="soft",
    ),
    "grid search": model_selection.GridSearchCV(KernelRidgeClassifier(), {"alpha": [1]}, cv=2),
    "random search": model_selection.RandomizedSearchCV(
        LINEAR,
        {"alpha": stats.loguniform(1, 2), "max_iter": stats.randint(50, 60)},
        n_iter=1,
        cv=model_selection.StratifiedKFold(2),
        scoring="balanced_accuracy",
    ),
    "pipeline": make_pipeline(
        preprocessing.StandardScaler().set_output(transform="pandas"),
        compose.make_column_transformer((impute.SimpleImputer(), ["a", "b", "c"])),
        preprocessing.FunctionTransformer(np.tanh),
        feature_selection.SelectKBest(k=2),
        decomposition.PCA(),
        LINEAR,
    ),
    "cascade": sk.Cascade(LINEAR),
}


def round_trip(value, functions=()):
    arrays = {}
    description = json.dumps(encode_value(value, arrays))
    return decode_value(json.loads(description), arrays, functions)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_loaded_estimator_gives_the_same_probabilities(name, rng):
    groups = np.arange(48) // 2
    y = np.array(["a", "b", "c"])[groups % 3]
    X = pd.DataFrame(rng.normal(size=(48, 4)) + (groups % 3)[:, None], columns=[*"abcd"])
    fitted = fit_estimator(sk.Method(estimator=ESTIMATORS[name]).build_estimator(), X, y, groups)
    np.testing.assert_array_equal(round_trip(fitted).predict_proba(X), fitted.predict_proba(X))


def double_values(X):
    return 2 * X


def test_a_function_in_an_estimator_is_loaded_only_if_it_is_passed_again():
    transformer = preprocessing.FunctionTransformer(double_values)
    with pytest.raises(sk.InputError, match="double_values.*`functions`"):
        round_trip(transformer)
    assert round_trip(transformer, [double_values]).func is double_values
    with pytest.raises(sk.InputError, match="no lambda"):
        round_trip(preprocessing.FunctionTransformer(lambda X: X))


def test_another_version_of_scikit_learn_is_named_in_a_warning(monkeypatch):
    arrays = {}
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.0.0")
        description = encode_value(naive_bayes.GaussianNB().fit([[0], [1]], [0, 1]), arrays)
    with pytest.warns(UserWarning, match="GaussianNB from version 1.0.0.*invalid results"):
        decode_value(description, arrays)
