from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from sklearn import metrics as reference

from skinnb import metrics
from skinnb.errors import InputError
from skinnb.metrics import Predictions, majority_baseline, statistics
from skinnb.teaching import figures


def make_predictions(seed, cases=60, classes=3):
    rng = np.random.default_rng(seed)
    truth = np.r_[:classes, rng.integers(classes, size=cases - classes)]
    scores = (rng.normal(size=(cases, classes)) + np.eye(classes)[truth]).round(1)  # with ties
    return Predictions(np.arange(classes), truth, scores[None])


@given(st.integers(0, 999))
def test_weighted_statistics_equal_scikit_learn(seed):
    p = make_predictions(seed)
    weights = np.random.default_rng(seed).integers(0, 3, 60) + (np.arange(60) < 3)
    onehot, options = np.eye(3)[p.truth], {"sample_weight": weights, "average": None}
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        p.truth, p.predicted[0], **options
    )
    expected = {
        metrics.precisions: precision,
        metrics.recalls: recall,
        metrics.f1_scores: f1,
        metrics.aucs: reference.roc_auc_score(onehot, p.scores[0], **options),
        metrics.average_precisions: reference.average_precision_score(
            onehot, p.scores[0], **options
        ),
    }
    for statistic, values in expected.items():
        assert np.allclose(statistic(p, weights[None].astype(float)), values)


def test_partial_auc_equals_scikit_learn():
    p = make_predictions(0)
    # Swapping the classes turns sensitivities above 0.8 into false-positive rates below 0.2.
    mcclish = reference.roc_auc_score(p.truth != 1, -p.scores[0, :, 1], max_fpr=0.2)
    area = 0.02 + (2 * mcclish - 1) * (0.2 - 0.02)
    assert statistics.partial_aucs(p, np.ones((1, 60)))[0, 1] == pytest.approx(area / 0.2)


def test_rates_by_hand():
    truth, predicted = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0]), np.array([1, 1, 1, 0, 1, 1, 0, 0, 0])
    p = Predictions(np.arange(2), truth, np.eye(2)[None, predicted])
    assert metrics.confusion(p).tolist() == [[3, 2], [1, 3]]
    scores = metrics.summary(p) | metrics.class_summary(p, 1)
    expected = {"sensitivity": 3 / 4, "specificity": 3 / 5, "accuracy": 6 / 9, "majority": 5 / 9}
    assert {name: scores[name].value for name in expected} == pytest.approx(expected)


def test_curves_by_hand():
    score = np.array([0.9, 0.8, 0.7, 0.1])
    p = Predictions(np.arange(2), np.array([1, 0, 1, 0]), np.c_[-score, score][None])
    curves = metrics.curves(p, 1).iloc[[25, 75]]
    assert np.allclose(curves, [[0.5, 1], [1, 2 / 3]])
    assert metrics.true_positive_rates(p, np.ones((1, 4)), at=0.4)[0, 1] == 0.5


@given(st.integers(0, 40))
def test_wilson_equals_scipy(successes):
    expected = stats.binomtest(successes, 40).proportion_ci(method="wilson")
    assert metrics.wilson(successes / 40, 40)[1:] == pytest.approx(expected)


def test_bootstrap_agrees_with_scipy():
    p = make_predictions(0, cases=300)
    expected = stats.bootstrap([p.predicted[0] == p.truth], np.mean, method="percentile", rng=0)
    assert metrics.bootstrap(metrics.support_weighted(metrics.recalls), p)[1:] == pytest.approx(
        expected.confidence_interval, abs=0.01
    )


def test_repeats_and_copies_are_not_new_patients():
    p = make_predictions(0)
    repeated = Predictions(p.classes, p.truth, np.tile(p.scores, (10, 1, 1)))
    copied = Predictions(
        p.classes, np.tile(p.truth, 4), np.tile(p.scores, (1, 4, 1)), np.tile(np.arange(60), 4)
    )
    for inflated in (repeated, copied):
        for name, estimate in metrics.summary(inflated).items():
            assert estimate == pytest.approx(metrics.summary(p)[name])


def test_lead_is_paired_and_over_the_best_rival():
    p = make_predictions(0, cases=300)
    assert metrics.lead(p, majority_baseline(p)).low > 0
    value, low, high = metrics.lead(p, majority_baseline(p), p)
    assert value == 0 and -0.02 < low < 0 < high < 0.02


def test_precision_of_a_class_never_predicted_is_undefined():
    baseline = majority_baseline(make_predictions(0))
    never = (baseline.predicted[0, 0] + 1) % 3
    assert f"{metrics.class_summary(baseline, never)['precision']}" == "undefined"


def make_named(predicted, truth=(0, 0, 1, 1), **options):
    return Predictions(["melanoma", "nevus"], truth, np.eye(2)[None, predicted], **options)


@pytest.mark.parametrize(
    "score", [metrics.sensitivity, metrics.specificity, metrics.class_summary, metrics.curves]
)
@pytest.mark.parametrize("positive", [(), (1,), ("Melanoma",)])
def test_a_class_is_never_chosen_by_alphabetical_order(score, positive):
    with pytest.raises(InputError, match=r"one of \['melanoma', 'nevus'\]"):
        score(make_named([1, 1, 1, 1]), *positive)


def test_classes_are_selected_by_name():
    always_nevus = make_named([1, 1, 1, 1])
    assert metrics.sensitivity(always_nevus, "melanoma").value == 0
    assert metrics.specificity(always_nevus, "melanoma").value == 1
    assert metrics.sensitivity(replace(always_nevus, classes=[1, 2]), 1).value == 0
    assert metrics.sensitivity(replace(always_nevus, classes=[True, False])).value == 0
    assert f"{metrics.sensitivity(make_named([1], [1]), 'melanoma')}" == "undefined"
    figure = figures.curves({"model": always_nevus}, "", positive="melanoma").figure
    assert all("melanoma" in ax.get_title() for ax in figure.axes)


@pytest.mark.parametrize(
    "change",
    [
        {"scores": [[[np.nan, 1]] * 4]},
        {"scores": [[0, 1]] * 4},
        {"scores": [[[0, 1, 2]] * 4]},
        {"truth": ["melanoma"] * 4},
        {"truth": [1, 1, 2, 2]},
        {"classes": ["a", "a"]},
        {"groups": [0, 1]},
    ],
)
def test_invalid_predictions_are_refused(change):
    with pytest.raises(InputError, match=f"`{next(iter(change))}`"):
        replace(make_named([0, 0, 1, 1]), **change)


def test_lead_pairs_by_id_or_refuses():
    p = make_named([0, 1, 1, 0], ids=list("abcd"))
    assert metrics.lead(p, p.subset(np.array([2, 0, 3, 1]))) == metrics.lead(p, p)
    for change in ({"ids": list("abce")}, {"truth": [1, 0, 1, 0]}, {"classes": ["x", "y"]}):
        with pytest.raises(InputError, match=f"`{next(iter(change))}`"):
            metrics.lead(p, replace(p, **change))
