import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skinnb.cli import arguments, main
from skinnb.cli.fitting import METHOD_NAMES
from skinnb.features import extract
from skinnb.models import extractors
from skinnb.models.registry import REGISTRY
from skinnb.segmentation import dice


def run_command(*words):
    return main([str(word) for word in words])


@pytest.fixture
def mixed(tmp_path, lesion):
    """Two good images with awkward names, among four bad ones."""
    directory = tmp_path / "images"
    directory.mkdir()
    for name in ("=1+1.png", "Léa v1.2.PNG"):
        Image.fromarray(lesion[0]).save(directory / name, compress_level=1)
    (directory / "cut.png").write_bytes((directory / "=1+1.png").read_bytes()[:5000])
    Image.new("RGB", (300, 200), "white").save(directory / "blank.jpg")
    Image.fromarray(lesion[0][:9, :9]).save(directory / "tiny.png")
    Image.new("1", (10_000, 10_000)).save(directory / "huge.png")
    return directory


def assert_each_bad_file_is_explained(errors):
    causes = {"cut": "truncated", "blank": "No lesion", "tiny": "too small", "huge": "megapixels"}
    for name, cause in causes.items():
        assert any(f"{name}." in line and cause in line for line in errors.splitlines())


def test_features_of_good_images_survive_bad_ones(mixed, tmp_path, lesion, capsys):
    assert (
        run_command("features", mixed, "--no-harmonise", "--out", tmp_path / "new" / "f.csv") == 1
    )
    assert_each_bad_file_is_explained(capsys.readouterr().err)
    table = pd.read_csv(tmp_path / "new" / "f.csv", index_col="image_id")
    assert list(table.index) == ["'=1+1", "Léa v1.2"]
    assert np.allclose(table.iloc[1], extract(lesion[0]))


def test_features_come_with_a_table_of_groups(study, tmp_path):
    images = shutil.copytree(study / "melanoma", tmp_path / "images")
    shutil.copy(images / "case25.png", images / "copy.png")
    (images / "metadata.csv").write_text("image_id,patient_id\ncase20,p1\ncase21,p1\ncase22,p2\n")
    assert run_command("features", images, "--out", tmp_path / "f.csv") == 0
    groups = pd.read_csv(tmp_path / "f_groups.csv", index_col="image_id")["group"]
    assert groups.index.tolist() == pd.read_csv(tmp_path / "f.csv")["image_id"].tolist()
    assert groups["case20"] == groups["case21"] and groups["case25"] == groups["copy"]
    assert groups.nunique() == 5


def test_the_parser_offers_the_registered_methods_and_masks():
    assert list(METHOD_NAMES) == list(REGISTRY)
    assert arguments.MASK_SOURCES == extractors.MASK_SOURCES


def test_masks_of_good_images_survive_bad_ones(mixed, tmp_path, lesion, capsys):
    assert run_command("segment", mixed, "--out", tmp_path / "masks", "--method", "paper") == 1
    assert_each_bad_file_is_explained(capsys.readouterr().err)
    assert sorted(file.name for file in (tmp_path / "masks").glob("[!.]*")) == [
        "=1+1.png",
        "Léa v1.2.png",
    ]
    mask = np.array(Image.open(tmp_path / "masks" / "=1+1.png"))
    assert set(mask.flat) == {0, 255} and dice(mask, lesion[1]) > 0.85


def test_mask_has_the_size_of_the_upright_image(tmp_path, lesion):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(lesion[0]).resize((3200, 2400)).save(tmp_path / "a.jpg", exif=exif)
    assert run_command("segment", tmp_path / "a.jpg", "--out", tmp_path / "masks") == 0
    mask = Image.open(tmp_path / "masks" / "a.png")
    assert mask.size == (2400, 3200)
    assert dice(np.array(mask.resize((576, 768))) > 127, np.rot90(lesion[1], -1)) > 0.85


def test_rerun_does_not_take_its_own_masks_for_images(tmp_path, lesion):
    Image.fromarray(lesion[0]).save(tmp_path / "a.jpg")
    for _ in range(2):
        assert run_command("segment", tmp_path, "--out", tmp_path / "out") == 0
    assert run_command("features", tmp_path, "--out", tmp_path / "f.csv") == 0


@pytest.mark.parametrize(
    ("command", "out"),
    [
        ("segment", "."),
        ("segment", "../link"),
        ("features", "case00.png"),
        ("features", "labels.csv"),
    ],
)
def test_inputs_are_never_overwritten(study, tmp_path, command, out, capsys):
    directory = shutil.copytree(study / "common_nevus", tmp_path / "images")
    (tmp_path / "link").symlink_to(directory)
    (directory / "labels.csv").write_text("image_id,label\ncase00,a\n")
    before = {file: file.read_bytes() for file in directory.iterdir()}
    assert run_command(command, directory, "--out", directory / out) == 1
    assert "another --out" in capsys.readouterr().err
    assert before == {file: file.read_bytes() for file in directory.iterdir()}


@pytest.mark.parametrize("paper", ["ph2", "isic2017"])
def test_wrong_directory_says_where_to_get_the_data(tmp_path, paper, capsys):
    assert run_command("replicate", paper, tmp_path, "--out", tmp_path / "out") == 1
    assert "skinnb fetch" in (errors := capsys.readouterr().err) or "https://" in errors


def test_check_reports_counts_and_fails_on_unreadable_files(study, mixed, capsys):
    assert run_command("check", study) == 0
    assert "atypical_nevus" in capsys.readouterr().out
    assert run_command("check", mixed) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("skinnb.cli", "numpy"),
        (
            "skinnb.evaluation.comparison, skinnb.replication.isic2017, skinnb.teaching.explorers",
            "tensorflow",
        ),
    ],
)
def test_imports_stay_light(modules, absent):
    code = f"import sys, {modules}; sys.exit({absent!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
