"""GARCH(1,1) by Gaussian maximum likelihood (paper A, equations 5 and 6; Bollerslev, 1986).

    variance[t] = omega + alpha * x[t-1]**2 + beta * variance[t-1]

with omega > 0, alpha >= 0, beta >= 0 and alpha + beta < 1. The series' mean is removed, and its
own variance stands for both terms before the first sample.
"""

from dataclasses import dataclass

import numpy as np

from skinnb._kernels import define_kernel
from skinnb.errors import InputError
from skinnb.garch.likelihood import compute_standardised_squares
from skinnb.garch.search import maximise_likelihood

MIN_SAMPLES = 10


class FitError(InputError):
    """GARCH cannot be fitted to the series."""


@dataclass(frozen=True)
class Garch:
    """GARCH(1,1) parameters; ``omega`` is in the series' units squared."""

    omega: float
    alpha: float
    beta: float

    def variance(self, series: np.ndarray) -> np.ndarray:
        """Return the conditional variance (equation 6) of each sample of ``series``.

        >>> Garch(0.2, 0.5, 0.25).variance(np.array([2.0, -2.0]))
        array([3.2, 3. ])
        """
        squares = (series - np.mean(series, dtype=float)) ** 2
        return _compute_variances(squares, squares.mean(), self.omega, self.alpha, self.beta)

    def log_likelihood(self, series: np.ndarray) -> float:
        """Return the Gaussian log-likelihood of ``series``, summed over its samples."""
        variance = self.variance(series)
        squares = (series - np.mean(series, dtype=float)) ** 2
        return float(-0.5 * np.sum(np.log(2 * np.pi * variance) + squares / variance))

    def simulate(self, length: int, *, seed: int = 0) -> np.ndarray:
        """Draw ``length`` samples from the model, starting at its unconditional variance."""
        if self.omega <= 0 or min(self.alpha, self.beta) < 0 or self.alpha + self.beta >= 1:
            raise InputError(
                "Simulation needs `omega` > 0, `alpha` >= 0, `beta` >= 0 and `alpha` + `beta` < 1, "
                f"got {self}."
            )
        series = np.random.default_rng(seed).standard_normal(length)
        variance = self.omega / (1 - self.alpha - self.beta)
        for t in range(length):
            series[t] *= variance**0.5
            variance = self.omega + self.alpha * series[t] ** 2 + self.beta * variance
        return series


def fit(series: np.ndarray) -> Garch:
    """Fit a :class:`Garch` model by maximum likelihood, or raise ``FitError``.

    Parameters
    ----------
    series : (n,) array
        At least 10 values, not all equal.

    Examples
    --------
    >>> round(fit(Garch(0.1, 0.2, 0.7).simulate(20_000)).alpha, 1)
    0.2
    """
    x = np.asarray(series, dtype=float)
    if x.ndim != 1 or len(x) < MIN_SAMPLES:
        raise FitError(
            f"`series` must be 1-D with at least {MIN_SAMPLES} samples, got shape {x.shape}."
        )
    # Standardising makes one set of initial points and tolerances valid for every scale.
    squares, scale = compute_standardised_squares(np.require(x, requirements=["C", "W"]))
    if not 0 < scale < np.inf:
        raise FitError(f"`series` must be finite and not constant, got variance {scale}.")
    parameters = maximise_likelihood(squares)
    if parameters is None:
        raise FitError("The GARCH fit to `series` did not converge from any initial point.")
    omega, alpha, beta = parameters
    return Garch(float(omega * scale), alpha, beta)


@define_kernel()
def _compute_variances(
    squares: np.ndarray, initial: float, omega: float, alpha: float, beta: float
) -> np.ndarray:
    variances = np.empty(len(squares))
    square = variance = initial
    for t in range(len(squares)):
        variance = omega + alpha * square + beta * variance
        variances[t], square = variance, squares[t]
    return variances
