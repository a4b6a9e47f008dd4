"""``fit``, saving and loading, for every built-in method, on synthetic images."""

import errno
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import skinnb as sk
from skinnb.cli import main
from skinnb.models import model_files, perceptual_hash
from skinnb.models.fine_tuned_vgg import FineTunedVGG16, Pixels
from skinnb.models.registry import REGISTRY

METHOD_NAMES = [
    name if name.startswith("paper_a") else pytest.param(name, marks=pytest.mark.slow)
    for name in REGISTRY
]


@pytest.fixture(scope="module", autouse=True)
def small_vgg():
    network = FineTunedVGG16(sk.Recipe(frozen_blocks=5, dense_widths=(8,)), epochs=1, size=(32, 32))
    entry = REGISTRY["vgg"]._replace(method=sk.Method(Pixels((32, 32)), network))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(REGISTRY, "vgg", entry)
        yield


def render_lesion(seed=77, label="atypical_nevus"):
    return sk.synthetic.render(sk.synthetic.sample(label, seed), size=(288, 384))


@pytest.fixture(scope="module")
def dataset(study, tmp_path_factory):
    """The study's images for training, and a larger new image of each class as the test split."""
    training, directory, test = sk.open_dataset(study), tmp_path_factory.mktemp("test"), []
    for seed, label in enumerate(sorted(set(training.labels.tolist())), start=100):
        image, mask = sk.synthetic.render(sk.synthetic.sample(label, seed), size=(360, 480))
        paths = directory / f"{seed}.png", directory / f"{seed}_mask.png"
        Image.fromarray(image).save(paths[0])
        Image.fromarray(mask).save(paths[1])
        test.append(sk.Case(f"new{seed}", *paths, label=label, split="test"))
    return replace(training, cases=[*(replace(case, split="training") for case in training), *test])


@pytest.fixture(scope="module", params=METHOD_NAMES)
def model(request, dataset):
    return sk.fit(dataset, request.param)


@pytest.fixture(scope="module")
def model_directory(model, tmp_path_factory):
    model.save(directory := tmp_path_factory.mktemp("model"))
    return directory


def test_compare_scores_what_fit_saves(model, model_directory, dataset):
    study = sk.compare(dataset, methods=[model.method], folds=2)
    saved = sk.load_model(model_directory)
    scores = [saved.predict(sk.read_image(case.path)) for case in dataset.split("test")]
    is_scored = [not score.unfamiliar for score in scores]
    probabilities = np.array([list(score.probabilities.values()) for score in scores])
    expected = study.predictions[model.method].scores[0]
    assert sum(is_scored) >= 2
    np.testing.assert_allclose(probabilities[is_scored], expected[is_scored], atol=1e-4)


def test_a_saved_model_predicts_the_same_and_knows_its_training_images(
    model, model_directory, study, tmp_path
):
    (images := tmp_path / "images").mkdir()
    Image.fromarray(render_lesion()[0]).save(images / "new.png")
    training_image = Image.open(study / "melanoma" / "case20.png")
    training_image.resize((300, 225)).rotate(180).save(images / "old.jpg")
    command = ["predict", images, "--out", tmp_path / "p.csv", "--model", model_directory]
    assert main(list(map(str, command))) == 0
    table, expected = (
        pd.read_csv(tmp_path / "p.csv", index_col=0),
        model.predict(render_lesion()[0]),
    )
    assert list(table) == [
        *model.classes,
        "unfamiliar",
        "novelty",
        "in_training",
        "decision",
        "reason",
    ]
    assert table.loc["new"].tolist()[:-1] == pytest.approx(
        expected.row()[:-1], abs=1e-5, nan_ok=True
    )
    assert table.iloc[0, :3].sum() == pytest.approx(1) and table["in_training"].tolist() == [0, 1]
    assert "melanoma 6" in (model_directory / "card.txt").read_text()
    assert sk.load_model(model_directory).options == model.options
    with pytest.raises(sk.InputError, match="is kept"):
        model.save(model_directory)


def test_saliency_where_the_method_has_one(model):
    image, mask = render_lesion()
    if model.method not in ("modern", "vgg"):
        with pytest.raises(sk.InputError, match="no saliency"):
            model.explain(image)
        return
    score, maps = model.explain(image)
    assert score == model.predict(image) and maps["melanoma"].shape == mask.shape
    if model.method == "modern":
        assert abs(maps["melanoma"])[mask].mean() > 3 * abs(maps["melanoma"])[~mask].mean()


def test_noise_is_out_of_distribution(model, rng):
    score = model.predict(rng.integers(256, size=(96, 128, 3), dtype=np.uint8))
    assert score.unfamiliar and np.isnan(score.probabilities["melanoma"])


@pytest.mark.slow
def test_a_model_loads_in_a_new_process(study, tmp_path):
    model = sk.fit(sk.open_dataset(study), "paper_a")
    model.save(tmp_path)
    file = study / "melanoma" / "case20.png"
    code = "import sys, skinnb as sk; score = sk.predict(sk.read_image(sys.argv[1]), model='.')"
    code += "; print(score.row()[:5])"
    output = subprocess.check_output([sys.executable, "-P", "-c", code, file], cwd=tmp_path)
    assert json.loads(output) == pytest.approx(model.predict(sk.read_image(file)).row()[:5])


def test_paper_a_ranks_as_its_pipeline_does(study):
    data, options = sk.open_dataset(study), sk.FeatureOptions(wavelet="haar", levels=2, detail=200)
    data = data.subset(data.labels != "atypical_nevus")
    model, X = sk.fit(data, "paper_a", options=options), sk.feature_table(data, options).whole()
    margins = sk.paper_a_pipeline().fit(X, data.labels).decision_function(X)
    scores = [model.predict(sk.read_image(case.path)).probabilities["melanoma"] for case in data]
    assert np.corrcoef(margins, np.log(scores) - np.log1p(-np.array(scores)))[0, 1] > 0.9999


def test_a_custom_method_keeps_its_masks_and_columns(study, tmp_path):
    data, columns = sk.open_dataset(study), sk.FeatureOptions().names()[:12]
    sk.fit(data, sk.Method(masks="otsu", columns=columns)).save(tmp_path)
    X = sk.feature_table(data, masks="otsu").whole()[columns].to_numpy()
    expected = sk.Method().build_estimator().fit(X, data.labels).predict_proba(X[:1])[0]
    score = sk.predict(sk.read_image(data[0].path), model=tmp_path)
    assert list(score.probabilities.values()) == pytest.approx(expected)


def test_a_model_of_reference_masks_needs_them_to_predict(study, tmp_path):
    def measure_area(image, mask):
        return [mask.mean(), mask.any(axis=0).mean()]

    data = sk.open_dataset(study)
    sk.fit(data, sk.Method(measure_area, masks="reference")).save(tmp_path)
    model, image = sk.load_model(tmp_path, measure_area), sk.read_image(data[0].path)
    assert model.predict(image, mask=sk.read_mask(data[0])) == model.predict_dataset(data)[0]
    with pytest.raises(sk.InputError, match="`mask`"):
        model.predict(image)


def test_a_full_disk_names_the_directory_and_does_not_block_a_rerun(study, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = sk.fit(sk.open_dataset(study), "paper_a_logistic")
    with monkeypatch.context() as patch, pytest.raises(sk.InputError, match=tmp_path.name):
        patch.setattr(model_files, "write_tensors", fail)
        model.save(tmp_path)
    assert not list(tmp_path.iterdir())
    model.save(tmp_path)


def test_the_command_excludes_a_test_split_and_survives_a_bad_file(study, tmp_path, capsys):
    train = shutil.copytree(study, tmp_path / "data" / "train")
    for name, case in {"melanoma": "case20", "common_nevus": "case00"}.items():
        (test := tmp_path / "data" / "test" / name).mkdir(parents=True)
        shutil.copy(train / name / f"{case}.png", test / f"x{case}.png")
    (train / "melanoma" / "cut.png").write_bytes(b"\x89PNG")
    command = ["fit", str(tmp_path / "data"), "--out", str(tmp_path / "m"), "--method", "paper_a"]
    assert main([*command, "--epochs", "2"]) == 1 and "--epochs" in capsys.readouterr().err
    assert main([*command, "--wavelet", "haar"]) == 1 and "cut.png" in capsys.readouterr().err
    model = sk.load_model(tmp_path / "m")
    assert model.options["features"]["wavelet"] == "haar" and "16 images" in model.card
    assert not model.predict(sk.read_image(train / "melanoma" / "case20.png")).in_training


def test_what_cannot_be_fitted_or_loaded_is_explained(study, tmp_path):
    data = sk.open_dataset(study)
    with pytest.raises(sk.InputError, match="'melanoma' has 4"):
        sk.fit(replace(data, cases=data.cases[:-2]))
    with pytest.raises(sk.InputError, match="'clinic'"):
        sk.fit(data, source_column="clinic")
    with pytest.raises(sk.InputError, match="`masks`"):
        sk.fit(data, "frozen_cnn", masks="otsu")
    description = {"estimator": {"type": "Popen", "params": {}, "state": {}}}
    model_files.write_file(
        tmp_path, model_files.CLASSIFIER, {}, description=json.dumps(description)
    )
    with pytest.raises(sk.InputError, match="is damaged"):
        sk.load_model(tmp_path)


def test_a_hash_survives_resizing_and_mirroring_and_tells_lesions_apart():
    first, *others = (render_lesion(seed)[0] for seed in range(8))
    hashes = perceptual_hash.compute_perceptual_hash(first)[None]
    Image.fromarray(first[::-1]).resize((256, 256)).save(copy := io.BytesIO(), "JPEG", quality=60)
    assert perceptual_hash.matches_any_hash(sk.read_image(copy), hashes)
    assert not any(perceptual_hash.matches_any_hash(other, hashes) for other in others)
