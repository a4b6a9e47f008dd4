"""Test whether a paper's reported metrics are arithmetically possible (after arXiv:2310.12527)."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import numpy as np

from skinnb.errors import InputError, format_option, require_choice
from skinnb.evaluation.consistency import (
    AVERAGES,
    FORMULAS,
    NONLINEAR_METRICS,
    Reading,
    ReportedValue,
    count_matrices,
    find_nearest_matrix,
    is_consistent,
)

MAX_POSITIVES = 10**6
DEFAULT_FOLD_COUNTS = (1, 5, 10)
_SYMMETRIC_METRICS = ("accuracy", "balanced_accuracy")
_SYNONYMS = {"recall": "sensitivity", "ppv": "precision", "npv": "negative_predictive_value"}


@dataclass(frozen=True)
class Arithmetic:
    """The result of :func:`check_figures`. A matrix is (true positives, true negatives).

    Attributes
    ----------
    matrices, example
        The number of confusion matrices that fit, and the first, under the first reading that has
        one matrix. They are 0 and None if only a mean over folds fits.
    verdict : str
    readings : tuple
        Each ``(average, folds)`` that fits.
    nearest, conflicts
        If no reading fits: the nearest matrix, and the names of the values that conflict.
    """

    matrices: int
    example: tuple[int, int] | None
    verdict: str
    readings: tuple[Reading, ...] = ()
    nearest: tuple[int, int] | None = None
    conflicts: tuple[str, ...] = ()

    @property
    def possible(self) -> bool:
        """Whether any reading fits."""
        return bool(self.readings)

    def __repr__(self) -> str:
        return self.verdict


def check_figures(
    positives: int,
    negatives: int,
    *,
    folds: int | None = None,
    average: str | None = None,
    **figures: str | float,
) -> Arithmetic:
    """Test a paper's two-class metrics against each usual reading of them.

    Each value may have been rounded or truncated to its last digit.

    Parameters
    ----------
    positives, negatives : int
        The sizes of the two classes.
    folds : int, optional
        The values are means over this many stratified folds. 1 is a single confusion matrix: one
        test set, or pooled folds. By default 1, 5 and 10 are tested.
    average : {"binary", "macro", "weighted"}, optional
        Whether the values other than the accuracies are the positive class's, or means over both
        classes, as in scikit-learn. By default all three are tested.
    **figures : str or float
        Any of ``accuracy``, ``sensitivity`` (or ``recall``), ``specificity``,
        ``balanced_accuracy``, ``precision``, ``npv`` and ``f1``. Pass text, such as ``"90.0%"``,
        since a float loses its trailing zeros.

    Examples
    --------
    >>> check_figures(40, 80, accuracy="90.0%", sensitivity="92.5%").example
    (37, 71)
    >>> check_figures(40, 80, specificity="86.8%", average="binary").possible
    False
    """
    return check_reported_values(positives, negatives, figures.items(), folds, average)


def check_reported_values(
    positives: int,
    negatives: int,
    named_values: Iterable[tuple[str, str | float]],
    folds: int | None,
    average: str | None,
) -> Arithmetic:
    """Return :func:`check_figures` of (name, value) pairs, in which a name may be repeated."""
    _require_count("positives", positives, MAX_POSITIVES)
    _require_count("negatives", negatives, 1000 * MAX_POSITIVES)
    sizes = int(positives), int(negatives)
    values = _parse_values(named_values)
    readings = _list_readings(values, min(sizes), folds, average)
    variants = _list_variants(values)
    fitting = {
        reading: variant
        for reading in readings
        if (variant := _find_fitting_variant(variants, reading, *sizes))
    }
    if not fitting:
        return _explain_inconsistency(variants, readings, *sizes)

    lines = []
    pooled_results = []
    bounded = [value.name for value in values if value.metric in NONLINEAR_METRICS]
    for reading, variant in fitting.items():
        if reading.folds == 1:
            count, (tp, tn) = count_matrices(variant, reading.average, *sizes)
            pooled_results.append((count, (tp, tn)))
            detail = _format_matrix(tp, tn, *sizes)
            detail += f", among {count:,} that fit" if count > 1 else ", and no other"
        elif bounded:
            detail = f"not ruled out, but there is no exact test of {' or '.join(bounded)}"
        else:
            detail = "possible"
        lines.append(f"- {_describe_reading(reading, variant)}: {detail}.")
    if pooled_results or not bounded:
        opening = "Possible. These readings fit:"
    elif any(reading.folds == 1 for reading in readings):
        opening = "Not ruled out. No single confusion matrix fits, but these readings may:"
    else:
        opening = "Not ruled out. These readings may fit:"
    count, example = pooled_results[0] if pooled_results else (0, None)
    return Arithmetic(count, example, "\n".join([opening, *lines]), tuple(fitting))


def _require_count(name: str, count: object, maximum: int) -> None:
    if not (isinstance(count, int | np.integer) and 1 <= count <= maximum):
        option = format_option(name)
        raise InputError(f"{option} must be an integer from 1 to {maximum:,}, got {count!r}.")


def _parse_values(named_values: Iterable[tuple[str, str | float]]) -> list[ReportedValue]:
    values: dict[str, ReportedValue] = {}
    for name, given in named_values:
        metric = _SYNONYMS.get(name.lower(), name.lower())
        if metric not in FORMULAS:
            choices = ", ".join([*FORMULAS, *_SYNONYMS])
            raise InputError(f"`{name}` is not a supported metric. Choose from {choices}.")
        if metric in values:
            raise InputError(
                f"`{metric}` is given twice, as {values[metric]} and {name}={given}. Remove one."
            )
        values[metric] = _parse_value(name, metric, str(given).strip())
    if not values:
        raise InputError("`figures` is empty. Pass at least one value, such as accuracy='90.0%'.")
    return [v._replace(is_averaged=v.metric not in _SYMMETRIC_METRICS) for v in values.values()]


def _list_variants(values: list[ReportedValue]) -> list[list[ReportedValue]]:
    """Return ``values`` with all averaged, then with only those of scikit-learn's report.

    A paper may print averaged precision, recall and F1 beside the positive class's other rates.
    """
    mixed = [
        v._replace(is_averaged=v.metric in ("precision", "f1") or v.name.lower() == "recall")
        for v in values
    ]
    is_distinct = mixed != values and any(value.is_averaged for value in mixed)
    return [values, mixed] if is_distinct else [values]


def _find_fitting_variant(
    variants: list[list[ReportedValue]], reading: Reading, positives: int, negatives: int
) -> list[ReportedValue] | None:
    distinct = variants[:1] if reading.average == "binary" else variants
    return next((v for v in distinct if is_consistent(v, reading, positives, negatives)), None)


def _parse_value(name: str, metric: str, text: str) -> ReportedValue:
    try:
        number = Decimal(text.removesuffix("%").replace(",", "."))
        proportion = number.scaleb(-2) if text.endswith("%") else number
        is_valid = 0 <= proportion <= 1
    except InvalidOperation:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"`{name}` must be a proportion such as 0.925 or a percentage such as '92.5%', "
            f"got {text!r}."
        )
    last_digit = min(int(proportion.as_tuple().exponent), -1)  # "1" stands for 1.0
    return ReportedValue(name, metric, text, float(proportion), 10.0**last_digit)


def _list_readings(
    values: list[ReportedValue], min_class_size: int, folds: int | None, average: str | None
) -> list[Reading]:
    if folds is None:
        fold_counts = [count for count in DEFAULT_FOLD_COUNTS if count <= min_class_size]
    else:
        _require_count("folds", folds, min_class_size)
        fold_counts = [folds]
    if average is not None:
        require_choice("average", average, AVERAGES)
        averages = [average]
    elif any(value.is_averaged for value in values):
        averages = list(AVERAGES)
    else:
        averages = ["binary"]
    return [Reading(name, count) for count in fold_counts for name in averages]


def _explain_inconsistency(
    variants: list[list[ReportedValue]], readings: list[Reading], positives: int, negatives: int
) -> Arithmetic:
    """Return the result for values of which no variant fits any of ``readings``."""
    values = variants[0]

    def is_possible(subset: list[ReportedValue], candidates: list[Reading] = readings) -> bool:
        metrics = {value.metric for value in subset}
        parts = [[value for value in variant if value.metric in metrics] for variant in variants]
        return any(_find_fitting_variant(parts, each, positives, negatives) for each in candidates)

    if conflicts := [value for value in values if not is_possible([value])]:
        problem = " or ".join(map(str, conflicts))
    else:
        conflicts = values
        for value in values:  # reduce to a subset from which no value can be removed
            others = [other for other in conflicts if other != value]
            conflicts = conflicts if is_possible(others) else others
        problem = " and ".join(map(str, conflicts)) + " together"
        binary = [reading for reading in readings if reading.average == "binary"]
        if binary and (alone := [value for value in conflicts if not is_possible([value], binary)]):
            problem += (
                f". Without averaging over classes, none gives {' or '.join(map(str, alone))}"
            )

    averages = dict.fromkeys(reading.average for reading in readings)
    average, tp, tn = find_nearest_matrix(values, averages, positives, negatives)
    nearest_values = ", ".join(
        value.format_like(float(value.evaluate(average, tp, tn, positives, negatives)))
        for value in values
    )
    tested = "; ".join(_describe_reading(reading, values) for reading in readings)
    verdict = (
        f"Impossible: no reading of {positives} positives and {negatives} negatives gives "
        f"{problem}.\nThe nearest matrix has {_format_matrix(tp, tn, positives, negatives)}, and "
        f"gives {nearest_values}{_describe_average(average, values)}.\nTested: {tested}. Other "
        "folds, repeated runs or excluded images could still explain the values."
    )
    return Arithmetic(0, None, verdict, (), (tp, tn), tuple(value.name for value in conflicts))


def _describe_reading(reading: Reading, values: list[ReportedValue]) -> str:
    source = f"means over {reading.folds} stratified folds"
    if reading.folds == 1:
        source = "one confusion matrix"
    return source + _describe_average(reading.average, values)


def _describe_average(average: str, values: list[ReportedValue]) -> str:
    names = [value.name for value in values if value.is_averaged]
    return f" ({average} {', '.join(names)})" if names and average != "binary" else ""


def _format_matrix(tp: int, tn: int, positives: int, negatives: int) -> str:
    return f"TP {tp}, FN {positives - tp}, TN {tn}, FP {negatives - tn}"
