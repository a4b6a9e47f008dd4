"""Departures from paper A's wording, and controls, each measured by changing it alone."""

from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from tqdm import tqdm

from skinnb import metrics
from skinnb.data.dataset import Dataset
from skinnb.data.groups import INDEPENDENT
from skinnb.evaluation.shortcuts import cross_validate_shortcuts
from skinnb.features import FeatureOptions
from skinnb.metrics import Estimate
from skinnb.models.extraction import build_feature_tables
from skinnb.models.extractors import Extractor
from skinnb.preprocessing import remove_hair
from skinnb.replication.overlap import summarise_overlaps
from skinnb.replication.paper_a import STAGES
from skinnb.replication.ph2 import Protocol
from skinnb.replication.ph2_methods import LOGISTIC, PAPER_A, add_dictionary, select_features
from skinnb.replication.ph2_results import DeviationMetrics, ShortcutResults
from skinnb.segmentation import Segmenter, segment

SEGMENTERS: dict[str, tuple[str, Segmenter]] = {
    "default": ("Default: 21x21 average, a*b*, k = 3", segment),
    "window_1": ("No averaging", partial(segment, window=1)),
    "window_41": ("41x41 average", partial(segment, window=41)),
    "hair_removed": ("Hair inpainted, then 21x21 average", lambda rgb: segment(remove_hair(rgb))),
    "with_corners": (
        "Dark corners clustered too, as in the paper",
        partial(segment, inside_field=False),
    ),
    "darkest": ("Darkest cluster taken for the lesion", partial(segment, rule="darkest")),
    "lab": ("L*a*b* in place of a*b*", partial(segment, space="lab")),
    "k_2": ("k = 2", partial(segment, k=2)),
}
DEVIATIONS = {
    "folds_by_image": "Folds by image, not by lesion",
    "signed_t": "Rank by t as written, not by |t|",
    "unstandardised": "No standardisation, which the paper does not mention",
    "gate_excess_3": "Gate at excess kurtosis 3, as equation 4 implies",
    "no_gate": "No gate, so that no band is imputed",
    "drlbp_first_tie": "DRLBP ties go to the first neighbour",
    "with_frame": "The lines along the image's edges left in",
    "plain_lbp": "Plain LBP in place of DRLBP",
    "drlbp_dictionary": "DRLBP's original dictionary, coverage 0.9",
    "reference_masks": "The dermatologist's masks",
    "whole_image": "The whole image, with no mask",
}
SHORTCUTS = {
    "lesion": "The lesion",
    "surroundings": "Only what surrounds it",
    "area": "Only its area",
}
# The method of each of DEVIATIONS. "folds_by_image" changes only the groups.
METHODS = {
    "folds_by_image": PAPER_A,
    "signed_t": PAPER_A.set_params(ttestselector__ranking="signed"),
    "unstandardised": PAPER_A.set_params(standardscaler="passthrough"),
    "gate_excess_3": replace(PAPER_A, features=FeatureOptions(gate="excess_3")),
    "no_gate": replace(PAPER_A, features=FeatureOptions(gate="none")),
    "drlbp_first_tie": replace(PAPER_A, features=FeatureOptions(direction="first_dominant")),
    "with_frame": replace(PAPER_A, features=FeatureOptions(frame=0)),
    "plain_lbp": replace(PAPER_A, features=FeatureOptions(direction="fixed")),
    "drlbp_dictionary": add_dictionary(PAPER_A, 0.9),
    "reference_masks": replace(PAPER_A, masks="reference"),
    "whole_image": replace(PAPER_A, features=FeatureOptions(region="image")),
}


@dataclass(frozen=True)
class MaskArea(Extractor):
    """The proportion of the image that the mask covers."""

    def get_names(self) -> list[str]:
        return ["area"]

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        return np.array([np.mean(np.asarray(mask))])


def measure_segmenters(dataset: Dataset, *, progress: bool = False) -> dict[str, Estimate]:
    """Return the mean Dice of each of ``SEGMENTERS``."""
    return {
        id: summarise_overlaps(dataset, segmenter)["all"]["dice"]
        for id, (_, segmenter) in tqdm(SEGMENTERS.items(), "Segmenters", disable=not progress)
    }


def measure_deviations(
    dataset: Dataset, protocol: Protocol, *, progress: bool = False
) -> dict[str, dict[str, DeviationMetrics]]:
    """Compare each of ``METHODS`` with paper A's default, by deviation and stage."""
    tables = build_feature_tables(dataset, {"default": PAPER_A} | METHODS, progress=progress)
    results: dict[str, dict[str, DeviationMetrics]] = {id: {} for id in METHODS}
    for stage in tqdm(STAGES, "Deviations", disable=not progress):
        default = protocol.cross_validate_stage(PAPER_A, tables["default"], stage)
        for id, method in METHODS.items():
            groups = INDEPENDENT if id == "folds_by_image" else None
            changed = protocol.cross_validate_stage(method, tables[id], stage, groups)
            results[id][stage] = DeviationMetrics(
                accuracy=metrics.accuracy(changed), lead=metrics.lead(changed, default)
            )
    return results


def shortcut_views(dataset: Dataset) -> tuple[Dataset, dict[str, pd.DataFrame]]:
    """Extract colour and DRLBP features inside and outside each reference mask, and its area.

    Wavelets are excluded, since their coarse levels extend across the border. So are the images
    whose lesion has no surroundings. Return the remaining data set, and each table by its title.
    """
    base = replace(LOGISTIC, masks="reference")
    inside = FeatureOptions(levels=1)
    methods = {
        "lesion": select_features(base, inside, levels=0),
        "surroundings": select_features(base, replace(inside, region="surroundings"), levels=0),
        "area": replace(base, features=MaskArea()),
    }
    tables = build_feature_tables(dataset.with_masks(), methods)
    remaining = tables["lesion"].dataset
    if not remaining:
        tables["lesion"].whole()  # raises the images' errors
    return remaining, {SHORTCUTS[id]: table.features for id, table in tables.items()}


def measure_shortcuts(dataset: Dataset, protocol: Protocol) -> ShortcutResults:
    """Predict melanoma by logistic regression from each table of :func:`shortcut_views`."""
    remaining, tables = shortcut_views(dataset)
    y = (remaining.labels == "melanoma").astype(int)
    predictions = cross_validate_shortcuts(LOGISTIC.estimator, tables, y, **asdict(protocol))
    views = {id: metrics.summary(predictions[title]) for id, title in SHORTCUTS.items()}
    return ShortcutResults(images=len(y), melanomas=int(y.sum()), views=views)
