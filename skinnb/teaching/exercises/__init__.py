"""Exercises and ``check``. Each lesson's TOML file is the source of all that a student sees.

docs/teaching.md describes the fields. The ``oracle`` is an expression for the right answer that
does not depend on the solution. An answer that is a function is called on each tuple in ``trials``.
"""

import importlib
import math
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skinnb.errors import InputError
from skinnb.teaching.outcomes import (
    PLACEHOLDER,
    Trials,
    compute_outcomes,
    encode_value,
    format_argument,
    format_outcome,
    get_error,
    get_shape,
    is_match,
    split_collection,
)

RIGHT, UNANSWERED = "Right.", "Not answered yet: replace the ... with your answer."
MARKING_SEED_COUNT = 4
# An exercise's expressions may use each of these by the last part of its name.
_EXPRESSION_MODULES = (
    *("pywt", "scipy.ndimage", "scipy.optimize", "scipy.stats", "sklearn.metrics"),
    *(f"skinnb.{name}" for name in ("drlbp", "garch", "mlp", "preprocessing", "segmentation")),
)


@dataclass(frozen=True)
class Exercise:
    number: str
    prompt: str
    solution: str
    kind: str = "Exercise"
    why: str = ""
    oracle: str = ""
    also_right: list[str] = field(default_factory=list)
    hint: str = ""
    mistakes: list[dict[str, str]] = field(default_factory=list)
    name: str = "answer"
    starter: str = "answer = ..."
    trials: str = ""
    hidden_trials: str = ""
    tolerance: float = 1e-6
    points: float = 1
    added_in: str = "0"  # The first release of skinnb that assigns it.

    def load_answer(self, code: str) -> Any:
        """Run ``code``, which is the solution, the starter or a mistake, and return its answer."""
        namespace: dict[str, Any] = {"np": np}
        exec(code, namespace)
        if self.name not in namespace:
            raise InputError(f"{code!r} does not define `name` {self.name}")
        return namespace[self.name]

    def make_practice_trials(self) -> Trials:
        return _evaluate_expression(self.trials) if self.trials else None

    def make_marking_trials(self) -> Trials:
        """Return the practice trials, then those of other seeds, then the hidden trials."""
        expressions = [each for each in (self.trials, self.hidden_trials) if each]
        trials = [
            arguments
            for expression in expressions
            for seed in range(MARKING_SEED_COUNT)
            for arguments in _evaluate_expression(expression, seed)
        ]
        return trials if expressions else None

    def compute_expected(self, trials: Trials) -> list[Any]:
        """Return the outcomes of the oracle, or else of the solution, on ``trials``."""
        if self.oracle:
            return compute_outcomes(_evaluate_expression(self.oracle), trials)
        return compute_outcomes(self.load_answer(self.solution), trials)

    def check_answer(self, answer: Any) -> str:
        """Return ``RIGHT``, ``UNANSWERED``, or a hint from the practice trials."""
        trials = self.make_practice_trials()
        outcomes, expected = compute_outcomes(answer, trials), self.compute_expected(trials)
        return self.check_outcomes(outcomes, trials, expected, show_trial=True)

    def check_outcomes(
        self, outcomes: list, trials: Trials, expected: list, *, show_trial: bool = False
    ) -> str:
        """Return the feedback on ``outcomes``. ``show_trial`` adds the first trial that fails."""

        def matches_answer(answer: Any) -> bool:
            return is_match(outcomes, compute_outcomes(answer, trials), self.tolerance)

        if PLACEHOLDER in outcomes:
            return UNANSWERED
        if not trials and not get_shape(expected[0]):
            outcomes = [_unwrap_single_item(outcomes[0])]
        pairs = enumerate(zip(outcomes, expected, strict=True))
        index = next((index for index, pair in pairs if not is_match(*pair, self.tolerance)), None)
        if index is None or any(map(matches_answer, map(_evaluate_expression, self.also_right))):
            return RIGHT
        for mistake in self.mistakes:
            if matches_answer(self.load_answer(mistake["code"])):
                return f"Not yet. {mistake['hint']}"
        if error := get_error(outcomes[index]):
            feedback = f"Your code raised {error}"
        else:
            # The exercise's `hint` is about no particular mistake, and must not pass for one.
            advice = (
                f"The cause is not recognised. General advice: {self.hint}" if self.hint else ""
            )
            cause = self._diagnose_outcome(outcomes[index], expected[index])
            feedback = f"Not yet. {cause or advice}".strip()
        if show_trial and trials:
            arguments = ", ".join(map(format_argument, trials[index]))
            actual = "" if error else f", not {format_outcome(outcomes[index])}"
            feedback += (
                f"\nFor ({arguments}) it should give {format_outcome(expected[index])}{actual}."
            )
        return feedback

    def _diagnose_outcome(self, actual: Any, expected: Any) -> str:
        """Describe a fault of type, shape or unit, which any exercise can have, or return ""."""
        actual_type, expected_type = split_collection(actual)[0], split_collection(expected)[0]
        if actual is None:
            return "That gives None: is a return missing?"
        if actual_type == "set" and expected_type in ("list", "tuple", "array"):
            return "That is a set, which has no order. Give a list or an array."
        if actual_type and not expected_type:
            return "That is a collection of values. Give a single value."
        if expected_type in ("set", "dict"):
            return "" if actual_type == expected_type else f"The result must be a {expected_type}."
        if expected_type and actual_type in ("", "dict"):
            return "The result must be a sequence, such as a list or an array."
        is_proportion = isinstance(expected, float) and 0 < expected < 1
        if is_proportion and is_match(actual, 100 * expected, 100 * self.tolerance):
            return "That looks like a percentage. Give a proportion, between 0 and 1."
        return ""

    def format_cell(self, *check_arguments: str) -> str:
        """Return the starter and the call of ``check``, with any further ``check_arguments``."""
        arguments = ", ".join([f'"{self.number}"', self.name, *check_arguments])
        separator = "\n\n\n" if "def " in self.starter else "\n"
        return f"{self.starter.rstrip()}{separator}check({arguments})"


def check(
    number: str, answer: Any, *, trials: str = "", results: str = "", tolerance: float = 1e-6
) -> None:
    """Print whether ``answer`` solves the exercise ``number``, such as ``"3.2"``.

    A wrong answer raises nothing. A teacher's own exercise is not in the package, so its homework
    passes ``trials`` and their expected ``results``, both as Python expressions.
    """
    if trials == "[]":
        feedback = UNANSWERED if answer is ... else "This one is only checked when it is marked."
    elif trials:
        exercise = Exercise(number, prompt="", solution="", tolerance=tolerance)
        arguments = _evaluate_expression(trials)
        expected = encode_value(_evaluate_expression(results))
        outcomes = compute_outcomes(answer, arguments)
        feedback = exercise.check_outcomes(outcomes, arguments, expected, show_trial=True)
    else:
        feedback = _find_exercise(number).check_answer(answer)
    print(f"Exercise {number}: {feedback}")


def load_exercises(lesson: int) -> list[Exercise]:
    entries = enumerate(_read_lesson_file(lesson).get("exercise", []), start=1)
    return [Exercise(f"{lesson}.{position}", **entry) for position, entry in entries]


def load_open_question(lesson: int) -> str:
    return _read_lesson_file(lesson).get("open_question", "")


def _unwrap_single_item(outcome: Any) -> Any:
    """Return the item of an array such as ``[[255]]``, and any other ``outcome`` unchanged."""
    type_name, items = split_collection(outcome)
    if type_name == "array" and set(get_shape(outcome)) == {1}:
        return _unwrap_single_item({"array": items[0]} if isinstance(items[0], list) else items[0])
    return outcome


def _find_exercise(number: str) -> Exercise:
    lesson = number.partition(".")[0]
    for exercise in load_exercises(int(lesson)) if lesson.isdigit() else []:
        if exercise.number == number:
            return exercise
    raise InputError(f'`number` must name an exercise, such as "3.2", got {number!r}.')


def _read_lesson_file(lesson: int) -> dict[str, Any]:
    path = Path(__file__).with_name(f"{lesson:02}.toml")
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}


def _evaluate_expression(expression: str, seed: int = 0) -> Any:
    namespace = {"np": np, "rng": np.random.default_rng(seed), "nan": math.nan, "inf": math.inf}
    for module in _EXPRESSION_MODULES:
        name = module.rpartition(".")[2]
        if f"{name}." in expression:  # Some take seconds to import.
            namespace[name] = importlib.import_module(module)
    return eval(expression.strip(), namespace)
