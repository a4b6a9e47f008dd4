"""Retraining everything in ``weights/`` from the publishers' data."""

import shutil
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np

from skinnb import __version__
from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.tensor_files import Arrays
from skinnb.data.dataset import Dataset
from skinnb.data.duplicates import find_groups
from skinnb.data.images import read_image, read_mask
from skinnb.models import model_files
from skinnb.models.decision import DecisionThreshold
from skinnb.models.embedding import Embedder
from skinnb.models.fitting import hash_images
from skinnb.models.image_score import NOTICE
from skinnb.models.model import Model, make_model_outputs
from skinnb.models.onnx_inference import name_weights
from skinnb.models.screening import fit_screening
from skinnb.models.sources import select_close_ups, select_development_set
from skinnb.models.tuning import assign_development_folds, fit_tuned_classifier
from skinnb.models.views import STANDARD_SIZE, make_standard_view
from skinnb.preprocessing import resize_mask
from skinnb.recipe import TuningRecipe

METHOD = "tuned_convnext"
CREDITS = {
    "isic2017": "ISIC-2017 (CC0) is by Codella et al., arXiv:1710.05006.",
    "ham10000": "HAM10000 (CC BY-NC 4.0) is by Tschandl, Rosendahl and Kittler, Scientific Data 5, "
    "180161.",
    "milk10k": "MILK10k (CC BY-NC 4.0) is by the MILK study team, through the ISIC Archive.",
    "acral": "The acral images are by Imperial College London (CC BY) and Hospital Cl\u00ednic de "
    "Barcelona (CC BY-NC), through the ISIC Archive.",
}
NON_COMMERCIAL = (
    "The classifier's file is under CC BY-NC 4.0, https://creativecommons.org/licenses/by-nc/4.0/: "
    "keep these credits, and make no commercial use of it."
)
_DESCRIPTION = (
    "A U-Net (Ronneberger et al., arXiv:1505.04597) segments the lesion. ConvNeXt-tiny (Liu et "
    "al., arXiv:2201.03545), fine-tuned from weights under Apache 2.0, classifies the whole image "
    "and a crop around the lesion. A tenth of the images only calibrate its probabilities and set "
    "its decision threshold."
)


def train(
    sources: Dataset,
    directory: Path,
    *,
    epochs: int = 60,
    recipe: TuningRecipe = TuningRecipe(),
    progress: bool = False,
) -> None:
    """Train the U-Net for ``epochs``, or with 0 keep the shipped one, and then the classifier.

    An interrupted run resumes from ``directory/checkpoints``.
    """
    make_model_outputs(directory)
    development, groups = select_development_set(sources, find_groups(sources, progress=progress))
    checkpoints, segmenter = directory / "checkpoints" / "train", model_files.SHIPPED
    if epochs:
        segmenter = _train_or_reuse_segmenter(development, checkpoints, epochs, progress)
    is_validation = assign_development_folds(development, groups) == 0
    tuned = fit_tuned_classifier(
        development, groups, is_validation, recipe, checkpoints, segmenter, progress=progress
    )
    (embedder,) = tuned.method.extractors
    assert isinstance(embedder, Embedder)
    photographs = select_close_ups(sources, "training")
    detector, modality = fit_screening(embedder, development, photographs, progress=progress)
    Model(
        method=METHOD,
        classes=tuned.head.classes_.tolist(),
        options=embedder.describe() | {"recipe": asdict(recipe)},
        card=_write_card(development, tuned.threshold),
        definition=tuned.method,
        estimator=tuned.head,
        detector=detector,
        hashes=hash_images(development),
        threshold=tuned.threshold,
        modality_classifier=modality,
    ).save(directory)
    shutil.rmtree(checkpoints)
    if not any(checkpoints.parent.iterdir()):
        checkpoints.parent.rmdir()


def train_segmenter(dataset: Dataset, *, epochs: int, progress: bool = False) -> Arrays:
    """Train the U-Net on every case's reference mask, and return the arrays of its file."""
    from skinnb.cnn import unet_training

    views = np.stack([make_standard_view(read_image(case.path)) for case in dataset])
    landscape = (mask.T if len(mask) > len(mask.T) else mask for mask in map(read_mask, dataset))
    masks = np.stack([resize_mask(mask, STANDARD_SIZE) for mask in landscape])
    weights = unet_training.train(views, masks, epochs=epochs, progress=progress).get_weights()
    # Only kernels are stored as float16, whose range a batch normalisation's variance can exceed.
    return name_weights(each.astype(np.float16) if each.ndim == 4 else each for each in weights)


def _train_or_reuse_segmenter(
    development: Dataset, checkpoints: Path, epochs: int, progress: bool
) -> Path:
    """Return a directory with the U-Net for these images and ``epochs``."""
    training = development.subset(development.column("source") == "isic2017").split("training")
    files = (file or "" for case in training for file in (case.path, case.mask_path))
    directory = checkpoints / compute_fingerprint([str(epochs), *files])[:16]
    if not (directory / model_files.SEGMENTER).exists():
        arrays = train_segmenter(training, epochs=epochs, progress=progress)
        model_files.write_file(directory, model_files.SEGMENTER, arrays)
    return directory


def _write_card(development: Dataset, threshold: DecisionThreshold) -> str:
    source_names = [name for name in CREDITS if name in development.column("source")]
    terms = [CREDITS[name] for name in source_names] + [NON_COMMERCIAL] * (len(source_names) > 1)
    class_counts = sorted(Counter(development.labels.tolist()).items())
    paragraphs = [
        f"A classifier trained by skinnb {__version__}. It is not a medical device.",
        f"Method: {_DESCRIPTION}",
        f"Data: {len(development)} images of {development.name}.",
        f"Classes: {', '.join(f'{label} {count}' for label, count in class_counts)}. Its "
        "probabilities assume these proportions.",
        threshold.describe(),
        NOTICE,
        f"Credits: {' '.join(terms)}",
    ]
    return "\n\n".join(paragraphs) + "\n"
