"""A student's notebook, read without running it.

A whole lesson can take minutes to run. So each answer becomes a program of only the statements
on which it depends, and an error elsewhere in the notebook does not cost its mark.
"""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from packaging.version import Version

from skinnb.errors import InputError
from skinnb.teaching.exercises import Exercise
from skinnb.teaching.homework.assignment import (
    ANSWER_CELL_ID,
    ANSWER_PREFIX,
    NAME_CELL_ID,
    NAME_PREFIX,
    QUESTION_PREFIX,
    Assignment,
    get_cell_id,
)
from skinnb.teaching.homework.slicing import Statement, compute_slice, parse_cell

MAX_NOTEBOOK_BYTES = 50 * 2**20
_CHECK_CALL = re.compile(r"""check\(\s*["']([\d.]+)""")


@dataclass(frozen=True)
class Program:
    """The ``statements`` to run, and the expression that is then the ``answer``."""

    statements: tuple[str, ...]
    answer: str


@dataclass(frozen=True)
class _Cell:
    id: str
    text: str
    is_code: bool


class Submission:
    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            raise InputError(
                f"This file is over {MAX_NOTEBOOK_BYTES >> 20} MiB. Clear its outputs."
            )
        self._cells: list[_Cell] = []
        self._statements: list[Statement] = []
        # By cell id, the count of statements up to the cell's end.
        self._cell_ends: dict[str, int] = {}
        # By exercise number, the statement index and the answer of each call of `check`.
        self._checks: dict[str, list[tuple[int, str]]] = defaultdict(list)
        # By cell id and by exercise number, the source of a cell with a syntax error.
        self._invalid_sources: dict[str, str] = {}
        notebook = json.loads(path.read_bytes())
        # The release that assigned the notebook. A student can edit it, so it sets no mark.
        self.release: Version | None = None
        with suppress(KeyError, TypeError, ValueError):
            self.release = Version(notebook["metadata"]["skinnb"]["release"])
        for cell in notebook["cells"]:
            source = "".join(cell.get("source", ""))
            cell_id = cell.get("metadata", {}).get("nbgrader", {}).get("grade_id", "")
            self._cells.append(_Cell(cell_id, source.strip(), cell.get("cell_type") == "code"))
            if self._cells[-1].is_code:
                self._add_code(source, cell_id)
            self._cell_ends[cell_id] = len(self._statements)

    @property
    def checked_numbers(self) -> set[str]:
        """The numbers of the exercises that the notebook passes to ``check``."""
        return set(self._checks)

    def has_exercise(self, exercise: Exercise) -> bool:
        is_checked = exercise.number in self._checks or exercise.number in self._invalid_sources
        return is_checked or get_cell_id(exercise) in self._cell_ends

    def find_name(self) -> str:
        """Return the text from the name's cell up to the next heading or code."""
        cells = self._get_cells_from(NAME_CELL_ID, NAME_PREFIX)
        name_cells = takewhile(lambda cell: not (cell.is_code or cell.text.startswith("#")), cells)
        return " ".join(cell.text.removeprefix(NAME_PREFIX).strip() for cell in name_cells).strip()

    def find_written_answer(self, assignments: Sequence[Assignment]) -> str | None:
        """Return all that the student added from the open question on, or None if that is missing.

        The question is found by its metadata or its text, so cells may be split, added or merged.
        """
        cells = self._get_cells_from(ANSWER_CELL_ID, QUESTION_PREFIX)
        cells = cells or self._get_cells_from(ANSWER_CELL_ID, ANSWER_PREFIX)
        prompts = [QUESTION_PREFIX, *(each.open_question for each in assignments), ANSWER_PREFIX]
        closing_cells = [cell for each in assignments for cell in each.closing_cells]
        closing_lines = {cell.source.partition("\n")[0] for cell in closing_cells} - {""}
        parts = []
        for cell in cells:
            text = "\n".join(
                takewhile(lambda line: line not in closing_lines, cell.text.split("\n"))
            )
            for prompt in prompts:
                text = text.replace(prompt, "", 1)
            parts.append(text.strip())
        return "\n\n".join(filter(None, parts)) if cells else None

    def extract_program(self, exercise: Exercise) -> Program | None:
        """Slice out the last ``check``'s answer, or else the exercise's name. None if blank."""
        cell_id = get_cell_id(exercise)
        candidates = self._checks.get(exercise.number, [])[::-1]
        invalid = self._invalid_sources.get(exercise.number) or self._invalid_sources.get(cell_id)
        if not invalid and cell_id in self._cell_ends:
            candidates.append((self._cell_ends[cell_id], exercise.name))
        if not invalid and exercise.name != Exercise.name:  # Several exercises share the default.
            candidates.append((len(self._statements), exercise.name))
        starter = {statement.code for statement in parse_cell(exercise.starter)}
        for end, answer in candidates:
            statements = compute_slice(answer, self._statements[:end])
            has_starter = answer == exercise.name and starter <= set(statements)
            if not has_starter or statements[-1] not in starter:
                return Program(statements, answer)
        return Program((invalid,), exercise.name) if invalid else None

    def _get_cells_from(self, cell_id: str, prefix: str) -> list[_Cell]:
        """Return the cells from the first that has the ``cell_id`` or starts with ``prefix``."""
        for index, cell in enumerate(self._cells):
            if cell.id == cell_id or cell.text.startswith(prefix):
                return self._cells[index:]
        return []

    def _add_code(self, source: str, cell_id: str) -> None:
        try:
            statements = parse_cell(source)
        except (SyntaxError, ValueError, RecursionError):
            self._invalid_sources |= dict.fromkeys([cell_id, *_CHECK_CALL.findall(source)], source)
            return
        for statement in statements:
            for node in ast.walk(statement.node):
                match node:
                    case ast.Call(
                        ast.Name("check") | ast.Attribute(attr="check"),
                        [ast.Constant(str(number)), answer, *_],
                    ):
                        self._checks[number].append((len(self._statements), ast.unparse(answer)))
            self._statements.append(statement)
