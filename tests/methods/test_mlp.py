import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, make_circles
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from skinnb import mlp
from skinnb.classifiers import logistic_regression, paper_a_pipeline
from skinnb.mlp import DeepMLP


@parametrize_with_checks([DeepMLP()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_backpropagation_equals_finite_differences(rng):
    sizes, X, targets = np.array([3, 4, 3, 2]), rng.normal(size=(5, 3)), rng.normal(size=(5, 2))
    weights = rng.normal(size=16 + 15 + 8)

    def compute_loss(w):
        return np.mean((mlp.forward(w, sizes, X)[-1] - targets) ** 2)

    value, gradient = mlp.error_and_gradient(weights, sizes, X, targets)
    assert value == pytest.approx(compute_loss(weights))
    assert np.allclose(gradient, approx_fprime(weights, compute_loss), atol=1e-5)


def test_momentum_by_hand(rng):
    X, y = rng.normal(size=(8, 2)), np.arange(8) % 2
    start = DeepMLP((3,), learning_rate=0, max_epochs=1).fit(X, y)
    weights, velocity = start.weights_, 0
    for _ in range(3):
        gradient = mlp.error_and_gradient(weights, start.sizes_, X, np.eye(2)[y])[1]
        velocity = 0.9 * velocity - 0.03 * gradient
        weights = weights + velocity
    assert np.allclose(DeepMLP((3,), max_epochs=3).fit(X, y).weights_, weights)


def compute_accuracies(X, y):
    models = (
        paper_a_pipeline(percent=100, classifier=c) for c in (DeepMLP(), logistic_regression())
    )
    return [cross_val_score(model, X, y).mean() for model in models]


def test_learns_what_logistic_regression_cannot():
    deep, linear = compute_accuracies(*make_circles(200, noise=0.1, factor=0.5, random_state=3))
    assert deep > 0.95 and linear < 0.6


def test_matches_logistic_regression_on_linearly_separable_data():
    deep, linear = compute_accuracies(*load_breast_cancer(return_X_y=True))
    assert deep > linear - 0.02 > 0.9


def test_stops_at_the_target_error(rng):
    X = rng.normal(size=(100, 2))
    curve = DeepMLP(target_error=0.1).fit(X, X[:, 0] > 0).loss_curve_
    assert curve[-1] <= 0.1 < min(curve[:-1])


def test_divergence_is_an_error(rng):
    with pytest.raises(mlp.DivergedError, match="`learning_rate`"):
        DeepMLP(learning_rate=100).fit(rng.normal(size=(50, 2)), np.arange(50) % 2)


def test_the_sigmoid_equals_scipys():
    z = np.r_[np.linspace(-39, 39, 1001), -1e300, -50, 50, 1e300]
    np.testing.assert_allclose([*map(mlp._sigmoid, z)], expit(z), rtol=1e-13, atol=1e-17)


def test_training_does_not_depend_on_how_many_epochs_a_call_takes(monkeypatch):
    X = np.random.default_rng(0).normal(size=(40, 3))
    fits = []
    for sample_count in (1, 130, 10**6):
        monkeypatch.setattr(mlp, "_SAMPLES_PER_CALL", sample_count)
        fits.append(mlp.DeepMLP(target_error=0.1).fit(X, X[:, 0] > 0))
    assert 3 < len(fits[0].loss_curve_) < 100
    for fit in fits[1:]:
        assert fit.loss_curve_ == fits[0].loss_curve_
        np.testing.assert_array_equal(fit.weights_, fits[0].weights_)
