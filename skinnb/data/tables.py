"""The one reader of labels, metadata and predictions: it finds a table's header and image ids."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from operator import itemgetter
from pathlib import Path

from skinnb.data.ids import IMAGE_EXTENSION, ImageIndex, strip_extension
from skinnb.data.names import UNDECODABLE, normalise_cell, normalise_heading, normalise_label
from skinnb.data.sheets import Grid, read_sheets
from skinnb.errors import InputError, format_option

LABEL_HEADING = re.compile(
    r"labels?|class(name)?|diagnos(is\d?|tic|e)|dx|category|choice|target|groundtruth"
    r"|benignmalignant"
)
_NUMBER_WORD = "(id|no|nr|num|number|code)"
GROUP_HEADINGS = {
    "lesion_id": re.compile(rf"lesion{_NUMBER_WORD}|idlesion"),
    "patient_id": re.compile(
        rf"(id)?(patient(en)?|subject|participant)({_NUMBER_WORD}|name)?|pat{_NUMBER_WORD}|pid|mrn"
    ),
}

_IMAGE_HEADING = re.compile(r"(image|img|photo|picture|file|isic)(file)?(id|name|path)?|path")
_GENERIC_ID_HEADING = re.compile(r"id|name")
_KNOWN_HEADINGS = (_IMAGE_HEADING, _GENERIC_ID_HEADING, LABEL_HEADING, GROUP_HEADINGS["lesion_id"])
_DATA_CELL = re.compile(rf"^[-+]?\d*[.,]\d+([eE][-+]?\d+)?%?$|{IMAGE_EXTENSION.pattern}", re.I)
_SERIAL_NUMBER = re.compile(r"\d{3}$")
_FORMULA_ESCAPE = re.compile(r"^'(?=[=+@-])")  # As write_csv adds it.
_MAX_HEADER_ROW = 100
_SAMPLE_ROW_COUNT = 1000


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The headings that the user named. See :func:`skinnb.open_dataset`."""

    id_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None


@dataclass(frozen=True)
class Table:
    """Rows of equal width below a header.

    ``row_numbers`` are the rows' positions in the file, from 1. ``ids`` has the id of each row's
    image, or the cell's own text if it names no known image.
    """

    name: str
    path: Path
    header: list[str]
    rows: list[list[str]]
    row_numbers: list[int]
    has_header: bool
    id_column: int = 0
    ids: Sequence[str] = ()

    @cached_property
    def keys(self) -> list[str]:
        """The headings, as :func:`normalise_heading` returns them."""
        return [normalise_heading(heading) for heading in self.header]

    def get_cells(self, column: int) -> list[str]:
        return list(map(itemgetter(column), self.rows))

    def read_values(self, column: int) -> list[str]:
        """Return the normalised cells of ``column``, with ``""`` for a missing value."""
        cells = self.get_cells(column)
        self.require_decoded(cells)
        values = {cell: normalise_cell(_FORMULA_ESCAPE.sub("", cell)) for cell in set(cells)}
        if "+" in values.values():  # Beside "+", a "-" is not a missing value.
            values |= {"-": "-", "'-": "-"}
        return [values[cell] for cell in cells]

    def require_decoded(self, values: Sequence[str]) -> None:
        """Raise InputError if any of ``values``, one for each row, has an undecodable byte."""
        for row_number, value in zip(self.row_numbers, values, strict=True):
            if UNDECODABLE in value:
                raise InputError(
                    f"{self.name}, row {row_number}: {value!r} is not valid UTF-8. "
                    'Save the file as "CSV UTF-8" or .xlsx.'
                )

    def match_columns(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the columns whose key matches ``pattern``."""
        return [column for column, key in enumerate(self.keys) if pattern.fullmatch(key)]

    def find_columns(self, name: str | None) -> list[int]:
        """Return the columns with the heading ``name``, or else with another spelling of it."""
        if name is None:
            return []
        if name in self.header:
            return [column for column, heading in enumerate(self.header) if heading == name]
        labels = map(normalise_label, self.header)
        return [column for column, label in enumerate(labels) if label == normalise_label(name)]

    def require_column(self, name: str, option: str) -> int:
        """Return the one column ``name``, which is the value of the parameter ``option``."""
        columns = self.find_columns(name)
        if len(columns) != 1:
            raise InputError(
                f"{self.name} has {len(columns) or 'no'} columns named {name!r}. "
                f"{format_option(option)} must be one of {self.format_headings()}."
            )
        return columns[0]

    def require_columns(self, names: str, option: str) -> list[int]:
        """Return the columns of ``names``, which is one heading or a comma-separated list."""
        headings = [names] if self.find_columns(names) else names.split(",")
        return [self.require_column(heading.strip(), option) for heading in headings]

    def format_headings(self, columns: Iterable[int] | None = None) -> str:
        headings = self.header if columns is None else [self.header[each] for each in columns]
        return ", ".join(map(repr, headings))

    def make_ambiguity_error(
        self, option: str, columns: Iterable[int], hint: str = ""
    ) -> InputError:
        """Return an error that asks for the parameter ``option``, as one of ``columns``."""
        return InputError(
            f"The {option.replace('_', ' ')} of {self.name} is ambiguous. Set "
            f"{format_option(option)} to one of {self.format_headings(columns)}. {hint}".strip()
        )

    def select_rows(self, indices: Sequence[int], ids: Sequence[str]) -> "Table":
        """Return the rows at ``indices``, as those of the images ``ids``."""
        rows = [self.rows[index] for index in indices]
        row_numbers = [self.row_numbers[index] for index in indices]
        return replace(self, rows=rows, row_numbers=row_numbers, ids=ids)


def read_tables(path: Path, options: ColumnOptions, index: ImageIndex | None = None) -> list[Table]:
    """Return a Table for each sheet of ``path``, except those that name no image in ``index``."""
    sheets = read_sheets(path).items()
    tables = (parse_table(name, path, grid, options, index) for name, grid in sheets)
    return [table for table in tables if table]


def parse_table(
    name: str, path: Path, grid: Grid, options: ColumnOptions, index: ImageIndex | None = None
) -> Table | None:
    """Return ``grid`` from its header down, or None if it has no rows of images.

    ``index`` holds the known images. Without it, the table itself defines the ids.
    """
    first_data_row = _find_first_data_row(grid, index)
    if first_data_row is None:
        return None
    header_row = _find_header_row(grid, first_data_row, options, index)
    header = [] if header_row is None else grid[header_row]
    start = 0 if header_row is None else header_row + 1
    numbered_rows = enumerate(grid[start:], start + 1)
    body = {number: row for number, row in numbered_rows if any(row) and row != header}
    for number, row in body.items():
        is_too_long = header and any(row[len(header) :])
        if is_too_long and (index is None or any(map(index.find_all, row))):
            raise InputError(
                f"{name}, row {number} has more cells than the header. Name every column, and "
                "quote the cells that contain the delimiter."
            )
    width = max(map(len, [header, *body.values()]))
    header, *rows = (row + [""] * (width - len(row)) for row in (header, *body.values()))
    headings = [_FORMULA_ESCAPE.sub("", h) or f"column {n}" for n, h in enumerate(header, 1)]
    table = Table(name, path, headings, rows, list(body), has_header=header_row is not None)
    if options.id_column is not None and (index or table.find_columns(options.id_column)):
        id_column = table.require_column(options.id_column, "id_column")
    else:
        id_column = _find_id_column(table, index) if index else _find_stated_id_column(table)
    return _attach_ids(replace(table, id_column=id_column), index)


def _find_first_data_row(grid: Grid, index: ImageIndex | None) -> int | None:
    """Return the first row that names an image, or without ``index``, that is not all text."""
    if index:
        return next((n for n, row in enumerate(grid) if any(map(index.find_all, row))), None)
    wide_rows = _list_wide_rows(grid, _MAX_HEADER_ROW)
    data_rows = [n for n in wide_rows if any(map(_DATA_CELL.search, grid[n]))]
    return next(iter(data_rows or wide_rows[1:] or wide_rows), None)


def _list_wide_rows(grid: Grid, stop: int) -> list[int]:
    """Return the indices below ``stop`` of rows that have two or more cells, unlike a title."""
    return [n for n, row in enumerate(grid[:stop]) if sum(map(bool, row)) > 1]


def _find_header_row(
    grid: Grid, first_data_row: int, options: ColumnOptions, index: ImageIndex | None
) -> int | None:
    """Return the header's index, or None. Titles may precede it, and absent images follow it."""
    option_keys = {normalise_heading(option) for option in astuple(options) if option}

    def count_known_headings(row_index: int) -> int:
        row = grid[row_index]
        count = sum(
            key in option_keys or any(pattern.fullmatch(key) for pattern in _KNOWN_HEADINGS)
            for key in map(normalise_heading, row)
        )
        # A row of data may hold a word such as "photo", and a header an id such as "1".
        if index and row_index >= first_data_row or any(map(_DATA_CELL.search, row)):
            return count - 1
        return count

    candidates = _list_wide_rows(grid, min(first_data_row + 20, _MAX_HEADER_ROW))
    best = max(reversed(candidates), key=count_known_headings, default=None)
    if best is not None and count_known_headings(best) > 0:
        return grid.index(grid[best])

    # Unlike a row of data, a header names no file and shares no value with the rows below it.
    sample = grid[first_data_row : first_data_row + _SAMPLE_ROW_COUNT]
    values = {(column, cell) for row in sample for column, cell in enumerate(row) if cell}
    for row_index in reversed(_list_wide_rows(grid, min(first_data_row, _MAX_HEADER_ROW))):
        row = grid[row_index]
        names_file = any(IMAGE_EXTENSION.search(c) or _SERIAL_NUMBER.search(c) for c in row)
        if not names_file and values.isdisjoint(enumerate(row)):
            return row_index
    return None


def _find_file_columns(table: Table) -> list[int]:
    sample = table.rows[:_SAMPLE_ROW_COUNT]
    columns = range(len(table.header))
    return [c for c in columns if any(IMAGE_EXTENSION.search(row[c]) for row in sample)]


def _find_stated_id_column(table: Table) -> int:
    """Return the column that a heading or file names mark as the ids, or else the first column.

    The caller must join every id with another table, which a wrong column fails.
    """
    columns = (
        table.match_columns(_IMAGE_HEADING)
        or _find_file_columns(table)
        or table.match_columns(_GENERIC_ID_HEADING)
        or table.match_columns(GROUP_HEADINGS["lesion_id"])
    )
    return columns[0] if columns else 0


def _find_id_column(table: Table, index: ImageIndex) -> int:
    """Return the column that names the images in ``index``."""

    def select_matching(columns: Iterable[int]) -> list[int]:
        return [c for c in columns if any(map(index.find_all, table.get_cells(c)))]

    all_columns = range(len(table.header))
    headed_columns = table.match_columns(_IMAGE_HEADING)
    if headed_columns and not select_matching(headed_columns):
        raise table.make_ambiguity_error("id_column", headed_columns + select_matching(all_columns))
    # File names take precedence over numbers, which may only count the rows.
    file_columns = _find_file_columns(table)
    candidates = (
        select_matching(column for column in headed_columns if column in file_columns)
        or select_matching(headed_columns + file_columns)
        or _find_unheaded_id_columns(table, index)
    )
    if len(candidates) == 1:
        return candidates[0]

    # Several columns are accepted if they agree in every row. The most specific one is used.
    matches = {c: [set(index.find_all(cell)) for cell in table.get_cells(c)] for c in candidates}
    rows = zip(*matches.values(), strict=True)
    if not candidates or any(any(row) and not set.intersection(*row) for row in rows):
        raise table.make_ambiguity_error("id_column", candidates or all_columns)
    return min(candidates, key=lambda column: sum(map(len, matches[column])))


def _find_unheaded_id_columns(table: Table, index: ImageIndex) -> list[int]:
    """Return the columns that name images, except those that name fewer than a column ``id``."""
    image_counts = {
        column: len({match for cell in table.get_cells(column) for match in index.find_all(cell)})
        for column, key in enumerate(table.keys)
        if not LABEL_HEADING.fullmatch(key)
    }
    generic_counts = [n for c in table.match_columns(_GENERIC_ID_HEADING) if (n := image_counts[c])]
    if generic_counts:
        for pattern in GROUP_HEADINGS.values():
            image_counts |= dict.fromkeys(table.match_columns(pattern), 0)
    minimum = min(generic_counts, default=1)
    return [column for column, count in image_counts.items() if count >= minimum]


def _attach_ids(table: Table, index: ImageIndex | None) -> Table:
    """Return ``table`` with its ``ids``, and without the rows that are legends or totals."""
    # Among images with one name, a table in train/ or named train.csv describes the one in train/.
    location = (table.path.absolute().parent.name, table.path.stem)
    column, ids = table.id_column, {}
    for row_index, row in enumerate(table.rows):
        cell = _FORMULA_ESCAPE.sub("", row[column])
        if index and (match := index.find(cell, (*location, *row[:column], *row[column + 1 :]))):
            ids[row_index] = match
        elif cell and cell.lower().rstrip(":") not in ("total", "sum"):
            if index is None:
                ids[row_index] = strip_extension(cell)
            elif sum(map(bool, row)) > 1:
                ids[row_index] = cell
    table = table.select_rows(list(ids), list(ids.values()))
    table.require_decoded(table.ids)
    return table
