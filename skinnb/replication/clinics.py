"""The metrics of a five-class model on one test set, and on subgroups of its patients."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from skinnb import metrics
from skinnb.data.dataset import ISIC_CLASSES, Dataset
from skinnb.data.names import normalise_heading
from skinnb.evaluation.diagnostics import measure_calibration, split_subgroups
from skinnb.metrics import Predictions
from skinnb.metrics.thresholds import apply_threshold
from skinnb.models.sources import CANCERS, CLASSES
from skinnb.replication.beyond_results import CalibrationCurve, ClinicMetrics, CohortMetrics

MEAN_AUC = metrics.macro(metrics.aucs, "melanoma", "seborrheic_keratosis")
MELANOMA_AUC = metrics.macro(metrics.aucs, "melanoma")
CANCER_AUC = metrics.macro(metrics.aucs, 1)
CALIBRATION_BINS = 6

_MIN_AGES = {"age_under_45": 0, "age_45_to_64": 45, "age_from_65": 65}
_SITES = {
    "head_and_neck": ("head_neck_face", "face", "neck", "scalp", "ear"),
    "trunk": ("trunk", "back", "chest", "abdomen"),
    "arms": ("upper extremity",),
    "legs": ("lower extremity",),
    "hands_and_feet": ("hand", "foot", "acral"),
}


def make_predictions(
    dataset: Dataset, classes: Sequence[str], probabilities: np.ndarray, groups: np.ndarray | None
) -> Predictions:
    """Reorder the ``probabilities`` of ``classes`` as ``CLASSES``, with 0 for an absent class."""
    scores = pd.DataFrame(probabilities, columns=classes).reindex(columns=CLASSES, fill_value=0.0)
    truth = np.array([CLASSES.index(label) for label in dataset.labels], int)
    return Predictions(np.array(CLASSES), truth, scores.to_numpy()[None], groups)


def restrict_to_challenge(p: Predictions) -> Predictions:
    """Keep the cases of ISIC-2017's three classes, and renormalise those classes' probabilities."""
    p = p.subset(p.truth < len(ISIC_CLASSES))
    scores = p.scores[..., : len(ISIC_CLASSES)]
    probabilities = scores / np.maximum(scores.sum(axis=2, keepdims=True), 1e-300)
    return Predictions(np.array(ISIC_CLASSES), p.truth, probabilities, p.groups)


def merge_cancers(p: Predictions) -> Predictions:
    """Merge the benign classes into class 0, and ``CANCERS`` into class 1."""
    is_cancer = np.isin(p.classes, CANCERS)
    scores = p.scores @ np.column_stack([~is_cancer, is_cancer])
    return Predictions(np.arange(2), is_cancer[p.truth].astype(int), scores, p.groups)


def measure_test_set(
    p: Predictions, dataset: Dataset, threshold: float | None, *, unfamiliar: int, in_training: int
) -> ClinicMetrics:
    """Measure ``p`` on ``dataset``. ``threshold`` applies to the probability of any cancer."""
    challenge = restrict_to_challenge(p)
    cancer = merge_cancers(p)
    clipped = replace(cancer, scores=cancer.scores.clip(0, 1))  # A sum can round to above 1.
    calibration = measure_calibration(clipped, 1, bin_count=CALIBRATION_BINS)
    assert calibration is not None
    overall = replace(
        _measure_cohort(p, threshold),
        melanoma_auc=metrics.auc(challenge, "melanoma"),
        keratosis_auc=metrics.auc(challenge, "seborrheic_keratosis"),
    )
    melanomas = p.subset(p.truth == p.position("melanoma"))
    return ClinicMetrics(
        **overall,
        accuracy=metrics.accuracy(p),
        majority=metrics.accuracy(metrics.majority_baseline(p)),
        melanoma_sensitivity=metrics.sensitivity(p, "melanoma"),
        cancer_reliability=CalibrationCurve(
            predicted=calibration.predicted, observed=[each.value for each in calibration.observed]
        ),
        subgroups={
            name: _measure_cohort(p.subset(rows), threshold)
            for name, rows in split_patients(dataset).items()
        },
        melanomas_found=_measure_cohort(melanomas, threshold).cancers_found,
        unfamiliar=unfamiliar,
        in_training=in_training,
    )


def split_patients(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return a row mask for each age band, sex, body site and skin tone in ``dataset``."""
    categorisers = {
        "age": _categorise_ages,
        "sex": lambda values: _categorise_names(values, {"female": ["female"], "male": ["male"]}),
        "site": lambda values: _categorise_names(values, _SITES),
        "skin_tone": lambda values: pd.Categorical("skin_tone_" + values.where(values != "")),
    }
    return {
        name: rows
        for column, categorise in categorisers.items()
        for name, rows in split_subgroups(dataset, column, categorise).items()
    }


def _measure_cohort(p: Predictions, threshold: float | None) -> CohortMetrics:
    cancer = merge_cancers(p)
    result = CohortMetrics(
        counts=np.bincount(p.truth, minlength=len(CLASSES)).tolist(),
        mean_auc=metrics.bootstrap(MEAN_AUC, restrict_to_challenge(p)),
        cancer_auc=metrics.bootstrap(CANCER_AUC, cancer),
    )
    if threshold is None:
        return result
    decisions = apply_threshold(cancer, threshold)
    return replace(
        result,
        cancers_found=metrics.sensitivity(decisions),
        benign_cleared=metrics.specificity(decisions),
    )


def _categorise_ages(values: pd.Series) -> pd.Categorical:
    ages = pd.to_numeric(values, errors="coerce").to_numpy()
    return pd.cut(ages, [*_MIN_AGES.values(), np.inf], right=False, labels=list(_MIN_AGES))


def _categorise_names(values: pd.Series, members: Mapping[str, Sequence[str]]) -> pd.Categorical:
    categories = {normalise_heading(name): key for key, names in members.items() for name in names}
    return pd.Categorical(values.map(normalise_heading).map(categories), list(members))
