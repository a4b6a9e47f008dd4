"""Model files of earlier releases, as the fields of today's Model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skinnb._runtime.tensor_files import Arrays
from skinnb.augmentation import Augmentation
from skinnb.features import FeatureOptions
from skinnb.models import model_files
from skinnb.models.backbones import LowRankUpdates
from skinnb.models.decision import DecisionThreshold
from skinnb.models.embedding import Embedder, View
from skinnb.models.fine_tuned_vgg import FineTunedVGG16, Pixels
from skinnb.models.image_score import NOTICE
from skinnb.models.kernel_ridge import KernelRidgeClassifier
from skinnb.models.methods import Method
from skinnb.models.novelty import NoveltyDetector
from skinnb.models.registry import REGISTRY
from skinnb.models.serialization import restore_state
from skinnb.recipe import Recipe

_WHOLE = View(backbone="convnext", depths=(2, 3, 4), width=1344, size=(192, 256), antialias=False)
_CROP = replace(_WHOLE, size=(224, 224), crop=True)
# The first was used for novelty alone, the next four in the kernel, and the last in a linear head.
_TRAINED_VIEWS = (
    replace(_WHOLE, balance_colour=False, masked=False),
    _WHOLE,
    replace(_CROP, turns=2),
    replace(_CROP, size=(128, 128), turns=1),
    replace(_CROP, backbone="dinov2", depths=(4, 6, 8), width=2304, size=(252, 252), turns=3),
    replace(_CROP, tuned=True),
)


def migrate_model(directory: Path, arrays: Arrays, metadata: dict[str, str]) -> dict[str, Any]:
    """Convert a classifier's file of format version 1."""
    if "description" in metadata:
        return _migrate_fitted(json.loads(metadata["description"]), arrays)
    return _migrate_trained(directory, arrays)


def _migrate_fitted(description: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Convert a model of release 0.3.0's ``fit``, whose arrays each method laid out itself."""
    migrate = {"modern": _migrate_modern, "paper_a": _migrate_paper_a, "vgg": _migrate_vgg}
    classes = np.array(description["classes"])
    definition, estimator = migrate[description["method"]](description["options"], arrays, classes)
    estimator.classes_ = classes
    detector = restore_state(NoveltyDetector(), _select_prefix(arrays, "novelty/"))
    parts = {"definition": definition, "estimator": estimator, "detector": detector}
    threshold = _read_threshold(description["options"], description["classes"])
    return description | parts | {"hashes": arrays["hashes"], "threshold": threshold}


def _migrate_trained(directory: Path, old: Arrays) -> dict[str, Any]:
    """Convert a model of release 0.2.0's ``train``, whose files did not describe their views."""
    tuned = model_files.load_file(directory, "tuned.safetensors", lambda _, arrays, __: arrays)
    padding = _WHOLE.width
    score_weights, logit_weights, intercept = np.vsplit(old["head/calibration_"], [3, 6])
    mean = np.r_[np.zeros(padding), old["head/mean_"], tuned["mean"]]
    linear = np.pad(tuned["line"][:-1] @ logit_weights, ((len(mean) - padding, 0), (0, 0)))
    intercept = intercept + tuned["line"][-1] @ logit_weights
    arrays = {
        "mean_": mean,
        "scale_": np.pad(old["head/scale_"], padding, constant_values=1),
        "block_weights_": np.pad(old["head/say_"], padding),
        "X_fit_": np.pad(old["head/lesions_"], ((0, 0), (padding, padding))),
        "dual_coef_": old["head/votes_"],
        "calibration_": np.vstack([score_weights, linear, intercept]),
        "novelty/mean_": old["gauge/mean_"],
        "novelty/scale_": old["gauge/scale_"],
        "novelty/components_": old["gauge/axes_"],
        "novelty/threshold_": old["gauge/limit_"],
        "hashes": np.empty((0, 32), np.uint8),
    } | {f"updates/{key}": matrix for key, matrix in tuned.items() if "/" in key}
    embedder = Embedder(_TRAINED_VIEWS, rows=None, canonical=False)
    description = {
        "method": "modern",
        "classes": ["melanoma", "nevus", "seborrheic_keratosis"],
        "options": embedder.describe() | {"head": {"gamma": old["head/sharpness"].item()}},
        "card": f"A classifier that skinnb 0.2.0 trained on ISIC-2017.\n\n{NOTICE}\n",
    }
    return _migrate_fitted(json.loads(json.dumps(description)), arrays)


def _read_threshold(options: dict[str, Any], classes: list[str]) -> DecisionThreshold | None:
    """Return the threshold that release 0.3.0's ``train`` stored among a model's options."""
    if "cancer_threshold" not in options:
        return None
    cancers = tuple(name for name in ("melanoma", "other_cancer") if name in classes)
    return DecisionThreshold(cancers, options["cancer_threshold"])


def _migrate_modern(options: dict, arrays: Arrays, _classes: np.ndarray) -> tuple[Method, Any]:
    views = tuple(View(**_convert_lists(view)) for view in options["views"])
    matrices = _select_prefix(arrays, "updates/")
    updates = LowRankUpdates(matrices) if matrices else None
    embedder = Embedder(views, options["rows"], options["canonical"], updates=updates)
    params = options["head"] | {"widths": embedder.widths}
    if "most_rows" in params:
        params["max_rows"] = params.pop("most_rows")
    state = {name: array for name, array in arrays.items() if "/" not in name}
    if "held_out" in arrays:
        state["held_out_"] = arrays["held_out"]
    estimator = restore_state(KernelRidgeClassifier(**params), state)
    return Method(embedder, KernelRidgeClassifier(**params)), estimator


def _migrate_paper_a(options: dict, arrays: Arrays, classes: np.ndarray) -> tuple[Method, Any]:
    definition = replace(REGISTRY["paper_a"].method, features=FeatureOptions(**options["features"]))
    estimator = definition.build_estimator()
    estimator.estimator_ = pipeline = definition.build_estimator().estimator
    estimator.calibration_ = arrays["calibration"]
    selector, scaler, network = pipeline
    selector.support_, scaler.mean_, scaler.scale_ = arrays["kept"], arrays["mean"], arrays["scale"]
    network.weights_, network.sizes_, network.classes_ = arrays["weights"], arrays["sizes"], classes
    return definition, estimator


def _migrate_vgg(options: dict, arrays: Arrays, _classes: np.ndarray) -> tuple[Method, Any]:
    settings, size = _convert_lists(options["recipe"]), tuple(options["size"])
    if settings["augmentation"]:
        settings["augmentation"] = Augmentation(**_convert_lists(settings["augmentation"]))
    unfitted = FineTunedVGG16(Recipe(**settings), epochs=options["epochs"], size=size)
    definition = Method(Pixels(size), unfitted)
    weights = [array for _, array in sorted(_select_prefix(arrays, "network/").items())]
    state = {"weights_": weights, "calibration_": arrays["calibration"]}
    return definition, restore_state(definition.build_estimator(), state)


def _select_prefix(arrays: Arrays, prefix: str) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _convert_lists(fields: dict[str, Any]) -> dict[str, Any]:
    """Return ``fields`` with each list as a tuple, as it was before JSON."""
    return {name: tuple(value) if type(value) is list else value for name, value in fields.items()}
