"""The commands for homework: assign and mark."""

import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from skinnb.cli.arguments import Commands, Errors, add_command, make_integer_parser, parse_path
from skinnb.errors import InputError

if TYPE_CHECKING:
    from packaging.version import Version

_MARKS_FILENAME, _FEEDBACK_DIRECTORY = "marks.csv", "feedback"
_IGNORED_PREFIXES = (".", "__macosx", "thumbs.db", "desktop.ini")
# Blackboard names the files of an attempt by extending this receipt's stem.
_BLACKBOARD_RECEIPT = re.compile(r"(.*_attempt_[\d-]+)\.txt")


def add_commands(commands: Commands) -> None:
    assign = add_command(commands, "assign", run_assign, "write lessons as homework, unsolved")
    assign.add_argument(
        "lessons", type=int, nargs="+", metavar="LESSON", help="lesson numbers, such as 5 6"
    )
    mark = add_command(commands, "mark", run_mark, "mark returned homework, by running its code")
    mark.add_argument("returned", type=parse_path, metavar="DIR", help="the returned notebooks")
    mark.add_argument(
        "--lessons",
        type=int,
        nargs="+",
        metavar="LESSON",
        required=True,
        help="the numbers that you assigned",
    )
    mark.add_argument(
        "--timeout", type=make_integer_parser(1), default=30, help="seconds for a statement (30)"
    )
    mark.add_argument(
        "--no-sandbox", action="store_true", help="run students' code with your own rights"
    )
    mark.add_argument(
        "--assigned-with",
        type=parse_release,
        metavar="RELEASE",
        help="the earlier skinnb that ran `assign`, such as 0.3.0; later exercises are not marked",
    )
    for command in (assign, mark):
        command.add_argument(
            "--out", type=parse_path, metavar="DIR", required=True, help="the output directory"
        )
        command.add_argument(
            "--exercises",
            type=parse_path,
            metavar="DIR",
            help="your own exercises, such as 05.toml, and lessons, such as 20_title.ipynb",
        )


def parse_release(text: str) -> "Version":
    from packaging.version import Version

    return Version(text)


def run_assign(args: Namespace) -> Errors:
    import nbformat

    from skinnb._runtime.outputs import Outputs
    from skinnb.teaching.homework.assignment import HOMEWORK_SUFFIX, load_assignments

    # The suffix lets a student keep the file beside the lesson itself.
    notebooks = {
        f"{assignment.lesson_path.stem}{HOMEWORK_SUFFIX}.ipynb": assignment.build_notebook()
        for assignment in load_assignments(args.lessons, args.exercises)
    }
    with Outputs(args.command, args.out, notebooks).stage() as staging:
        for name, notebook in notebooks.items():
            nbformat.write(notebook, staging / name)
    for name in notebooks:
        print(f"Wrote {args.out / name}")
    return []


def run_mark(args: Namespace) -> Errors:
    from skinnb._runtime.outputs import Outputs, write_csv
    from skinnb.teaching.homework.assignment import load_assignments
    from skinnb.teaching.homework.marking import mark_submissions, strip_control_characters
    from skinnb.teaching.homework.runner import Runner

    assignments = load_assignments(args.lessons, args.exercises, args.assigned_with)
    paths = _find_submissions(args.returned, args.out)
    runner = Runner(
        timeout=args.timeout,
        use_sandbox=not args.no_sandbox,
        private_directories=filter(None, [args.returned, args.exercises, args.out]),
    )
    feedback_names = {name: f"{_FEEDBACK_DIRECTORY}/{name}.txt" for name in paths}
    outputs = Outputs(
        args.command,
        args.out,
        [_MARKS_FILENAME, *feedback_names.values()],
        subdirectories=[_FEEDBACK_DIRECTORY],
    )
    marked = mark_submissions([*paths.values()], assignments, runner, progress=sys.stderr.isatty())

    numbers = [exercise.number for each in assignments for exercise in each.exercises]
    rows, errors = [], []
    with outputs.stage() as staging:
        for name, submission in zip(paths, marked, strict=True):
            feedback_path = staging / feedback_names[name]
            feedback_path.parent.mkdir(parents=True, exist_ok=True)
            feedback_path.write_text(submission.format_feedback(name), "utf-8", "backslashreplace")
            points = {mark.exercise.number: mark.points for mark in submission.marks}
            totals = [submission.total_points, submission.max_points] if points else [None, None]
            texts = name, submission.name, submission.problem, submission.written_answer
            file_name, student, problem, answer = map(strip_control_characters, texts)
            rows.append([file_name, student, *map(points.get, numbers), *totals, problem, answer])
            if problem:
                errors.append(f"{file_name}: {problem}")
        header = ["file", "name", *numbers, "total", "out_of", "problem", "open_question"]
        write_csv(staging / _MARKS_FILENAME, header, rows)

    marked_count = sum(bool(submission.marks) for submission in marked)
    print(
        f"Marked {marked_count} of {len(paths)} files. "
        f"See {args.out / _MARKS_FILENAME} and {_FEEDBACK_DIRECTORY} beside it."
    )
    return errors


def _find_submissions(directory: Path, output_directory: Path) -> dict[str, Path]:
    """Return the files by relative name, with any suffix, so that no student is omitted."""
    own_paths = [output_directory / name for name in (_MARKS_FILENAME, _FEEDBACK_DIRECTORY)]
    paths = {}
    for path in sorted(directory.rglob("*")):
        name = path.relative_to(directory)
        is_ignored = any(part.lower().startswith(_IGNORED_PREFIXES) for part in name.parts)
        if path.is_file() and not is_ignored and not any(map(path.is_relative_to, own_paths)):
            paths[name.as_posix()] = path
    if not paths:
        raise InputError(f"`returned` must be a directory that holds notebooks, got {directory}.")

    def is_redundant_receipt(name: str) -> bool:
        """A receipt without a file is the only trace of its student, and gets a row."""
        match = _BLACKBOARD_RECEIPT.fullmatch(name)
        return match is not None and any(other.startswith(f"{match[1]}_") for other in paths)

    return {name: path for name, path in paths.items() if not is_redundant_receipt(name)}
