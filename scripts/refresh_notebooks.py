"""Rewrite each lesson's exercises from their source, run it on synthetic data, store its outputs.

Usage: python scripts/refresh_notebooks.py [NOTEBOOK ...]
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from skinnb import __version__
from skinnb.teaching.exercises import load_exercises, load_open_question
from skinnb.teaching.homework.assignment import EXERCISES_HEADING, QUESTION_PREFIX, is_exercise_cell
from skinnb.teaching.snapshot import WIDGET_MIME_TYPE

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    # `skinnb lab` compares this with the release of a student's copy.
    "skinnb": {"release": __version__},
}
# conftest.py keeps nbval from comparing this type of output.
PROMPT_MIME_TYPE = "text/markdown"
PREDICT_PROMPT = "Result (make your prediction, then click here or run the cell):"


class FirstOutputClient(NotebookClient):
    """Keeps each output as first shown, which is how nbval sees it."""

    def process_message(self, msg: dict, cell: nbformat.NotebookNode, cell_index: int):
        # With no live widget to point to, every viewer shows the explorer's snapshot.
        is_widget = WIDGET_MIME_TYPE in msg["content"].get("data", {})
        if not is_widget and msg["msg_type"] != "update_display_data":
            return super().process_message(msg, cell, cell_index)


def build_exercise_cells(lesson: int) -> list[nbformat.NotebookNode]:
    cells = []
    for exercise in load_exercises(lesson):
        solution = f"```python\n{exercise.solution}\n```\n\n{exercise.why}"
        cells += [
            new_markdown_cell(f"**{exercise.number} {exercise.kind}.** {exercise.prompt}"),
            new_code_cell(exercise.format_cell()),
            new_markdown_cell(f"<details><summary>Solution</summary>\n\n{solution}\n\n</details>"),
        ]
    cells.append(new_markdown_cell(f"{QUESTION_PREFIX} {load_open_question(lesson)}"))
    for cell in cells:
        cell.metadata.tags = ["exercise"]
    return cells


def fold_prediction(cell: nbformat.NotebookNode) -> None:
    """Collapse ``cell``'s outputs if it has the tag ``predict``. Running it expands them."""
    cell.metadata.pop("collapsed", None)
    cell.metadata.pop("jupyter", None)
    if "predict" in cell.metadata.get("tags", []):
        cell.metadata.update(collapsed=True, jupyter={"outputs_hidden": True})
        # JupyterLab shows the first line of collapsed outputs, which could be the answer.
        data = {PROMPT_MIME_TYPE: PREDICT_PROMPT}
        cell.outputs.insert(0, new_output("display_data", data, metadata={"is_prompt": True}))


def refresh_lesson(file: Path) -> None:
    notebook = nbformat.read(file, 4)
    cells = [cell for cell in notebook.cells if not is_exercise_cell(cell)]
    start = 1 + next(i for i, cell in enumerate(cells) if cell.source.startswith(EXERCISES_HEADING))
    notebook.cells = [*cells[:start], *build_exercise_cells(int(file.name[:2])), *cells[start:]]
    FirstOutputClient(
        notebook,
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": file.parent}},
    ).execute()

    notebook.metadata = METADATA
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        if cell.cell_type == "code":
            fold_prediction(cell)
    nbformat.write(notebook, file)


if __name__ == "__main__":
    # Real images must never reach a stored output.
    with tempfile.TemporaryDirectory() as empty_directory:
        os.environ["SKINNB_DATA"] = empty_directory
        for lesson in [Path(name) for name in sys.argv[1:]] or LESSONS:
            print(lesson.name, flush=True)
            refresh_lesson(lesson)
