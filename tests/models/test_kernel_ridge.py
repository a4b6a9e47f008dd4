from unittest import mock

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from skinnb.models import kernel_ridge
from skinnb.models.calibrated_classifier import CalibratedClassifier
from skinnb.models.calibration import fit_calibration
from skinnb.models.kernel_ridge import SOURCE_PRIOR, KernelRidgeClassifier
from skinnb.models.novelty import NoveltyDetector


@pytest.fixture
def blobs(rng):
    y = np.arange(90) % 3
    return rng.normal(size=(90, 12)) + 1.2 * np.eye(3, 12)[y], y


@parametrize_with_checks(
    [KernelRidgeClassifier(), NoveltyDetector(), CalibratedClassifier(RidgeClassifier())]
)
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_dual_coefficients_and_held_out_scores_equal_kernel_ridge_refitted(blobs):
    (X, y), source, group = blobs, np.arange(90) // 45, np.arange(90) % 40
    with mock.patch.object(kernel_ridge, "fit_calibration", wraps=fit_calibration) as calibrate:
        head = KernelRidgeClassifier().fit(X, y, group, source)
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    stored = np.sign(standardised) * np.where(abs(standardised) > 1, 3, 1)
    gram = rbf_kernel(normalize(stored), gamma=1) + SOURCE_PRIOR * (source[:, None] == source)
    kernel = rbf_kernel(normalize(standardised), normalize(stored), gamma=1)

    def refitted(rows):
        ridge = KernelRidge(alpha=head.alpha, kernel="precomputed")
        return ridge.fit(gram[np.ix_(rows, rows)], np.eye(3)[y[rows]]).dual_coef_

    assert head.dual_coef_ == pytest.approx(refitted(np.arange(90)))
    for row in (0, 50, 89):
        rest = np.flatnonzero(group != group[row])
        expected = kernel[row, rest] @ refitted(rest)
        assert calibrate.call_args[0][0][row] == pytest.approx(expected, abs=1e-5)


def test_many_rows_are_fitted_in_parts_and_stay_calibrated(rng):
    y = rng.choice(3, 9000, p=[0.8, 0.15, 0.05])
    X = rng.normal(size=(9000, 200)) + 0.12 * rng.normal(size=(3, 200))[y]
    whole, parts = (KernelRidgeClassifier(max_rows=n).fit(X[:1500], y[:1500]) for n in (1500, 500))
    accuracy = parts.score(X[1500:], y[1500:])
    assert accuracy > max(whole.score(X[1500:], y[1500:]) - 0.01, 0.84)
    assert parts.predict_proba(X[1500:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.02)


def test_a_chance_pattern_in_few_cases_is_not_inverted():
    truth = np.arange(20) % 2
    weights = fit_calibration(np.eye(2)[1 - truth], truth)
    assert 0 < weights[0, 0] - weights[0, 1] < 0.01


def test_copies_do_not_make_the_head_sure_of_noise(rng):
    lesion = np.repeat(np.arange(100), 3)
    X, y, new = rng.normal(size=(100, 40))[lesion], lesion % 2, rng.normal(size=(200, 40))
    sureness = [
        KernelRidgeClassifier().fit(X, y, g).predict_proba(new).max(1).mean()
        for g in (lesion, None)
    ]
    assert sureness[0] < 0.6 < 0.7 < sureness[1]


def test_probabilities_on_noise_stay_near_the_class_proportions(rng):
    head = KernelRidgeClassifier().fit(rng.normal(size=(400, 50)), np.arange(400) % 4 == 0)
    chances = head.predict_proba(rng.normal(size=(200, 50)))[:, 1]
    assert np.abs(chances - 0.25).mean() < 0.06


def test_a_camera_is_not_taken_for_a_class(rng):
    camera = np.arange(600) % 2
    y = rng.random(600) < np.where(camera, 0.8, 0.2)
    X, new = (rng.normal(size=(600, 20)) for _ in range(2))
    X[:, 0] += 1.5 * y
    for rows in (X, new):
        rows[:, 1:4] += 4 * camera[:, None]

    def camera_auc(**known):
        return roc_auc_score(
            camera, KernelRidgeClassifier().fit(X, y, **known).predict_proba(new)[:, 1]
        )

    assert abs(camera_auc(sources=camera) - 0.5) < 0.2 < camera_auc() - 0.6


def test_gradients_equal_finite_differences_at_a_fixed_length(blobs, monkeypatch):
    X, y = blobs
    head = KernelRidgeClassifier([4, 8]).fit(X[1:], y[1:])
    found, length = head.compute_log_proba_gradients(X[0]), np.linalg.norm(head._standardise(X[0]))
    monkeypatch.setattr(kernel_ridge, "normalise_rows", lambda points: points / length)
    ahead, behind = (np.log(head.predict_proba(X[0] + d * np.eye(12))) for d in (1e-5, -1e-5))
    assert found == pytest.approx((ahead - behind) / 2e-5, abs=1e-6)


def test_novelty_is_high_only_off_the_training_rows_plane(rng):
    axes = rng.normal(size=(3, 20))
    X, new = (rng.normal(size=(300, 3)) @ axes + rng.normal(0, 0.05, (300, 20)) for _ in range(2))
    detector = NoveltyDetector(n_components=3).fit(X)
    assert np.percentile(detector.compute_novelty(new), 99) == pytest.approx(
        1 / detector.margin, rel=0.25
    )
    assert (
        detector.compute_novelty(5 * axes).max()
        < 1
        < detector.compute_novelty(rng.normal(size=(50, 20))).min()
    )
