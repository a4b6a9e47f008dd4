"""The results of a study of classifiers, as ``results.json`` holds them."""

from dataclasses import field
from typing import Any

import numpy as np

from skinnb.evaluation.cohorts import Cohort
from skinnb.evaluation.diagnostics import (
    Calibration,
    DecisionCurve,
    OperatingPoint,
    SubgroupMetrics,
)
from skinnb.evaluation.results import DataSummary, Record, Results
from skinnb.metrics import Estimate

BASELINE = "majority"


class CustomMethod(Record):
    """A user's method: its blocks' names, its estimator's ``repr``, and where its inputs are from.

    ``feature_options`` has what differs from the defaults in each block of paper A's features.
    ``missing_values`` has the number of images without a value, for up to 20 table columns.
    """

    features: list[str]
    estimator: str
    masks: list[str] | None = None
    feature_options: list[dict[str, Any]] | None = None
    metadata: list[str] | None = None
    missing_values: dict[str, int] | None = None


class StudyOptions(Record):
    """How the predictions were made and evaluated.

    ``protocol`` is "cross-validation", "test split", "validation split", "other clinic" or, for
    predictions from elsewhere, "given". ``masks`` is None if each method uses its own segmenter.
    ``harmonisation`` has ``detail``, the longer side in pixels, and ``jpeg_quality``.
    """

    protocol: str = "cross-validation"
    folds: int | None = None
    repeats: int | None = None
    seed: int | None = None
    masks: str | None = None
    features: dict[str, Any] | None = None
    harmonisation: dict[str, int | None] | None = None
    extra: dict[str, CustomMethod] | None = None
    threshold_from: str | None = None
    positive: str | None
    sensitivity: float = 0.95
    prevalence: float = 0.01
    by: list[str] = field(default_factory=list)

    @property
    def baseline(self) -> str | None:
        """The majority-class method's name. A scored file of that name is an ordinary method."""
        return None if self.protocol == "given" else BASELINE


class AddedValue(Record):
    """A method's AUC after refitting it without one feature block, and what the block adds.

    ``difference`` is paired: the whole method's AUC minus ``auc_without``, on the same images.
    """

    auc_without: Estimate
    difference: Estimate


class LearningCurvePoint(Record):
    """The cross-validated AUC of fits to this mean number of ``images``."""

    images: int
    auc: Estimate


class MethodResults(Record):
    """One method's metrics. ``auc`` is the mean of each class's AUC against the rest.

    For two classes, it is the positive class's AUC.

    Attributes
    ----------
    roc : dict, optional
        Each class's curve, and the two edges of its band.
    hyperparameters : list of dict, optional
        What a search chose in each fit: one for each fold and repeat, or one for a test set.
    added_value : dict of AddedValue, optional
        For each feature block of a method that has several.
    auc_change : Estimate, optional
        The AUC on the test set minus the cross-validated one, if they are of the same classes.
    """

    title: str
    accuracy: Estimate
    majority: Estimate
    balanced_accuracy: Estimate
    auc: Estimate
    accuracy_above_majority: Estimate
    classes: dict[str, dict[str, Estimate]]
    confusion: np.ndarray
    selected: dict[str, int] | None = None
    roc: dict[str, list[list[float]]] | None = None
    calibration: Calibration | None = None
    operating_point: OperatingPoint | None = None
    by: dict[str, dict[str, SubgroupMetrics]] | None = None
    decision_curve: DecisionCurve | None = None
    hyperparameters: list[dict[str, Any]] | None = None
    added_value: dict[str, AddedValue] | None = None
    learning_curve: list[LearningCurvePoint] | None = None
    auc_change: Estimate | None = None


class PairedDifference(Record):
    """The metrics of the method ``of``, minus those of the method ``over`` on the same images."""

    of: str
    over: str
    auc: Estimate
    accuracy: Estimate


class ChallengeMetrics(Record):
    """The ranking metric of each ISIC challenge that applies, and each class's metrics at 0.5.

    ``classes`` is empty if the scores are not probabilities.
    """

    balanced_accuracy: Estimate
    classes: dict[str, dict[str, Estimate]]
    isic2017_auc: Estimate | None = None
    isic2024_partial_auc: Estimate | None = None
    milk10k_macro_f1: Estimate | None = None


class ExcludedImage(Record):
    """An image that could not be used, and why."""

    image_id: str
    message: str


class StudyContext(Results):
    """The part of a study's results that does not follow from its predictions.

    Attributes
    ----------
    cohort, training_cohort : Cohort, optional
        More about the scored images (``data``), and about ``training``.
    coverage : dict of float, optional
        For each scored file, the proportion of the images for which it did not abstain.
    excluded_test_classes : dict of int, optional
        The number of test images dropped for each class that the training images lack.
    file_confounders : dict of Estimate, optional
        The AUC of each of "size", "format" and "jpeg_quality" that alone predicts the class.
    """

    options: StudyOptions
    training: DataSummary | None = None
    cohort: Cohort | None = None
    training_cohort: Cohort | None = None
    shortcuts: dict[str, Estimate] | None = None
    challenge: dict[str, ChallengeMetrics] | None = None
    coverage: dict[str, float] | None = None
    excluded_test_classes: dict[str, int] | None = None
    file_confounders: dict[str, Estimate] | None = None


class StudyResults(StudyContext):
    """What :meth:`skinnb.Study.results` returns. ``main`` is the method of the conclusion.

    ``methods`` has the metrics on the scored images. If those are a test set, ``internal`` has the
    cross-validated metrics on the training images. ``leads`` has the paired differences.
    """

    classes: list[str]
    main: str
    methods: dict[str, MethodResults]
    internal: dict[str, MethodResults] | None = None
    leads: list[PairedDifference]
    notes: list[str]
    failures: list[ExcludedImage]

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def auc_title(self) -> str:
        return "AUC" if self.is_binary else "Macro AUC"

    @property
    def scored_methods(self) -> dict[str, MethodResults]:
        """``methods`` without the majority class."""
        return {name: each for name, each in self.methods.items() if name != self.options.baseline}
