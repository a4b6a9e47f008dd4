"""Paper A's two binary stages, as subsets of a feature table with three classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skinnb.data.dataset import PH2_CLASSES
from skinnb.errors import require_choice
from skinnb.models.paper_a_features import select_family

STAGE_CLASSES = {"stage1": ("normal", "abnormal"), "stage2": ("benign", "malignant")}


def select_columns(features: pd.DataFrame, family: str = "all", *, levels: int = 3) -> pd.DataFrame:
    """Return the columns that :func:`select_family` names."""
    return features[select_family(list(features), family, levels=levels)]


def select_stage(
    features: pd.DataFrame, labels: np.ndarray, stage: str, order: Sequence[str] = PH2_CLASSES
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a ``stage``'s rows, and 1 for each that is abnormal (stage 1) or malignant (stage 2).

    ``order`` names the normal, the benign and the malignant class. Stage 2 has no normal cases.
    """
    require_choice("stage", stage, STAGE_CLASSES)
    is_abnormal = labels != order[0]
    if stage == "stage1":
        return features, is_abnormal.astype(int)
    return features[is_abnormal], (labels[is_abnormal] == order[2]).astype(int)
