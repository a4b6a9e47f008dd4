"""No command loses a file, and each ends with a message where it cannot go on."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skinnb._runtime import outputs
from skinnb.cli import main
from skinnb.errors import InputError
from skinnb.models.extractors import FeatureBlock

OTSU = ("--method", "otsu")


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


def read_files(directory):
    return {
        file: file.read_bytes()
        for file in directory.rglob("*")
        if file.is_file() and not file.name.startswith(".")
    }


@pytest.fixture
def images(study, tmp_path):
    (directory := tmp_path / "images").mkdir()
    for name, source in {"a": "case00", "b": "case01"}.items():
        shutil.copy(study / "common_nevus" / f"{source}.png", directory / f"{name}.png")
    return directory


def test_a_drawn_or_corrected_mask_is_kept_and_our_own_is_replaced(images, tmp_path, capsys):
    masks = tmp_path / "masks"
    assert run_command("segment", images, "--out", masks, *OTSU) == 0
    first = read_files(masks)
    assert run_command("segment", images, "--out", masks, "--method", "paper") == 0
    assert read_files(masks).keys() == first.keys() and read_files(masks) != first

    with Image.open(masks / "b.png") as mask:
        corrected = mask.copy()
    corrected.putpixel((0, 0), 255)
    corrected.save(masks / "b.png")
    before = read_files(masks)
    assert run_command("segment", images, "--out", masks, *OTSU) == 1
    assert "b.png was not written by" in capsys.readouterr().err and read_files(masks) == before


def test_the_old_mask_of_an_image_that_now_fails_is_deleted(images, tmp_path):
    assert run_command("segment", images, "--out", tmp_path / "masks", *OTSU) == 0
    (images / "a.png").write_bytes(b"cut")
    assert run_command("segment", images, "--out", tmp_path / "masks", *OTSU) == 1
    assert list(read_files(tmp_path / "masks")) == [tmp_path / "masks" / "b.png"]
    (images / "b.png").write_bytes(b"cut")
    assert run_command("segment", images, "--out", tmp_path / "masks", *OTSU) == 1
    assert (tmp_path / "masks" / "b.png").exists(), "a run in which all fail changes nothing"


@pytest.mark.parametrize("name", ["scores.csv", "report.html", "results.json"])
def test_an_unrelated_file_stops_a_study_before_it_starts(study, tmp_path, name, capsys):
    (tmp_path / name).write_text("mine")
    assert run_command("evaluate", study, "--out", tmp_path, "--folds", 3, "--no-cnn") == 1
    output = capsys.readouterr()
    assert f"{name} was not written by" in output.err and "Features" not in output.err
    assert "melanoma 6" in output.out and read_files(tmp_path) == {tmp_path / name: b"mine"}


def test_a_table_is_replaced_only_by_its_own_command_and_only_unchanged(images, tmp_path):
    table = tmp_path / "out" / "f.csv"
    assert run_command("features", images, "--out", table) == 0
    assert run_command("features", images, "--out", table, "--levels", 1) == 0
    before = table.read_text()
    assert "garch_L3" not in before
    assert run_command("predict", images, "--out", table) == 1 and table.read_text() == before
    table.write_text(before + "my note\n")
    assert run_command("features", images, "--out", table) == 1 and "my note" in table.read_text()


def publish_text(directory, text, names=("a.txt", "b.txt", "parts/c.txt")):
    with outputs.Outputs("test", directory, names, subdirectories=["parts"]).stage() as staging:
        (staging / "parts").mkdir()
        for name in names:
            (staging / name).write_text(text)


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    staged = outputs.Outputs("features", tmp_path, ["f.csv"]).stage()
    with pytest.raises(InputError, match="f.csv"), staged as staging:
        (staging / "f.csv").write_text("generated")
        (tmp_path / "f.csv").write_text("mine")
    assert read_files(tmp_path) == {tmp_path / "f.csv": b"mine"}


def test_obsolete_outputs_are_deleted_and_the_users_files_are_not(tmp_path):
    publish_text(tmp_path, "old")
    (tmp_path / "parts/mine.txt").write_text("mine")
    shutil.copy(tmp_path / "parts/c.txt", tmp_path / "parts/renamed.txt")
    publish_text(tmp_path, "new", names=("a.txt", "b.txt"))
    contents = {path.name: content for path, content in read_files(tmp_path).items()}
    assert contents == {
        "a.txt": b"new",
        "b.txt": b"new",
        "mine.txt": b"mine",
        "renamed.txt": b"old",
    }


@pytest.mark.parametrize("rename_count", range(6))
def test_an_interrupted_publication_restores_the_earlier_files(tmp_path, monkeypatch, rename_count):
    publish_text(tmp_path, "old")
    before, rename, calls = read_files(tmp_path), Path.rename, []

    def rename_and_interrupt(source, target):
        rename(source, target)
        calls.append(source)
        if len(calls) == rename_count + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        publish_text(tmp_path, "new")
    assert read_files(tmp_path) == before


def test_concurrent_runs_leave_the_files_of_one(tmp_path):
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(partial(publish_text, tmp_path), map(str, range(40))))
    contents = list(read_files(tmp_path).values())
    assert len(contents) == 3 and len(set(contents)) == 1


def test_a_run_in_which_every_image_fails_keeps_the_old_table(images, tmp_path, capsys):
    assert run_command("features", images, "--out", tmp_path / "f.csv") == 0
    before = (tmp_path / "f.csv").read_bytes()
    assert run_command("features", images, "--out", tmp_path / "f.csv", "--masks", "reference") == 1
    assert capsys.readouterr().err.count("has no mask") == 2
    assert (tmp_path / "f.csv").read_bytes() == before


def test_the_longest_file_names(images, tmp_path):
    (images / "a.png").rename(images / f"{'n' * 251}.png")
    assert run_command("segment", images, "--out", tmp_path / "masks", *OTSU) == 0
    assert run_command("features", images, "--out", tmp_path / f"{'t' * 251}.csv") == 0
    assert len(read_files(tmp_path / "masks")) == 2


def test_an_image_that_exhausts_memory_costs_only_itself(images, tmp_path, monkeypatch, capsys):
    def allocate(_, case):
        return np.ones(2**55 if case.image_id == "a" else 807)

    monkeypatch.setattr(FeatureBlock, "extract_case", allocate)
    assert run_command("features", images, "--out", tmp_path / "f.csv") == 1
    assert "a.png does not fit in memory" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "f.csv")["image_id"].tolist() == ["b"]


def test_an_unwritable_directory_is_named_before_the_work(images, tmp_path, monkeypatch, capsys):
    def refuse(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(outputs.tempfile, "TemporaryFile", refuse)
    assert run_command("segment", images, "--out", tmp_path / "masks") == 1
    assert capsys.readouterr().err.startswith(f"skinnb: Cannot write to {tmp_path / 'masks'}")


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_ends_cleanly_while_threads_are_in_native_code(study, tmp_path, empty_cache):
    command = [sys.executable, "-m", "skinnb", "features", study, "--out", tmp_path / "f.csv"]
    process = subprocess.Popen(
        [*command, "--channels", "rgb"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not any(empty_cache.rglob("[!.]*.safetensors")):
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1].decode()
    assert process.returncode == 130 and "terminate called" not in errors
    assert "Traceback" not in errors and list(tmp_path.iterdir()) == [empty_cache]


@pytest.mark.slow
def test_class_names_reach_a_redirected_windows_console(images):
    for file, label in zip(sorted(images.iterdir()), ("黑色素瘤", "痣"), strict=True):
        (images / label).mkdir()
        file.rename(images / label / file.name)
    command = [sys.executable, "-m", "skinnb", "check", images]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert done.returncode == 0 and "黑色素瘤 1" in done.stdout.decode()


def test_a_message_names_the_flag(study, tmp_path, capsys):
    assert run_command("evaluate", study, "--out", tmp_path) == 1
    assert "--folds" in capsys.readouterr().err
