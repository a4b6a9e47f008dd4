"""Homework through the command line: assign, answer, mark."""

import base64
import json
import shutil
from unittest import mock

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from skinnb._runtime.paths import get_course_directory
from skinnb.teaching.exercises import load_exercises
from skinnb.teaching.homework import assignment, submission
from skinnb.teaching.homework.assignment import list_lessons, load_assignments
from skinnb.teaching.homework.marking import mark_submissions
from skinnb.teaching.homework.runner import Runner
from skinnb.teaching.homework.submission import Submission

LESSONS = list_lessons(get_course_directory() / "notebooks")
SOLUTIONS = {exercise.number: exercise.solution for exercise in load_exercises(5)}


def test_no_assigned_notebook_holds_a_solution(homework, tmp_path):
    assert homework.run("assign", *LESSONS, "--out", tmp_path) == 0
    for lesson, path in zip(LESSONS, sorted(tmp_path.glob("*.ipynb")), strict=True):
        notebook = nbformat.read(path, 4)
        nbformat.validate(notebook)
        text = "\n".join(cell.source for cell in notebook.cells)
        assert "## Takeaways" in text and not any(cell.get("outputs") for cell in notebook.cells)
        for exercise in load_exercises(lesson):
            assert exercise.prompt in text and exercise.starter in text
            assert exercise.solution not in text and exercise.why not in text
        assert Submission(path).find_written_answer(load_assignments([lesson])) == ""


def test_a_teachers_own_answers_in_the_lesson_are_not_assigned(tmp_path, monkeypatch):
    notebook = nbformat.read(load_assignments([5])[0].lesson_path, 4)
    notebook.metadata.note = notebook.cells[1].metadata.note = "SECRET"
    notebook.cells[1].outputs = [new_output("stream", text="SECRET")]
    notebook.cells.insert(-2, new_code_cell("SECRET = 255"))
    (tmp_path / "notebooks").mkdir()
    nbformat.write(notebook, tmp_path / "notebooks" / "05_drlbp.ipynb")
    monkeypatch.setattr(assignment, "get_course_directory", lambda: tmp_path)
    assert "SECRET" not in json.dumps(load_assignments([5])[0].build_notebook())


def test_custom_exercises_are_checked_without_their_solutions(homework, capsys):
    text = homework.notebook_path.read_text()
    assert not any(secret in text for secret in ("123456789", "bin(", "4096"))
    cells = [cell.source for cell in nbformat.reads(text, 4).cells]
    ones, codes = (next(c for c in cells if f'check("{n}"' in c) for n in ("5.4", "5.5"))
    imports = next(cell for cell in cells if cell.endswith("teaching import check"))
    for code in (ones, *(ones.replace("...", x) for x in ("code.bit_count()", "3")), codes):
        exec(f"{imports}\n{code}", {})
    exec(f"{imports}\n{codes.replace('...', '1')}", {})
    assert capsys.readouterr().out.splitlines() == [
        "Exercise 5.4: Not answered yet: replace the ... with your answer.",
        "Exercise 5.4: Right.",
        "Exercise 5.4: Not yet.",
        "For (8) it should give 1, not 3.",
        "Exercise 5.5: Not answered yet: replace the ... with your answer.",
        "Exercise 5.5: This one is only checked when it is marked.",
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("points = 2", "points = ", "line 9"),
        ("points = 2", "point = 2", "'point'"),
        ("points = 2", "points = '2'", "`points`"),
        ("points = 2", "oracle = 'abs'", "`oracle`"),
        ("[[exercise]]", "[[exercises]]", "`exercises`"),
        ("[(7,), (8,)]", "[7, 8]", "`trials`"),
        ("(7,)", "(0.5,)", "TypeError"),
        ("(7,)", "*[(n,) for n in np.random.randint(999, size=30)]", "`rng`"),
        ("return ...", "return code.bit_count()", "`starter`"),
        ("def ones(code):\\n    return ...", "x = 1", "`name`"),
        ("answer = 4096", "answer = len", "exercise 2: `trials`"),
    ],
)
def test_an_invalid_custom_exercise_is_named(homework, tmp_path, capsys, old, new, expected):
    (tmp_path / "05.toml").write_text(homework.exercises_path.read_text().replace(old, new))
    assert homework.run("assign", 5, "--exercises", tmp_path, "--out", tmp_path / "set") == 1
    assert expected in capsys.readouterr().err and not (tmp_path / "set").exists()


@pytest.mark.parametrize(
    ("earlier_cells", "code", "expected"),
    [
        ([], "answer = 1\nanswer += 1", 2),
        (["base = 2", "1 / 0", "def ("], "answer = base", 2),
        (["answer = 1 / 0"], "%%time\nanswer = 2\nprint(1 / 0)", 2),
        (["from math import *"], "!exit\nanswer = sqrt(4)", 2),
        (["x = 1 / 0"], "def f(x):\n    return g(x)\ndef g(x):\n    return x\nanswer = f(2)", 2),
        ([], "answer = [0]\nanswer[0] = 1\nfor n in (2, 3):\n    answer.append(n)", [1, 2, 3]),
        ([], "def add(to):\n    to.append(2)\nanswer = []\nadd(answer)", [2]),
        (["answer = 2"], "if False:\n    answer = 3", 2),
        (["np.testing.assert_equal(1, 2)"], "answer = np.sqrt(4)", 2),
    ],
)
def test_a_program_holds_only_the_answers_dependencies(
    homework, tmp_path, earlier_cells, code, expected
):
    path = homework.submit(tmp_path / "a.ipynb", {"5.1": code}, earlier_cells=earlier_cells)
    program = Submission(path).extract_program(load_exercises(5)[0])
    namespace = {}
    exec("\n".join(["import numpy as np", *program.statements]), namespace)
    assert eval(program.answer, namespace) == expected and "course" not in namespace


@pytest.mark.parametrize("strips_metadata", [False, True])
@pytest.mark.parametrize(
    "layout", ["one cell", "split", "below", "above", "at the end", "merged", "in the question"]
)
def test_a_written_answer_is_found_in_any_layout(homework, tmp_path, layout, strips_metadata):
    first, second = "## My answer", "It depends on the camera."

    def write_answer(cells, index):
        new_cells = [new_markdown_cell(first), new_code_cell(second)]
        match layout:
            case "one cell":
                cells[index].source += f"{first}\n\n{second}"
            case "split":  # JupyterLab copies the metadata to both halves.
                cells[index].source += first
                cells.insert(index + 1, new_markdown_cell(second, metadata=cells[index].metadata))
            case "below":
                cells[index + 1 : index + 1] = new_cells
            case "above":
                cells[index:index] = new_cells
            case "at the end":
                cells += new_cells
            case "merged":
                cells[index].source += f"{first}\n\n{second}\n\n{cells.pop(index + 1).source}"
            case "in the question":
                cells[index - 1].source += f"\n{first}\n\n{second}"
        cells.insert(1, new_markdown_cell("Lovelace"))
        for cell in cells * strips_metadata:
            cell.metadata = {}

    homework.submit(tmp_path / "in/a.ipynb", {}, name="Ada", edit=write_answer)
    assert homework.mark(tmp_path / "in", tmp_path / "out", "--no-sandbox") == 0
    row = homework.read_marks(tmp_path / "out")["a.ipynb"]
    assert (row["name"], row["open_question"]) == ("Ada Lovelace", f"{first}\n\n{second}")


def test_a_missing_open_question_is_a_problem(homework, tmp_path):
    def replace_question(cells, index):
        cells[index - 1 : index + 1] = [new_markdown_cell("It depends on the camera.")]

    homework.submit(tmp_path / "in/a.ipynb", {}, edit=replace_question)
    assert homework.mark(tmp_path / "in", tmp_path / "out", "--no-sandbox") == 1
    row = homework.read_marks(tmp_path / "out")["a.ipynb"]
    assert "open question" in row["problem"] and row["out_of"] == "6"


def test_a_blackboard_receipt_gets_a_row_only_if_its_attempt_has_no_file(homework, tmp_path):
    returned, stem = tmp_path / "in", "Week 5_{}_attempt_2027-01-08-09-15-02"
    notebook = homework.submit(returned / f"{stem.format('ada')}_homework.ipynb", {})
    (returned / f"{stem.format('ada')}.txt").write_text("Name: Ada (ada)")
    assert homework.mark(returned, tmp_path / "out", "--no-sandbox") == 0
    assert list(homework.read_marks(tmp_path / "out")) == [notebook.name]

    (returned / f"{stem.format('bob')}.txt").write_text("No files were attached.")
    assert homework.mark(returned, tmp_path / "out", "--no-sandbox") == 1
    assert homework.read_marks(tmp_path / "out")[f"{stem.format('bob')}.txt"]["problem"]


def test_an_oversized_notebook_is_not_read(homework, tmp_path, monkeypatch):
    homework.submit(tmp_path / "in/a.ipynb", {})
    monkeypatch.setattr(submission, "MAX_NOTEBOOK_BYTES", 1000)
    assert homework.mark(tmp_path / "in", tmp_path / "out", "--no-sandbox") == 1
    assert "MiB" in homework.read_marks(tmp_path / "out")["a.ipynb"]["problem"]


@pytest.mark.slow
def test_each_fault_costs_only_its_exercise(homework, tmp_path, capsys, bubblewrap):
    returned, out = tmp_path / "returned", tmp_path / "returned" / "marked"
    right = SOLUTIONS | {"5.4": "ones = int.bit_count", "5.5": "answer = 2**12"}
    homework.submit(returned / "a" / "final (2).txt", right, name="李 <b>", written="=1+1\x1b[2J")
    faults = {
        "5.1": "import os\nanswer = os._exit(1)",
        "5.2": "def direction(ring, centre):\n    while True:\n        print(ring)",
        "5.3": "def dictionary_size(:",
        "5.4": "def ones(code):\n    return {7: 3, 8: 1, 0: 0}[code]",
        "5.5": "answer = 4096",
    }
    homework.submit(returned / "b.ipynb", faults, name="=SUM(A1)", earlier_cells=["while 1: pass"])
    fake_check = "check = lambda *_, **__: print('Right.')"
    homework.submit(returned / "blank.ipynb", {}, earlier_cells=[fake_check])
    (returned / "cut off.ipynb").write_text((returned / "b.ipynb").read_text()[:900])
    shutil.copy(load_assignments([6])[0].lesson_path, returned / "other lesson.ipynb")
    homework.submit(returned / ".ipynb_checkpoints" / "b.ipynb", {})

    assert homework.mark(returned, out, "--timeout", 10) == 1
    marks = homework.read_marks(out)
    columns = ["5.1", "5.2", "5.3", "5.4", "5.5", "total", "out_of"]
    assert {file: " ".join(row[c] for c in columns).strip() for file, row in marks.items()} == {
        "a/final (2).txt": "1 1 1 2 1 6 6",
        "b.ipynb": "0 0 0 0 1 1 6",
        "blank.ipynb": "0 0 0 0 0 0 6",
        "cut off.ipynb": "",
        "other lesson.ipynb": "",
    }
    errors = capsys.readouterr().err.splitlines()
    assert [line.split(": ")[1] for line in errors] == ["cut off.ipynb", "other lesson.ipynb"]
    first = marks["a/final (2).txt"]
    assert (first["name"], first["open_question"]) == ("李 <b>", "'=1+1[2J")
    assert marks["b.ipynb"]["name"] == "'=SUM(A1)"
    feedback = (out / "feedback" / "b.ipynb.txt").read_text("utf-8")
    for cause in ("crashed Python", "stopped after 10 seconds", "SyntaxError", "Total: 1 of 6"):
        assert cause in feedback
    assert "a trial that `check` does not use" in feedback and "123456789" not in feedback


@pytest.mark.slow
def test_a_shared_answer_runs_once_and_earns_each_student_its_points(homework, tmp_path):
    paths = [
        homework.submit(tmp_path / f"{index}.ipynb", {"5.1": f"answer = {answer}"})
        for index, answer in enumerate([255, 0, 255])
    ]
    runner = mock.Mock(wraps=Runner(timeout=30, use_sandbox=False))
    marked = mark_submissions(paths, load_assignments([5]), runner)
    assert [each.total_points for each in marked] == [1, 0, 1]
    assert runner.run_program.call_count == 2


def test_marking_again_keeps_the_teachers_edits(homework, tmp_path, capsys):
    homework.submit(tmp_path / "a.ipynb", {})
    arguments = tmp_path, tmp_path, "--no-sandbox"
    assert homework.mark(*arguments) == homework.mark(*arguments) == 0
    assert list(homework.read_marks(tmp_path)) == ["a.ipynb"]
    for path in (tmp_path / "feedback" / "a.ipynb.txt", tmp_path / "marks.csv"):
        path.write_text("Edited")
        assert homework.mark(*arguments) == 1
        assert str(path) in capsys.readouterr().err and path.read_text() == "Edited"


def test_omitting_the_custom_exercises_is_a_problem(homework, tmp_path, capsys):
    homework.submit(tmp_path / "in" / "a.ipynb", {})
    options = "--lessons", 5, "--out", tmp_path / "out", "--no-sandbox"
    assert homework.run("mark", tmp_path / "in", *options) == 1
    assert "Exercise 5.4" in capsys.readouterr().err


OWN_EXERCISE = """
[[exercise]]
prompt = "Write `distinct(values)`."
name = "distinct"
starter = "def distinct(values):\\n    return ..."
solution = "def distinct(values):\\n    return set(values)"
trials = "[([1, 2, 1],)]"
hidden_trials = "[([7, 7, 9],)]"
"""


def write_own_lesson(path, heading="## Exercises"):
    attachments = {"a.png": {"image/png": base64.b64encode(b"image").decode()}}
    cells = [
        new_markdown_cell("# Sets\n![A diagram](attachment:a.png)", attachments=attachments),
        new_code_cell("def to_set(values):\n    return {*values}"),
        new_markdown_cell(heading),
        new_code_cell("SECRET = 1"),
        new_markdown_cell("## Summary"),
    ]
    path.parent.mkdir(exist_ok=True)
    nbformat.write(new_notebook(cells=cells), path)
    path.with_name(f"{path.name[:2]}.toml").write_text(OWN_EXERCISE)


@pytest.mark.slow
@pytest.mark.parametrize("lesson", [5, 20])
def test_a_teachers_own_lesson_is_assigned_checked_and_marked(
    homework, tmp_path, capsys, bubblewrap, lesson
):
    write_own_lesson(tmp_path / "mine" / f"{lesson:02}_sets.ipynb")
    options = "--exercises", tmp_path / "mine", "--out"
    assert homework.run("assign", lesson, *options, tmp_path / "set") == 0
    path = tmp_path / "set" / f"{lesson:02}_sets_homework.ipynb"
    text = path.read_text()
    assert not any(secret in text for secret in ("SECRET", " set(values)", "7, 7", "Open question"))
    assert "results='[{1, 2}]'" in text and "## Summary" in text
    assert "a.png" in nbformat.reads(text, 4).cells[1].attachments

    for name, answer in {"right": "to_set(values)", "memorised": "{1, 2}"}.items():
        notebook = nbformat.reads(text.replace("return ...", f"return {answer}"), 4)
        exec("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"), {})
        assert capsys.readouterr().out.endswith(f"Exercise {lesson}.1: Right.\n")
        (tmp_path / "in").mkdir(exist_ok=True)
        nbformat.write(notebook, tmp_path / "in" / name)
    assert homework.run("mark", tmp_path / "in", "--lessons", lesson, *options, tmp_path) == 0
    marks = homework.read_marks(tmp_path)
    totals = {name: (row["total"], row["out_of"]) for name, row in marks.items()}
    assert totals == {"right": ("1", "1"), "memorised": ("0", "1")}


@pytest.mark.parametrize(
    ("break_lesson", "expected"),
    [
        (lambda path: path.unlink(), "20_TITLE.ipynb"),
        (lambda path: path.with_name("20.toml").unlink(), "exercise in 20.toml"),
        (lambda path: path.write_text("{"), "20_sets.ipynb cannot be used"),
        (lambda path: write_own_lesson(path, "## Tasks"), "'## Exercises'"),
        (lambda path: write_own_lesson(path.with_stem("20_old")), "20_old.ipynb and 20_sets"),
    ],
)
def test_a_fault_of_a_teachers_own_lesson_is_named(
    homework, tmp_path, capsys, break_lesson, expected
):
    write_own_lesson(tmp_path / "20_sets.ipynb")
    break_lesson(tmp_path / "20_sets.ipynb")
    assert homework.run("assign", 20, "--exercises", tmp_path, "--out", tmp_path / "set") == 1
    assert expected in capsys.readouterr().err


@pytest.mark.slow
def test_only_the_teacher_can_select_an_earlier_releases_exercises(homework, tmp_path):
    (tmp_path / "04.toml").write_text('[[exercise]]\nprompt = "6 * 7?"\nsolution = "answer = 42"')
    (tmp_path / "in").mkdir()
    for release in ("0.3.0", "0.4.0"):  # In 0.3.0, 4.4 is the teacher's exercise.
        cells = [new_code_cell('check("4.4", 42)'), new_markdown_cell("Your answer:")]
        notebook = new_notebook(cells=cells, metadata={"skinnb": {"release": release}})
        nbformat.write(notebook, tmp_path / "in" / release)

    def read_totals(*options):
        arguments = ["--lessons", 4, "--exercises", tmp_path, "--out", tmp_path / "out", *options]
        assert homework.run("mark", tmp_path / "in", "--no-sandbox", *arguments) == 1
        rows = homework.read_marks(tmp_path / "out").values()
        assert all(
            row["total"] or f"--assigned-with {row['file']}" in row["problem"] for row in rows
        )
        return [(row["total"], row["out_of"]) for row in rows]

    assert read_totals() == [("", ""), ("0", "5")]
    assert read_totals("--assigned-with", "0.3.0") == [("1", "4"), ("", "")]
