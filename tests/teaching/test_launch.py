from subprocess import Popen

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from skinnb.teaching import launch


def write_notebook(file, source, release=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"skinnb": {"release": release}} if release else {}
    nbformat.write(new_notebook(cells=[new_code_cell(source)], metadata=metadata), file)
    return file


@pytest.fixture
def released_lesson(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "_COURSE_DIRECTORY", tmp_path / "package")
    return write_notebook(tmp_path / "package/notebooks/03_moments.ipynb", "new", "0.10.0")


@pytest.mark.parametrize("release", [None, "0.9.0"])
def test_a_newer_lesson_is_put_beside_an_old_one_once(released_lesson, tmp_path, release):
    existing = write_notebook(tmp_path / "notebooks" / released_lesson.name, "my answer", release)
    original_bytes, new_copy = existing.read_bytes(), existing.with_name("03_moments-0.10.0.ipynb")
    assert launch.add_newer_lessons(tmp_path) == [(existing, new_copy)]
    assert new_copy.read_bytes() == released_lesson.read_bytes()

    new_copy.rename(new_copy.with_name("second try.ipynb"))
    assert launch.add_newer_lessons(tmp_path) == [] and not new_copy.exists()

    write_notebook(released_lesson, "newer", "0.11.0")
    taken = write_notebook(existing.with_name("03_moments-0.11.0.ipynb"), "also mine")
    assert launch.add_newer_lessons(tmp_path) == [(existing, taken)]
    assert existing.read_bytes() == original_bytes and "also mine" in taken.read_text()


@pytest.mark.parametrize("release", ["0.10.0", "1.0.0"])
def test_an_edited_lesson_that_is_not_old_gets_no_copy(released_lesson, tmp_path, release):
    existing = write_notebook(tmp_path / "notebooks" / released_lesson.name, "my answer", release)
    assert launch.add_newer_lessons(tmp_path) == []
    assert list(existing.parent.iterdir()) == [existing]


@pytest.mark.slow
def test_warm_up_caches_the_synthetic_images(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("SKINNB_DATA", str(tmp_path / "no-data"))
    processes = []
    monkeypatch.setattr(
        launch.subprocess, "Popen", lambda *a, **k: processes.append(Popen(*a, **k)) or processes[0]
    )
    with launch._warm_up_cache():
        assert processes[0].wait(300) == 0
    assert len([*empty_cache.rglob("synthetic_*_mask.png")]) == 100
