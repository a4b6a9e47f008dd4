"""Models and results that releases 0.3.0 and 0.4.0 stored, made from synthetic images."""

import json
import shutil
from pathlib import Path

import pytest

import skinnb as sk
from skinnb.evaluation import results
from skinnb.models.model_files import SHIPPED
from skinnb.replication import ledger

STORED = Path(__file__).parents[1] / "stored" / "0.3.0"
PREDICTIONS = json.loads((STORED / "predictions.json").read_text())


@pytest.fixture(scope="module")
def image():
    return sk.synthetic.render(sk.synthetic.sample("atypical_nevus", 77), size=(288, 384))[0]


@pytest.mark.parametrize("method", ["paper_a", pytest.param("modern", marks=pytest.mark.slow)])
def test_a_model_gives_the_probabilities_that_it_gave(method, image, tmp_path):
    directory = shutil.copytree(STORED / method, tmp_path / "stored")
    if method == "modern":  # Its copy of the segmenter is the shipped file.
        shutil.copy(SHIPPED / "segmenter.safetensors", directory)
    stored = sk.load_model(directory)
    stored.save(tmp_path / "saved again")
    for model in (stored, sk.load_model(tmp_path / "saved again")):
        assert (model.method, model.card) == (method, (directory / "card.txt").read_text("utf-8"))
        assert model.predict(image).row()[:-2] == pytest.approx(PREDICTIONS[method], abs=2e-3)


@pytest.mark.slow
def test_the_model_that_was_shipped_gives_the_probabilities_that_it_gave(
    image, read_released_file, tmp_path
):
    for name in ("fitted.safetensors", "segmenter.safetensors"):
        (tmp_path / name).write_bytes(read_released_file(f"skinnb/beyond/weights/{name}", None))
    row = sk.predict(image, model=tmp_path).row()
    assert row[:-2] == pytest.approx(PREDICTIONS["shipped"], abs=2e-3, nan_ok=True)


def test_a_stacked_and_recalibrated_model_gives_the_probabilities_that_it_gave():
    directory = STORED.with_name("0.4.0")
    image = sk.synthetic.render(sk.synthetic.sample("atypical_nevus", 77))[0]
    score = sk.predict(image, model=directory / "stacked", metadata={"age": 50, "site": "arm"})
    expected = json.loads((directory / "predictions.json").read_text())["stacked"]
    assert score.row() == pytest.approx(expected, abs=2e-3)


def assert_contains(actual, expected, path=()):
    """Assert that every value of ``expected`` is in ``actual`` at the same path."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"format_version"}:
            assert_contains(actual.get(key), expected[key], (*path, key))
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, (*path, index))
    else:
        assert actual == expected, path


@pytest.mark.parametrize("name", ["evaluate", "score", "masks", "ph2", "isic2017", "beyond"])
def test_a_results_file_opens_whole(name, read_released_file, tmp_path):
    if (file := STORED / f"results-{name}.json").exists():
        text = file.read_text("utf-8")
    else:
        text = read_released_file(f"skinnb/replication/results/{name}.json")
    (tmp_path / "stored.json").write_text(text, "utf-8")
    loaded = ledger.load(tmp_path / "stored.json")
    assert loaded["data"]["images"] == json.loads(text)["data"]["images"]
    results.save_results(loaded, tmp_path / "saved again.json")
    assert_contains(json.loads((tmp_path / "saved again.json").read_text()), json.loads(text))


@pytest.mark.parametrize("name", ["evaluate", "claims"])
def test_a_results_file_of_0_4_0_opens_whole(name, tmp_path):
    file = STORED.with_name("0.4.0") / f"results-{name}.json"
    results.save_results(ledger.load(file), tmp_path / "saved again.json")
    saved = json.loads((tmp_path / "saved again.json").read_text("utf-8"))
    assert_contains(saved, json.loads(file.read_text("utf-8")))
