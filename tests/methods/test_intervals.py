"""Check the intervals against exact probabilities, other implementations and simulation."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from skinnb import metrics
from skinnb.metrics import Predictions, intervals, macro, statistics
from tests.methods import interval_coverage as simulation

SMALL_DESIGNS = ["5 of 100, sensitivity 0.3", "5 of 100, AUC 0.98", "three of 30 images among 63"]


def make_binary(truth, scores, groups=None):
    return Predictions([0, 1], truth, np.c_[-scores, scores][None], groups)


@pytest.mark.slow
@pytest.mark.parametrize("design", [*SMALL_DESIGNS, "10 of 5,000", "10 identical images each"])
def test_coverage(design):
    design = simulation.DESIGNS[design]
    coverage = simulation.measure_coverage(design, simulation.estimate_closed_forms, 150)
    assert min(coverage.values()) >= 0.93, coverage


@pytest.mark.slow
@pytest.mark.parametrize("design", ["5 of 100, AUC 0.36", "10 identical images each"])
def test_bootstrap_coverage(monkeypatch, design):
    monkeypatch.setattr(intervals, "RESAMPLES", intervals.MIN_RESAMPLES)
    design = simulation.DESIGNS[design]
    coverage = simulation.measure_coverage(design, simulation.estimate_resampled, 150)
    assert min(coverage.values()) >= 0.93, coverage


@pytest.mark.parametrize("count", [1, 2, 5, 6, 13, 40, 200])
def test_exact_coverage_of_a_proportion(count):
    true = np.linspace(0.0005, 0.9995, 1000)[:, None]
    successes = np.arange(count + 1)
    estimates = [intervals.estimate_proportion(np.arange(count) < k) for k in successes]
    _, low, high = np.transpose(estimates)
    probabilities = stats.binom.pmf(successes, count, true)
    assert np.sum(probabilities * (low <= true) * (true <= high), axis=1).min() >= 0.93


def test_balanced_accuracy_of_many_small_classes_covers(rng):
    truth = np.arange(35) % 7
    is_covered = []
    for _ in range(200):
        predicted = (truth + (rng.random(35) > 0.9)) % 7
        p = Predictions(range(7), truth, np.eye(7)[None, predicted])
        _, low, high = metrics.bootstrap(macro(metrics.recalls), p)
        is_covered.append(low <= 0.9 <= high)
    assert np.mean(is_covered) >= 0.93


def test_auc_and_its_paired_difference_follow_delong(rng):
    truth = np.repeat([1, 0], [300, 500])
    scores = (truth + rng.normal(size=800) + rng.normal(size=(2, 800))).round(1)
    pairs = (1 + np.sign(scores[:, :300, None] - scores[:, None, 300:])) / 2
    covariance = np.cov(pairs.mean(axis=2)) / 300 + np.cov(pairs.mean(axis=1)) / 500
    aucs = pairs.mean(axis=(1, 2))
    quantiles = stats.t.ppf([0.025, 0.975], 299)
    first, second = (make_binary(truth, each) for each in scores)

    logit_error = covariance[0, 0] ** 0.5 / (aucs[0] * (1 - aucs[0]))
    expected = (aucs[0], *expit(logit(aucs[0]) + quantiles * logit_error))
    assert metrics.auc(first) == pytest.approx(expected)
    assert metrics.summary(first)["auc"] == pytest.approx(expected)

    expected = aucs[0] - aucs[1] + quantiles * np.sqrt([1, -1] @ covariance @ [1, -1])
    difference = metrics.lead(first, second, statistic=macro(metrics.aucs))
    assert difference[1:] == pytest.approx(expected, abs=0.001)


def test_no_true_positive_leaves_precision_and_f1_uncertain():
    truth, is_predicted = np.arange(100) < 5, np.arange(100) >= 97
    summary = metrics.class_summary(make_binary(truth * 1, is_predicted - 0.5))
    assert summary["precision"][:2] == summary["f1"][:2] == (0, 0)
    assert summary["precision"].high > 0.5 and summary["f1"].high > 0.4
    assert intervals.estimate_f1(is_predicted, truth) == summary["f1"]


def test_independent_images_of_many_patients_narrow_the_interval(rng):
    hits, groups = rng.random(4000) < 0.8, np.arange(4000) // 10
    _, low, high = intervals.estimate_proportion(hits, groups)
    assert (low, high) == pytest.approx(metrics.wilson(hits.mean(), 4000)[1:], abs=0.002)


def test_bootstrap_of_large_data_matches_the_closed_form(rng):
    truth = rng.integers(2, size=30_000)
    p = make_binary(truth, truth + rng.normal(size=30_000))
    resample_counts = []

    def compute_auc(p, weights):
        resample_counts.append(len(weights))
        return metrics.aucs(p, weights)[:, 1]

    resampled, exact = metrics.bootstrap(compute_auc, p), metrics.auc(p)
    assert resampled.value == exact.value and sum(resample_counts) > 200
    assert resampled.high - resampled.low == pytest.approx(exact.high - exact.low, rel=0.15)


def test_an_absent_class_has_no_interval():
    p = Predictions([0, 1, 2], [0, 1] * 10, np.eye(3)[None, [0, 1] * 10])
    for statistic in (metrics.aucs, metrics.recalls, statistics.aucs_above):
        assert f"{intervals.bootstrap_by_class(statistic, p)[2]}" == "undefined"
        assert f"{metrics.bootstrap(macro(statistic), p)}" == "undefined"
    assert np.isnan(intervals.bootstrap_band(statistics.rocs, p)[:, 2]).all()


def test_mean_of_independent_values_is_students_interval(rng):
    values = rng.normal(size=12)
    expected = stats.t.interval(0.95, 11, values.mean(), stats.sem(values))
    assert intervals.estimate_mean(values)[1:] == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [[30] * 3 + [1] * 60, simulation.UNEQUAL * 8, [10] * 20])
def test_mean_over_patients_covers(rng, sizes):
    patients = np.repeat(np.arange(len(sizes)), sizes)
    samples = rng.normal(size=(2000, len(sizes)))[:, patients]
    _, low, high = np.transpose([intervals.estimate_mean(each, patients) for each in samples])
    assert np.mean((low < 0) & (high > 0)) >= 0.93


def test_a_perfect_score_on_few_patients_is_not_certain():
    truth = np.repeat([0, 1], [30, 10])
    value, low, high = metrics.summary(make_binary(truth, truth - 0.5))["auc"]
    assert value == high == 1 and low < 0.9


def test_a_rare_class_does_not_widen_the_interval_of_another(rng):
    truth = np.r_[[0, 1] * 100, 2, 2, 2]
    scores = (rng.normal(size=(203, 3)) + np.eye(3)[truth])[None]
    three_classes = Predictions([0, 1, 2], truth, scores)
    two_classes = Predictions([0, 1], truth % 2, scores[..., :2])
    assert metrics.auc(three_classes, 1) == pytest.approx(metrics.auc(two_classes, 1))
