"""The GARCH(1,1) likelihood and its derivatives, compiled. See ``garch`` for the model.

Each variance depends on the one before, which prevents vectorisation. So the series is split into
``LANES`` segments, which are processed in parallel SIMD lanes.
"""

from typing import Any

import numpy as np

from skinnb._kernels import define_kernel

LANES = 16
_BLOCK_SIZE = 32 * LANES
# Pads the last segment. No square is negative, so padding is recognised and skipped.
_PADDING = -1e-300
# After this many time constants, the recursion's initial value has no effect on 13 digits.
_BURN_IN = 30


_compiled = define_kernel(fastmath={"contract", "reassoc"}, error_model="numpy")


@_compiled
def compute_standardised_squares(series: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the squared deviations of ``series`` divided by its variance, and that variance.

    The segments are interleaved: the first sample of each, then the second of each, and so on.
    """
    n, mean, variance = len(series), 0.0, 0.0
    for t in range(n):
        mean += series[t] - series[0]  # exactly 0 for a constant series
    mean = series[0] + mean / n
    for t in range(n):
        variance += (series[t] - mean) ** 2
    length, scale = -(-n // LANES), n / variance
    squares = np.empty(length * LANES)
    for step in range(length):
        for lane in range(LANES):
            t = lane * length + step
            squares[step * LANES + lane] = (series[t] - mean) ** 2 * scale if t < n else _PADDING
    return squares, variance / n


@define_kernel(inline="always")
def _advance_derivatives(derivatives: tuple, h: Any, square: Any, beta: Any) -> tuple:
    """Return the next sample's derivatives of the variance ``h``, by differentiating equation 6.

    h_a is dh/d(alpha), h_ab is d2h/d(alpha)d(beta), and so on. The other second derivatives are 0.
    """
    h_o, h_a, h_b, h_ob, h_ab, h_bb = derivatives
    first = (np.float32(1) + beta * h_o, square + beta * h_a, h + beta * h_b)
    return (*first, h_o + beta * h_ob, h_a + beta * h_ab, h_b + h_b + beta * h_bb)


@_compiled
def compute_cost(
    squares: np.ndarray, omega: float, alpha: float, beta: float, exact: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the mean of log h + x^2 / h, and its gradient and Hessian in (omega, alpha, beta).

    ``squares`` is from :func:`compute_standardised_squares`. ``exact`` is 1 for the true Hessian,
    or 0 for its expectation, which is positive semidefinite. The derivatives only choose the step,
    so they are float32, which doubles the SIMD width.
    """
    # Entry t + LANES follows from entry t. The last LANES entries open the next block.
    h, d = np.empty(_BLOCK_SIZE + LANES), np.empty((9, _BLOCK_SIZE + LANES), np.float32)
    _initialise_lanes(squares, omega, alpha, beta, h, d)
    total, sums, n = 0.0, np.zeros((4, 3)), len(squares)
    one, beta32, exactness = np.float32(1), np.float32(beta), np.float32(exact)
    for start in range(0, n, _BLOCK_SIZE):
        chunk = squares[start : start + _BLOCK_SIZE]
        for lane in range(LANES):
            h[lane] = h[_BLOCK_SIZE + lane]
            for k in range(6):
                d[k, lane] = d[k, _BLOCK_SIZE + lane]

        # One logarithm for the block: of the product of the mantissas, plus the exponents' sum.
        mantissas, exponents = 1.0, np.int64(0)
        for t in range(len(chunk)):
            h[t + LANES] = (omega + alpha * chunk[t]) + beta * h[t]
            bits = np.float64(h[t] if chunk[t] >= 0 else 1.0).view(np.int64)
            mantissas *= np.int64(bits & 2**52 - 1 | 1023 << 52).view(np.float64)
            exponents += (bits >> 52) - 1023
            inverse = (1.0 if chunk[t] >= 0 else 0.0) / h[t]
            total += chunk[t] * inverse
            d[6, t], d[7, t], d[8, t] = h[t], chunk[t], inverse
        total += np.log(mantissas) + np.log(2) * exponents

        for t in range(len(chunk)):
            current, u = (d[0, t], d[1, t], d[2, t], d[3, t], d[4, t], d[5, t]), t + LANES
            following = _advance_derivatives(current, d[6, t], d[7, t], beta32)
            d[0, u], d[1, u], d[2, u], d[3, u], d[4, u], d[5, u] = following

        g_o = g_a = g_b = oo = oa = ob = aa = ab = bb = np.float32(0)
        for t in range(len(chunk)):
            o, a, b, excess = d[0, t], d[1, t], d[2, t], d[7, t] * d[8, t] - one
            slope, curvature = (
                -excess * d[8, t],
                (one + exactness * (excess + excess)) * d[8, t] * d[8, t],
            )
            g_o, g_a, g_b = g_o + slope * o, g_a + slope * a, g_b + slope * b
            oo, oa, aa = oo + curvature * o * o, oa + curvature * o * a, aa + curvature * a * a
            ob += curvature * o * b + exactness * slope * d[3, t]
            ab += curvature * a * b + exactness * slope * d[4, t]
            bb += curvature * b * b + exactness * slope * d[5, t]
        for k, part in enumerate((g_o, g_a, g_b, oo, oa, ob, oa, aa, ab, ob, ab, bb)):
            sums[k // 3, k % 3] += part / n
    return total / n, sums[0], sums[1:]


@_compiled
def _initialise_lanes(
    squares: np.ndarray, omega: float, alpha: float, beta: float, h: np.ndarray, d: np.ndarray
) -> None:
    """Write each lane's initial variance to ``h`` and derivatives to ``d``, by a burn-in."""
    variance, current, n = omega + alpha + beta, (1.0, 1.0, 1.0, 0.0, 0.0, 0.0), len(squares)
    burn_in_length = int(min(_BURN_IN / (1 - beta), n // LANES))
    for lane in range(LANES):
        h[_BLOCK_SIZE + lane] = variance
        for k in range(6):
            d[k, _BLOCK_SIZE + lane] = current[k]
        for t in range(n - burn_in_length * LANES + lane, n, LANES):
            current = _advance_derivatives(current, variance, squares[t], beta)
            variance = (omega + alpha * squares[t]) + beta * variance
