"""An ablation study of the fine-tuned classifier. It uses no test image."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss

from skinnb.data.dataset import Dataset
from skinnb.metrics import Predictions
from skinnb.models.decision import (
    DecisionThreshold,
    apply_recalibration,
    recalibrate_probabilities,
)
from skinnb.models.sources import CLASSES
from skinnb.models.tuning import assign_development_folds, extract_rows, fit_tuned_classifier
from skinnb.recipe import TuningRecipe
from skinnb.replication import clinics
from skinnb.replication.ablation import compare_steps, select_scored_rows
from skinnb.replication.beyond_results import LocalCalibration, TuningResults

LOCAL_SIZES = (0, 50, 100, 200)
DRAW_COUNT = 100


def run_tuning_ablation(
    dataset: Dataset,
    groups: np.ndarray,
    recipe: TuningRecipe,
    checkpoints: Path,
    *,
    progress: bool = False,
) -> TuningResults:
    """Score simpler recipes and fewer sources on a fifth of ``dataset``, then omit each source."""
    fold_indices, sources = assign_development_folds(dataset, groups), dataset.column("source")
    scored_rows, is_held_out = select_scored_rows(dataset), fold_indices < 2

    def predict_rows(
        variant: TuningRecipe, is_used: np.ndarray, is_validation: np.ndarray, is_scored: np.ndarray
    ) -> tuple[Predictions, DecisionThreshold]:
        used, scored = dataset.subset(is_used), dataset.subset(is_scored)
        tuned = fit_tuned_classifier(
            used, groups[is_used], is_validation[is_used], variant, checkpoints, progress=progress
        )
        probabilities = tuned.head.predict_proba(extract_rows(tuned.method, scored, progress))
        classes = tuned.head.classes_.tolist()
        p = clinics.make_predictions(scored, classes, probabilities, groups[is_scored])
        return p, tuned.threshold

    def omit_sources(names: list[str]) -> np.ndarray:
        return ~np.isin(groups, groups[np.isin(sources, names)])

    def predict_held_out(variant: TuningRecipe, omitted: list[str]) -> dict[str, Predictions]:
        p, _ = predict_rows(variant, omit_sources(omitted), is_held_out, is_held_out)
        # A fifth of the acral melanomas is of too few patients for an interval.
        scored = (source for source in scored_rows if source != "acral")
        return {source: p.subset(scored_rows[source][is_held_out]) for source in scored}

    cropped = replace(recipe, distillation=0.0)
    variants = {
        "linear_probe": replace(cropped, crop_rate=0.0, tuned_stages=0),
        "fine_tuned": replace(cropped, crop_rate=0.0),
        "cropped": cropped,
        "distilled": recipe,
    }
    steps = {name: predict_held_out(variant, []) for name, variant in variants.items()}
    names = list(scored_rows)
    added = {name: predict_held_out(recipe, names[index + 1 :]) for index, name in enumerate(names)}
    left_out = {
        source: predict_rows(recipe, omit_sources([source]), fold_indices == 0, rows)
        for source, rows in scored_rows.items()
    }
    unseen = {source: p for source, (p, _) in left_out.items()}
    return TuningResults(
        steps=compare_steps(steps),
        added_sources=compare_steps(added),
        left_out=compare_steps({"left_out": unseen})["left_out"],
        recalibration={
            source: {
                str(size): measure_local_calibration(p, threshold, size)
                for size in LOCAL_SIZES
                if 2 * size <= len(p.truth)
            }
            for source, (p, threshold) in left_out.items()
        },
    )


def measure_local_calibration(
    p: Predictions, threshold: DecisionThreshold, size: int
) -> LocalCalibration:
    """Recalibrate on random groups with ``size`` images, as ``skinnb calibrate`` does.

    With a ``size`` of 0, the model keeps its own calibration and ``threshold``.
    """
    rng, labels, draws = np.random.default_rng(0), np.array(CLASSES)[p.truth], []
    is_cancer = np.isin(labels, threshold.positive)
    assert p.groups is not None
    group_indices = np.unique(p.groups, return_inverse=True)[1]
    for _ in range(DRAW_COUNT if size else 1):
        ranks = rng.permutation(group_indices.max() + 1)[group_indices]
        is_local, probabilities, rule = ranks < np.sort(ranks)[size], p.scores[0], threshold
        if is_cancer[is_local].any():
            calibration, local_rule = recalibrate_probabilities(
                probabilities[is_local], labels[is_local], CLASSES, threshold.positive
            )
            probabilities, rule = (
                apply_recalibration(probabilities, calibration),
                local_rule or rule,
            )
        truth, probabilities = is_cancer[~is_local], probabilities[~is_local]
        decisions = rule.apply(probabilities, CLASSES)
        cancer = (probabilities @ np.isin(CLASSES, threshold.positive)).clip(0, 1)
        draws.append(
            [decisions[truth].mean(), 1 - decisions[~truth].mean(), log_loss(truth, cancer)]
        )
    sensitivity, specificity, loss = np.mean(draws, axis=0).tolist()
    return LocalCalibration(
        sensitivity=sensitivity,
        lowest_sensitivity=float(np.percentile(np.array(draws)[:, 0], 5)),
        specificity=specificity,
        log_loss=loss,
    )
