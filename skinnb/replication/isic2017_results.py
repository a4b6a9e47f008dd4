"""The results of paper B's experiment on ISIC-2017, as ``results.json`` holds them."""

from typing import Any

import numpy as np

from skinnb.evaluation.claims import ArithmeticCheck, ExperimentResults
from skinnb.evaluation.results import Record
from skinnb.metrics import Estimate


class ISIC2017Options(Record):
    """The fields of the run's ``Plan``, and those of its ``Recipe`` with the selected depth."""

    epochs: int
    depths: list[int]
    trial_steps: int
    size: list[int]
    recipe: dict[str, Any]


class ControlMetrics(Record):
    """A control's validation macro AUC, and the default recipe's paired difference from it."""

    auc: Estimate
    default_leads_by: Estimate


class OverallMetrics(Record):
    """Each of ``paper_b.SCORES`` and the summary metrics. Early runs lack the micro average."""

    macro_auc: Estimate
    recall: Estimate
    precision: Estimate
    f1: Estimate
    tpr_at_fpr_10: Estimate
    macro_average_precision: Estimate
    micro_average_precision: Estimate | None = None
    challenge_auc: Estimate
    accuracy: Estimate
    majority: Estimate
    balanced_accuracy: Estimate
    auc: Estimate


class SubsetMetrics(OverallMetrics):
    """The metrics of a subset of the test split, and its size."""

    images: int


class ISIC2017Results(ExperimentResults):
    """The results of ``skinnb replicate isic2017``.

    ``depths`` has the validation macro AUC for each number of frozen blocks. ``image_scores``
    has each test image's probabilities, without its label, which only the publisher distributes.
    """

    options: ISIC2017Options
    arithmetic: list[ArithmeticCheck]
    depths: dict[str, Estimate]
    controls: dict[str, ControlMetrics]
    history: dict[str, list[float]]
    best_epoch: int
    test: OverallMetrics
    test_without_duplicates: SubsetMetrics
    confusion: np.ndarray
    classes: dict[str, dict[str, Estimate]]
    curves: dict[str, dict[str, list[float]]]
    image_scores: dict[str, list[float]] | None = None
