"""What the stored lessons must be. Running them is nbval's job."""

import ast
import itertools
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

import skinnb.teaching

ROOT = Path(__file__).parents[1]
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.fixture(params=LESSONS, ids=lambda file: file.stem)
def file(request):
    return request.param


def test_outputs_are_stored_small_clean_and_synthetic(file):
    notebook = nbformat.read(file, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert re.match(r"Data: \d+ synthetic", outputs[0].text)
    assert file.stat().st_size < 1_500_000 and "widgets" not in notebook.metadata
    assert notebook.metadata.skinnb.release == skinnb.__version__
    assert not any("NBVAL" in cell.source for cell in code)
    for output in outputs:
        assert output.output_type != "error" and output.get("name") != "stderr"
        assert output.get("text", "").count("\n") < 30
        for mime_type in {"image/png", "image/jpeg"} & set(output.get("data", {})):
            assert output.metadata[mime_type]["alt"]


def test_has_an_explorer_and_the_exercises_of_its_source(file):
    cells = nbformat.read(file, 4).cells
    explorers = [c for c in cells if re.match(r"(explorers|network)\.\w+\(", c.source)]
    assert explorers and all("image/png" in cell.outputs[-2].data for cell in explorers)
    expected = runpy.run_path(ROOT / "scripts" / "refresh_notebooks.py")["build_exercise_cells"](
        int(file.name[:2])
    )
    stored = [cell for cell in cells if "exercise" in cell.metadata.get("tags", [])]
    assert [cell.source for cell in stored] == [cell.source for cell in expected], (
        "run make notebooks"
    )
    assert len(stored) >= 3 * 3 + 1


def test_each_prediction_is_folded_and_each_table_has_a_caption(file):
    cells = nbformat.read(file, 4).cells
    for previous, cell in itertools.pairwise(cells):
        if cell.cell_type != "code" or "exercise" in cell.metadata.get("tags", []):
            continue
        if "**Predict" in previous.source or "predict" in cell.metadata.get("tags", []):
            assert cell.metadata.get("jupyter") == {"outputs_hidden": True}, cell.source
            assert cell.outputs[0].metadata == {"is_prompt": True}
        for output in cell.outputs:
            html = output.get("data", {}).get("text/html", "")
            assert not re.search(r"<caption[^>]*>(Source:|[^<]*; recorded)", html), cell.source


@pytest.mark.slow
def test_nbval_catches_a_broken_helper(tmp_path):
    """No assertion in the lesson sees this break. Only a stored output does."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'ipykernel_launcher' in sys.orig_argv:\n"
        "    from skinnb import preprocessing\n"
        "    preprocessing.hair_mask.__kwdefaults__['contrast'] = 40\n"
    )
    command = [
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        "-x",
        ROOT / "notebooks" / "01_preprocessing.ipynb",
    ]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)]),
        "SKINNB_DATA": str(tmp_path / "none"),
    }
    result = subprocess.run(
        [sys.executable, *command], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "Cell outputs differ" in result.stdout and "grey levels" in result.stdout


def test_imports_only_the_two_public_namespaces(file):
    code = "\n".join(c.source for c in nbformat.read(file, 4).cells if c.cell_type == "code")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            assert not [alias for alias in node.names if alias.name.startswith("skinnb.")]
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("skinnb"):
            assert node.module == "skinnb.teaching"
            assert {alias.name for alias in node.names} <= set(skinnb.teaching.__all__)
    for name in re.findall(r"\bsk\.(\w+)", code):
        assert name in skinnb.__all__
    # Other imports would load these modules too, and hide one that is not lazily exported.
    for package, name in re.findall(r"\bsk\.(models|replication|report)\.(\w+)", code):
        assert getattr(skinnb, package).__getattr__(name)


def test_asserts_nothing_of_a_recorded_result(file):
    cells = nbformat.read(file, 4).cells
    lines = [line for c in cells if c.cell_type == "code" for line in c.source.splitlines()]
    assert not [
        line for line in lines if re.search(r"recorded\w*\[(?!.rule)|assert .*recorded", line)
    ]
