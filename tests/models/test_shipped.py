"""The shipped models on synthetic lesions and on images of other things."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image, ImageDraw
from skimage import data

from skinnb.cli import main
from skinnb.data.images import read_image
from skinnb.data.synthetic import render, sample
from skinnb.errors import InputError
from skinnb.models import learned_segmenter, model_files, prediction
from skinnb.models.decision import DecisionThreshold
from skinnb.models.model import load_model
from skinnb.models.sources import CLASSES
from skinnb.replication import beyond, ledger
from skinnb.segmentation import dice

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "stored"


def draw_screenshot():
    page = Image.new("RGB", (800, 600), "white")
    pen = ImageDraw.Draw(page)
    pen.rectangle((0, 0, 800, 50), "navy")
    for line in range(16):
        pen.text(
            (30, 70 + 32 * line), f"{line}. Minutes of the meeting " * 2, "black", font_size=22
        )
    return np.array(page)


OTHER_IMAGES = {
    "portrait": data.astronaut,
    "cat": data.chelsea,
    "coffee": data.coffee,
    "screenshot": draw_screenshot,
    "white": lambda: np.full((300, 400, 3), 255, np.uint8),
    "black": lambda: np.zeros((300, 400, 3), np.uint8),
    "skin colour": lambda: np.full((300, 400, 3), (220, 175, 160), np.uint8),
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8),
}


@pytest.mark.parametrize("name", OTHER_IMAGES)
def test_other_images_are_flagged_and_not_scored(name):
    score = prediction.predict(OTHER_IMAGES[name]())
    assert score.unfamiliar and np.isnan([*score.probabilities.values()]).all()


def test_a_threshold_for_melanoma_alone_is_not_evaluated_as_one_for_any_cancer():
    shipped = load_model(model_files.SHIPPED)
    assert beyond.get_cancer_threshold(shipped) == shipped.threshold.value
    for threshold in (DecisionThreshold(("melanoma",), 0.1), None):
        assert beyond.get_cancer_threshold(replace(shipped, threshold=threshold)) is None


def test_an_unfamiliar_image_has_no_saliency():
    assert np.isnan([*prediction.explain(OTHER_IMAGES["noise"]())[1].values()]).all()


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Version 0.2.0's two networks, and a classifier that it trained on six synthetic lesions."""
    folder = tmp_path_factory.mktemp("home") / "model"
    folder.mkdir()
    for home, name in (
        (STORED, "classifier"),
        (STORED, "tuned"),
        (model_files.SHIPPED, "segmenter"),
    ):
        shutil.copy(home / f"{name}.safetensors", folder)
    return folder


def test_a_released_model_directory_gives_the_probabilities_that_it_gave(
    released, tmp_path, monkeypatch
):
    image = render(sample("melanoma", 6), size=(192, 256))[0]
    expected = json.loads((STORED / "networks.json").read_text())["predict"]
    load_model(released).save(tmp_path)
    for folder in (str(released), tmp_path):
        score = prediction.predict(image, model=folder)
        assert score.row()[:-3] == pytest.approx(expected, abs=2e-3) and not score.in_training
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(released.parent))
    assert load_model("~/model") is load_model(released)


def test_turns_and_mirrors_change_no_probability_and_carry_the_saliency_along(lesion):
    image = np.roll(lesion[0], 90, axis=1)[::2, ::2]
    score, maps = prediction.explain(image)
    assert tuple(score.probabilities) == CLASSES
    for change in (np.rot90, np.fliplr):
        changed, turned = prediction.explain(change(image))
        assert changed.row() == pytest.approx(score.row(), abs=1e-6)
        assert turned["melanoma"] == pytest.approx(change(maps["melanoma"]), abs=1e-9)


def test_segmenter_finds_the_lesion_at_any_size_and_turn(lesion):
    image, truth = lesion
    for change in (np.asarray, np.rot90, lambda a: a[::3, ::3]):
        assert dice(learned_segmenter.segment(change(image)), change(truth)) > 0.85
    with pytest.raises(InputError, match="one colour"):
        learned_segmenter.segment(OTHER_IMAGES["white"]())


def test_saliency_lies_on_the_lesion_and_explains_the_same_prediction(lesion):
    image, truth = (np.roll(a, (-90, 130), axis=(0, 1)) for a in lesion)
    score, saliency = prediction.explain(image)
    assert score.row() == pytest.approx(prediction.predict(image).row(), abs=1e-5)
    # The network pools over whole views, so it also responds to the skin around the lesion.
    for heat in map(np.abs, saliency.values()):
        assert heat[truth].mean() > max(heat[~truth].mean(), heat[np.flip(truth)].mean())


@pytest.mark.parametrize("is_released", [False, True])
def test_saliency_sums_to_the_derivative_away_from_the_average_lesion(
    is_released, released, monkeypatch
):
    model = load_model(released if is_released else model_files.SHIPPED)
    image, head = render(sample("melanoma", 6), size=(192, 256))[0], model.estimator
    here = model.definition.extractors[0].extract(image)
    totals = [heat.sum() for heat in model.explain(image)[1].values()]
    if is_released:
        norm = np.linalg.norm(head._standardise(here))
        monkeypatch.setattr("skinnb.models.kernel_ridge.normalise_rows", lambda rows: rows / norm)
    ahead, behind = np.log(head.predict_proba(here + np.outer([1e-4, -1e-4], here - head.mean_)))
    assert totals == pytest.approx((ahead - behind) / 2e-4, abs=0.02)
    assert np.abs(totals).max() > 0.1


def test_command_writes_what_python_gives_and_survives_bad_files(tmp_path, lesion, capsys):
    (folder := tmp_path / "images").mkdir()
    Image.fromarray(lesion[0]).save(folder / "=mole.jpg")
    Image.fromarray(draw_screenshot()).save(folder / "screen.png")
    (folder / "cut.jpg").write_bytes(b"\xff\xd8")
    for _ in range(2):
        assert main(["predict", str(folder), "--out", str(tmp_path / "p.csv")]) == 1
    output, table = capsys.readouterr(), pd.read_csv(tmp_path / "p.csv")
    assert (
        "cut.jpg" in output.err and "not a diagnosis" in output.out and "not scored" in output.out
    )
    assert list(table)[:6] == ["image_id", *CLASSES] and "95%" in output.out
    assert table["image_id"].tolist() == ["'=mole", "screen"]
    assert table["unfamiliar"].tolist() == [0, 1]
    assert table.iloc[0, 1:6].sum() == pytest.approx(1)
    assert table.iloc[1, 1:6].isna().all()
    expected = prediction.predict(read_image(folder / "=mole.jpg")).row()
    assert table.iloc[0, 1:-1].tolist() == pytest.approx(expected[:-1])
    assert table["reason"].fillna("").tolist() == ["", "out of distribution"]


def test_a_table_of_labels_is_never_replaced(tmp_path, lesion, capsys):
    Image.fromarray(lesion[0]).save(tmp_path / "a.jpg")
    labels = "image_id,melanoma,nevus,seborrheic_keratosis\na,1,0,0\n"
    (tmp_path / "truth.csv").write_text(labels)
    assert main(["predict", str(tmp_path), "--out", str(tmp_path / "truth.csv")]) == 1
    assert "another --out" in capsys.readouterr().err
    assert (tmp_path / "truth.csv").read_text() == labels


@pytest.mark.parametrize("command", ["segment", "predict"])
def test_a_missing_model_is_one_error_and_not_one_an_image(study, tmp_path, command, capsys):
    assert main([command, str(study), "--out", str(tmp_path / "o"), "--model", str(tmp_path)]) == 1
    assert capsys.readouterr().err.count("is not a model") == 1


@pytest.mark.parametrize("name", [model_files.CLASSIFIER, model_files.SEGMENTER])
def test_zeroed_bytes_in_the_weights_are_an_error(name, tmp_path):
    directory = shutil.copytree(model_files.SHIPPED, tmp_path / "model")
    with (directory / name).open("r+b") as file:
        file.seek(2_000_000)
        file.write(bytes(4096))
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load_model(directory)


def test_a_later_format_is_refused(tmp_path):
    file = tmp_path / model_files.CLASSIFIER
    safetensors.numpy.save_file({"a": np.ones(1)}, file, {"format_version": "99"})
    with pytest.raises(InputError, match="Upgrade"):
        load_model(tmp_path)


def test_shipped_weights_are_small_and_are_those_that_were_scored():
    assert sum(file.stat().st_size for file in model_files.SHIPPED.iterdir()) <= 60e6
    assert beyond.compute_weights_fingerprint() == ledger.recorded("beyond")["options"]["weights"]
    assert "CC BY-NC" in (model_files.SHIPPED / "card.txt").read_text("utf-8")
