"""``skinnb train`` and ``skinnb replicate beyond``, end to end on a few synthetic images."""

import hashlib
import shutil
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from skinnb.cli import main
from skinnb.data.dataset import ISIC_CLASSES
from skinnb.data.duplicates import find_groups
from skinnb.data.images import read_image
from skinnb.data.synthetic import render, sample
from skinnb.errors import InputError
from skinnb.models import screening, training
from skinnb.models.model import load_model
from skinnb.models.novelty import NoveltyDetector
from skinnb.models.sources import (
    CANCERS,
    CLASSES,
    NEWEST_COLLECTION,
    open_sources,
    select_development_set,
)
from skinnb.recipe import TuningRecipe
from skinnb.replication import ablation, beyond, ledger

pytestmark = pytest.mark.slow
NUMBERS = {
    "Training": [150, *range(12000, 12009)],
    "Validation": range(12009, 12012),
    "Test_v2": range(12012, 12018),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Training image 12000 recurs as a test image, and 150 has a reissued number."""
    root = tmp_path_factory.mktemp("isic2017")
    for split, numbers in NUMBERS.items():
        (images := root / f"ISIC-2017_{split}_Data").mkdir()
        (masks := root / f"ISIC-2017_{split}_Part1_GroundTruth").mkdir()
        labels, metadata = (
            ["image_id,melanoma,seborrheic_keratosis"],
            ["image_id,age_approximate,sex"],
        )
        for n in numbers:
            image, mask = render(sample(ISIC_CLASSES[n % 3], n), size=(192, 256))
            Image.fromarray(image).save(images / f"ISIC_{n:07}.jpg")
            Image.fromarray(mask).save(masks / f"ISIC_{n:07}_segmentation.png")
            labels.append(f"ISIC_{n:07},{float(n % 3 == 0)},{float(n % 3 == 2)}")
            metadata.append(f"ISIC_{n:07},{(45, 'unknown')[n % 2]},{('male', 'female')[n > 12014]}")
        (root / f"ISIC-2017_{split}_Part3_GroundTruth.csv").write_text("\n".join(labels))
        (images / f"{images.name}_metadata.csv").write_text("\n".join(metadata))
    shutil.copy(root / "ISIC-2017_Training_Data" / "ISIC_0012000.jpg", images / "ISIC_0012012.jpg")
    return root


def is_test(lesion):
    return int(hashlib.sha256(lesion.encode()).hexdigest(), 16) % 5 == 0


@pytest.fixture(scope="module")
def ham(data, tmp_path_factory):
    """Five test and 25 training lesions, and one more that is an ISIC-2017 test image."""
    root, rows = tmp_path_factory.mktemp("ham"), ["lesion_id,image_id,dx,age,sex,localization"]
    names = [f"HAM_{n:07}" for n in range(100)]
    lesions = [*filter(is_test, names)][:5] + [name for name in names if not is_test(name)][:26]
    for n, lesion in enumerate(lesions):
        image = render(sample(ISIC_CLASSES[n % 5 % 3], 500 + n), size=(192, 256))[0]
        Image.fromarray(image).save(file := root / f"ISIC_{30000 + n:07}.jpg")
        rows.append(
            f"{lesion},{file.stem},{['mel', 'nv', 'bkl', 'bcc', 'df'][n % 5]},70,male,scalp"
        )
    shutil.copy(data / "ISIC-2017_Test_v2_Data" / "ISIC_0012015.jpg", file)
    (root / "HAM10000_metadata.csv").write_text("\n".join(rows))
    return root


@dataclass(frozen=True, kw_only=True)
class SmallRecipe(TuningRecipe):
    size: int = 64
    batch_size: int = 8
    tuned_stages: int = 1


@pytest.fixture
def quarters(monkeypatch):
    """Validate on every fourth image, since there are too few for a tenth."""
    monkeypatch.setattr(
        training, "assign_development_folds", lambda dataset, _: np.arange(len(dataset)) % 4
    )


def open_development_set(data, ham):
    sources = open_sources({"isic2017": data, "ham10000": ham})
    return select_development_set(sources, find_groups(sources))[0]


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


def test_development_set_holds_no_test_lesion_of_any_source(data, ham):
    development = open_development_set(data, ham)
    assert [case.image_id for case in development] == [
        *(f"ISIC_{n:07}" for n in range(12001, 12012)),
        *(f"ham10000/ISIC_{n:07}" for n in range(30005, 30030)),
    ]
    assert development.labels[-5:].tolist() == list(CLASSES)
    assert development.column("collection")[[0, -1]].tolist() == [NEWEST_COLLECTION, "ham10000"]


def test_wrong_source_directory_is_refused(data, ham):
    with pytest.raises(InputError, match="is not milk10k"):
        open_sources({"isic2017": data, "milk10k": ham})


def test_too_few_images_are_refused(data, tmp_path):
    with pytest.raises(InputError, match="too few images"):
        training.train(open_sources({"isic2017": data}), tmp_path, epochs=0)


def test_interrupted_run_reuses_the_segmenter_only_for_the_same_arguments(
    data, quarters, tmp_path, monkeypatch
):
    train_segmenter = mock.Mock(return_value={"weight": np.ones(1)})
    monkeypatch.setattr(training, "train_segmenter", train_segmenter)
    monkeypatch.setattr(training, "fit_tuned_classifier", mock.Mock(side_effect=KeyboardInterrupt))
    isic = open_sources({"isic2017": data})
    subset = isic.subset(case.image_id != "ISIC_0012001" for case in isic)
    for dataset, epochs, call_count in ((isic, 2, 1), (isic, 2, 1), (isic, 3, 2), (subset, 2, 3)):
        with pytest.raises(KeyboardInterrupt):
            training.train(dataset, tmp_path, epochs=epochs)
        assert train_segmenter.call_count == call_count


def test_train_predict_and_replicate_agree(data, ham, quarters, tmp_path, monkeypatch):
    monkeypatch.setattr(ablation, "FOLDS", 3)
    monkeypatch.setattr(beyond, "INVARIANCE_IMAGES", 2)
    # With so few training images, any other would be out of distribution.
    monkeypatch.setattr(screening, "NoveltyDetector", lambda **_: NoveltyDetector(margin=100))
    monkeypatch.setattr("skinnb.recipe.TuningRecipe", SmallRecipe)
    model, test = tmp_path / "model", data / "ISIC-2017_Test_v2_Data"
    output_directory = tmp_path / "out"
    sources = (data, "--ham10000", ham)
    assert run_command("train", *sources, "--out", model, "--epochs", 1, "--tuning-epochs", 1) == 0
    assert not (model / "checkpoints").exists()
    assert run_command("train", *sources, "--out", model) == 1
    trained = load_model(model)
    assert trained.classes == list(CLASSES) and "Tschandl" in trained.card
    development = open_development_set(data, ham)
    validation_cancers = (case for case in development.cases[::4] if case.label in CANCERS)
    scores = [trained.predict(read_image(case.path)).probabilities for case in validation_cancers]
    lowest = min(each["melanoma"] + each["other_cancer"] for each in scores)
    assert trained.threshold.value == pytest.approx(lowest, abs=1e-4)
    assert run_command("predict", test, "--out", tmp_path / "p.csv", "--model", model) == 0
    assert (
        run_command("replicate", "beyond", *sources, "--out", output_directory, "--model", model)
        == 0
    )

    results, table = ledger.load(output_directory / "results.json"), pd.read_csv(tmp_path / "p.csv")
    truth, three = np.eye(3)[np.arange(6) % 3], table[list(ISIC_CLASSES)].to_numpy()
    expected = roc_auc_score(truth[:, [0, 2]], (three / three.sum(axis=1)[:, None])[:, [0, 2]])
    claims, clinic = {claim.id: claim for claim in results.claims}, results.clinics["test"]
    assert set(claims) == {"test_auc", "test_auc_record", "test_jaccard"}
    assert claims["test_auc"].measured == pytest.approx(expected, abs=1e-5)
    assert claims["test_auc"].verdict == ("met" if expected >= 0.911 else "missed")
    cancer = table["melanoma"] + table["other_cancer"]
    assert clinic.cancer_auc.value == pytest.approx(roc_auc_score(truth[:, 0], cancer), abs=1e-5)
    is_negative = cancer[truth[:, 0] == 0] < trained.threshold.value
    assert clinic.benign_cleared.value == pytest.approx(is_negative.mean(), abs=1e-5)

    aucs = [step.auc["ham10000"].value for step in results.ladder.values()]
    gains = [step.gain["ham10000"].value for step in list(results.ladder.values())[1:]]
    assert gains == pytest.approx(np.diff(aucs), abs=1e-5)
    assert results.development.shared_lesions == 1
    assert results.steadiness.turns.value < 1e-6 < results.steadiness.tilts.value
    counts = {name: sum(group.counts) for name, group in clinic.subgroups.items()}
    assert counts == {"age_45_to_64": 3, "female": 3, "male": 3}
    assert "head_and_neck" in results.clinics["ham10000"].subgroups
    assert (output_directory / "report.html").exists()
