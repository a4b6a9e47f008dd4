"""Interpretation of a submission's columns as a score for each class."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from skinnb.data.dataset import format_list
from skinnb.data.names import (
    CAMEL_CASE_BOUNDARY,
    is_diagnosis,
    make_class_matcher,
    normalise_cell,
    split_words,
)
from skinnb.data.tables import LABEL_HEADING
from skinnb.errors import InputError, format_option
from skinnb.evaluation.submissions import Submission

_SCORE_WORD = (
    r"(?:(?:prob(?:a|ability|abilitie)?|score|logit|pred(?:icted|iction)?|conf(?:idence)?)s?"
    r"|softmax|sigmoid|percent|pct)"
)
_AFFIX = rf"(?:{_SCORE_WORD}(?:[ _]of)?|p|y|class)"
_SEPARATOR = rf"[ _.:]+|{CAMEL_CASE_BOUNDARY}"
# As in prob_nevus, probNevus, P(nevus), p1 and "nevus score (%)". A sign stays part of the name.
_AFFIXED_HEADING = re.compile(
    rf"(?:{_AFFIX}(?:{_SEPARATOR}|-(?=[^\W\d])|(?=\d)|(?P<bracket>\()))*(?P<name>.+?)(?(bracket)\))"
    rf"(?:(?:{_SEPARATOR}|-){_AFFIX})*[ _]*(?:\(%\)|%)?",
    re.IGNORECASE | re.DOTALL,
)
_PREDICTION_KEY = re.compile(rf"y?({_SCORE_WORD}|answer|output|hat|p)+(label|class)?")
_TRUTH_KEY = re.compile(r"(y?true|actual|gt|groundtruth)(label|class)?")
_SUM_TOLERANCE = 0.02


class Scores(NamedTuple):
    """A column for each class, with NaN in the rows of abstentions, and the columns' description.

    ``is_label_only`` means that the scores are 0 and 1, which stand for predicted classes.
    """

    values: pd.DataFrame
    is_label_only: bool
    description: str


def read_scores(
    submission: Submission, classes: Sequence[str], positive: str | None, *, is_selected: bool
) -> Scores:
    """Return the scores of ``submission`` for each of ``classes``.

    ``positive`` is the class of a single column whose heading names none, and is never a default.
    ``is_selected`` means that the user named the columns as ``score_column``.
    """
    table = submission.table
    class_columns = _find_class_columns(submission, classes, is_selected)
    if not class_columns:
        column = _find_single_column(submission, classes)
        if (one_hot := _read_predicted_classes(submission, column, classes)) is not None:
            _require_no_other_predictions(submission, [column])
            description = f"column {table.header[column]!r} holds predicted classes, with no scores"
            return Scores(_mask_abstentions(submission, one_hot), True, description)
        _require_no_predicted_classes(submission, column, classes)
        name = _require_positive(submission, column, classes, positive, is_selected)
        class_columns = {column: name}

    values = _read_numbers(submission, class_columns)
    if _is_binary(values):
        _require_no_other_predictions(submission, class_columns)
    pairs = [f"{table.header[column]!r} for {name}" for column, name in class_columns.items()]
    description = f"the scores are in column {format_list(pairs, 10)}"
    is_logit = len(class_columns) == 1 and "logit" in table.keys[next(iter(class_columns))]
    if is_logit and (np.nanmin(values) < 0 or np.nanmax(values) > 1):
        values = expit(values)
        description += ", converted from logits by the sigmoid"
    elif _has_percent_sign(submission, class_columns) or _has_row_sum(values, 100):
        values /= 100
        description += ", divided by 100"
    if missing := [name for name in classes if name not in values]:
        values = _add_remainder(submission, values, missing)
        description += f", and {values.columns[-1]} gets the remainder of 1"
    return Scores(values, _is_binary(values), description)


def _find_class_columns(
    submission: Submission, classes: Sequence[str], is_selected: bool
) -> dict[int, str]:
    """Map the columns whose headings name a class to it, including classes that no image has."""
    table, headings = submission.table, submission.headings
    match_class = make_class_matcher(classes)
    names = {column: _strip_affixes(heading) for column, heading in headings.items()}
    matches = {c: match_class(headings[c]) or match_class(names[c]) for c in headings}
    known = {column: name for column, name in matches.items() if name}
    if len(set(known.values())) < len(known):
        raise table.make_ambiguity_error("score_column", known, "Name one for each class.")
    if is_selected and not known and len(headings) > 1:
        raise InputError(
            f"{format_option('score_column')} has {table.format_headings(headings)}, which name "
            f"none of the classes {format_list(classes)}. Rename each column after its class, or "
            f"select one column and set {format_option('positive')} to its class."
        )
    if not known or len(known) == len(headings):
        return known
    if is_selected:
        return names | known

    known_values = _read_numbers(submission, known)
    others = [column for column in headings if column not in known]
    if _has_row_sum(known_values, 1):
        return known
    numbers = {c: _parse_numbers(submission, c)[known_values.index] for c in others}
    is_scored = known_values.notna().all(axis=1)
    numbers = {c: each for c, each in numbers.items() if each[is_scored].notna().all()}
    all_values = pd.concat([known_values, *numbers.values()], axis=1)
    if _has_row_sum(all_values, 1) or _has_row_sum(all_values, 100):
        return known | {column: names[column] for column in numbers}
    affixes = {headings[column].replace(names[column], "") for column in known} - {""}
    return known | {
        column: names[column]
        for column in numbers
        if is_diagnosis(names[column]) or headings[column].replace(names[column], "") in affixes
    }


def _find_single_column(submission: Submission, classes: Sequence[str]) -> int:
    """Return the only column that is headed as a prediction, or else the only column."""
    table = submission.table
    columns = [column for column in submission.headings if any(table.get_cells(column))]
    columns = [column for column in columns if not _TRUTH_KEY.fullmatch(table.keys[column])]
    if not columns:
        raise InputError(f"{table.name} has ids but no column of scores.")
    candidates = [c for c in columns if _PREDICTION_KEY.fullmatch(table.keys[c])] or columns
    if len(candidates) > 1:
        hint = f"Or name a column after each class: {format_list(classes)}."
        raise table.make_ambiguity_error("score_column", columns, hint)
    return candidates[0]


def _read_predicted_classes(
    submission: Submission, column: int, classes: Sequence[str]
) -> pd.DataFrame | None:
    """Return the one-hot encoding of a column of class names, or None for a column of numbers."""
    table = submission.table
    values = table.read_values(column)
    match_class = make_class_matcher(classes)
    if _has_fractions(submission, column) and not match_class(next(filter(None, values))):
        return None
    matches = {value: match_class(value) for value in set(values) - {""}}
    unknown = sorted(value for value, name in matches.items() if name is None)
    if not unknown:
        names = pd.Categorical([matches.get(value) for value in values], classes)
        one_hot = pd.get_dummies(names, dtype=float).set_axis(list(classes), axis=1)
        return one_hot.where(one_hot.any(axis=1))
    if _parse_numbers(submission, column).notna().any():
        return None
    raise InputError(
        f"{table.name}: column {table.header[column]!r} must hold scores or the classes "
        f"{format_list(classes)}, got {format_list(unknown, 3)}."
    )


def _require_no_other_predictions(submission: Submission, label_columns: Collection[int]) -> None:
    """Refuse hard labels, which may be the truth, beside a column of fractions or predictions."""
    table = submission.table
    others = [
        column
        for column in submission.headings
        if column not in label_columns
        and (_has_fractions(submission, column) or _PREDICTION_KEY.fullmatch(table.keys[column]))
    ]
    if others:
        hint = f"There are only classes, and no scores, in {table.format_headings(label_columns)}."
        raise table.make_ambiguity_error("score_column", [*others, *label_columns], hint)


def _require_no_predicted_classes(
    submission: Submission, score_column: int, classes: Sequence[str]
) -> None:
    """Refuse a ``score_column`` that may be the confidence in another column's predicted class."""
    table = submission.table
    match_class = make_class_matcher(classes)
    for column in submission.headings:
        key = table.keys[column]
        if column == score_column or key == "target" or _TRUTH_KEY.fullmatch(key):
            continue
        names = (cell for cell in set(table.get_cells(column)) if not cell.isdecimal())
        if LABEL_HEADING.fullmatch(key) or "pred" in key or any(map(match_class, names)):
            hint = (
                f"{table.header[score_column]!r} may be the confidence in the class under "
                f"{table.header[column]!r}. Select it only if it is the score of the class "
                f"{format_option('positive')} in every row."
            )
            raise table.make_ambiguity_error("score_column", [column, score_column], hint)


def _require_positive(
    submission: Submission,
    column: int,
    classes: Sequence[str],
    positive: str | None,
    is_selected: bool,
) -> str:
    """Return the class that ``column`` scores, which its heading does not name exactly."""
    table = submission.table
    heading = table.header[column]
    values = _read_numbers(submission, {column: heading})[heading].dropna()
    is_indices = (values % 1 == 0).all()
    if is_indices and values.min() >= 0 and 1 < values.max() <= len(classes):
        raise InputError(
            f"{table.name}: column {heading!r} holds class indices, whose order is unknown. "
            f"Replace the indices with the class names {format_list(classes)}."
        )
    mentions_class = table.has_header and _mentions_class(heading, classes)
    needs_selection = not is_selected and (is_indices or mentions_class)
    if positive is not None and not needs_selection:
        return positive
    problem = "may hold class indices" if is_indices else "does not state which class it scores"
    selection = f", and {format_option('score_column')} to {heading!r}" if needs_selection else ""
    raise InputError(
        f"{table.name}: column {heading!r} {problem}. Name it after the class that a high value "
        f"stands for. Or set {format_option('positive')} to that class{selection}."
    )


def _mentions_class(heading: str, classes: Sequence[str]) -> bool:
    """Return whether ``heading`` has the words of a class or a diagnosis, or ends in an index."""
    words = split_words(heading)
    if words and words[-1].isdecimal() and int(words[-1]) <= len(classes):
        return True
    has_class = any(set(split_words(name)) <= set(words) for name in classes)
    return has_class or any(map(is_diagnosis, words))


def _add_remainder(
    submission: Submission, values: pd.DataFrame, missing: list[str]
) -> pd.DataFrame:
    """Append a column of 1 minus each row's sum, for the ``missing`` classes."""
    problem = f"{submission.table.name} has no column for {format_list(missing)}"
    if values.shape[1] > 1 and (len(missing) > 1 or _has_row_sum(values, 1)):
        raise InputError(
            f"{problem}. Name a column after each class of the labels, or score one class against "
            f"the rest by passing its column as {format_option('score_column')}."
        )
    lowest, highest = np.nanmin(values), np.nanmax(values)
    if lowest < 0 or highest > 1:
        raise InputError(
            f"{problem}, so its scores must be probabilities in [0, 1], got {lowest:g} to "
            f"{highest:g}. Convert them, or add '%' or 'logit' to the heading."
        )
    name = missing[0] if len(missing) == 1 else f"not {values.columns[0]}"
    remainder = 1 - values.sum(axis=1, skipna=False)
    return values.assign(**{name: remainder.clip(lower=0)})


def _read_numbers(submission: Submission, names: dict[int, str]) -> pd.DataFrame:
    """Return the columns in ``names`` under those names. Each cell must be a number or empty."""
    table, columns = submission.table, {}
    for column, name in names.items():
        columns[name] = _parse_numbers(submission, column)
        for row in np.flatnonzero(columns[name].isna()):
            if normalise_cell(cell := table.rows[row][column]):
                raise InputError(
                    f"{table.name}, row {table.row_numbers[row]}: expected a number under "
                    f"{table.header[column]!r}, got {cell!r}."
                )
    return _mask_abstentions(submission, pd.DataFrame(columns))


def _parse_numbers(submission: Submission, column: int) -> pd.Series:
    """Return NaN for each cell that is no finite number. A comma may be the decimal mark."""
    cells = pd.Series(submission.table.get_cells(column), dtype=object)
    try:
        numbers = cells.astype(float)
    except ValueError:
        text = cells.str.replace(",", ".").str.removesuffix("%").str.strip()
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def _has_fractions(submission: Submission, column: int) -> bool:
    return bool((_parse_numbers(submission, column) % 1 > 0).any())


def _mask_abstentions(submission: Submission, values: pd.DataFrame) -> pd.DataFrame:
    """Fill with NaN each row that is marked ``unfamiliar`` or lacks a score."""
    is_scored = values.notna().all(axis=1) & ~submission.read_flag("unfamiliar")
    if not is_scored.any():
        raise InputError(f"{submission.table.name} has no row with all of its scores.")
    return values.where(is_scored, axis=0)


def _strip_affixes(heading: str) -> str:
    match = _AFFIXED_HEADING.fullmatch(heading)
    return match["name"] if match else heading


def _has_percent_sign(submission: Submission, columns: dict[int, str]) -> bool:
    """Return whether ``columns`` are marked as percentages, in their headings or their cells."""
    table = submission.table
    return all(
        any(cell.endswith("%") for cell in table.get_cells(column))
        or re.search("%|percent|pct", table.header[column].lower().replace(name.lower(), ""))
        for column, name in columns.items()
    )


def _has_row_sum(values: pd.DataFrame, total: float) -> bool:
    sums = values.dropna().sum(axis=1)
    return values.shape[1] > 1 and np.allclose(sums, total, rtol=_SUM_TOLERANCE)


def _is_binary(values: pd.DataFrame) -> bool:
    return bool(np.isin(values.dropna(), (0, 1)).all())
