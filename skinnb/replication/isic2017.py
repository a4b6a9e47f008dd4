"""Paper B's experiment on ISIC-2017: select the frozen depth, fine-tune, score the test split."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skinnb import metrics
from skinnb.data.dataset import ISIC_CLASSES, SPLITS, Dataset
from skinnb.data.duplicates import find_groups
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.data.images import read_image_size, read_network_input
from skinnb.errors import InputError
from skinnb.evaluation.claims import RULE
from skinnb.evaluation.results import Results, describe_run
from skinnb.metrics import Predictions
from skinnb.recipe import VGG_SIZE, Recipe
from skinnb.replication import paper_b
from skinnb.replication.isic2017_results import (
    ControlMetrics,
    ISIC2017Options,
    ISIC2017Results,
    SubsetMetrics,
)

if TYPE_CHECKING:
    from skinnb.cnn.training import TrainingRun

MACRO_AUC = metrics.macro(metrics.aucs)
# Each control's changes to the recipe. Frozen random layers would be an unfair baseline.
CONTROLS: dict[str, dict[str, Any]] = {
    "no_augmentation": {"augmentation": None},
    "random_weights": {"weights": "random", "frozen_blocks": 0},
    "unstandardised": {"standardise": False},
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """``trial_steps`` batches for each frozen depth and control, then ``epochs`` for the best."""

    epochs: int = 20
    depths: Sequence[int] = (5, 4, 3, 2)
    trial_steps: int = 125
    size: tuple[int, int] = VGG_SIZE


def replicate(
    dataset: Dataset,
    checkpoints: Path,
    plan: Plan,
    recipe: Recipe = Recipe(),
    *,
    progress: bool = False,
) -> tuple[ISIC2017Results, Predictions]:
    """Return the results, and the test split's predictions. It resumes from ``checkpoints``."""
    for split in SPLITS:
        if missing := set(ISIC_CLASSES) - set(dataset.split(split).labels):
            raise InputError(
                f"Paper B needs every class in every split, but {split} has no {min(missing)}."
            )

    from skinnb.cnn import BACKEND, training, vgg

    provenance = _describe_run(dataset, BACKEND, recipe.seed)
    train, validation = (read_arrays(dataset.split(split), plan.size) for split in SPLITS[:2])
    run_numbers, run_count = itertools.count(1), len(plan.depths) + len(CONTROLS) + 1

    def train_network(title: str, recipe: Recipe, epochs: int) -> "TrainingRun":
        training.release_memory()
        title = f"Run {next(run_numbers)} of {run_count}, {title}"
        return training.fine_tune(
            train,
            validation,
            recipe,
            epochs=epochs,
            checkpoints=checkpoints,
            progress=progress,
            title=title,
        )

    def run_trial(title: str, recipe: Recipe) -> Predictions:
        run = train_network(title, replace(recipe, steps_per_epoch=plan.trial_steps), 1)
        return _make_predictions(validation[1], run.validation_scores)

    trials = {
        depth: run_trial(f"{depth} blocks frozen", replace(recipe, frozen_blocks=depth))
        for depth in plan.depths
    }
    depth_aucs = {depth: metrics.bootstrap(MACRO_AUC, p) for depth, p in trials.items()}
    best_depth = max(depth_aucs, key=lambda depth: depth_aucs[depth].value)
    recipe = replace(recipe, frozen_blocks=best_depth)
    controls = {}
    for name, changes in CONTROLS.items():
        control = run_trial(name.replace("_", " "), replace(recipe, **changes))
        controls[name] = ControlMetrics(
            auc=metrics.bootstrap(MACRO_AUC, control),
            default_leads_by=metrics.lead(trials[best_depth], control, statistic=MACRO_AUC),
        )
    run = train_network(f"{plan.epochs} epochs", recipe, plan.epochs)

    # The network sees the test images only here, after every selection.
    test = dataset.split("test")
    images, truth = read_arrays(test, plan.size)
    p = _make_predictions(truth, vgg.predict(run.model, images))
    is_unique = find_unique_test_images(dataset)
    results = ISIC2017Results(
        **provenance,
        command="skinnb replicate isic2017 DATA --out DIR",
        rule=RULE,
        claims=[],
        options=ISIC2017Options(**asdict(plan), recipe=asdict(recipe)),
        arithmetic=paper_b.check_arithmetic(),
        depths={str(depth): auc for depth, auc in depth_aucs.items()},
        controls=controls,
        history=run.history.to_dict("list"),
        best_epoch=run.best_epoch,
        test=paper_b.measure_metrics(p),
        test_without_duplicates=SubsetMetrics(
            images=int(is_unique.sum()), **paper_b.measure_metrics(p.subset(is_unique))
        ),
        confusion=metrics.confusion(p),
        classes={name: metrics.class_summary(p, name) for name in ISIC_CLASSES},
        curves={name: metrics.curves(p, name).round(3).to_dict("list") for name in ISIC_CLASSES},
        image_scores=dict(zip((case.image_id for case in test), p.scores[0].tolist(), strict=True)),
    )
    return replace(results, claims=paper_b.evaluate_claims([results])), p


def stored_predictions(results: ISIC2017Results, dataset: Dataset) -> Predictions:
    """Join the test images' scores in ``results`` with their labels in ``dataset``."""
    test, scores = dataset.split("test"), results.image_scores or {}
    if scores.keys() != {case.image_id for case in test}:
        raise InputError(
            f"`results` has scores for {len(scores)} images, which are not the {len(test)} test "
            "images of `dataset`."
        )
    rows = np.array([scores[case.image_id] for case in test])
    return _make_predictions(_encode_labels(test), rows)


def read_arrays(
    dataset: Dataset, size: tuple[int, int] = VGG_SIZE
) -> tuple[np.ndarray, np.ndarray]:
    """Return the images as (n, height, width, 3) uint8, and their indices in ``ISIC_CLASSES``."""
    images = np.empty((len(dataset), *size, 3), np.uint8)
    resized = map_cases(partial(read_network_input, size=size), dataset.cases)
    for index, image in enumerate(raise_on_failure(resized)):
        images[index] = image
    return images, _encode_labels(dataset)


def find_unique_test_images(dataset: Dataset) -> np.ndarray:
    """Mark each test image that duplicates no training, validation or earlier test image."""
    groups = find_groups(dataset)
    is_test = np.array([case.split == "test" for case in dataset])
    is_first = np.zeros(is_test.sum(), bool)
    is_first[np.unique(groups[is_test], return_index=True)[1]] = True
    return is_first & ~np.isin(groups[is_test], groups[~is_test])


def _describe_run(dataset: Dataset, backend: str, seed: int) -> Results:
    """Return the run's provenance, with the median image size and the size of each split."""
    seeds: dict[str, int | list[int]] = {"training": seed, "bootstrap": 0}
    provenance = describe_run("isic2017", dataset, backend, "keras", seeds=seeds)
    height, width = np.median([read_image_size(case.path) for case in dataset], axis=0).astype(int)
    splits = {split: len(dataset.split(split)) for split in SPLITS}
    data = replace(provenance.data, median_size=f"{width}x{height}", splits=splits)
    return replace(provenance, data=data)


def _encode_labels(dataset: Dataset) -> np.ndarray:
    return np.array([ISIC_CLASSES.index(label) for label in dataset.labels])


def _make_predictions(truth: np.ndarray, scores: np.ndarray) -> Predictions:
    return Predictions(np.array(ISIC_CLASSES), truth, scores[None].astype(float))
