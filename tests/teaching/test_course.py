from pathlib import Path

import pytest

from skinnb.data.dataset import ISIC_CLASSES, Case, Dataset
from skinnb.teaching import course, launch, make_output_path


@pytest.mark.parametrize(
    ("paper", "present", "expected"),
    [
        ("A", ["ph2", "isic2017"], "PH2"),
        ("A", ["isic2017"], "ISIC-2017"),
        ("B", ["ph2", "isic2017"], "ISIC-2017"),
        ("B", ["ph2"], "synthetic"),
        ("A", [], "synthetic"),
    ],
)
def test_start_prefers_real_data_and_prints_its_name(monkeypatch, capsys, paper, present, expected):
    def make_dataset(name):
        return Dataset(name, [Case(label, Path(label), label=label) for label in ISIC_CLASSES])

    monkeypatch.setattr(
        course, "find_ph2", lambda: make_dataset("PH2") if "ph2" in present else None
    )
    monkeypatch.setattr(
        course,
        "find_isic2017",
        lambda: make_dataset("ISIC-2017") if "isic2017" in present else None,
    )
    for generator in ("ph2_like", "isic_like"):
        monkeypatch.setattr(course.synthetic, generator, lambda: make_dataset("synthetic"))
    assert course.start(paper).dataset.name == expected
    assert capsys.readouterr().out.startswith(f"Data: 3 {expected} images")


def test_copying_the_course_keeps_a_students_edits(tmp_path):
    lessons = launch.prepare_course_directory(tmp_path) / "notebooks"
    (lessons / "03_moments.ipynb").write_text("my work")
    (lessons / "05_drlbp.ipynb").unlink()
    launch.prepare_course_directory(tmp_path)
    assert (lessons / "03_moments.ipynb").read_text() == "my work"
    assert "DRLBP" in (lessons / "05_drlbp.ipynb").read_text("utf-8")


@pytest.mark.parametrize(("working_directory", "expected"), [("notebooks", "../out"), (".", "out")])
def test_an_output_path_is_unused_and_earlier_results_are_kept(
    tmp_path, monkeypatch, working_directory, expected
):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / working_directory)
    for run in ("first", "second", "third"):
        path = make_output_path("lesson-11/model")
        assert path == Path(expected, "lesson-11/model")
        path.mkdir(parents=True)
        (path / "card.txt").write_text(run)
    cards = {card.parent.name: card.read_text() for card in tmp_path.glob("out/*/*/card.txt")}
    assert cards == {"model-1": "first", "model-2": "second", "model": "third"}
