"""PH2's dermatologists' annotations: a clinical baseline, and a test of what the features see."""

import numpy as np
import pandas as pd

from skinnb import metrics
from skinnb.data.dataset import Dataset
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.metrics import Estimate, Predictions
from skinnb.models.extraction import FeatureTable
from skinnb.replication.ph2_methods import LOGISTIC
from skinnb.replication.ph2_results import ExpertResults, RuleMetrics, SignMetrics
from skinnb.replication.stages import select_columns

HISTOLOGY_COLUMN = "Histological Diagnosis"
# Each sign's title, its headings in the publisher's text file and workbook, and its positive value.
SIGNS = {
    "asymmetric": ("Fully asymmetric", ("Asymmetry", "Asymmetry (0/1/2)"), "2"),
    "network": ("Atypical pigment network", ("Pigment Network", "Pigment Network (AT/T)"), "AT"),
    "veil": ("Blue-whitish veil", ("Blue-Whitish Veil", "Blue-Whitish Veil (A/P)"), "P"),
    "dots": ("Atypical dots or globules", ("Dots/Globules", "Dots/Globules (A/AT/T)"), "AT"),
    "streaks": ("Streaks", ("Streaks", "Streaks (A/P)"), "P"),
    "regression": ("Regression areas", ("Regression Areas", "Regression Areas (A/P)"), "P"),
}
# The five criteria of the 7-point checklist that PH2 records.
_POINTS = {"network": 2, "veil": 2, "dots": 1, "streaks": 1, "regression": 1}
RULES = {
    "asymmetric": "Fully asymmetric (the A of ABCD)",
    "many_colours": "Three or more colours (the C of ABCD)",
    "checklist": "Three or more points of the 7-point checklist",
}
FAMILIES = {"moments": "Moments", "garch": "GARCH", "drlbp": "DRLBP"}
_COLOURS = ("White", "Red", "Light-Brown", "Dark-Brown", "Blue-Gray", "Black")


def read_annotations(dataset: Dataset) -> pd.DataFrame:
    """Return a bool column for each of ``SIGNS`` and ``RULES``, and for ``histology``."""

    def read_column(*headings: str) -> np.ndarray:
        return dataset.column(next(filter(dataset.has_column, headings), headings[0]))

    signs = pd.DataFrame(
        {id: read_column(*headings) == value for id, (_, headings, value) in SIGNS.items()}
    )
    if dataset.has_column("Colors"):  # The text file has one column, and the workbook six.
        colour_counts = np.array([len(cell.split()) for cell in read_column("Colors")])
    else:
        colour_counts = np.sum([read_column(name) != "" for name in _COLOURS], axis=0)
    checklist_points = sum(points * signs[id] for id, points in _POINTS.items())
    return signs.assign(
        many_colours=colour_counts >= 3,
        checklist=checklist_points >= 3,
        histology=read_column(HISTOLOGY_COLUMN) != "",
    )


def evaluate_annotations(table: FeatureTable, *, folds: int, seed: int) -> ExpertResults:
    """Score ``RULES`` for melanoma, and each feature family in ``table`` for ``SIGNS``."""
    annotations, labels = read_annotations(table.dataset), table.dataset.labels
    is_melanoma = (labels == "melanoma").astype(int)

    def measure_rule(id: str) -> RuleMetrics:
        decisions = np.eye(2)[None, annotations[id].astype(int)]
        p = Predictions(np.arange(2), is_melanoma, decisions, pd.factorize(table.groups)[0])
        return RuleMetrics(sensitivity=metrics.sensitivity(p), specificity=metrics.specificity(p))

    def measure_auc(family: str, has_sign: np.ndarray) -> Estimate:
        X = select_columns(table.features, family)
        return metrics.auc(cross_validate(LOGISTIC.estimator, X, has_sign, folds=folds, seed=seed))

    def measure_sign(id: str) -> SignMetrics:
        has_sign = annotations[id].to_numpy()
        return SignMetrics(
            images=int(has_sign.sum()),
            melanomas=int(has_sign @ is_melanoma),
            auc={family: measure_auc(family, has_sign) for family in FAMILIES},
        )

    return ExpertResults(
        histology=annotations["histology"].groupby(labels).sum().to_dict(),
        rules={id: measure_rule(id) for id in RULES},
        signs={id: measure_sign(id) for id in (*SIGNS, "many_colours")},
    )
