"""The decision threshold and recalibration, on synthetic probabilities and images."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit, softmax
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import skinnb as sk
from skinnb.cli import main
from skinnb.models.decision import (
    DecisionThreshold,
    apply_recalibration,
    recalibrate_probabilities,
)
from skinnb.models.extraction import extract_features
from skinnb.models.kernel_ridge import KernelRidgeClassifier
from skinnb.models.model_files import SHIPPED


def test_recalibration_recovers_the_true_probabilities(rng):
    logits, classes = rng.normal(size=(900, 3)), ["nevus", "melanoma", "carcinoma"]
    expected = softmax(logits, axis=1)
    labels = np.array([rng.choice(classes, p=row) for row in expected])
    shifted = softmax(3 * logits + [0, 2, -1], axis=1)
    calibration, threshold = recalibrate_probabilities(shifted, labels, classes, classes[1:], 0.9)
    actual = apply_recalibration(shifted, calibration)
    assert abs(actual - expected).mean() < 0.025 < 0.15 < abs(shifted - expected).mean()
    assert threshold.apply(actual, classes)[labels != "nevus"].mean() == pytest.approx(
        0.9, abs=0.01
    )


def test_a_class_that_the_clinic_lacks_keeps_a_small_probability(rng):
    probabilities, labels = rng.dirichlet([1, 1, 1], 50), np.array(["a", "b"] * 25)
    calibration, _ = recalibrate_probabilities(probabilities, labels, [*"abc"], ["a"])
    assert 0 < apply_recalibration(probabilities, calibration)[:, 2].mean() < 0.03


def test_a_threshold_claims_only_the_sensitivity_that_its_positives_support():
    scores = expit(np.arange(9.0))
    threshold = DecisionThreshold.fit(np.c_[scores, 1 - scores], ["a"] * 9, ["a", "b"], ["a"])
    assert threshold == DecisionThreshold(("a",), 0.5, 0.9)


def test_the_shipped_model_decides_on_the_sum_of_the_cancers():
    assert sk.load_model(SHIPPED).threshold.positive == ("melanoma", "other_cancer")


@pytest.fixture(scope="module")
def clinics(tmp_path_factory):
    """Two directories of synthetic images, whose tables have a class, an age and a sex."""
    rng, directories = np.random.default_rng(0), []
    for name, age_shift in (("home", 0), ("away", 20)):
        directories.append(directory := tmp_path_factory.mktemp(name))
        is_melanoma = np.arange(24) % 2
        table = pd.DataFrame(
            {
                "image_id": [f"{name}{index:02}" for index in range(24)],
                "label": np.where(is_melanoma, "melanoma", "nevus"),
                "age": rng.normal(40 + age_shift + 25 * is_melanoma, 8).round(1),
                "sex": rng.choice(["male", "female", ""], 24),
            }
        )
        table.to_csv(directory / "labels.csv", index=False)
        for image_id in table["image_id"]:
            noise = rng.integers(80, 220, (12, 16, 3), dtype=np.uint8)
            Image.fromarray(noise).resize((96, 72)).save(directory / f"{image_id}.png")
    return directories


@pytest.fixture(scope="module")
def model(clinics):
    return sk.fit(sk.open_dataset(clinics[0]), sk.Method(sk.MetadataFeatures(["age", "sex"])))


def test_fit_sets_the_threshold_on_held_out_predictions(clinics):
    dataset, nearest = sk.open_dataset(clinics[0]), KNeighborsClassifier(15, weights="distance")
    method = sk.Method(sk.MetadataFeatures("age"), nearest)
    options = {"label_map": {"nevus": "mole"}, "positive": "Mole", "sensitivity": 0.8}
    threshold = sk.fit(dataset, method, **options).threshold
    ages, is_mole = dataset.column("age").astype(float)[:, None], dataset.labels == "nevus"
    folds = PredefinedSplit(sk.assign_folds(is_mole, folds=5))
    held_out = cross_val_predict(nearest, ages, is_mole, cv=folds, method="predict_proba")
    assert threshold.positive == ("mole",)
    assert (
        threshold.value == pytest.approx(np.sort(held_out[is_mole, 1])[1]) and threshold.value < 1
    )


def test_recalibration_corrects_a_shift_and_replaces_an_earlier_one(model, clinics):
    away = sk.open_dataset(clinics[1])
    recalibrated, is_melanoma = model.recalibrate(away), away.labels == "melanoma"
    before, after = (each.predict_dataset(away) for each in (model, recalibrated))
    assert np.mean([score.probabilities["melanoma"] for score in before]) > 0.7
    assert np.mean([s.probabilities["melanoma"] for s in after]) == pytest.approx(0.5, abs=0.01)
    decisions = np.array([[score.decision for score in scores] for scores in (before, after)])
    assert decisions[1, is_melanoma].all() and decisions[1].sum() < decisions[0].sum()
    assert all(score.in_training for score in after)
    again = replace(recalibrated, hashes=model.hashes).recalibrate(away)
    np.testing.assert_array_equal(again.recalibration, recalibrated.recalibration)
    assert again.card == recalibrated.card and again.card.count("`decision` is 1") == 1
    assert f"Decision: {again.threshold.describe()}" in again.card


def test_an_unseen_category_warns_once_and_an_absent_column_names_its_option(model, clinics):
    away = sk.open_dataset(clinics[1])
    table = pd.DataFrame({"sex": away.column("sex")}, [case.image_id for case in away])
    table.iloc[:2] = "other"
    with pytest.warns(UserWarning, match="No training image has other") as caught:
        model.predict_dataset(away, table)
    assert len(caught) == 1
    with pytest.raises(sk.InputError, match="age, sex.*--metadata"):
        model.predict_dataset(sk.open_images(clinics[1]))


def test_recalibration_refuses_training_images_and_unknown_classes(model, clinics):
    home, away = map(sk.open_dataset, clinics)
    with pytest.raises(sk.InputError, match="already seen by the model 24"):
        model.recalibrate(home)
    with pytest.raises(sk.InputError, match="has mole.*`label_map`"):
        model.recalibrate(away.map_labels({"nevus": "mole"}))
    with pytest.raises(sk.InputError, match="`positive`"):
        model.recalibrate(away, positive=["nevus", "melanoma"])


def measure_brightness(image, mask):
    return {"brightness": image[mask].mean(), "area": mask.mean()}


def find_dark_pixels(image):
    return image[..., 0] < 150


@pytest.mark.slow
def test_a_saved_method_with_every_kind_of_block_predicts_what_compare_scored(clinics, tmp_path):
    home, away = map(sk.open_dataset, clinics)
    ids = [case.image_id for case in (*home, *away)]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(48, 2)), ids).mask(lambda X: X > 1)
    blocks = [measure_brightness, sk.MetadataFeatures(["age", "sex"]), table]
    method = sk.Method(blocks, masks=find_dark_pixels)
    sk.fit(home, method).save(tmp_path)
    assert b"home00" not in (tmp_path / "fitted.safetensors").read_bytes()
    with pytest.raises(sk.InputError, match=r"functions=\[measure_brightness\]"):
        sk.load_model(tmp_path)
    model = sk.load_model(tmp_path, [find_dark_pixels, measure_brightness])
    scores = replace(model, detector=None).predict_dataset(away, table)
    study = sk.compare(home, test=away, methods=[], extra={"Mine": method}, folds=2)
    actual = [list(score.probabilities.values()) for score in scores]
    np.testing.assert_allclose(actual, study.predictions["Mine"].scores[0])

    image = sk.read_image(away[0].path)
    metadata = {"age": away.column("age")[0], "sex": away.column("sex")[0], **table.loc["away00"]}
    assert (
        sk.predict(image, model=replace(model, detector=None), metadata=metadata).row()[0]
        == actual[0][0]
    )
    with pytest.raises(sk.InputError, match="`metadata`"):
        model.predict(image)
    with pytest.raises(sk.InputError, match="`table`"):
        model.predict_dataset(away)


def test_two_functions_of_one_name_are_not_saved(model, tmp_path):
    definition = sk.Method(lambda image, mask: [0], masks=lambda image: image)
    with pytest.raises(sk.InputError, match="stored by name"):
        replace(model, definition=definition).save(tmp_path)


def test_a_clinical_photograph_gets_a_reason_and_no_probabilities(clinics):
    dataset = sk.open_dataset(clinics[0])
    model = sk.fit(dataset, sk.Method(measure_brightness), masks=find_dark_pixels)
    for constant, reason in enumerate(["", "clinical photograph"]):
        classifier = DummyClassifier(strategy="constant", constant=constant).fit([[0], [0]], [0, 1])
        score = replace(model, modality_classifier=classifier).predict(
            sk.read_image(dataset[0].path)
        )
        assert (score.reason, score.unfamiliar) == (reason, bool(constant))
        assert np.isnan(score.probabilities["nevus"]) == (score.decision is None) == bool(constant)


@pytest.mark.slow
def test_the_commands_fit_calibrate_predict_and_score_with_tables(clinics, tmp_path, capsys):
    def run_command(*words):
        return main(list(map(str, words)))

    home, away = clinics
    ids = [f"{name}{index:02}.png" for name in ("home", "away") for index in range(24)]
    features = pd.DataFrame({"file": ids, "depth": np.linspace(-1, 1, 48), "kind": ["x", "y"] * 24})
    features.to_csv(tmp_path / "features.csv", index=False)
    (tmp_path / "map.csv").write_text("from,to\nnevus,mole\n")
    table, label_map = (
        ["--feature-table", tmp_path / "features.csv"],
        ["--label-map", tmp_path / "map.csv"],
    )
    fit = ["fit", home, "--out", tmp_path / "old", *table, *label_map, "--metadata-column", "age"]
    assert run_command(*fit, "--method", "paper_a") == 1
    assert run_command(*fit, "--method", "paper_a_logistic", "--masks", "otsu", "--detail", 64) == 0
    assert (
        run_command(
            "calibrate", tmp_path / "old", away, "--out", tmp_path / "new", *table, *label_map
        )
        == 0
    )
    model = sk.load_model(tmp_path / "new")
    assert model.classes == ["melanoma", "mole"] and "Recalibrated on" in model.card
    assert model.options["masks"] == ["otsu"]

    (tmp_path / "ages.csv").write_text("image_id,age\naway01,\n")
    predict = ["predict", "--model", tmp_path / "new", "--out", tmp_path / "p.csv"]
    assert (
        run_command(*predict, away / "away01.png", *table, "--metadata", tmp_path / "ages.csv") == 0
    )
    assert run_command(*predict, away) == 1 and "--feature-table" in capsys.readouterr().err
    assert run_command(*predict, away, *table) == 0
    written = pd.read_csv(tmp_path / "p.csv").dropna(subset="decision")
    assert written["decision"].tolist() == (written["melanoma"] >= model.threshold.value).tolist()
    assert set(written["decision"]) == {0, 1}

    assert (
        run_command(
            "predict", away, "--model", tmp_path / "old", "--out", tmp_path / "q.csv", *table
        )
        == 0
    )
    truth = pd.read_csv(away / "labels.csv").replace("nevus", "mole")
    truth.to_csv(tmp_path / "truth.csv", index=False)
    scored = sk.score(tmp_path / "q.csv", tmp_path / "truth.csv", subset=True).predictions["q"]
    expected = pd.read_csv(tmp_path / "q.csv")["melanoma"].dropna()
    np.testing.assert_allclose(scored.scores[0, :, 0], expected)

    features.assign(diagnosis=0).to_csv(tmp_path / "features.csv", index=False)
    assert run_command(*predict, away, *table) == 1 and "class itself" in capsys.readouterr().err


def measure_corner(image, mask):
    level = image[0, 0, 0]
    return {"brightness": image.mean(), "corner": level if level < 170 else np.nan}


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [None, KernelRidgeClassifier()])
def test_nan_from_a_function_is_imputed_and_excludes_no_image(clinics, tmp_path, estimator):
    home, away = map(sk.open_dataset, clinics)
    method = sk.Method(measure_corner, estimator, masks=find_dark_pixels)
    assert extract_features([method], away).select(method)[0]["corner"].isna().any()
    study = sk.compare(home, test=away, methods=[], extra={"Mine": method}, folds=2)
    assert list(study.context.options.extra["Mine"].missing_values) == ["corner"]
    sk.fit(home, method).save(tmp_path)
    model = sk.load_model(tmp_path, [measure_corner, find_dark_pixels])
    assert np.isfinite([score.novelty for score in model.predict_dataset(away)]).all()
    scores = replace(model, detector=None).predict_dataset(away)
    actual = [list(score.probabilities.values()) for score in scores]
    np.testing.assert_allclose(actual, study.predictions["Mine"].scores[0], atol=1e-3)
    with pytest.raises(sk.InputError, match="NaN for depth on every image"):
        sk.fit(home, replace(method, features=lambda image, mask: {"depth": np.nan}))
