from pathlib import Path

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import recall_score, roc_auc_score

from skinnb.data.dataset import Case, Dataset
from skinnb.models.sources import CANCERS, CLASSES
from skinnb.replication import clinics

HEADINGS = ["age", "sex", "site", "skin_tone"]


def make_dataset(labels, rows):
    cases = [Case(str(n), Path(f"{n}.png"), label=label) for n, label in enumerate(labels)]
    table_rows = [(str(n), HEADINGS, list(row)) for n, row in enumerate(rows)]
    return Dataset("clinic", cases, table_rows=table_rows)


def test_patients_are_split_into_fixed_subgroups():
    rows = [
        ("44", "Female", "scalp", "3"),
        ("45", "male", "lower extremity", "1"),
        ("65.0", "unknown", "genital", ""),
        ("unknown", "", "head_neck_face", "3"),
    ]
    subgroups = clinics.split_patients(make_dataset(["nevus"] * 4, rows))
    assert [(name, np.flatnonzero(mask).tolist()) for name, mask in subgroups.items()] == [
        ("age_under_45", [0]),
        ("age_45_to_64", [1]),
        ("age_from_65", [2]),
        ("female", [0]),
        ("male", [1]),
        ("head_and_neck", [0, 3]),
        ("legs", [1]),
        ("skin_tone_1", [1]),
        ("skin_tone_3", [0, 3]),
    ]


def test_cancer_metrics_equal_scikit_learns(rng):
    labels, probabilities = rng.choice(CLASSES, 100), rng.dirichlet(np.ones(5), 100)
    dataset = make_dataset(labels.tolist(), [("", "", "", "")] * 100)
    p = clinics.make_predictions(dataset, CLASSES, probabilities, None)
    result = clinics.measure_test_set(p, dataset, 0.3, unfamiliar=0, in_training=0)

    is_cancer, scores = np.isin(labels, CANCERS), probabilities @ np.isin(CLASSES, CANCERS)
    observed, predicted = calibration_curve(is_cancer, scores, n_bins=6, strategy="quantile")
    assert result.cancer_reliability.observed == pytest.approx(observed)
    assert result.cancer_reliability.predicted == pytest.approx(predicted)
    assert result.cancer_auc.value == pytest.approx(roc_auc_score(is_cancer, scores))
    rates = (result.benign_cleared.value, result.cancers_found.value)
    assert rates == pytest.approx(recall_score(is_cancer, scores >= 0.3, average=None))
    assert result.melanomas_found.value == pytest.approx(
        np.mean(scores[labels == "melanoma"] >= 0.3)
    )
    assert result.subgroups == {}
