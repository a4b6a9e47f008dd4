"""A method's feature blocks: metadata, tables, mask functions and stacking, on synthetic data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import skinnb as sk
from skinnb.models.extraction import extract_features
from skinnb.models.grouped_fitting import fit_estimator
from skinnb.models.table_features import read_feature_table


def make_dataset(prefix="image", **columns):
    """Return cases without files, and with these columns of metadata."""
    rows = [list(map(str, row)) for row in zip(*columns.values(), strict=True)]
    cases = [sk.Case(f"{prefix}{index}", Path()) for index in range(len(rows))]
    table_rows = [
        (case.image_id, list(columns), row) for case, row in zip(cases, rows, strict=True)
    ]
    return sk.Dataset(prefix, cases, table_rows=table_rows)


def read_rows(method, *datasets):
    return extract_features([method], *datasets).select(method)[0]


@pytest.fixture(scope="module")
def measure_auc():
    """The cross-validated AUC of a weak synthetic embedding, joined with further blocks."""
    rng, y = np.random.default_rng(0), np.arange(300) % 3 == 0
    dataset = make_dataset(row=range(300))
    ids = [case.image_id for case in dataset]
    embedding = pd.DataFrame(rng.normal(size=(300, 400)) + 0.1 * y[:, None], ids)
    blocks = {
        "label": pd.DataFrame({"label": y}, ids),
        "noise": pd.DataFrame(rng.normal(size=(300, 20)), ids).add_prefix("noise"),
    }

    def measure(*names):
        method = sk.Method([embedding, *(blocks[name] for name in names)])
        X = read_rows(method, dataset)
        held_out = sk.cross_validate(method.build_estimator(), X, y, folds=3, groups="independent")
        return roc_auc_score(y, held_out.scores[0, :, 1])

    return measure


@pytest.mark.slow
def test_the_label_as_a_block_counts_in_full_and_noise_costs_nothing(measure_auc):
    alone = measure_auc()
    assert 0.65 < alone < 0.85
    assert measure_auc("label") >= 0.98
    assert measure_auc("noise") == pytest.approx(alone, abs=0.015)


def test_a_block_that_only_recognises_the_lesion_gets_no_weight(rng):
    groups = np.tile(np.arange(60), 3)
    y, dataset = groups % 2, make_dataset(row=range(180))
    ids = [case.image_id for case in dataset]
    fingerprint = pd.DataFrame(rng.normal(size=(60, 100))[groups], ids)
    signal = pd.Series((y + rng.normal(size=180)), ids, name="signal")
    method = sk.Method([fingerprint, signal])
    fitted = fit_estimator(method.build_estimator(), read_rows(method, dataset), y, groups)
    fingerprint_weight, signal_weight = fitted.calibration_[[0, 2], 0]
    assert fingerprint_weight < 0.2 < 0.6 < signal_weight


def test_missing_values_and_categories_are_learned_from_training_rows_only():
    training = make_dataset(age=[20, 40, "", "unknown"], sex=["Male", "female", "male", ""])
    test = make_dataset("new", age_approx=["90,5", "NA"], sex=["MALE", "other"])
    method = sk.Method(sk.MetadataFeatures(["age", "sex"]), LogisticRegression())
    with pytest.warns(UserWarning, match="No training image has other"):
        X = read_rows(method, training, test)
    fitted = fit_estimator(method.build_estimator(), X[:4], np.array([0, 1, 0, 1]))
    assert fitted[-1].feature_names_in_.tolist() == ["age", "sex_female", "sex_male", "sex_nan"]
    assert fitted[0].transform(X[4:]).to_numpy().tolist() == [[90.5, 0, 1, 0], [30, 0, 0, 0]]


@pytest.mark.parametrize("classifier", [LogisticRegression(), LinearSVC()])
def test_an_estimator_with_its_own_encoder_gets_the_columns_by_name(classifier):
    y = np.arange(20) % 2
    dataset = make_dataset(age=["", *range(19)], sex=np.where(y, "male", "female"))
    encoder = make_column_transformer((OneHotEncoder(), ["sex"]), ("passthrough", ["age"]))
    method = sk.Method(sk.MetadataFeatures(["age", "sex"]), make_pipeline(encoder, classifier))
    X = read_rows(method, dataset)
    assert (fit_estimator(method.build_estimator(), X, y).predict(X) == y).all()


def test_a_table_is_matched_by_id_and_not_by_position():
    table = pd.DataFrame({"size": [3, 2, 1]}, ["other", "image1.jpg", "image0"])
    assert read_rows(sk.Method(table), make_dataset(row=[0, 1]))["size"].tolist() == [1, 2]


def test_numeric_codes_can_be_categories():
    block = sk.MetadataFeatures(["site", "age"], categorical=["site"])
    X = read_rows(sk.Method(block), make_dataset(site=[1, 2.0], age=[30, 40]))
    assert X.to_numpy().tolist() == [["1", 30], ["2", 40]]


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (sk.MetadataFeatures("weight"), "no column 'weight'"),
        (sk.MetadataFeatures("age"), r"must hold numbers, got '85\+'"),
        (sk.MetadataFeatures("empty"), "has a value for 'empty'"),
        (pd.DataFrame({"size": [1, 2, 3]}), "no row for 3 images"),
        (pd.DataFrame({"size": [1, 2]}, ["image0", "image0.png"]), "several rows for 'image0'"),
        (pd.DataFrame({"size": np.inf}, ["image0", "image1", "image2"]), "infinite"),
        ([sk.MetadataFeatures("age"), pd.DataFrame({"age": []})], "2 table columns 'age'"),
    ],
)
def test_an_unusable_block_is_refused(features, cause):
    with pytest.raises(sk.InputError, match=cause):
        read_rows(sk.Method(features), make_dataset(age=[20, 40, "85+"], empty=["", "", ""]))


def test_a_table_is_refused_for_two_data_sets_with_the_same_ids():
    dataset = make_dataset(row=[0])
    with pytest.raises(sk.InputError, match="ambiguous"):
        read_rows(sk.Method(pd.DataFrame({"size": [1]}, ["image0"])), dataset, dataset)


def measure_area(image, mask):
    return {"area": mask.mean()}


def test_a_dropped_block_needs_no_new_extraction(study):
    dataset = sk.open_dataset(study / "melanoma", require_labels=False)
    table = pd.DataFrame({"area": range(6)}, [case.image_id for case in dataset])
    method = sk.Method([table, measure_area, measure_area], masks="reference")
    assert method.block_names == ["table", "measure_area", "measure_area (2)"]
    features = extract_features([replace(method)], dataset)
    assert features.select(method)[1] == ["area", "area (2)", "area (3)"]
    assert features.select(method.drop_block(1).drop_block(1))[0]["area"].tolist() == [*range(6)]


def test_a_mask_function_is_used_and_never_served_from_the_cache(study):
    dataset = sk.open_images(study / "melanoma" / "case20.png")
    image, options = sk.read_image(dataset[0].path), sk.FeatureOptions(detail=128)
    for level in (120, 150):
        method = sk.Method(options, masks=lambda image, level=level: image[..., 2] < level)
        expected = sk.extract(image, image[..., 2] < level, options)
        np.testing.assert_allclose(read_rows(method, dataset).to_numpy()[0], expected)
    with pytest.raises(TypeError, match="`masks` must return"):
        read_rows(sk.Method(measure_area, masks=lambda image: image[..., 0] / 255), dataset)


@pytest.mark.parametrize("column", ["Outcome", "dx"])
def test_a_column_of_classes_is_refused_as_metadata_and_in_a_feature_table(tmp_path, column):
    (tmp_path / "a.png").touch()
    (tmp_path / "labels.csv").write_text("image_id,outcome,dx\na,malignant,mel")
    (tmp_path / "features.csv").write_text(f"image_id,{column}\na,1")
    dataset = sk.open_dataset(tmp_path, label_column="outcome")
    with pytest.raises(sk.InputError, match=f"'{column}', which may be the class"):
        read_rows(sk.Method(sk.MetadataFeatures(column)), dataset)
    with pytest.raises(sk.InputError, match=f"'{column}', which may be the class"):
        read_feature_table(tmp_path / "features.csv", dataset.label_columns)


def test_a_column_of_unseen_categories_is_refused():
    training, test = make_dataset(sex=["male", "female"]), make_dataset("new", sex=["M", "F", ""])
    with pytest.raises(sk.InputError, match="f, m in the column 'sex'. They have female, male"):
        read_rows(sk.Method(sk.MetadataFeatures("sex")), training, test)


def test_ids_without_their_leading_zeros_are_named_as_the_cause():
    with pytest.raises(sk.InputError, match="leading zeros"):
        read_rows(sk.Method(pd.DataFrame({"size": [1, 2]})), make_dataset("00", row=[0, 1]))
