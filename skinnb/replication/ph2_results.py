"""The results of paper A's experiment on PH2, as ``results.json`` holds them."""

from typing import Any

import numpy as np

from skinnb.evaluation.claims import ArithmeticCheck, ExperimentResults
from skinnb.evaluation.results import Record
from skinnb.metrics import Estimate


class PH2Options(Record):
    """The feature options, the MLP's hyperparameters and the cross-validation protocol."""

    features: dict[str, Any]
    mlp: dict[str, Any]
    folds: int
    repeats: int
    seed: int


class StageMetrics(Record):
    """One method's metrics at one stage. ``confusion`` is a mean over the repeats."""

    accuracy: Estimate
    majority: float
    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate
    f1: Estimate
    auc: Estimate
    confusion: np.ndarray
    curves: dict[str, list[float]] | None = None


class CascadeMetrics(Record):
    """The metrics of both stages in sequence. The rates, which 0.2.0 lacked, are melanoma's."""

    classes: list[str]
    confusion: np.ndarray
    accuracy: Estimate
    majority: float
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    melanomas: int
    missed_in_each_repeat: list[int]


class RuleMetrics(Record):
    """A clinical rule's rates for melanoma, on the dermatologists' annotations."""

    sensitivity: Estimate
    specificity: Estimate


class SignMetrics(Record):
    """How many images and melanomas show a sign, and each feature family's AUC for that sign."""

    images: int
    melanomas: int
    auc: dict[str, Estimate]


class ExpertResults(Record):
    """The annotations' results. ``histology`` counts each class's confirmed labels."""

    histology: dict[str, int]
    rules: dict[str, RuleMetrics]
    signs: dict[str, SignMetrics]


class SweepSize(Record):
    """The number of feature configurations, and of classifier configurations for each."""

    image_settings: int = 30
    models: int = 8


class FailedSetting(Record):
    """A feature configuration that the sweep skipped, and the ids of the images that failed."""

    setting: dict[str, Any]
    images: list[str]


class Selection(Record):
    """Each combination's accuracy, and the best one's without (``naive``) and with nesting."""

    accuracies: list[float]
    best: int
    naive: Estimate
    winner_of_each_fold: list[int]
    nested: Estimate


class SweepResults(Record):
    """The sweep. ``combinations`` has each hyperparameter's value in every combination."""

    size: SweepSize
    inner_folds: int
    combinations: dict[str, list[Any]]
    failed: list[FailedSetting]
    stage1: Selection
    stage2: Selection


class DeviationMetrics(Record):
    """The accuracy after one change, and its paired difference (``lead``) from the default."""

    accuracy: Estimate
    lead: Estimate


class ShortcutResults(Record):
    """The metrics for melanoma from each of ``deviations.SHORTCUTS``."""

    images: int
    melanomas: int
    views: dict[str, dict[str, Estimate]]


class PermutationResults(Record):
    """The accuracy with the true labels and with each permutation of them, and the p-value."""

    true: float
    shuffled: list[float]
    p: float


class PH2Results(ExperimentResults):
    """The results of ``skinnb replicate ph2``. The optional fields come from ``--sweep``.

    The nested keys are: class and metric in ``segmentation``; stage and method in ``stages``;
    stage, network and mistake in ``mistakes``; and deviation and stage in ``deviations``.
    """

    options: PH2Options
    arithmetic: list[ArithmeticCheck]
    segmentation: dict[str, dict[str, Estimate]]
    stages: dict[str, dict[str, StageMetrics]]
    cascade: CascadeMetrics
    experts: ExpertResults | None = None
    sweep: SweepResults | None = None
    mistakes: dict[str, dict[str, dict[str, float]]] | None = None
    deviations: dict[str, dict[str, DeviationMetrics]] | None = None
    segmenters: dict[str, Estimate] | None = None
    shortcuts: ShortcutResults | None = None
    null: dict[str, PermutationResults] | None = None
