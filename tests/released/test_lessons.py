"""A student's copy of each lesson of release 0.3.0 runs, after the changelog's upgrade steps."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = [pytest.mark.slow, pytest.mark.released_lessons]

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))[:13]
# For each lesson number, the text to find and its replacement.
UPGRADE_STEPS = {
    6: {
        "best, diagnosis))": 'best, diagnosis, groups="independent"))',
        "pipeline, measurements, diagnosis": (
            'pipeline, measurements, diagnosis, groups="independent"'
        ),
        "pipeline, noise, diagnosis": 'pipeline, noise, diagnosis, groups="independent"',
    },
    7: {"pipeline, X, y": 'pipeline, X, y, groups="independent" if problem == "Rings" else None'},
    10: {
        "from skinnb.beyond import embedding, head": (
            "from skinnb.models import embedding, kernel_ridge"
        ),
        "head.KernelHead": "kernel_ridge.KernelRidgeClassifier",
    },
    11: {"photographs, labels))": 'photographs, labels, groups="independent"))'},
}


@pytest.mark.parametrize("file", LESSONS, ids=lambda file: file.stem)
def test_a_released_lesson_runs(file, read_released_file, tmp_path):
    notebook = nbformat.reads(read_released_file(f"notebooks/{file.name}"), 4)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for old, new in UPGRADE_STEPS.get(int(file.name[:2]), {}).items():
        assert any(old in cell.source for cell in code_cells), old
        for cell in code_cells:
            cell.source = cell.source.replace(old, new)
    executed = NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    last_cell = [cell for cell in executed.cells if cell.cell_type == "code"][-1]
    assert last_cell.execution_count == len(code_cells)
