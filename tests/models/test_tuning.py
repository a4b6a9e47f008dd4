"""The parts of the shipped classifier's training, on synthetic data."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skinnb.augmentation import draw_scale
from skinnb.metrics import Predictions
from skinnb.models import screening
from skinnb.models.backbones import QuantisedWeights, read_backbone_weights
from skinnb.models.decision import DecisionThreshold
from skinnb.models.embedding import CONVNEXT_VIEW, View, pool_views
from skinnb.models.linear_head import LinearHead
from skinnb.models.sampling import BatchSampler, LocatedLesion
from skinnb.models.sources import CANCERS, CLASSES
from skinnb.models.views import STANDARD_SKIN, apply_colour_constancy
from skinnb.recipe import HEAD, TuningRecipe
from skinnb.replication.tuning_ablation import measure_local_calibration


def make_sampler(rng, truth, source, teacher, **options):
    images = rng.integers(256, size=(len(truth), 48, 64, 3), dtype=np.uint8)
    lesions = [LocatedLesion(image, (20, 10, 20, 25)) for image in images]
    return BatchSampler(lesions, truth, source, teacher, TuningRecipe(size=32, **options))


def test_a_batch_depends_only_on_its_step_and_the_seed(rng):
    truth = np.arange(20) % 2
    sampler = make_sampler(rng, truth, truth * 0, np.eye(2)[truth], batch_size=4)
    first, other, again = (sampler.make_batch(step)[0][0] for step in (3, 4, 3))
    assert first.shape == (4, 32, 32, 3) and first.dtype == np.uint8
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_intercepts_are_each_sources_class_proportions_in_the_batches(rng):
    """So that logits which recognise only the source cannot lower the loss."""
    source = np.repeat([0, 1], 500)
    truth = (rng.random(1000) < np.where(source, 0.5, 0.05)).astype(int)
    sampler = make_sampler(rng, truth, source, np.eye(2)[truth], batch_size=64)
    drawn = np.hstack([sampler.draw_indices(rng) for _ in range(600)])
    expected = [truth[drawn][source[drawn] == index].mean() for index in (0, 1)]
    (_, intercepts), _ = sampler.make_batch(0)
    assert np.unique(np.exp(intercepts[:, 1])) == pytest.approx(expected, abs=0.01)


def test_quantised_weights_are_within_half_a_step_of_the_originals(rng):
    matrix = (rng.normal(size=(4, 200)) * [[1], [100], [1e-3], [0]]).astype(np.float32)
    weights = {"matrix": matrix, "bias": matrix[0]}
    quantised = QuantisedWeights.quantise(weights)
    restored = quantised.build_weights("convnext")
    assert quantised.matrices["matrix"].dtype == np.int8 and set(restored) == set(weights)
    assert np.array_equal(restored["bias"], weights["bias"])
    assert (abs(restored["matrix"] - matrix).max(axis=1) <= abs(matrix).max(axis=1) / 253).all()


def test_linear_head_equals_logistic_regression_and_its_gradients_are_numerical_ones(rng):
    X, y = rng.normal(size=(60, 4)), np.arange(60) % 3
    oracle = LogisticRegression().fit(X, y)
    head = LinearHead(oracle.classes_, oracle.coef_.T, oracle.intercept_, X.mean(axis=0))
    assert head.predict_proba(X) == pytest.approx(oracle.predict_proba(X))
    ahead, behind = (oracle.predict_log_proba(X[0] + step * np.eye(4)) for step in (1e-5, -1e-5))
    assert head.compute_log_proba_gradients(X[0]) == pytest.approx((ahead - behind) / 2e-5)


def test_colour_constancy_follows_its_definition(rng):
    image = rng.integers(40, 200, size=(31, 45, 3), dtype=np.uint8)
    level = np.mean(image[::2, ::2].astype(float) ** 6, axis=(0, 1)) ** (1 / 6)
    expected = np.clip(image * np.array(STANDARD_SKIN) / level, 0, 255)
    assert abs(apply_colour_constancy(image) - expected).max() <= 0.51


def test_a_scale_changes_only_one_side(rng):
    image = np.full((100, 100, 3), 160, np.uint8)
    for _ in range(20):
        changed = (draw_scale(image, rng) != 160).any(axis=(0, 2))
        assert changed[:40].any() and not changed[40:].any()


def test_modality_classifier_keeps_its_false_positive_rate_at_a_new_source(rng, monkeypatch):
    monkeypatch.setattr(screening, "FALSE_POSITIVE_RATE", 0.05)
    dermoscopy, photographs = rng.normal(size=(2, 900, 2, 6)) + np.reshape([0, 2], (2, 1, 1, 1))
    classifier = screening.fit_modality_classifier(dermoscopy, np.arange(900) % 3, photographs)
    new = rng.normal(size=(5000, 6))
    assert classifier.predict(new).mean() == pytest.approx(0.05, abs=0.02)
    assert classifier.predict(new + 2).mean() > 0.99


def test_converted_head_gives_the_pipelines_probabilities(rng):
    X = rng.normal([5, -3, 0], [1, 10, 0.1], size=(200, 3))
    oracle = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, X[:, 0] + X[:, 1] > 0)
    head = screening.convert_to_head(oracle)
    np.testing.assert_allclose(head.predict_proba(X), oracle.predict_proba(X))
    np.testing.assert_array_equal(head.predict(X), oracle.predict(X))


def test_local_images_restore_the_sensitivity_that_a_shift_took(rng, monkeypatch):
    monkeypatch.setattr("skinnb.replication.tuning_ablation.DRAW_COUNT", 10)
    truth = np.arange(1000) % 5
    scores = softmax(2 * np.eye(5)[truth] + rng.normal(size=(1000, 5)) - [2, 0, 0, 2, 0], axis=1)
    p = Predictions(np.array(CLASSES), truth, scores[None], np.arange(1000) // 2)
    threshold = DecisionThreshold(CANCERS, 0.3)
    expected = np.mean(scores[np.isin(truth, [0, 3])][:, [0, 3]].sum(axis=1) >= 0.3)
    assert measure_local_calibration(p, threshold, 0).sensitivity == pytest.approx(expected)
    assert expected < 0.7
    assert measure_local_calibration(p, threshold, 200).sensitivity == pytest.approx(0.95, abs=0.02)


@pytest.mark.slow
def test_a_resumed_run_equals_an_uninterrupted_one_and_inference_sees_its_features(
    rng, tmp_path, monkeypatch
):
    from skinnb.cnn import convnext_training
    from skinnb.cnn.convnext_training import TunedConvNeXt, fine_tune

    monkeypatch.setattr(convnext_training, "CHECKPOINT_SECONDS", 0)
    truth, recipe = np.arange(8) % 2, TuningRecipe(learning_rate=1e-3)
    sampler = make_sampler(rng, truth, truth * 0, np.eye(2)[truth], batch_size=4)
    initial = read_backbone_weights("convnext") | {HEAD: np.zeros((CONVNEXT_VIEW.width, 2), "f4")}
    steps = []

    def run_training():
        steps.clear()
        network = TunedConvNeXt(initial, 1)

        def make_batch(step):
            steps.append(step)
            return sampler.make_batch(step)

        return network, fine_tune(network, make_batch, 3, recipe, checkpoint_path=tmp_path / "run")

    _, whole = run_training()  # Its last checkpoint is from before the last step.
    network, resumed = run_training()
    assert set(steps) == {2}
    for name, weight in whole.items():
        assert np.allclose(resumed[name], weight, atol=1e-6), name
        assert np.array_equal(weight, initial[name]) != name.startswith(("stages.3", HEAD)), name

    image = rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
    options = {"balance_colour": False, "masked": False, "tuned": True}
    view = View(backbone="convnext", depths=(2, 3, 4), width=1344, size=(64, 64), **options)
    del resumed[HEAD]
    maps = view.shares(image, np.ones((64, 64), bool), QuantisedWeights(resumed))
    assert pool_views([maps]) == pytest.approx(np.array(network.embed(image[None]))[0], abs=1e-3)
