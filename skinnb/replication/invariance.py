"""How much a model's probability changes when an image is rotated, mirrored or recompressed."""

from collections.abc import Sequence

import numpy as np

from skinnb.augmentation import transform
from skinnb.data.dataset import Case
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.data.images import read_case_image
from skinnb.metrics.intervals import estimate_mean
from skinnb.models.model import Model
from skinnb.models.views import recompress
from skinnb.replication.beyond_results import InvarianceResults


def measure_invariance(
    model: Model, cases: Sequence[Case], *, progress: bool = False
) -> InvarianceResults:
    """Measure the range of melanoma's probability over each of ``cases`` and its copies."""

    def predict_melanoma(*images: np.ndarray) -> list[float]:
        return [model.predict(image).probabilities["melanoma"] for image in images]

    def measure_ranges(case: Case) -> list[float]:
        image = read_case_image(case)
        original = predict_melanoma(image)
        turns = predict_melanoma(np.rot90(image), np.rot90(image, 2), np.fliplr(image))
        recompressed = predict_melanoma(recompress(image, 90), recompress(image, 70))
        tilted = predict_melanoma(transform(image, rotation=30))
        copies = (turns, recompressed, turns + recompressed, tilted)
        return [np.ptp(original + probabilities) for probabilities in copies]

    results = map_cases(measure_ranges, cases, title="Invariance", progress=progress)
    ranges = np.array(list(raise_on_failure(results)))
    # An out-of-distribution copy has no probability, so its range is NaN.
    turns, recompression, both, tilts = (estimate_mean(each[~np.isnan(each)]) for each in ranges.T)
    return InvarianceResults(
        images=len(cases), turns=turns, recompression=recompression, both=both, tilts=tilts
    )
