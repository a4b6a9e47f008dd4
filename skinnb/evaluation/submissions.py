"""Files of predictions, with a submission for each method that they hold."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skinnb._runtime.paths import expand_path
from skinnb.data.columns import TRUE_VALUES
from skinnb.data.names import normalise_name
from skinnb.data.sheets import format_cell
from skinnb.data.tables import ColumnOptions, Table, parse_table, read_tables
from skinnb.errors import InputError
from skinnb.evaluation.study_results import BASELINE
from skinnb.models.image_score import FLAGS

_METHOD_SCORE_HEADING = re.compile(r"(?P<method>.+?)_(?P<heading>score_.+)")


@dataclass(frozen=True)
class Submission:
    """One method's part of a table. ``headings`` maps each column it may use to its heading."""

    table: Table
    headings: dict[int, str]

    def read_flag(self, name: str) -> np.ndarray:
        """Return whether the column ``name``, such as ``unfamiliar``, is true in each row."""
        is_set = np.zeros(len(self.table.rows), bool)
        for column in self.table.find_columns(name):
            is_set |= [value.lower() in TRUE_VALUES for value in self.table.read_values(column)]
        return is_set


def name_sources(sources: Any) -> dict[str, Any]:
    """Map the shortest distinct names to ``sources``: one source, a list or a mapping."""
    if isinstance(sources, Mapping):
        return {str(name): source for name, source in sources.items()}
    if isinstance(sources, pd.DataFrame):
        return {"predictions": sources}
    listed = [sources] if isinstance(sources, str | Path) else sources
    paths = [expand_path(source).resolve() for source in listed]
    if not paths or len(set(paths)) < len(paths):
        raise InputError(f"Pass one or more distinct files or directories to score, got {listed}.")
    names = [path.name if path.is_dir() else path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [path.relative_to(os.path.commonpath(paths)).as_posix() for path in paths]
    return dict(zip(names, paths, strict=True))


def read_submissions(
    sources: Any, id_column: str | None, score_column: str | None
) -> dict[str, Submission]:
    """Return the submissions in ``sources`` by name. The first is the subject of the conclusion."""
    named_sources = name_sources(sources)
    submissions = {}
    for name, source in named_sources.items():
        table = _read_table(source, name, ColumnOptions(id_column=id_column))
        methods = {} if score_column else _find_methods(table)
        prefix = f"{name}: " if len(named_sources) > 1 else ""
        # `evaluate` writes its main method last.
        for method, headings in reversed(methods.items()):
            submissions[prefix + method] = Submission(table, headings)
        if not methods:
            submissions[name] = Submission(table, _select_headings(table, score_column))
    if BASELINE in submissions:
        raise InputError(f"`predictions` has {BASELINE!r}, the name of the baseline. Rename it.")
    return submissions


def _read_table(source: Path | str | pd.DataFrame, name: str, options: ColumnOptions) -> Table:
    if isinstance(source, pd.DataFrame):
        has_default_index = isinstance(source.index, pd.RangeIndex) and source.index.name is None
        frame = source.reset_index(drop=has_default_index)
        rows = [list(frame), *frame.to_numpy(object, na_value="")]
        grid = [list(map(format_cell, row)) for row in rows]
        tables = [parse_table(name, Path(), grid, options)]
    else:
        name, tables = str(source), [*read_tables(expand_path(source), options)]
    usable = [table for table in tables if table and table.rows]
    if len(usable) > 1:  # Then the other sheets may be notes, which have no header.
        usable = [table for table in usable if table.has_header and len(table.rows) > 1] or usable
    if len(usable) != 1:
        raise InputError(
            f"{name} needs rows of image ids and scores in exactly one sheet, got {len(usable)}."
        )
    (table,) = usable
    id_counts = Counter(map(normalise_name, table.ids))
    if len(id_counts) < len(table.ids):
        example = next(each for each in table.ids if id_counts[normalise_name(each)] > 1)
        raise InputError(f"{name} has more than one row for {example}. Keep one for each image.")
    return table


def _find_methods(table: Table) -> dict[str, dict[int, str]]:
    """Return each method's columns if ``table`` is the ``scores.csv`` of a study."""
    methods: dict[str, dict[int, str]] = defaultdict(dict)
    for column, heading in enumerate(table.header):
        match = _METHOD_SCORE_HEADING.fullmatch(heading)
        if match and match["method"] != BASELINE and f"{match['method']}_answer" in table.header:
            methods[match["method"]][column] = match["heading"]
    return methods


def _select_headings(table: Table, score_column: str | None) -> dict[int, str]:
    if score_column is not None:
        columns = table.require_columns(score_column, "score_column")
    else:
        # In a file that `predict` did not write, "decision" may head the predictions.
        flags = FLAGS if table.find_columns("novelty") else ("unfamiliar", "in_training")
        excluded = {table.id_column, *(c for flag in flags for c in table.find_columns(flag))}
        columns = [column for column in range(len(table.header)) if column not in excluded]
    return {column: table.header[column] for column in columns}
