import copy
import json
import tomllib
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pywt
from scipy import ndimage, special, stats
from sklearn import linear_model, metrics, model_selection, neighbors
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skinnb.errors import InputError
from skinnb.teaching.exercises import RIGHT, UNANSWERED, Exercise, check, load_exercises
from skinnb.teaching.homework.assignment import list_lessons
from skinnb.teaching.outcomes import compute_outcomes, encode_value, format_expression

ANSWERS = tomllib.loads(Path(__file__).with_name("answers.toml").read_text())
LIBRARIES = dict(np=np, pd=pd, ndimage=ndimage, special=special, stats=stats, reduce=reduce)
LIBRARIES |= dict(metrics=metrics, model_selection=model_selection, neighbors=neighbors)
LIBRARIES |= dict(pywt=pywt, SelectKBest=SelectKBest, make_pipeline=make_pipeline)
LIBRARIES |= dict(linear_model=linear_model)
EXERCISES = [
    exercise
    for lesson in list_lessons(Path(__file__).parents[2] / "notebooks")
    for exercise in load_exercises(lesson)
]


@pytest.fixture(params=EXERCISES, ids=lambda exercise: exercise.number)
def exercise(request):
    return request.param


def test_solution_passes_and_each_mistake_gets_its_own_hint(exercise):
    assert exercise.check_answer(exercise.load_answer(exercise.solution)) == RIGHT
    assert exercise.check_answer(exercise.load_answer(exercise.starter)) == UNANSWERED
    assert exercise.mistakes and exercise.oracle and exercise.hint and exercise.why
    for mistake in exercise.mistakes:
        assert (
            exercise.check_answer(exercise.load_answer(mistake["code"]))
            == f"Not yet. {mistake['hint']}"
        )
    for nonsense in (None, "x", -7.7, np.nan, {}, [[1], [1, 2]], lambda *_: None, lambda *_: -7.7):
        assert exercise.check_answer(nonsense) not in (RIGHT, UNANSWERED)


@pytest.mark.parametrize("kind", ["right", "wrong"])
def test_other_answers_in_practice_and_in_marking(exercise, kind):
    answers, trials = ANSWERS[exercise.number], exercise.make_marking_trials()
    expected = exercise.compute_expected(trials)
    assert len(answers[kind]) >= (2 if kind == "right" else 3)
    for text in answers[kind]:
        code = f"lambda {answers['arguments']}: {text}" if trials else text
        answer = eval(code, LIBRARIES | {"StandardScaler": StandardScaler})
        outcomes = json.loads(json.dumps(compute_outcomes(answer, trials)))
        assert "NameError" not in str(outcomes)
        for feedback in (
            exercise.check_answer(answer),
            exercise.check_outcomes(outcomes, trials, expected),
        ):
            assert (feedback == RIGHT) == (kind == "right"), f"{text}: {feedback}"


@pytest.mark.parametrize("exercise", [e for e in EXERCISES if e.trials], ids=lambda e: e.number)
def test_memorising_the_practice_trials_earns_no_mark(exercise):
    practice, trials = exercise.make_practice_trials(), exercise.make_marking_trials()
    solution = exercise.load_answer(exercise.solution)
    memorised = {repr(arguments): solution(*copy.deepcopy(arguments)) for arguments in practice}

    def answer(*arguments):
        return memorised.get(repr(arguments), 0)

    assert exercise.check_answer(answer) == RIGHT
    assert (
        exercise.check_outcomes(
            compute_outcomes(answer, trials), trials, exercise.compute_expected(trials)
        )
        != RIGHT
    )


def test_a_wrong_function_is_shown_a_trial_that_it_fails(capsys):
    check("5.2", lambda ring, centre: 2)
    trial = "For (np.array([99, 90, 80, 101, 104, 110, 190, 103]), 100) it should give 6, not 2."
    assert capsys.readouterr().out.splitlines()[1] == trial


@pytest.mark.parametrize(
    "source",
    ["{1, 3}", "set()", "{'b': (1,), 'a': [2.5, None]}", "np.array([[1, 2], [3, 4]])", "(1, {2})"],
)
def test_a_wrong_value_is_shown_as_it_was_written(source):
    exercise = Exercise("1.1", "", "f = lambda x: 7", name="f", trials="[(0,)]")
    assert exercise.check_answer(lambda x: eval(source)).endswith(f"give 7, not {source}.")
    assert format_expression(json.loads(json.dumps(encode_value(eval(source))))) == source


@pytest.mark.parametrize(
    ("solution", "answer", "expected"),
    [
        ("255", np.array([[255]]), RIGHT),
        ("[3, 1]", (3, 1), RIGHT),
        ("{'a': 1, 'b': 2}", {"b": 2, "a": 1}, RIGHT),
        ("255", np.array([255, 255]), "Give a single value."),
        ("0.83", 83, "Give a proportion, between 0 and 1."),
        ("[3, 1]", {1, 3}, "has no order. Give a list or an array."),
        ("[3, 1]", 3, "such as a list or an array."),
        ("{1, 3}", [1, 3], "must be a set."),
        ("{1: 3}", {(1, 3)}, "must be a dict."),
        ("0.83", 0.85, "Not yet. That is the balanced accuracy."),
        ("0.83", 0.5, "The cause is not recognised. General advice: Count."),
    ],
)
def test_feedback_describes_only_the_mistake_that_was_made(solution, answer, expected):
    mistakes = [{"code": "answer = 0.85", "hint": "That is the balanced accuracy."}]
    exercise = Exercise("1.1", "", f"answer = {solution}", hint="Count.", mistakes=mistakes)
    assert exercise.check_answer(answer).endswith(expected)


def test_homework_that_release_0_3_0_assigned_still_checks_a_set_and_a_dict(capsys):
    check("5.4", set, trials="[([2, 1],)]", results="[{'unordered': [1, 2]}]")
    check("5.5", lambda x: {x: 3}, trials="[('a',)]", results="[{'unordered': [['a', 3]]}]")
    assert capsys.readouterr().out.count(RIGHT) == 2


def test_learners_exception_is_reported_not_raised(capsys):
    check("3.3", lambda x: 1 / 0)
    assert "ZeroDivisionError" in capsys.readouterr().out


def test_unknown_exercise():
    with pytest.raises(InputError, match="`number`"):
        check("3.99", 1)
