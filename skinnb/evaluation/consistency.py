"""Search for confusion matrices that give reported metrics.

``tp`` and ``tn`` are the true positives and true negatives, of ``p`` positives and ``n`` negatives.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

AVERAGES = ("binary", "macro", "weighted")
# None decreases as tp or tn grows. As in scikit-learn, 0 / 0 is 0.
FORMULAS: dict[str, Callable[..., Any]] = {
    "accuracy": lambda tp, tn, p, n: (tp + tn) / (p + n),
    "sensitivity": lambda tp, tn, p, n: tp / p,
    "specificity": lambda tp, tn, p, n: tn / n,
    "balanced_accuracy": lambda tp, tn, p, n: (tp / p + tn / n) / 2,
    "precision": lambda tp, tn, p, n: tp / np.maximum(tp + n - tn, 1),
    "negative_predictive_value": lambda tp, tn, p, n: tn / np.maximum(tn + p - tp, 1),
    "f1": lambda tp, tn, p, n: 2 * tp / (tp + p + n - tn),
}
NONLINEAR_METRICS = ("precision", "negative_predictive_value", "f1")
_GRID_SIZE = 80
_MAX_SOLVER_NODES = 100_000
_INFEASIBLE = 2  # milp's status


class Reading(NamedTuple):
    """One way to have computed the metrics: an average over classes, and a number of folds."""

    average: str
    folds: int


class ReportedValue(NamedTuple):
    """A metric as a paper prints it."""

    name: str  # as given
    metric: str  # a key of FORMULAS
    text: str
    proportion: float
    unit: float  # of the last digit
    is_averaged: bool = False  # whether a reading's average over classes applies

    def __str__(self) -> str:
        return f"{self.name}={self.text}"

    @property
    def limits(self) -> tuple[float, float]:
        """The half-open range of true values that round or truncate to this one."""
        tolerance = min(1e-12, self.unit / 10)
        return self.proportion - self.unit / 2 - tolerance, self.proportion + self.unit - tolerance

    def evaluate(self, average: str, tp: Any, tn: Any, p: int, n: int) -> Any:
        """Return this metric of the given matrices."""
        formula = FORMULAS[self.metric]
        if average == "binary" or not self.is_averaged:
            return formula(tp, tn, p, n)
        weight = 0.5 if average == "macro" else p / (p + n)
        return weight * formula(tp, tn, p, n) + (1 - weight) * formula(tn, tp, n, p)

    def format_like(self, proportion: float) -> str:
        """Return ``proportion`` in this value's notation, with one more digit."""
        digits = 1 - round(np.log10(self.unit))
        spec = f".{max(digits - 2, 0)}%" if self.text.endswith("%") else f".{digits}f"
        return f"{self.name}={proportion:{spec}}"


def is_consistent(values: Sequence[ReportedValue], reading: Reading, p: int, n: int) -> bool:
    """Return False if it is certain that ``reading`` cannot give all of ``values``."""
    if reading.folds == 1:
        return count_matrices(values, reading.average, p, n)[0] > 0
    fold_sizes = _count_fold_sizes(p, n, reading.folds)
    linear = [value for value in values if value.metric not in NONLINEAR_METRICS]
    if linear and not _fits_fold_totals(linear, reading.average, fold_sizes):
        return False
    return len(linear) == len(values) or _fits_fold_mixture(values, reading.average, fold_sizes)


def count_matrices(
    values: Sequence[ReportedValue], average: str, p: int, n: int
) -> tuple[int, tuple[int, int]]:
    """Return the number of matrices that give ``values``, and the first (tp, tn) if it has any."""
    ranges = np.array([_find_tn_ranges(value, average, p, n) for value in values])
    starts, stops = ranges[:, 0].max(axis=0), ranges[:, 1].min(axis=0)
    counts = np.maximum(stops - starts, 0)
    tp = int(np.argmax(counts > 0))
    return int(counts.sum()), (tp, int(starts[tp]))


def find_nearest_matrix(
    values: Sequence[ReportedValue], averages: Iterable[str], p: int, n: int
) -> tuple[str, int, int]:
    """Return the (average, tp, tn) that misses the fewest ``values``, then by the least in sum."""
    tp = np.arange(p + 1)
    candidates = []
    for average in averages:
        edges = np.concatenate([_find_tn_ranges(value, average, p, n) for value in values])
        for tn in np.clip([*edges, *(edges - 1)], 0, n):
            costs = np.zeros(p + 1)
            for value in values:
                actual = value.evaluate(average, tp, tn, p, n)
                low, high = value.limits
                costs += (actual < low) | (actual >= high)
                costs += np.abs(actual - value.proportion) / len(values)
            best = int(costs.argmin())
            candidates.append((costs[best], average, best, int(tn[best])))
    return min(candidates)[1:]


def _find_tn_ranges(value: ReportedValue, average: str, p: int, n: int) -> np.ndarray:
    """Return the start and stop of the tn that give ``value``, for each tp, by bisection."""
    tp = np.arange(p + 1)
    limits = np.array(value.limits)[:, None]
    counts_below = np.zeros((2, p + 1), int)
    for bit in reversed(range((n + 1).bit_length())):
        tn = counts_below + 2**bit - 1
        is_below = value.evaluate(average, tp, np.minimum(tn, n), p, n) < limits
        counts_below += 2**bit * (is_below & (tn <= n))
    return counts_below


def _count_fold_sizes(p: int, n: int, fold_count: int) -> Counter[tuple[int, int]]:
    """Count the folds of each (positives, negatives) that scikit-learn's StratifiedKFold makes."""
    positives = [len(range(fold, p, fold_count)) for fold in range(fold_count)]
    totals = [len(range(fold, p + n, fold_count)) for fold in range(fold_count)]
    return Counter((size, total - size) for size, total in zip(positives, totals, strict=True))


def _fits_fold_totals(
    values: Sequence[ReportedValue], average: str, fold_sizes: Counter[tuple[int, int]]
) -> bool:
    """Test linear metrics exactly. The unknowns are the total tp and tn of each size of fold."""
    unit_matrices = [np.eye(2)] * len(fold_sizes)
    coefficients, lows, highs = _build_mean_terms(values, average, fold_sizes, unit_matrices)
    maxima = [count * size for sizes, count in fold_sizes.items() for size in sizes]
    result = milp(
        np.zeros(len(maxima)),
        integrality=1,
        bounds=Bounds(0, maxima),
        constraints=LinearConstraint(coefficients, lows, highs),
        options={"node_limit": _MAX_SOLVER_NODES},
    )
    return result.status != _INFEASIBLE


def _fits_fold_mixture(
    values: Sequence[ReportedValue], average: str, fold_sizes: Counter[tuple[int, int]]
) -> bool:
    """Test a necessary condition for any metrics, by a linear program.

    The unknowns are the numbers of folds, which may be fractional, in each cell of a grid over
    (tp, tn). Within a cell, each metric lies between its values at the first and last corners.
    """
    first_corners, last_corners = zip(*(_list_cells(p, n) for p, n in fold_sizes), strict=True)
    least, lows, highs = _build_mean_terms(values, average, fold_sizes, first_corners)
    greatest = _build_mean_terms(values, average, fold_sizes, last_corners)[0]
    cell_counts = [corners.shape[1] for corners in first_corners]
    membership = np.repeat(np.eye(len(fold_sizes)), cell_counts, axis=1)
    fold_counts = list(fold_sizes.values())
    constraints = [
        LinearConstraint(least, ub=highs),
        LinearConstraint(greatest, lb=lows),
        LinearConstraint(membership, fold_counts, fold_counts),
    ]
    costs = np.zeros(sum(cell_counts))
    return milp(costs, constraints=constraints, options={"presolve": False}).status != _INFEASIBLE


def _list_cells(p: int, n: int) -> list[np.ndarray]:
    """Return the (2, cells) first and last (tp, tn) of a grid that is finest near its edges."""
    spacing = (1 - np.cos(np.linspace(0, np.pi, _GRID_SIZE))) / 2
    tp_edges, tn_edges = (np.unique(np.rint(spacing * (size + 1))) for size in (p, n))
    first = np.meshgrid(tp_edges[:-1], tn_edges[:-1])
    last = np.meshgrid(tp_edges[1:] - 1, tn_edges[1:] - 1)
    return [np.reshape(corners, (2, -1)) for corners in (first, last)]


def _build_mean_terms(
    values: Sequence[ReportedValue],
    average: str,
    fold_sizes: Counter[tuple[int, int]],
    matrices: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each unknown's coefficient in each mean over folds, and the means' limits.

    ``matrices`` holds the unknowns' (tp, tn) for each size of fold.
    """
    rows = []
    for value in values:
        pairs = zip(matrices, fold_sizes, strict=True)
        terms = [value.evaluate(average, tp, tn, p, n) for (tp, tn), (p, n) in pairs]
        rows.append(np.concatenate(terms))
    # Scaling to units of the last digit keeps the solver's tolerance far below that digit.
    units = np.array([max(value.unit, 1e-8) for value in values])
    coefficients = np.array(rows) / fold_sizes.total() / units[:, None]
    lows, highs = np.transpose([value.limits for value in values]) / units
    return coefficients, lows - 1e-4, np.maximum(highs - 1e-4, lows + 1)
