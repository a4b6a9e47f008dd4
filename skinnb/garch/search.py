"""The compiled optimiser of the GARCH(1,1) likelihood. See ``garch`` for the model."""

import numpy as np

from skinnb._kernels import define_kernel
from skinnb.garch import likelihood

MAX_PERSISTENCE = 1 - 1e-8

# The search runs over (omega, alpha, beta / (MAX_PERSISTENCE - alpha)), where the
# constraints are a box. Omega is relative to the series' variance.
_LOWER = np.array([1e-8, 0.0, 0.0])
_UPPER = np.array([10.0, MAX_PERSISTENCE - 1e-8, 1.0])
# The likelihood can have several local maxima, so each of these (alpha, beta) starts a run.
_INITIAL_POINTS = (
    (0.25, 0.6),
    (0.5, 0.0),
    (0.1, 0.88),
    (0.02, 0.975),
    (0.0, 0.999),
    (0.65, 0.33),
    (0.001, 0.998),
)
_TOLERANCE = 1e-7  # of the cost: twice the negative log-likelihood per sample
_NEWTON_GAIN = 1e-2  # the predicted gain below which Newton's method replaces Fisher scoring
_LONG_SERIES_LENGTH = 20_000
# A long series' cost is nearly quadratic, so a step with this gain is accepted unevaluated.
_FINAL_STEP_GAIN = 4e-6
_MAX_STEPS = 200
_SAME_OPTIMUM_DISTANCE = 0.1  # relative to 1 - point[2], since optima are denser near 1
_MAX_EXCESS_COST = 300  # a run stops if its first step predicts this much more total cost


def maximise_likelihood(squares: np.ndarray) -> tuple[float, float, float] | None:
    """Return (omega, alpha, beta) for standardised ``squares``, or None if no run converges."""
    best_cost, best, optimum = np.inf, None, np.full(3, np.nan)
    for start_count, (alpha, beta) in enumerate(_INITIAL_POINTS, start=1):
        start = np.array([1 - alpha - beta, alpha, beta / (MAX_PERSISTENCE - alpha)])
        max_cost = best_cost + _MAX_EXCESS_COST / len(squares)
        point, cost, converged = _minimise_cost(squares, start, max_cost, optimum, _MAX_STEPS)
        if converged and cost < best_cost:
            optimum = point
            omega, alpha, fraction = point.tolist()
            best_cost, best = cost, (omega, alpha, fraction * (MAX_PERSISTENCE - alpha))
        if best and _can_stop_early(best_cost, best, len(squares), start_count):
            break
    return best


def _can_stop_early(
    cost: float, optimum: tuple[float, float, float], sample_count: int, start_count: int
) -> bool:
    """Return whether to skip the remaining initial points, by a rule from dermoscopic sub-bands.

    Other optima occur with short series, an active bound, or weak volatility clustering (a constant
    variance costs 1). In a long series, the other optimum has a low persistence.
    """
    _, alpha, beta = optimum
    if sample_count < 4000 or alpha > 0.99 or beta == 0 or sample_count * (1 - cost) < 1000:
        return False
    return cost < 0.6 or (
        sample_count > _LONG_SERIES_LENGTH and (start_count > 1 or alpha + beta > 0.92)
    )


@define_kernel()
def _compute_box_cost(
    squares: np.ndarray, point: np.ndarray, exact: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return ``likelihood.compute_cost`` in the box coordinates ``point``, by the chain rule."""
    omega, alpha, fraction, max_beta = point[0], point[1], point[2], MAX_PERSISTENCE - point[1]
    cost, g, h = likelihood.compute_cost(squares, omega, alpha, fraction * max_beta, exact)
    jacobian = np.array(((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, -fraction, max_beta)))
    gradient, hessian = np.zeros(3), np.zeros((3, 3))
    for i, k in np.ndindex(3, 3):
        gradient[i] += jacobian[k, i] * g[k]
        for j, m in np.ndindex(3, 3):
            hessian[i, j] += jacobian[k, i] * h[k, m] * jacobian[m, j]
    hessian[1, 2] -= exact * g[2]
    hessian[2, 1] -= exact * g[2]
    return cost, gradient, hessian


@define_kernel()
def _minimise_cost(
    squares: np.ndarray,
    point: np.ndarray,
    max_cost: float,
    known_optimum: np.ndarray,
    max_steps: int,
) -> tuple[np.ndarray, float, bool]:
    """Minimise by damped Fisher scoring, then Newton's method. Return (point, cost, converged).

    Stop if the first step predicts a cost above ``max_cost``, or if a step approaches
    ``known_optimum``.
    """
    cost, gradient, hessian = _compute_box_cost(squares, point, 0.0)
    exact = damping = 0.0
    for step in range(max_steps):
        trial, gain = _compute_newton_step(point, gradient, hessian, 1e-9)
        if step == 0 and cost - gain > max_cost:
            break
        distance = max(
            abs(trial[0] - known_optimum[0]),
            abs(trial[1] - known_optimum[1]),
            abs(trial[2] - known_optimum[2]),
        )
        if 0 < gain < _NEWTON_GAIN and distance < _SAME_OPTIMUM_DISTANCE * (1 - known_optimum[2]):
            break
        if abs(gain) < _TOLERANCE:
            return point, cost, True
        if (
            exact
            and not damping
            and 0 < gain < _FINAL_STEP_GAIN
            and len(squares) > _LONG_SERIES_LENGTH
        ):
            return trial, cost - gain, True
        if damping > 0:
            trial, gain = _compute_newton_step(point, gradient, hessian, damping)
        if 0 < gain < np.inf:
            exact = 1.0 if gain < _NEWTON_GAIN else 0.0
            new_cost, new_gradient, new_hessian = _compute_box_cost(squares, trial, exact)
            if new_cost < cost:
                point, cost, gradient, hessian = trial, new_cost, new_gradient, new_hessian
                damping = damping / 10 if damping > 1e-4 else 0.0
                continue
        damping = max(4 * damping, 0.01)
    return point, cost, False


@define_kernel()
def _compute_newton_step(
    point: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, damping: float
) -> tuple[np.ndarray, float]:
    """Return the next point within the bounds, and the cost reduction that is predicted there."""
    # Omega may shrink tenfold in a step: a jump to its bound would take many steps to undo.
    min_move, max_move = _LOWER - point, _UPPER - point
    min_move[0] = max(min_move[0], -0.9 * point[0])
    move, is_active = np.zeros(3), np.zeros(3, np.bool_)
    for i in range(3):
        is_active[i] = min_move[i] >= 0 if gradient[i] >= 0 else max_move[i] <= 0
    for _ in range(4):  # active-set method: fix each parameter that reaches a bound
        target = _solve_newton_system(hessian, gradient, damping, is_active, move)
        if np.isnan(target[0]):
            return point, np.inf
        step_length, blocking_index = 1.0, -1
        for i in range(3):
            if not is_active[i] and target[i] != move[i]:
                bound = max_move[i] if target[i] > move[i] else min_move[i]
                fraction = (bound - move[i]) / (target[i] - move[i])
                if fraction < step_length:
                    step_length, blocking_index = fraction, i
        for i in range(3):
            move[i] += step_length * (target[i] - move[i])
        if blocking_index < 0:
            break
        is_active[blocking_index] = True
    trial, gain = point.copy(), 0.0
    for i in range(3):
        trial[i] = min(max(point[i] + move[i], _LOWER[i]), _UPPER[i])
        for j in range(3):
            gain -= move[i] * (gradient[i] / 3 + hessian[i, j] * move[j] / 2)
    return trial, gain


@define_kernel()
def _solve_newton_system(
    hessian: np.ndarray,
    gradient: np.ndarray,
    damping: float,
    is_active: np.ndarray,
    move: np.ndarray,
) -> np.ndarray:
    """Return the damped Newton step, with the entries ``is_active`` fixed at ``move``.

    Return NaN if the damped ``hessian`` is not positive definite.
    """
    system, step = hessian.copy(), np.empty(3)
    for i in range(3):
        system[i, i] += damping * (abs(hessian[i, i]) + 1e-6)
        step[i] = move[i] if is_active[i] else -gradient[i]
        for j in range(3 if is_active[i] else 0):
            system[i, j] = 1.0 if i == j else 0.0
    for i in range(3):  # Gauss-Jordan elimination: positive definite means positive pivots
        if not system[i, i] > 0:
            return np.full(3, np.nan)
        for j in range(3):
            factor = system[j, i] / system[i, i] if j != i else 0.0
            step[j] -= factor * step[i]
            for k in range(3):
                system[j, k] -= factor * system[i, k]
    for i in range(3):
        step[i] /= system[i, i]
    return step
