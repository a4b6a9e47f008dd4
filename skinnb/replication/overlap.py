"""The overlap of a segmenter's masks with a data set's reference masks."""

from functools import partial

import numpy as np
import pandas as pd

from skinnb.data.dataset import Case, Dataset
from skinnb.data.duplicates import merge_groups
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.data.images import read_case_image, read_mask
from skinnb.errors import InputError, WeightsError
from skinnb.evaluation.mask_metrics import estimate_mean_overlap, measure_overlap
from skinnb.metrics import Estimate
from skinnb.preprocessing import resize_mask
from skinnb.segmentation import Segmenter, segment


def overlaps(dataset: Dataset, segmenter: Segmenter = segment) -> pd.DataFrame:
    """Return the ``label``, ``dice`` and ``jaccard`` of each image of ``dataset`` with a mask.

    Where ``segmenter`` finds no lesion, its mask counts as empty.
    """
    cases = dataset.with_masks().cases
    rows = raise_on_failure(map_cases(partial(_segment_and_measure, segmenter), cases))
    table = pd.DataFrame(rows, [case.image_id for case in cases])
    table.insert(0, "label", [case.label for case in cases])
    return table


def summarise_overlaps(
    dataset: Dataset, segmenter: Segmenter = segment
) -> dict[str, dict[str, Estimate]]:
    """Estimate mean Dice and Jaccard for ``"all"`` and each class. Without masks, return {}."""
    if not any(case.mask_path for case in dataset):
        return {}
    table = overlaps(dataset, segmenter).assign(group=merge_groups(dataset.with_masks(), []))
    subsets = {"all": table} | {str(label): rows for label, rows in table.groupby("label")}
    return {
        name: estimate_mean_overlap(rows, rows["group"].to_numpy())
        for name, rows in subsets.items()
        if len(rows) > 1
    }


def _segment_and_measure(segmenter: Segmenter, case: Case) -> dict[str, float]:
    image, reference = read_case_image(case), read_mask(case)
    try:
        mask = resize_mask(segmenter(image), reference.shape)
    except WeightsError:
        raise
    except InputError:
        mask = np.zeros_like(reference)
    return measure_overlap(mask, reference, ("dice", "jaccard"))
