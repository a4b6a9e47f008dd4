"""Marking submissions: the points and the feedback of each."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skinnb._runtime.parallel import map_parallel
from skinnb.errors import InputError
from skinnb.teaching.exercises import RIGHT, Exercise
from skinnb.teaching.homework.assignment import Assignment
from skinnb.teaching.homework.runner import AnswerError, Runner
from skinnb.teaching.homework.submission import Program, Submission
from skinnb.teaching.outcomes import get_error

MAX_FEEDBACK_LENGTH = 500


@dataclass(frozen=True)
class Mark:
    exercise: Exercise
    feedback: str

    @property
    def points(self) -> float:
        return self.exercise.points if self.feedback == RIGHT else 0


@dataclass
class MarkedSubmission:
    """One notebook's ``marks``. ``problem`` tells the teacher why something is missing."""

    name: str = ""
    written_answer: str = ""
    problem: str = ""
    programs: list[tuple[Exercise, Program | None]] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)

    @property
    def total_points(self) -> float:
        return sum(mark.points for mark in self.marks)

    @property
    def max_points(self) -> float:
        return sum(mark.exercise.points for mark in self.marks)

    def format_feedback(self, title: str) -> str:
        """Return plain text for the student, with no solution and no hidden trial."""
        total = f"Total: {self.total_points:g} of {self.max_points:g}"
        header = [title, self.name, total if self.marks else "Not marked.", self.problem]
        parts = ["\n".join(filter(None, header))]
        parts += [
            f"Exercise {mark.exercise.number}: {mark.points:g} of {mark.exercise.points:g}\n"
            f"{mark.exercise.prompt}\n{mark.feedback}"
            for mark in self.marks
        ]
        if self.written_answer:
            parts.append(f"Open question, which your teacher marks:\n{self.written_answer}")
        return strip_control_characters("\n\n".join(parts)) + "\n"


class _MarkScheme:
    """An exercise's marking trials, which start with its practice trials, and their outcomes."""

    def __init__(self, exercise: Exercise) -> None:
        self.exercise, self.trials = exercise, exercise.make_marking_trials()
        self.practice_trials = exercise.make_practice_trials() or []
        self.expected = exercise.compute_expected(self.trials)
        self.expected_bytes = len(json.dumps(self.expected))
        hidden_trials = self.trials and self.trials[len(self.practice_trials) :]
        self.batches = [hidden_trials]
        if self.practice_trials:
            self.batches.insert(0, self.practice_trials)

    def check_outcomes(self, outcomes: list) -> str:
        """Return feedback that quotes no outcome of a hidden trial."""
        feedback = self.exercise.check_outcomes(outcomes, self.trials, self.expected)
        if feedback == RIGHT or not self.trials:
            return feedback
        if count := len(self.practice_trials):
            practice_feedback = self.exercise.check_outcomes(
                outcomes[:count], self.practice_trials, self.expected[:count], show_trial=True
            )
            if practice_feedback != RIGHT:
                return practice_feedback
        if any(map(get_error, outcomes)):
            feedback = " Your code raised an error."
        return f"It fails a trial that `check` does not use.{feedback.removeprefix('Not yet.')}"


def mark_submissions(
    paths: Sequence[Path], assignments: list[Assignment], runner: Runner, *, progress: bool = False
) -> list[MarkedSubmission]:
    """Run the answers of the notebooks in ``paths`` on the marking trials, in parallel."""
    schemes = {
        exercise.number: _MarkScheme(exercise)
        for assignment in assignments
        for exercise in assignment.exercises
    }
    submissions = [_read_submission(path, assignments) for path in paths]

    def mark_answer(answer: tuple[str, Program | None]) -> str | Exception:
        """Return the feedback, or the error that prevented it."""
        number, program = answer
        if program is None:
            return "Not answered."
        scheme = schemes[number]
        try:
            outcomes = runner.run_program(program, scheme.batches, scheme.expected_bytes)
            return scheme.check_outcomes(outcomes)
        except AnswerError as error:
            return str(error)
        except (OSError, RecursionError) as error:
            return error

    # Many students give the same short answer, which is run once.
    pairs = (pair for submission in submissions for pair in submission.programs)
    answers = list(dict.fromkeys((exercise.number, program) for exercise, program in pairs))
    results = map_parallel(mark_answer, answers, title="Marking", progress=progress)
    feedback_by_answer = dict(zip(answers, results, strict=True))
    for submission in submissions:
        for exercise, program in submission.programs:
            feedback = feedback_by_answer[exercise.number, program]
            if isinstance(feedback, str):
                submission.marks.append(Mark(exercise, feedback[:MAX_FEEDBACK_LENGTH]))
            else:
                submission.problem = (
                    f"Exercise {exercise.number} could not be run: {feedback}. Mark again."
                )
        if len(submission.marks) < len(submission.programs):
            submission.marks = []  # A partial total would pass for the whole.
    return submissions


def strip_control_characters(text: str) -> str:
    """Remove the characters that a terminal would interpret."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def _read_submission(path: Path, assignments: list[Assignment]) -> MarkedSubmission:
    try:
        notebook = Submission(path)
        matches = [each for each in assignments if any(map(notebook.has_exercise, each.exercises))]
        exercises = [exercise for assignment in matches for exercise in assignment.exercises]
        programs = [(exercise, notebook.extract_program(exercise)) for exercise in exercises]
    except InputError as error:
        return MarkedSubmission(problem=str(error))
    except Exception:  # A submitted file may hold anything.
        return MarkedSubmission(problem="This file cannot be read as a notebook.")
    if not matches:
        problem = "This notebook has no exercise of the lessons that were set."
        return MarkedSubmission(notebook.find_name(), problem=problem)
    if (release := notebook.release) and not all(each.matches_release(release) for each in matches):
        problem = (
            f"This notebook says that skinnb {release} assigned it, which has other exercises. "
            f"If that is the release that you used, mark it with --assigned-with {release}."
        )
        return MarkedSubmission(notebook.find_name(), problem=problem)

    problems = []
    prefixes = tuple(f"{assignment.lesson}." for assignment in matches)
    checked = {number for number in notebook.checked_numbers if number.startswith(prefixes)}
    if unknown := checked - {exercise.number for exercise in exercises}:
        problems.append(f"Exercise {min(unknown)} is not among those set, and was not marked.")
    has_question = any(assignment.open_question for assignment in matches)
    written_answer = notebook.find_written_answer(matches) if has_question else ""
    if written_answer is None:
        problems.append("The open question's cells are missing. Look for its answer in the file.")
    return MarkedSubmission(
        notebook.find_name(), written_answer or "", " ".join(problems), programs
    )
