"""An assignment: a lesson's exercises, those that a teacher adds, and the students' notebook."""

import pickle
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from packaging.version import Version

from skinnb import __version__
from skinnb._runtime.paths import get_course_directory
from skinnb.errors import InputError, format_option
from skinnb.teaching.exercises import RIGHT, Exercise, load_exercises, load_open_question
from skinnb.teaching.outcomes import compute_outcomes, format_expression, get_error

NAME_PREFIX, QUESTION_PREFIX, ANSWER_PREFIX = "Your name:", "**Open question.**", "Your answer:"
NAME_CELL_ID, ANSWER_CELL_ID = "name", "open-question"
EXERCISES_HEADING = "## Exercises"
HOMEWORK_SUFFIX = "_homework"
_LESSON_FILENAME = re.compile(r"(\d\d+)(_.*\.ipynb|\.toml)")
_INSTRUCTIONS = (
    "Replace each `...` with your answer, and hand in this file. You may add cells. "
    "What you give to an exercise's last `check` is marked, on more trials than `check` uses. "
    "It must work when the notebook is run from the top. "
    "Double-click a text cell to type your name, or a written answer."
)
_IMPORTS = "import numpy as np\n\nimport skinnb as sk\nfrom skinnb.teaching import check"
_KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
_CELL_FACTORIES = {"code": new_code_cell, "markdown": new_markdown_cell}

type Cells = list[NotebookNode]


@dataclass(frozen=True)
class Assignment:
    """The ``exercises`` of a lesson, and the text of its cells before and after them."""

    lesson: int
    lesson_path: Path
    opening_cells: Cells
    exercises: list[Exercise]
    open_question: str
    closing_cells: Cells
    release: Version | None = None

    def matches_release(self, release: Version) -> bool:
        """Return whether skinnb's ``release`` assigns the same exercises of the course."""
        return select_exercises(self.lesson, release) == select_exercises(self.lesson, self.release)

    def build_notebook(self) -> NotebookNode:
        """Return the students' edition of the lesson, with no solution and no output."""
        question_cells = [
            new_markdown_cell(f"{QUESTION_PREFIX} {self.open_question}"),
            _mark_as_response(new_markdown_cell(f"{ANSWER_PREFIX} "), ANSWER_CELL_ID),
        ]
        cells = [
            _mark_as_response(new_markdown_cell(f"{NAME_PREFIX} "), NAME_CELL_ID),
            *_copy_sources(self.opening_cells),
            new_markdown_cell(f"{EXERCISES_HEADING}\n\n{_INSTRUCTIONS}"),
            new_code_cell(_IMPORTS),
            *(cell for exercise in self.exercises for cell in self._build_cells(exercise)),
            *(question_cells if self.open_question else []),
            *_copy_sources(self.closing_cells),
        ]
        for index, cell in enumerate(cells):
            cell.id = f"cell-{index}"
        metadata = {"kernelspec": _KERNELSPEC, "skinnb": {"release": __version__}}
        return new_notebook(cells=cells, metadata=metadata)

    def _build_cells(self, exercise: Exercise) -> Cells:
        arguments = []
        if exercise not in load_exercises(self.lesson):
            arguments.append(f"trials={exercise.trials.strip() or '[]'!r}")
            if trials := exercise.make_practice_trials():
                results = format_expression(exercise.compute_expected(trials))
                arguments += [f"results={results!r}", f"tolerance={exercise.tolerance}"]
        points = f"{exercise.points:g} point{'' if exercise.points == 1 else 's'}"
        prompt = f"**{exercise.number} {exercise.kind}** ({points}). {exercise.prompt}"
        code_cell = new_code_cell(exercise.format_cell(*arguments))
        return [new_markdown_cell(prompt), _mark_as_response(code_cell, get_cell_id(exercise))]


def load_assignments(
    lessons: Iterable[int], directory: Path | None = None, release: Version | None = None
) -> list[Assignment]:
    """Load each of ``lessons`` as :func:`load_assignment` does. Each must have an exercise."""
    numbers = sorted(set(lessons))
    if directory and not set(numbers) & set(list_lessons(directory)):
        names = " or ".join(f"{lesson:02}.toml" for lesson in numbers)
        raise InputError(f"{format_option('exercises')} must hold {names}, got {directory}.")
    assignments = [load_assignment(lesson, directory, release) for lesson in numbers]
    for assignment in assignments:
        if not assignment.exercises:
            path = assignment.lesson_path
            raise InputError(f"{path} needs an exercise in {assignment.lesson:02}.toml beside it.")
    return assignments


def load_assignment(
    lesson: int, directory: Path | None = None, release: Version | None = None
) -> Assignment:
    """Load the lesson numbered ``lesson``, with a teacher's files for it from ``directory``.

    ``05.toml`` adds exercises. A notebook such as ``20_title.ipynb`` is the teacher's own lesson,
    with only those exercises, unless it is named like the course's, of which it is then a copy.
    The course's exercises are those of skinnb's ``release``, by default this one.
    """
    # Copies such as 05_drlbp-Copy1.ipynb have longer names than the lesson.
    course_paths = _find_notebooks(lesson, get_course_directory() / "notebooks")
    course_path = min(course_paths, key=lambda path: len(path.name), default=None)
    own_paths = _find_notebooks(lesson, directory) if directory else []
    if len(own_paths) > 1:
        names = " and ".join(path.name for path in own_paths)
        raise InputError(f"{directory} has {names}. Keep one notebook for lesson {lesson}.")
    path = own_paths[0] if own_paths else course_path
    if path is None:
        raise InputError(
            f"The course has no lesson {lesson}. For your own, put {lesson:02}_TITLE.ipynb and "
            f"{lesson:02}.toml in the directory that {format_option('exercises')} names."
        )

    exercises, question = list[Exercise](), ""
    if course_path and path.stem.startswith(course_path.stem):
        exercises, question = select_exercises(lesson, release), load_open_question(lesson)
    if directory and (exercises_path := directory / f"{lesson:02}.toml").is_file():
        own_exercises, own_question = _read_exercises(exercises_path, len(exercises))
        exercises, question = exercises + own_exercises, own_question or question
    try:
        cells = nbformat.read(path, 4).cells
        opening_cells, closing_cells = _split_at_exercises(cells, is_required=bool(exercises))
    except (ValueError, nbformat.ValidationError) as error:
        raise InputError(f"{path} cannot be used as a lesson: {error}.") from error
    return Assignment(lesson, path, opening_cells, exercises, question, closing_cells, release)


def select_exercises(lesson: int, release: Version | None) -> list[Exercise]:
    """Return the course's exercises that ``release`` assigns, or all of them for None."""
    exercises = load_exercises(lesson)
    return [each for each in exercises if not release or Version(each.added_in) <= release]


def list_lessons(directory: Path) -> list[int]:
    """Return the numbers of the lessons that have a notebook or exercises in ``directory``."""
    matches = (_LESSON_FILENAME.fullmatch(path.name) for path in directory.glob("*"))
    return sorted({int(match[1]) for match in matches if match})


def get_cell_id(exercise: Exercise) -> str:
    return f"exercise-{exercise.number.replace('.', '-')}"


def is_exercise_cell(cell: NotebookNode) -> bool:
    return "exercise" in cell.metadata.get("tags", [])


def _find_notebooks(lesson: int, directory: Path) -> list[Path]:
    paths = sorted(directory.glob(f"{lesson:02}_*.ipynb"))
    return [path for path in paths if HOMEWORK_SUFFIX not in path.stem]


def _split_at_exercises(cells: Cells, *, is_required: bool) -> tuple[Cells, Cells]:
    """Return the cells before and after the exercises, among which a teacher may keep answers."""
    headings = [
        index
        for index, cell in enumerate(cells)
        if cell.cell_type == "markdown" and cell.source.startswith("## ")
    ]
    start = next((i for i in headings if cells[i].source.startswith(EXERCISES_HEADING)), None)
    if start is None and is_required:
        raise ValueError(f"a Markdown cell must start with {EXERCISES_HEADING!r}")
    if start is None:
        return cells, []
    last = max(i for i, cell in enumerate(cells) if i == start or is_exercise_cell(cell))
    end = next((i for i in headings if i > last), len(cells))
    return [cell for cell in cells[:start] if not is_exercise_cell(cell)], cells[end:]


def _read_exercises(path: Path, preceding_count: int) -> tuple[list[Exercise], str]:
    """Return a teacher's exercises, numbered after ``preceding_count``, and the open question."""
    exercises, location = [], ""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
        if unknown := content.keys() - {"exercise", "open_question"}:
            raise ValueError(f"`{min(unknown)}` is not under an [[exercise]] heading")
        for position, entry in enumerate(content.get("exercise", []), start=1):
            location = f", in its exercise {position}"
            exercises.append(Exercise(f"{int(path.stem)}.{preceding_count + position}", **entry))
            _validate_exercise(exercises[-1])
    except Exception as error:  # The file holds the teacher's code, which may raise anything.
        raise InputError(f"{path} is invalid{location}: {error}.") from error
    return exercises, content.get("open_question", "")


def _validate_exercise(exercise: Exercise) -> None:
    """Raise ValueError for a fault that would give a whole class the wrong mark."""
    trials = exercise.make_marking_trials()
    if not isinstance(exercise.points, int | float) or not exercise.points > 0:
        raise ValueError(f"`points` must be a number above 0, got {exercise.points!r}")
    if callable(exercise.load_answer(exercise.solution)) != bool(trials):
        raise ValueError("`trials` are required for a function, and not allowed for a value")
    if not all(isinstance(arguments, tuple) for arguments in trials or []):
        raise ValueError("each of `trials` must be a tuple of arguments, such as (x,) for one")
    pickle.dumps(trials)  # They reach a student's code as a pickle.
    expected = exercise.compute_expected(trials)
    if error := next(filter(None, map(get_error, expected)), ""):
        raise ValueError(f"on `trials`, the right answer raises {error}")

    def is_accepted(code: str) -> bool:
        outcomes = compute_outcomes(exercise.load_answer(code), exercise.make_marking_trials())
        return exercise.check_outcomes(outcomes, trials, expected) == RIGHT

    if not is_accepted(exercise.solution):
        raise ValueError("`solution` and `oracle` differ, or random `trials` do not use `rng`")
    for code in (exercise.starter, *(mistake["code"] for mistake in exercise.mistakes)):
        if is_accepted(code):
            raise ValueError(f"`trials` accept {code!r}, the `starter` or one of the `mistakes`")


def _copy_sources(cells: Cells) -> Cells:
    """Copy the text, code and attached images of ``cells``, but no output or metadata."""
    copies = []
    for cell in cells:
        if cell.cell_type in _CELL_FACTORIES:
            attachments = {"attachments": cell.attachments} if "attachments" in cell else {}
            copies.append(_CELL_FACTORIES[cell.cell_type](cell.source, **attachments))
    return copies


def _mark_as_response(cell: NotebookNode, cell_id: str) -> NotebookNode:
    """Name a cell that students fill in, in nbgrader's schema, and protect it from deletion."""
    flags = {"solution": True, "grade": False, "locked": False}
    cell.metadata.nbgrader = {"grade_id": cell_id, "schema_version": 3, **flags}
    cell.metadata.deletable = False
    return cell
