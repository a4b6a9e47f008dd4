from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import skinnb as sk
from skinnb.evaluation import diagnostics
from skinnb.evaluation.shortcuts import evaluate_shortcuts
from skinnb.metrics import Predictions, intervals, statistics


def sample_predictions(rng, count, separation=1.5):
    """Sample calibrated probabilities from Gaussian scores, with half of the cases positive."""
    truth = np.arange(count) % 2
    probabilities = expit(separation * (rng.normal(size=count) + separation * (truth - 0.5)))
    scores = np.c_[1 - probabilities, probabilities]
    return Predictions(["benign", "malignant"], truth, scores[None])


def make_dataset_with_ages(ages):
    cases = [sk.Case(str(index), Path()) for index in range(len(ages))]
    rows = [(str(index), ["Age"], [age]) for index, age in enumerate(ages)]
    return sk.Dataset("", cases, table_rows=rows)


@pytest.mark.slow
@pytest.mark.parametrize("has_tuning_set", [True, False])
def test_threshold_reaches_its_sensitivity_on_new_cases(rng, has_tuning_set):
    sensitivities = []
    for _ in range(300):
        p = sample_predictions(rng, 100)
        tuning = sample_predictions(rng, 80) if has_tuning_set else None
        point, _ = diagnostics.find_operating_point(p, tuning, "malignant", 0.9, 0.01)
        sensitivities.append(point.sensitivity.value)
    assert 0.89 < np.mean(sensitivities) < 0.925


def test_no_case_sets_its_own_threshold(rng):
    p = sample_predictions(rng, 40)
    lowest_positive = np.flatnonzero(p.truth)[p.scores[0, p.truth == 1, 1].argmin()]
    _, decisions = diagnostics.find_operating_point(p, None, "malignant", 0.99, 0.01)
    assert decisions.predicted[0, lowest_positive] == 0


def test_calibration_matches_scikit_learn(rng):
    p = sample_predictions(rng, 2000)
    calibration = diagnostics.measure_calibration(p, "malignant")
    assert calibration.brier.value == pytest.approx(brier_score_loss(p.truth, p.scores[0, :, 1]))
    observed = [each.value for each in calibration.observed]
    assert observed == pytest.approx(calibration.predicted, abs=0.08)
    assert diagnostics.measure_calibration(replace(p, scores=p.scores - 0.5), "malignant") is None


def test_precision_and_subgroups_match_direct_sums(rng):
    p, tuning = sample_predictions(rng, 600), sample_predictions(rng, 500)
    scores, ages = p.scores[0, :, 1], rng.choice(["young", "old", ""], 600)
    point, decisions = diagnostics.find_operating_point(p, tuning, "malignant", 0.95, 0.02)
    is_predicted = scores >= point.threshold
    weights = np.where(p.truth, 0.02, 0.98)
    expected_precision = np.average(p.truth[is_predicted], weights=weights[is_predicted])
    assert point.precision.value == pytest.approx(expected_precision)

    subgroups = diagnostics.split_subgroups(make_dataset_with_ages(ages), "age")
    assert list(subgroups) == ["old", "young", "(not given)"]
    old = diagnostics.measure_subgroup(p, decisions, "malignant", subgroups["old"])
    is_old = ages == "old"
    assert old.auc.value == pytest.approx(roc_auc_score(p.truth[is_old], scores[is_old]))
    assert old.sensitivity.value == pytest.approx(is_predicted[is_old & (p.truth == 1)].mean())


def test_numeric_subgroups_are_sorted_and_many_become_quartiles():
    few = diagnostics.split_subgroups(make_dataset_with_ages(["10", "9", "10"]), "age")
    assert list(few) == ["9", "10"]
    ages = [str(age) for age in range(20, 60)]
    quartiles = diagnostics.split_subgroups(make_dataset_with_ages(ages), "age")
    sizes = {name: rows.sum() for name, rows in quartiles.items()}
    assert sizes == dict.fromkeys(["20 to 29", "30 to 39", "40 to 49", "50 to 59"], 10)


@pytest.mark.slow
@pytest.mark.parametrize("shortcut", ["rim", "size", "resolution"])
def test_only_the_injected_shortcut_is_detected(rng, tmp_path, shortcut):
    cases = []
    for index in range(40):
        injected = {"rim": 0, "size": 0, "resolution": 0, shortcut: index % 2}
        image = np.full((96, 128, 3), rng.integers(190, 210), np.uint8)
        radius = rng.integers(12, 17) + 10 * injected["size"]
        image[48 - radius : 48 + radius, 64 - radius : 64 + radius] = 80
        image[:4, :, 0] += np.uint8(40 * injected["rim"])
        scale = 1 + injected["resolution"]
        path = tmp_path / f"{index}.png"
        Image.fromarray(image.repeat(scale, 0).repeat(scale, 1)).save(path)
        cases.append(sk.Case(path.stem, path, label="ab"[index % 2]))
    aucs = evaluate_shortcuts(sk.Dataset("synthetic squares", cases), None, "b")
    assert {name for name, auc in aucs.items() if auc.low > 0.7} == {shortcut}


def test_roc_band_surrounds_scikit_learns_curve(rng):
    p = sample_predictions(rng, 200)
    values, lows, highs = intervals.bootstrap_band(statistics.rocs, p)[:, 1]
    assert values == pytest.approx(sk.metrics.curves(p, "malignant")["roc"].to_numpy())
    assert (lows <= values).all() and (values <= highs).all()
    assert highs[10] - lows[10] > 0.1
