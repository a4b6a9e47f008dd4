"""Decoding of CSV files and workbooks into grids of text cells."""

import csv
import io
import json
import zipfile
from collections import Counter
from pathlib import Path
from xml.parsers import expat

from python_calamine import CalamineError, CalamineWorkbook

from skinnb.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", "", *WORKBOOK_SUFFIXES)

type Grid = list[list[str]]
type MergedRanges = list[tuple[tuple[int, int], tuple[int, int]]]  # Two (row, column) corners.

# The comma is last, so that it loses a tie: it may be a decimal mark.
_DELIMITERS = "\t;|,"
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
_INVISIBLE_CHARACTERS = _WHITESPACE + "\0\x1a\u200b\u200e\u200f\ufeff"


def read_sheets(path: Path) -> dict[str, Grid]:
    """Return each sheet's rows of stripped text, under the sheet's name for error messages."""
    try:
        data = path.read_bytes()
        if path.suffix.lower() not in WORKBOOK_SUFFIXES:
            return {str(path): _parse_csv(data)}
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        merged_ranges = _read_ods_merged_ranges(data) if path.suffix.lower() == ".ods" else {}
        return {
            f"{path} (sheet {name!r})": _read_sheet(workbook, name, merged_ranges.get(name))
            for name in workbook.sheet_names
        }
    except OSError as error:
        raise InputError(f"{path.absolute()} cannot be opened: {error.strerror}.") from error
    except (CalamineError, csv.Error, expat.ExpatError, zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"{path} cannot be read as a table ({error}). Save it again as CSV or .xlsx."
        ) from error


def format_cell(value: object) -> str:
    """Return ``value`` as stripped text, without the decimals of a float that is an integer."""
    is_integer = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if is_integer else str(value).strip(_INVISIBLE_CHARACTERS)


def _parse_csv(data: bytes) -> Grid:
    """Parse UTF-8, UTF-16 or UTF-32. Other bytes become U+FFFD, which is refused where used."""
    if not data:
        raise csv.Error("the file is empty")
    text = data.decode(json.detect_encoding(data), errors="replace")
    delimiter = max(_DELIMITERS, key=lambda each: _count_regular_rows(text, each))
    lines = (line.rstrip(" \r\n") + "\n" for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [[cell.strip(_INVISIBLE_CHARACTERS) for cell in row] for row in reader]
    except csv.Error as error:
        raise csv.Error(f"a quotation mark is unmatched by line {reader.line_num}") from error


def _count_regular_rows(text: str, delimiter: str) -> tuple[int, int]:
    """Return how many of the first rows ``delimiter`` splits to the modal width, and that width.

    ``csv.Sniffer`` fails on title rows and legends.
    """
    rows = csv.reader(io.StringIO(text[:100_000], newline=None), delimiter=delimiter)
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in width_counts.items()), default=(0, 0))


def _read_sheet(workbook: CalamineWorkbook, name: str, merged_ranges: MergedRanges | None) -> Grid:
    """Return the sheet's rows, with a vertically merged cell's value in each of its rows."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=merged_ranges is None)
    rows = [list(map(format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    if merged_ranges is None:
        merged_ranges = sheet.merged_cell_ranges
    for (top, column), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _read_ods_merged_ranges(data: bytes) -> dict[str, MergedRanges]:
    """Return each sheet's merged ranges, which calamine does not list for OpenDocument."""
    ranges_by_sheet: dict[str, MergedRanges] = {}
    ranges: MergedRanges = []
    row = next_row = column = 0

    def visit_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal ranges, row, next_row, column
        if tag == "table:table":
            ranges = ranges_by_sheet.setdefault(attributes.get("table:name", ""), [])
            next_row = 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            if height := int(attributes.get("table:number-rows-spanned", 0)):
                ranges.append(((row, column), (row + height - 1, column)))
            column += int(attributes.get("table:number-columns-repeated", 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit_element
    parser.Parse(zipfile.ZipFile(io.BytesIO(data)).read("content.xml"), True)
    return ranges_by_sheet
