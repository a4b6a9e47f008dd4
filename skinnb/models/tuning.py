"""Fine-tuning ConvNeXt on the public sources, as the features and head of a method."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.tensor_files import Arrays, read_tensors, write_tensors
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.data.folds import compute_fold_indices, count_groups
from skinnb.data.images import read_case_image
from skinnb.errors import InputError
from skinnb.models import model_files
from skinnb.models.backbones import QuantisedWeights, read_backbone_weights
from skinnb.models.calibration import fit_calibration
from skinnb.models.decision import DecisionThreshold
from skinnb.models.embedding import CONVNEXT_VIEW, Embedder
from skinnb.models.extraction import extract_features
from skinnb.models.linear_head import LinearHead
from skinnb.models.methods import Method
from skinnb.models.registry import REGISTRY
from skinnb.models.sampling import BatchSampler, LocatedLesion
from skinnb.models.sources import CANCERS, CLASSES
from skinnb.recipe import HEAD, TuningRecipe


class TunedClassifier(NamedTuple):
    method: Method
    head: LinearHead
    threshold: DecisionThreshold


def assign_development_folds(development: Dataset, groups: np.ndarray) -> np.ndarray:
    """Return a fold from 0 to 9 for each image, stratified by collection and class."""
    strata = np.char.add(np.char.add(development.column("collection"), "/"), development.labels)
    if max(count_groups(strata, groups).values()) < 10:
        raise InputError(f"{development.name} has too few images to keep a tenth for validation.")
    return compute_fold_indices(strata, groups, 10, seed=0)


def fit_tuned_classifier(
    dataset: Dataset,
    groups: np.ndarray,
    is_validation: np.ndarray,
    recipe: TuningRecipe,
    checkpoints: Path,
    segmenter: Path = model_files.SHIPPED,
    *,
    progress: bool = False,
) -> TunedClassifier:
    """Tune the network, and set its calibration and threshold on the ``is_validation`` images."""
    training, validation = dataset.subset(~is_validation), dataset.subset(is_validation)
    method, to_logits = _tune_network(
        training, groups[~is_validation], recipe, checkpoints, segmenter, progress
    )
    X = extract_rows(method, validation, progress)
    classes = [name for name in CLASSES if name in dataset.labels]
    weights = to_logits[:, np.isin(CLASSES, classes)]
    truth = np.array([classes.index(label) for label in validation.labels])
    source = pd.factorize(validation.column("collection"))[0]
    calibration = fit_calibration(X @ weights, truth, source, allow_mixing=False)
    head = LinearHead(
        np.array(classes), weights @ calibration[:-1], calibration[-1], X.mean(axis=0)
    )
    threshold = _find_cancer_threshold(head.predict_proba(X), validation.labels, classes)
    return TunedClassifier(method, head, threshold)


def _tune_network(
    training: Dataset,
    groups: np.ndarray,
    recipe: TuningRecipe,
    checkpoints: Path,
    segmenter: Path,
    progress: bool,
) -> tuple[Method, np.ndarray]:
    """Return the tuned network's views, and the matrix from their embeddings to logits.

    The logits are in the order of ``CLASSES``, and assume equally common classes. ``checkpoints``
    holds the run while it lasts and then its result, so that the same call resumes or reuses it.
    """
    segmenter_digest = model_files.compute_digest(segmenter, model_files.SEGMENTER)
    files = [case.path for case in training]
    run_id = compute_fingerprint([repr(recipe), segmenter_digest, *training.labels, *files])[:16]
    path, checkpoint_path = (checkpoints / f"{run_id}{end}.safetensors" for end in ("", "-live"))
    if not path.exists():
        weights = _train_weights(training, groups, recipe, segmenter, checkpoint_path, progress)
        head = weights.pop(HEAD)
        write_tensors(path, {**QuantisedWeights.quantise(weights).matrices, HEAD: head})
        checkpoint_path.unlink(missing_ok=True)
    matrices, _ = read_tensors(path)
    head = matrices.pop(HEAD)
    whole = replace(CONVNEXT_VIEW, size=(recipe.size,) * 2, masked=False, tuned=True)
    views = [replace(whole, balance_colour=False)]
    if recipe.crop_rate:
        views.append(replace(whole, crop=True, turns=1))
    embedder = Embedder(tuple(views), updates=QuantisedWeights(matrices))
    return Method(embedder, segmenter=segmenter), np.vstack([head / len(views)] * len(views))


def extract_rows(method: Method, dataset: Dataset, progress: bool) -> np.ndarray:
    """Return the features of every image, or raise InputError."""
    features = extract_features([method], dataset, progress=progress)
    list(raise_on_failure(features.failures))
    return np.asarray(features.select(method)[0])


def _find_cancer_threshold(
    probabilities: np.ndarray, labels: np.ndarray, classes: list[str]
) -> DecisionThreshold:
    """Return the harder cancer's threshold. A pooled one would be set by the easy carcinomas."""
    positive = [name for name in CANCERS if name in classes]
    thresholds = [
        DecisionThreshold.fit(probabilities[rows], labels[rows], classes, positive)
        for rows in (labels == name for name in positive if name in labels)
    ]
    return min(thresholds, key=lambda threshold: threshold.value)


def _train_weights(
    training: Dataset,
    groups: np.ndarray,
    recipe: TuningRecipe,
    segmenter: Path,
    checkpoint_path: Path,
    progress: bool,
) -> Arrays:
    from skinnb.cnn.convnext_training import TunedConvNeXt, fine_tune

    def locate_lesion(case: Case) -> LocatedLesion:
        image, mask = Embedder(segmenter=segmenter).lesion(read_case_image(case))
        return LocatedLesion(image, cv2.boundingRect(mask.astype(np.uint8)))

    results = map_cases(locate_lesion, training.cases, title="Lesions", progress=progress)
    lesions = list(raise_on_failure(results))
    truth = np.array([CLASSES.index(label) for label in training.labels])
    source = pd.factorize(training.column("collection"))[0]
    teacher = np.eye(len(CLASSES))[truth]
    if recipe.distillation:
        modern = replace(REGISTRY["modern"].method, segmenter=segmenter)
        X = extract_rows(modern, training, progress)
        frozen = modern.build_estimator().fit(X, truth, groups, source)
        teacher[:, frozen.classes_] = frozen.held_out_
    sampler = BatchSampler(lesions, truth, source, teacher, recipe)
    head = np.zeros((CONVNEXT_VIEW.width, len(CLASSES)), np.float32)
    network = TunedConvNeXt(read_backbone_weights("convnext") | {HEAD: head}, recipe.tuned_stages)
    return fine_tune(
        network, sampler.make_batch, sampler.step_count, recipe, checkpoint_path, progress=progress
    )
