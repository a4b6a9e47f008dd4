import numpy as np
import pytest
from arch import arch_model
from hypothesis import given, strategies as st

from skinnb import garch, wavelets
from skinnb.garch import Garch, likelihood, search
from skinnb.preprocessing import to_grey


@pytest.mark.parametrize("parameters", [(0.1, 0.15, 0.8), (2.0, 0.5, 0.0), (0.01, 0.05, 0.94)])
def test_fit_recovers_simulated_parameters(parameters):
    actual = garch.fit(Garch(*parameters).simulate(100_000))
    assert actual.omega == pytest.approx(parameters[0], rel=0.25)
    assert (actual.alpha, actual.beta) == pytest.approx(parameters[1:], abs=0.02)


def test_likelihood_equals_arch():
    series = Garch(0.1, 0.2, 0.7).simulate(500)
    series = (series - series.mean()) / series.std()
    expected = arch_model(series, mean="Zero").fit(backcast=1.0, disp="off")
    assert Garch(*expected.params).log_likelihood(series) == pytest.approx(expected.loglikelihood)


def test_no_band_fits_worse_than_in_arch(lesion, shortfall_against_arch):
    bands = wavelets.decompose(to_grey(lesion[0]), lesion[1], levels=4)
    assert max(shortfall_against_arch(band.series()) for band in bands) < 1e-6


@pytest.mark.parametrize("scale", [1e-6, 1 / 255, 1e6])
def test_scale_changes_only_omega(scale):
    series = Garch(0.1, 0.3, 0.6).simulate(3000)
    plain, scaled = garch.fit(series), garch.fit(series * scale)
    assert (scaled.omega / scale**2, scaled.alpha, scaled.beta) == pytest.approx(
        (plain.omega, plain.alpha, plain.beta), rel=1e-5
    )


@given(st.integers(0, 10_000), st.integers(32, 2000), st.sampled_from([1, 3, 100]), st.booleans())
def test_degenerate_series_meet_the_constraints_and_beat_a_constant(
    seed, length, degrees, has_zero_run
):
    series = np.random.default_rng(seed).standard_t(degrees, length)
    series[: length // 2] *= not has_zero_run
    actual = garch.fit(series)
    assert (
        actual.omega > 0 and min(actual.alpha, actual.beta) >= 0 and actual.alpha + actual.beta < 1
    )
    constant = Garch(series.var(), 0, 0).log_likelihood(series)
    assert actual.log_likelihood(series) >= constant - 1e-6 * length


@pytest.mark.parametrize(
    "length, beta_fraction", [(11, 0.6), (701, 0.6), (9001, 0.6), (9001, 0.99)]
)
def test_cost_and_derivatives_equal_the_plain_recursions(length, beta_fraction):
    series = Garch(0.1, 0.2, 0.7).simulate(length)
    series = (series - series.mean()) / series.std()
    squares, point = (
        likelihood.compute_standardised_squares(series)[0],
        np.array([0.2, 0.3, beta_fraction]),
    )

    def compute_cost(p):
        model = Garch(p[0], p[1], p[2] * (search.MAX_PERSISTENCE - p[1]))
        return (-2 * model.log_likelihood(series) - length * np.log(2 * np.pi)) / len(squares)

    def differentiate(function, p):
        return (
            np.array([function(p + step) - function(p - step) for step in 1e-4 * np.eye(3)]) / 2e-4
        )

    actual = search._compute_box_cost(squares, point, 1.0)
    assert actual[0] == pytest.approx(compute_cost(point), abs=1e-11)
    assert actual[1] == pytest.approx(differentiate(compute_cost, point), abs=1e-5)
    assert actual[2] == pytest.approx(
        differentiate(lambda p: differentiate(compute_cost, p), point), abs=1e-4
    )


@pytest.mark.parametrize("series", [np.ones(99), [1, 2, 3], [np.nan, *range(50)], np.eye(20)])
def test_invalid_series_is_refused(series):
    with pytest.raises(garch.FitError, match="`series`"):
        garch.fit(series)


def test_unconverged_search_is_an_error(monkeypatch):
    monkeypatch.setattr(search, "_MAX_STEPS", 1)
    with pytest.raises(garch.FitError, match="did not converge"):
        garch.fit(Garch(0.1, 0.3, 0.6).simulate(3000))
