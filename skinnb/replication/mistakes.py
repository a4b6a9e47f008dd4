"""What the usual evaluation mistakes, and permuted labels, do to paper A's accuracy."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from tqdm import tqdm

from skinnb import metrics
from skinnb.data.dataset import Dataset
from skinnb.data.groups import resolve_groups
from skinnb.evaluation import leakage
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.mlp import DeepMLP
from skinnb.models.extraction import build_feature_tables
from skinnb.models.paper_a_features import PaperAFeatures
from skinnb.preprocessing import to_working_scale
from skinnb.replication.paper_a import STAGES
from skinnb.replication.ph2_methods import PAPER_A
from skinnb.replication.ph2_results import PermutationResults
from skinnb.replication.stages import select_stage

MISTAKES = {
    id: title for id, title in leakage.MISTAKES.items() if id not in ("patients", "oversampling")
} | {"augmentation": "Adding 3 quarter turns of each image before the split"}
# Most leakage helps only a network that can memorise, and the paper gives no stopping rule.
METHODS = {
    "default": PAPER_A,
    "memorising": PAPER_A.set_params(
        deepmlp=DeepMLP((64, 32), learning_rate=0.1, max_epochs=1000, target_error=0.002)
    ),
}


@dataclass(frozen=True)
class RotatedFeatures(PaperAFeatures):
    """Paper A's features of the image after this many quarter ``turns``."""

    turns: int = 1

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        rotated = np.ascontiguousarray(np.rot90(to_working_scale(image), self.turns))
        return super().extract(rotated, None if mask is None else np.rot90(mask, self.turns))


def measure_mistakes(
    dataset: Dataset, *, folds: int = 10, seed: int = 0, progress: bool = False
) -> dict[str, dict[str, dict[str, float]]]:
    """Return the accuracy that each mistake would report, by stage, network and mistake."""
    rotations = {str(n): replace(PAPER_A, features=RotatedFeatures(turns=n)) for n in (1, 2, 3)}
    tables = build_feature_tables(dataset, {"0": PAPER_A} | rotations, progress=progress)
    results: dict[str, dict[str, dict[str, float]]] = {stage: {} for stage in STAGES}
    for stage, name in tqdm(list(product(STAGES, METHODS)), "Mistakes", disable=not progress):
        X, y = select_stage(tables["0"].whole(), dataset.labels, stage)
        augmented = [tables[turns].features.loc[X.index] for turns in rotations]
        estimator = METHODS[name].estimator
        review = leakage.review(estimator, X, y, augmented=augmented, folds=folds, seed=seed)
        results[stage][name] = {id: review.accuracies[id] for id in MISTAKES}
    return results


def run_permutation_test(
    features: pd.DataFrame, y: np.ndarray, *, permutations: int = 99, folds: int = 10, seed: int = 0
) -> PermutationResults:
    """Compare paper A's accuracy on ``y`` with that after permuting the labels between groups."""

    def measure_accuracy(labels: np.ndarray) -> float:
        p = cross_validate(PAPER_A.estimator, features, labels, folds=folds, seed=seed)
        return metrics.accuracy(p).value

    groups = np.asarray(resolve_groups(features))
    group_labels = y[np.unique(groups, return_index=True)[1]]
    rng = np.random.default_rng(seed)
    observed = measure_accuracy(y)
    null = [measure_accuracy(rng.permutation(group_labels)[groups]) for _ in range(permutations)]
    p_value = (1 + sum(accuracy >= observed for accuracy in null)) / (1 + permutations)
    return PermutationResults(true=observed, shuffled=null, p=p_value)
