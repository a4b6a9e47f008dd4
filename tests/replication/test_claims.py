"""The equivalence test, on worked examples and on simulated replications with a known truth."""

import itertools

import numpy as np
import pytest
from scipy import stats

from skinnb import metrics
from skinnb.evaluation import claims
from skinnb.evaluation.claims import (
    MARGIN,
    estimate_over_runs,
    evaluate_ranking_claim,
    evaluate_value_claim,
)
from skinnb.metrics import Estimate, Predictions, intervals

TRUE_VALUE = 0.7
SAMPLERS = {
    "Gaussian": lambda rng, sd, size: rng.normal(TRUE_VALUE, sd, size),
    "a proportion of 40 lesions": lambda rng, _, size: rng.binomial(40, TRUE_VALUE, size) / 40,
    "skewness -0.5": lambda rng, sd, size: TRUE_VALUE - sd * (rng.gamma(16, size=size) - 16) / 4,
}


def get_verdict(paper, estimate):
    return evaluate_value_claim("", "", paper, estimate).verdict


@pytest.mark.parametrize(
    ("paper", "expected"),
    [
        (0.71, "exceeded"),
        (0.73, "inconclusive"),
        (0.755, "reproduced"),
        (0.77, "inconclusive"),
        (0.79, "not reproduced"),
    ],
)
def test_value_verdicts(paper, expected):
    assert get_verdict(paper, Estimate(0.75, 0.74, 0.76)) == expected


@pytest.mark.parametrize(
    ("low", "expected"), [(0.01, "reproduced"), (-0.05, "inconclusive"), (-0.2, "not reproduced")]
)
def test_ranking_verdicts(low, expected):
    assert evaluate_ranking_claim("", "", Estimate(low + 0.05, low, low + 0.1)).verdict == expected


def test_runs_get_students_interval_and_one_run_is_inconclusive():
    runs = [0.849, 0.850, 0.852, 0.823, 0.834]
    assert estimate_over_runs(runs)[1:] == pytest.approx(
        stats.t.interval(0.95, 4, np.mean(runs), stats.sem(runs))
    )
    assert {get_verdict(paper, estimate_over_runs([0.85])) for paper in (0.1, 0.85, 1)} == {
        "inconclusive"
    }
    alone = claims.estimate_difference_over_runs([Estimate(0.2, 0.1, 0.3)])
    assert evaluate_ranking_claim("", "", alone).verdict == "inconclusive"


def test_difference_interval_covers_both_patients_and_runs():
    assert claims.estimate_difference_over_runs([Estimate(0.2, 0.1, 0.3)] * 5) == pytest.approx(
        (0.2, 0.1, 0.3)
    )
    differences = [-0.1, 0.2, 0.5]
    exact = [Estimate(value, value, value) for value in differences]
    assert claims.estimate_difference_over_runs(exact) == pytest.approx(
        estimate_over_runs(differences, minimum=-1)
    )


def test_wider_interval_keeps_the_verdict_or_is_inconclusive(rng):
    for value, half, more in rng.uniform([0.6, 0, 0], [0.8, 0.03, 0.05], (500, 3)):
        narrow, wide = (Estimate(value, value - h, value + h) for h in (half, half + more))
        assert get_verdict(TRUE_VALUE, wide) in (get_verdict(TRUE_VALUE, narrow), "inconclusive")


@pytest.mark.slow
@pytest.mark.parametrize("kind", SAMPLERS)
def test_value_verdict_error_rate_is_at_most_5_percent(rng, kind):
    """The rule errs most where the truth lies just to one side of the margin."""
    near, far = MARGIN - 1e-6, MARGIN + 1e-6
    expected = {-far: "exceeded", far: "not reproduced"} | dict.fromkeys(
        (-near, near), "reproduced"
    )
    rates = []
    for count, sd in itertools.product((5, 6, 20), (0.005, 0.05)):
        estimates = [estimate_over_runs(runs) for runs in SAMPLERS[kind](rng, sd, (2000, count))]
        for gap, truth in expected.items():
            verdicts = [get_verdict(TRUE_VALUE + gap, estimate) for estimate in estimates]
            rates.append(np.mean(~np.isin(verdicts, (truth, "inconclusive"))))
    print(f"{kind}: wrong in up to {max(rates):.1%}")  # docs/replication.md quotes these
    assert 0.01 < max(rates) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("rival_count", [1, 3, 8])
def test_ranking_verdict_error_rate_for_equal_models(rng, monkeypatch, rival_count):
    monkeypatch.setattr(intervals, "RESAMPLES", 1000)
    truth, verdicts = np.arange(120) % 2, []
    for _ in range(400):
        scores = (
            truth - 0.5 + 0.7 * (rng.normal(size=120) + rng.normal(size=(1 + rival_count, 120)))
        )
        models = [Predictions([0, 1], truth, np.c_[-each, each][None]) for each in scores]
        verdicts.append(evaluate_ranking_claim("", "", metrics.lead(*models)).verdict)
    error_rate = np.mean(np.array(verdicts) != "inconclusive")
    print(f"{rival_count} rivals: wrong in {error_rate:.1%}")
    assert error_rate <= 0.05 + 0.02 * (rival_count == 1)  # one rival's true rate is 5% itself
