"""The programs and commands in the docs of release 0.3.0 still run, here on synthetic images."""

import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import skinnb as sk
from skinnb.cli import main

pytestmark = pytest.mark.slow

# Other tests run these, which need a server, a publisher's data set or minutes of training.
SKIPPED_COMMANDS = re.compile(r"skinnb (lab|fetch isic|train|replicate|mark)|--scheduler|vgg|HAM")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A directory with the files that the docs name."""
    root, rows = tmp_path_factory.mktemp("inputs"), []
    (root / "true-masks").mkdir()
    for seed in range(20):
        label, image_id = ("melanoma", "common_nevus")[seed % 2], f"case{seed:02}"
        image, mask = sk.synthetic.render(sk.synthetic.sample(label, seed), size=(192, 256))
        (directory := root / "images" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / f"{image_id}.png")
        Image.fromarray(mask).save(directory / f"{image_id}_mask.png")
        Image.fromarray(mask).save(root / "true-masks" / f"{image_id}.png")
        rows.append((image_id, label))
    labels = pd.DataFrame(rows, columns=["image_id", "diagnosis"])
    labels.to_excel(root / "labels.xlsx", index=False)
    for name in ("labels.csv", "truth.csv"):
        labels.to_csv(root / name, index=False)
    for seed, name in enumerate(("mine.csv", "theirs.csv")):
        scores = labels[["image_id"]].assign(melanoma=np.random.default_rng(seed).random(20))
        scores.to_csv(root / name, index=False)
    for name in ("my-masks", "their-masks"):
        shutil.copytree(root / "true-masks", root / name)
    shutil.copytree(root / "images", root / "my-images")
    (root / "new-images").mkdir()
    for seed, (image_id, label) in enumerate(rows, start=100):
        image = sk.synthetic.render(sk.synthetic.sample(label, seed), size=(192, 256))[0]
        Image.fromarray(image).save(root / "new-images" / f"{image_id}.png")
    for name in ("new.jpg", "mole.jpg"):
        Image.fromarray(image).save(root / name)
    return root


@pytest.fixture
def working_directory(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    return tmp_path / "work"


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_python_of_the_study_page(read_released_file, working_directory):
    (program,) = find_code_blocks(read_released_file("docs/study.md"), "python")
    exec(program, names := {})
    assert sum(names["answer"].probabilities.values()) == pytest.approx(1)
    assert (working_directory / "out/study/report.html").is_file()
    assert names["study"].results()["methods"]["modern"]["auc"].value > 0.5


def test_the_python_of_the_methods_page(read_released_file, working_directory, monkeypatch):
    monkeypatch.setattr(sk, "open_ph2", lambda _: sk.open_dataset("images"))
    exec("\n".join(find_code_blocks(read_released_file("docs/methods.md"), "python")), names := {})
    assert len(set(names["held_out"].groups)) == 20
    assert names["saliency"]["melanoma"].shape == names["mask"].shape


@pytest.mark.parametrize("page", ["docs/study.md", "docs/commands.md"])
def test_the_commands(read_released_file, working_directory, page):
    lines = "".join(find_code_blocks(read_released_file(page), "sh")).splitlines()
    commands = [
        line for line in lines if line.startswith("skinnb ") and not SKIPPED_COMMANDS.search(line)
    ]
    assert len(commands) >= 5
    for command in commands:
        arguments = shlex.split(command, comments=True)[1:]
        # The pages show alternatives that write to one path.
        if arguments[0] in ("fit", "score", "evaluate"):
            shutil.rmtree(arguments[arguments.index("--out") + 1], ignore_errors=True)
        if "--model" in arguments and not (working_directory / "my-model").exists():
            continue
        assert main(arguments) == 0, command
