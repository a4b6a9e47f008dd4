"""Readers of a table's classes, splits and groups."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter

from skinnb.data.dataset import ISIC_CLASSES, PH2_CLASSES, format_list
from skinnb.data.names import (
    SPLIT_PATTERN,
    is_diagnosis,
    make_group_key,
    normalise_cell,
    normalise_heading,
    parse_split,
    split_words,
)
from skinnb.data.tables import GROUP_HEADINGS, LABEL_HEADING, ColumnOptions, Table
from skinnb.errors import InputError, format_option

NO_SPLIT = "none"
TRUE_VALUES = frozenset(["1", "x", "true", "yes"])
FALSE_VALUES = frozenset(["", "0", "false", "no"])

_NO_GROUP_VALUES = frozenset(["", "unknown", "none", "-1"])
_COVARIATE_HEADING = re.compile(r"age(approx.*)?|sex|gender|(fe)?male|(score|validation)weight")
_SPLIT_HEADING = re.compile(r".*(split|partition)(id|name|\d*)|is(train|valid|test)")
_SPLIT_FLAG_HEADING = re.compile(rf"(is|in|isin|for)?(?P<split>{SPLIT_PATTERN})(set|data|split)?")
_SPLIT_VALUE = re.compile(rf"({SPLIT_PATTERN}|h[eo]ld[ _-]?out)([ _-]?(set|data|split))?", re.I)
# "dev" and "holdout" mark a column as splits, but conventions differ on which splits they are.
_SPLIT_WORD = re.compile(rf"{SPLIT_PATTERN}|dev(elopment)?|h[eo]ldout")
_MAX_SPLIT_VALUES = 20


def read_splits(table: Table, options: ColumnOptions) -> list[str | None] | None:
    """Return each row's split, or None if ``table`` has no split column."""
    columns = _find_split_columns(table, options)
    if not columns:
        return None
    hint = f"Set it to {NO_SPLIT!r} to read no splits from the tables."
    flags = {c: split for c in columns if (split := _parse_split_flag(table, c))}
    readings = [_decode_split_names(table, c, hint) for c in columns if c not in flags]
    if flags:
        # A bare heading, such as "test" or "valid", may be a property of the lesion or image.
        is_bare = any(re.fullmatch(SPLIT_PATTERN, table.keys[column]) for column in flags)
        if is_bare and options.split_column is None:
            raise table.make_ambiguity_error("split_column", columns, hint)
        readings.append(_decode_split_flags(table, flags, hint))
    if any(reading != readings[0] for reading in readings):
        raise table.make_ambiguity_error("split_column", columns, hint)
    return readings[0]


def read_groups(table: Table, options: ColumnOptions) -> list[tuple[str, ...]]:
    """Return each row's group keys, such as ``"patient_id=P1"``."""
    kinds = _find_group_columns(table, options)
    keys = {}
    for column, kind in kinds.items():
        values = table.read_values(column)
        keys[column] = [
            "" if v.lower() in _NO_GROUP_VALUES else make_group_key(kind, v) for v in values
        ]
    columns = {kind: column for column, kind in kinds.items()}
    if GROUP_HEADINGS.keys() <= columns.keys():
        pairs = list(zip(keys[columns["lesion_id"]], keys[columns["patient_id"]], strict=True))
        complete_pairs = set(filter(all, pairs))
        if len(dict(complete_pairs)) < len(complete_pairs):  # Lesions are numbered per patient.
            qualified = [lesion and f"{lesion} of {patient}" for lesion, patient in pairs]
            keys[columns["lesion_id"]] = qualified
    rows = zip(*keys.values(), strict=True) if keys else [()] * len(table.rows)
    return [tuple(filter(None, row)) for row in rows]


def read_classes(table: Table, options: ColumnOptions) -> tuple[list[str], list[int]]:
    """Return each row's class or ``""``, and the columns that hold the classes."""
    if options.label_column is not None:
        columns = table.require_columns(options.label_column, "label_column")
    elif publisher_classes := _read_publisher_classes(table):
        return publisher_classes
    else:
        columns = _find_class_columns(table, options)
    if len(columns) == 1:
        return table.read_values(columns[0]), columns
    if _is_isic2017(table, columns):
        names = {normalise_heading(name): name for name in ISIC_CLASSES}
        classes = {column: names[table.keys[column]] for column in columns}
        return _decode_one_hot(table, classes, default="nevus"), columns
    return _decode_one_hot(table, {column: table.header[column] for column in columns}), columns


def _find_split_columns(table: Table, options: ColumnOptions) -> list[int]:
    """Return the column that ``options`` names, or those whose heading or values are splits."""
    if options.split_column is not None:
        return [] if options.split_column == NO_SPLIT else table.find_columns(options.split_column)
    excluded = {table.id_column, *table.find_columns(options.label_column)}
    return [c for c in range(len(table.header)) if c not in excluded and _has_splits(table, c)]


def _has_splits(table: Table, column: int) -> bool:
    """Return whether the heading, a whole value, or two words among the values name splits."""
    values = set(table.get_cells(column)) - {""}
    if values and (
        _SPLIT_HEADING.fullmatch(table.keys[column]) or _parse_split_flag(table, column)
    ):
        return True
    if len(values) > _MAX_SPLIT_VALUES:
        return False
    words = {word for value in values for word in split_words(value) if _SPLIT_WORD.fullmatch(word)}
    splits = {parse_split(word) or word for word in words}
    return len(splits) > 1 or any(map(_SPLIT_VALUE.fullmatch, values))


def _parse_split_flag(table: Table, column: int) -> str | None:
    """Return the split that a Boolean column such as ``is_test`` marks, or None."""
    match = _SPLIT_FLAG_HEADING.fullmatch(table.keys[column])
    return parse_split(match["split"]) if match and _is_boolean(table, column) else None


def _decode_split_flags(table: Table, flags: dict[int, str], hint: str) -> list[str | None]:
    """Return the split whose column is true in each row, or else a split that has no column."""
    unflagged = [name for name in ("training", "test", "validation") if name not in flags.values()]
    splits: list[str | None] = []
    for row in table.rows:
        marked = {s for c, s in flags.items() if normalise_cell(row[c]).lower() in TRUE_VALUES}
        if len(marked) > 1:
            raise table.make_ambiguity_error("split_column", flags, hint)
        splits.append(next(iter(marked or unflagged), None))
    return splits


def _decode_split_names(table: Table, column: int, hint: str) -> list[str | None]:
    """Return each row's split. A value such as ``external_test`` must be its split's only one."""
    values = table.read_values(column)
    candidates = {
        value: set(map(parse_split, split_words(value))) - {None} for value in set(values) - {""}
    }
    value_counts = Counter(split for each in candidates.values() for split in each)
    splits = {value: parse_split(value) for value in candidates}
    for value, each in candidates.items():
        if not splits[value] and sum(value_counts[split] for split in each) == 1:
            (splits[value],) = each
    if unknown := sorted(value for value, split in splits.items() if not split):
        raise InputError(
            f"{table.name}: the split column {table.header[column]!r} must hold 'train', "
            f"'validation' or 'test', got {format_list(list(map(repr, unknown)), 3)}. Rename "
            f"these values, or name another column as {format_option('split_column')}. {hint}"
        )
    return list(map(splits.get, values))


def _find_group_columns(table: Table, options: ColumnOptions) -> dict[int, str]:
    """Map the columns of lesions, of patients and of ``options.group_column`` to their kinds."""
    kinds = {column: table.header[column] for column in table.find_columns(options.group_column)}
    for kind, pattern in GROUP_HEADINGS.items():
        kinds |= dict.fromkeys(table.match_columns(pattern), kind)
    return kinds


def _find_class_columns(table: Table, options: ColumnOptions) -> list[int]:
    """Return the one column of class names, or the one-hot columns."""
    used = {table.id_column, *_find_group_columns(table, options)}
    used.update(_find_split_columns(table, options))
    unused = [column for column in range(len(table.header)) if column not in used]
    headed = [column for column in table.match_columns(LABEL_HEADING) if column not in used]
    candidates = [column for column in headed or unused if any(table.get_cells(column))]
    if not candidates:
        raise InputError(f"{table.name} has ids but no classes. Put them in a column 'label'.")
    columns = [c for c in candidates if not _COVARIATE_HEADING.fullmatch(table.keys[c])]
    if (len(candidates) == 1 and columns) or _is_isic2017(table, columns):
        return columns
    if not headed and table.has_header:
        boolean_columns = [column for column in columns if _is_boolean(table, column)]
        # Beside other columns, one-hot columns need a diagnosis among their headings.
        has_diagnosis = any(is_diagnosis(table.keys[column]) for column in boolean_columns)
        if (boolean_columns == columns or has_diagnosis) and _is_one_hot(table, boolean_columns):
            return boolean_columns
    hint = "If each class has a yes-or-no column, list them with commas."
    raise table.make_ambiguity_error("label_column", candidates, hint)


def _is_boolean(table: Table, column: int) -> bool:
    values = {normalise_cell(cell).lower() for cell in set(table.get_cells(column))}
    return values <= TRUE_VALUES | FALSE_VALUES


def _is_one_hot(table: Table, columns: list[int]) -> bool:
    distinct_rows = set(zip(*map(table.get_cells, columns), strict=True))
    rows = [list(map(normalise_cell, row)) for row in distinct_rows]
    true_counts = {sum(cell.lower() in TRUE_VALUES for cell in row) for row in rows if any(row)}
    return len(columns) > 1 and true_counts == {1}


def _is_isic2017(table: Table, columns: Iterable[int]) -> bool:
    return sorted(table.keys[column] for column in columns) == ["melanoma", "seborrheickeratosis"]


def _read_publisher_classes(table: Table) -> tuple[list[str], list[int]] | None:
    """Return the classes and their columns if ``table`` is in a publisher's own format."""
    columns = {key: column for column, key in enumerate(table.keys)}
    if {"commonnevus", "atypicalnevus", "melanoma"} <= columns.keys():  # PH2's workbook
        classes = {columns[normalise_heading(name)]: name for name in PH2_CLASSES}
        return _decode_one_hot(table, classes), list(classes)
    if {"clinicaldiagnosis", "histologicaldiagnosis", "asymmetry"} <= columns.keys():  # PH2's text
        column = columns["clinicaldiagnosis"]
        return _decode_indices(table.read_values(column), PH2_CLASSES), [column]
    if {"benignmalignant", "target"} <= columns.keys():  # ISIC 2020, mostly without a diagnosis
        column = columns["benignmalignant"]
        return table.read_values(column), [column]
    if not table.has_header and len(columns) == 2 and all(i.startswith("ISIC_") for i in table.ids):
        column = 1 - table.id_column
        values = table.read_values(column)
        if set(values) <= {"0", "1"}:  # ISIC 2016 has names for training, and indices for test.
            return _decode_indices(values, ("benign", "malignant")), [column]
    return None


def _decode_indices(values: list[str], classes: Sequence[str]) -> list[str]:
    names = {str(index): name for index, name in enumerate(classes)}
    return [names.get(value, value) for value in values]


def _decode_one_hot(table: Table, classes: dict[int, str], *, default: str = "") -> list[str]:
    """Return the class whose column is true in each row, or ``default`` if all are false."""
    get_cells = itemgetter(*classes)
    labels_by_cells: dict[tuple[str, ...], str] = {}
    for row_number, row in zip(table.row_numbers, table.rows, strict=True):
        if (cells := get_cells(row)) in labels_by_cells:
            continue
        values = {name: normalise_cell(row[column]).lower() for column, name in classes.items()}
        names = [name for name, value in values.items() if value not in FALSE_VALUES]
        if len(names) > 1 or (names and values[names[0]] not in TRUE_VALUES):
            raise InputError(
                f"{table.name}, row {row_number}: expected a 1 or X under at most one of "
                f"{table.format_headings(classes)}, got {list(cells)}."
            )
        labels_by_cells[cells] = names[0] if names else default if all(values.values()) else ""
    labels = [labels_by_cells[get_cells(row)] for row in table.rows]
    table.require_decoded(labels)
    return labels
