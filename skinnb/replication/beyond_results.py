"""The results of the shipped models' evaluation, as ``results.json`` holds them.

Release 0.2.0 measured another model in other ways. A field that only one release has is optional.
"""

from typing import Any

from skinnb.evaluation.claims import ExperimentResults
from skinnb.evaluation.results import Record
from skinnb.metrics import Estimate


class DevelopmentSummary(Record):
    """The training images by source, those excluded as test lesions, and the lesions in several."""

    images: int
    sources: dict[str, int] | None = None
    left_out: int | None = None
    shared_lesions: int | None = None
    # Only in files of 0.2.0:
    segmenter_images: int | None = None
    newest_collection: int | None = None


class AblationStep(Record):
    """A step's AUC on each task, and its paired difference (``gain``) from the previous step."""

    title: str | None = None  # only in files of 0.2.0
    auc: dict[str, Estimate]
    gain: dict[str, Estimate]


class CalibrationCurve(Record):
    """Each quantile bin's mean probability and true proportion."""

    predicted: list[float]
    observed: list[float]


class CohortMetrics(Record):
    """The class counts and metrics of a test set or of one of its subgroups.

    ``cancers_found`` and ``benign_cleared`` are the sensitivity and specificity for any cancer
    at the model's threshold. Only a whole test set has each class's AUC.
    """

    counts: list[int]
    mean_auc: Estimate
    melanoma_auc: Estimate | None = None
    keratosis_auc: Estimate | None = None
    cancer_auc: Estimate | None = None
    cancers_found: Estimate | None = None
    benign_cleared: Estimate | None = None


class ClinicMetrics(CohortMetrics):
    """One test set's metrics. ``melanomas_found`` is melanoma's sensitivity at the threshold."""

    accuracy: Estimate
    majority: Estimate
    melanoma_sensitivity: Estimate
    cancer_reliability: CalibrationCurve | None = None
    subgroups: dict[str, CohortMetrics]
    melanomas_found: Estimate | None = None
    unfamiliar: int
    in_training: int | None = None
    # Only in files of 0.2.0:
    fingerprint: str | None = None
    melanoma_specificity: Estimate | None = None
    melanomas_under_a_tenth: int | None = None
    shares: list[float] | None = None
    mean_probabilities: list[float] | None = None
    reliability: CalibrationCurve | None = None


class CloseUpCounts(Record):
    """How many clinical photographs were scored, and how many were flagged and not scored."""

    images: int
    unfamiliar: int


class InvarianceResults(Record):
    """The mean range of melanoma's probability over an image and its transformed copies."""

    images: int
    turns: Estimate
    recompression: Estimate
    both: Estimate
    tilts: Estimate


class LocalCalibration(Record):
    """Means over draws of local images, of metrics for any cancer on the source's other images.

    ``lowest_sensitivity`` is the 5th percentile over the draws.
    """

    sensitivity: float
    lowest_sensitivity: float
    specificity: float
    log_loss: float


class TuningResults(Record):
    """The fine-tuned classifier's ablation study, and its metrics at a source that it left out.

    The keys of ``recalibration`` are the source, and the number of local images.
    """

    steps: dict[str, AblationStep]
    added_sources: dict[str, AblationStep]
    left_out: AblationStep
    recalibration: dict[str, dict[str, LocalCalibration]]


class BeyondResults(ExperimentResults):
    """The results of ``skinnb replicate beyond``.

    ``ladder`` and ``transfer`` are the frozen networks' ablation study. The nested keys are: data
    set, segmenter, class and metric in ``segmentation``; and stage, method and metric in
    ``stages``, which needs PH2.
    """

    options: dict[str, Any]
    development: DevelopmentSummary
    segmentation: dict[str, dict[str, dict[str, dict[str, Estimate]]]]
    ladder: dict[str, AblationStep]
    transfer: dict[str, AblationStep] | None = None
    tuning: TuningResults | None = None
    clinics: dict[str, ClinicMetrics]
    close_ups: CloseUpCounts | None = None
    steadiness: InvarianceResults | None = None
    stages: dict[str, dict[str, dict[str, Estimate]]] | None = None
