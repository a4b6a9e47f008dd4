import csv
import os
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from skinnb.cli import main

CUSTOM_EXERCISES = """
[[exercise]]
prompt = "Write `ones(code)`: how many bits of a code are 1."
name = "ones"
starter = "def ones(code):\\n    return ..."
solution = "def ones(code):\\n    return bin(code).count('1')"
trials = "[(7,), (8,)]"
hidden_trials = "[(0,), (123456789,)]"
points = 2

[[exercise]]
prompt = "How many codes are there for 12 neighbours?"
solution = "answer = 4096"
"""


class Homework:
    """Lesson 5 with two custom exercises, assigned in ``directory``."""

    def __init__(self, directory):
        self.directory = directory
        self.exercises_path = directory / "05.toml"
        self.notebook_path = directory / "set" / "05_drlbp_homework.ipynb"
        self.exercises_path.write_text(CUSTOM_EXERCISES)
        assert self.run("assign", 5, "--exercises", directory, "--out", directory / "set") == 0

    @staticmethod
    def run(*arguments):
        return main([str(argument) for argument in arguments])

    def mark(self, returned, out, *options):
        arguments = ["--lessons", 5, "--exercises", self.directory, "--out", out, *options]
        return self.run("mark", returned, *arguments)

    def submit(self, path, answers, *, name="", written="", earlier_cells=(), edit=None):
        """Fill in the notebook as a student would, keeping each `check`."""
        notebook = nbformat.read(self.notebook_path, 4)
        cells = {cell.metadata.get("nbgrader", {}).get("grade_id"): cell for cell in notebook.cells}
        cells["name"].source += name
        cells["open-question"].source += written
        for number, code in answers.items():
            cell = cells[f"exercise-{number.replace('.', '-')}"]
            cell.source = f"{code}\n{cell.source.splitlines()[-1]}"
        notebook.cells[3:3] = map(new_code_cell, earlier_cells)
        if edit:
            edit(notebook.cells, notebook.cells.index(cells["open-question"]))
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, path)
        return path

    @staticmethod
    def read_marks(directory):
        with (directory / "marks.csv").open(encoding="utf-8", newline="") as stream:
            return {row["file"]: row for row in csv.DictReader(stream)}


@pytest.fixture(scope="session")
def homework(tmp_path_factory):
    return Homework(tmp_path_factory.mktemp("homework"))


@pytest.fixture(scope="session")
def bubblewrap():
    if not shutil.which("bwrap"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("bwrap is not on the PATH")
