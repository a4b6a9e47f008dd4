import functools
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics as reference

from skinnb.cli import main
from skinnb.data.dataset import ISIC_CLASSES
from skinnb.data.folders import open_isic2017
from skinnb.data.synthetic import render, sample
from skinnb.replication import isic2017, ledger


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Nine synthetic images a split. The first test image copies a training one."""
    root = tmp_path_factory.mktemp("isic2017")
    for index, split in enumerate(("Training", "Validation", "Test_v2")):
        (directory := root / f"ISIC-2017_{split}_Data").mkdir()
        rows = ["image_id,melanoma,seborrheic_keratosis"]
        for seed in range(9 * index, 9 * index + 9):
            image, _ = render(sample(ISIC_CLASSES[seed % 3], seed), size=(96, 128))
            Image.fromarray(image).save(directory / f"ISIC_{seed:07}.jpg")
            rows.append(f"ISIC_{seed:07},{float(seed % 3 == 0)},{float(seed % 3 == 2)}")
        (root / f"ISIC-2017_{split}_Part3_GroundTruth.csv").write_text("\n".join(rows))
    shutil.copy(
        root / "ISIC-2017_Training_Data" / "ISIC_0000000.jpg", directory / "ISIC_0000018.jpg"
    )
    return root


def test_duplicate_of_a_training_image_is_not_unique(data):
    assert isic2017.find_unique_test_images(open_isic2017(data)).tolist() == [False] + [True] * 8


@pytest.mark.slow
def test_command_selects_on_validation_and_scores_the_test_split(data, tmp_path, monkeypatch):
    monkeypatch.setattr(isic2017, "Plan", functools.partial(isic2017.Plan, size=(32, 32)))
    options = ["--epochs", "2", "--depths", "5", "4", "--trial-steps", "1"]
    assert main(["replicate", "isic2017", str(data), "--out", str(tmp_path), *options]) == 0

    results, table = ledger.load(tmp_path / "results.json"), pd.read_csv(tmp_path / "scores.csv")
    selected = results.depths[str(results.options.recipe["frozen_blocks"])]
    assert selected.value == max(auc.value for auc in results.depths.values())
    assert results.best_epoch == np.argmax(results.history["validation_auc"]) + 1
    assert results.test_without_duplicates.images == 8

    truth, scores = pd.get_dummies(table["label"]), table.filter(like="_score_")
    aucs = reference.roc_auc_score(truth, scores, average=None)
    claims = {claim.id: claim.measured for claim in results.claims}
    f1 = reference.f1_score(table["label"], table["vgg16_answer"], average="weighted")
    assert (claims["macro_auc"], claims["f1"]) == pytest.approx((aucs.mean(), f1), abs=1e-5)
    assert results.test.challenge_auc.value == pytest.approx(aucs[[0, 2]].mean(), abs=1e-5)
    micro = reference.average_precision_score(truth, scores, average="micro")
    assert claims["micro_average_precision"] == pytest.approx(micro, abs=1e-5)
    assert {claim.verdict for claim in results.claims} == {"inconclusive"}

    stored = isic2017.stored_predictions(results, open_isic2017(data))
    assert stored.scores[0] == pytest.approx(scores.to_numpy(), abs=1e-5)
    assert stored.classes[stored.truth].tolist() == table["label"].tolist()
    assert (tmp_path / "report.html").exists()
