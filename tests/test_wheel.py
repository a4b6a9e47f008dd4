"""The built wheel, installed and run away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from PIL import Image

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folder that the wheel is installed in. Its dependencies are this environment's."""
    dist, site = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("site")
    python = [sys.executable, "-m"]
    subprocess.run([*python, "hatchling", "build", "-t", "wheel", "-d", dist], cwd=ROOT, check=True)
    install = ["pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site]
    subprocess.run([*python, *install, *dist.glob("*.whl")], check=True)
    return site


@pytest.fixture
def run(site, tmp_path):
    def run(*command, cwd=tmp_path):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    imported = run(sys.executable, "-c", "import skinnb; print(skinnb.__file__)")
    assert Path(imported).is_relative_to(site)
    return run


@pytest.fixture
def copy_course(run, tmp_path):
    code = "from skinnb.teaching import launch; print(launch.prepare_course_directory())"
    return lambda cwd=tmp_path: Path(run(sys.executable, "-c", code, cwd=cwd))


@pytest.mark.parametrize(
    ("source", "installed"),
    [
        ("notebooks/*.ipynb", "skinnb/course"),
        ("skinnb/**/*.py", "."),
        ("skinnb/*.pyi", "."),
        ("skinnb/teaching/exercises/*.toml", "."),
        ("skinnb/**/*.html", "."),
        ("skinnb/report/*.mplstyle", "."),
        ("skinnb/replication/results/*.json", "."),
        ("skinnb/models/weights/*", "."),
        ("skinnb/models/graphs/*.onnx", "."),
    ],
)
def test_the_wheel_holds(site, source, installed):
    expected = {file.relative_to(ROOT) for file in ROOT.glob(source)}
    found = {file.relative_to(site / installed) for file in (site / installed).glob(source)}
    assert expected and found == expected


def test_the_wheel_holds_no_images_from_the_data_folder_and_no_checkpoints(site):
    assert [file.name for file in (site / "skinnb/course/data").iterdir()] == ["README.md"]
    assert not list(site.rglob(".ipynb_checkpoints"))


def test_the_copy_keeps_edits_and_regains_what_was_deleted(copy_course, tmp_path):
    course = copy_course()
    assert course == tmp_path / "skinnb-course"
    edited, deleted = course / "notebooks/03_moments.ipynb", course / "notebooks/04_dwt_garch.ipynb"
    edited.write_text("my work")
    for start in (tmp_path, course, course / "notebooks"):
        deleted.unlink()
        assert copy_course(start) == course
        assert edited.read_text() == "my work"
        assert deleted.read_bytes() == (ROOT / "notebooks" / deleted.name).read_bytes()


def test_the_lessons_links_work_in_the_copy(copy_course):
    lessons = copy_course() / "notebooks"
    links = {
        link
        for file in lessons.glob("*.ipynb")
        for cell in nbformat.read(file, 4).cells
        if cell.cell_type == "markdown"
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", cell.source)
    }
    assert any(link.startswith("../docs/") for link in links)
    assert not {link for link in links if not (lessons / link).is_file()}


def test_segment_and_features_run(run, site, lesion, tmp_path):
    image, truth = lesion
    Image.fromarray(image).save(tmp_path / "mole.png")
    skinnb = site / "bin" / "skinnb"

    run(skinnb, "segment", "mole.png", "--out", "masks")
    with Image.open(tmp_path / "masks" / "mole.png") as mask:
        assert mask.size == truth.shape[::-1] and mask.getextrema() == (0, 255)

    run(skinnb, "features", "mole.png", "--out", "features.csv")
    table = pd.read_csv(tmp_path / "features.csv", index_col="image_id")
    assert list(table.index) == ["mole"] and table.size and table.notna().all(axis=None)
