"""The shipped models on real images, skipped unless those are in the data directory."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from skinnb.data.images import read_image
from skinnb.models import model_files, prediction
from skinnb.models.model import load_model
from skinnb.models.segmenters import get_segmenter
from skinnb.models.sources import REISSUED_IDS
from skinnb.replication import ledger
from skinnb.replication.overlap import summarise_overlaps

pytestmark = pytest.mark.slow
RECORDED = ledger.recorded("beyond")


@pytest.mark.parametrize("method", ["otsu", "learned"])
def test_recorded_dice_is_reproduced(dataset, method):
    dice = summarise_overlaps(dataset, get_segmenter(method))["all"]["dice"].value
    expected = RECORDED.segmentation["ph2"][method]["all"]["dice"].value
    assert dice == pytest.approx(expected, abs=1e-3)


def test_recorded_melanoma_auc_is_reproduced(dataset):
    scores = [prediction.predict(read_image(case.path)) for case in dataset]
    assert sum(score.unfamiliar for score in scores) == RECORDED.clinics["ph2"].unfamiliar <= 3
    probabilities = np.array([[*score.probabilities.values()][:3] for score in scores])
    probabilities = np.nan_to_num(probabilities, nan=1 / 3)
    auc = roc_auc_score(
        dataset.labels == "melanoma", probabilities[:, 0] / probabilities.sum(axis=1)
    )
    assert auc == pytest.approx(RECORDED.clinics["ph2"].melanoma_auc.value, abs=3e-3)


def test_the_shipped_models_training_images_are_marked_and_no_others(isic):
    model = load_model(model_files.SHIPPED)
    assert len(model.hashes) == RECORDED.development.images
    is_marked = np.array([model.is_training_image(read_image(case.path)) for case in isic])
    assert not is_marked[
        [case.split == "test" or case.image_id in REISSUED_IDS for case in isic]
    ].any()
    assert is_marked.sum() == RECORDED.development.sources["isic2017"]
