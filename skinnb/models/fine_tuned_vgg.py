"""Paper B's method as an extractor of pixels and a scikit-learn estimator."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from skinnb._runtime import cache
from skinnb._runtime.paths import get_cache_directory
from skinnb.data.folds import compute_fold_indices, count_groups
from skinnb.errors import InputError
from skinnb.models.calibration import apply_calibration, compute_log, fit_calibration
from skinnb.models.extractors import Extractor, make_numbered_names
from skinnb.preprocessing import resize_nearest
from skinnb.recipe import VGG_SIZE, Recipe

_MAX_CHECKPOINT_BYTES = 4 * 2**30
# Keras has global state, and one network already uses every core.
_keras_lock = threading.Lock()


@dataclass(frozen=True)
class Pixels(Extractor):
    """The image at ``size`` (height, width), resized by nearest neighbour and flattened."""

    size: tuple[int, int] = VGG_SIZE
    title = "Reading images"
    default_masks = None
    is_cached = False

    def get_names(self) -> list[str]:
        return make_numbered_names("pixel", 3 * self.size[0] * self.size[1])

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        return resize_nearest(image, self.size).ravel()

    def describe(self) -> dict[str, Any]:
        return {"size": self.size}


class FineTunedVGG16(ClassifierMixin, BaseEstimator):
    """VGG16, fine-tuned by ``recipe`` for ``epochs`` on rows of :class:`Pixels` of this ``size``.

    Validation images select the epoch and calibrate the probabilities.
    """

    uses_all_cores = True  # so `cross_validate` fits it in one thread, which Ctrl-C can stop

    def __init__(
        self, recipe: Recipe = Recipe(), *, epochs: int = 20, size: tuple[int, int] = VGG_SIZE
    ) -> None:
        self.recipe = recipe
        self.epochs = epochs
        self.size = size

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        is_validation: np.ndarray | None = None,
        progress: bool = False,
    ) -> Self:
        """Validate on the groups that ``is_validation`` marks, or else on a fifth of the groups."""
        from skinnb.cnn import training

        self.classes_, truth = np.unique(y, return_inverse=True)
        held_out = self._select_validation_rows(truth, groups, is_validation)
        images, checkpoints = self._to_images(X), get_cache_directory() / "checkpoints"
        with _keras_lock:
            training.release_memory()
            trained = training.fine_tune(
                (images[~held_out], truth[~held_out]),
                (images[held_out], truth[held_out]),
                self.recipe,
                epochs=self.epochs,
                checkpoints=checkpoints,
                progress=progress,
            )
        cache.evict_oldest(checkpoints, _MAX_CHECKPOINT_BYTES)
        self.weights_ = trained.model.get_weights()
        scores = compute_log(trained.validation_scores)
        self.calibration_ = fit_calibration(scores, truth[held_out])
        self.held_out_ = np.full((len(truth), len(self.classes_)), np.nan)
        self.held_out_[held_out] = apply_calibration(scores, self.calibration_)
        self.__dict__.pop("_networks", None)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.predict_and_embed(X)[0]

    def predict_and_embed(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's probabilities, and its channel means after block 3."""
        from skinnb.cnn import vgg

        with _keras_lock:
            embeddings, scores = vgg.predict(self._networks[0], self._to_images(X))
        return apply_calibration(compute_log(scores), self.calibration_), embeddings

    def compute_saliency(self, x: np.ndarray, size: tuple[int, ...]) -> list[np.ndarray]:
        """Return each class's Grad-CAM map for the row ``x``, at ``size`` (height, width)."""
        (image,) = self._to_images(x)
        with _keras_lock:
            maps = [self._networks[1].grad_cam(image, index) for index in range(len(self.classes_))]
        return [cv2.resize(each, size[1::-1]) for each in maps]

    @cached_property
    def _networks(self) -> tuple[Any, Any]:
        from skinnb.cnn import saliency, vgg

        network = vgg.build_model(
            self.size,
            dense_widths=self.recipe.dense_widths,
            classes=len(self.classes_),
            weights="random",
            standardise=self.recipe.standardise,
        )
        network.set_weights(self.weights_)
        return vgg.build_pooling_model(network), saliency.Inspector(network)

    def _to_images(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(X).reshape(-1, *self.size, 3)

    def _select_validation_rows(
        self, truth: np.ndarray, groups: np.ndarray | None, is_validation: np.ndarray | None
    ) -> np.ndarray:
        groups = np.arange(len(truth)) if groups is None else groups
        if is_validation is not None and is_validation.any() and not is_validation.all():
            held_out = np.isin(groups, groups[is_validation])
        else:
            fold_count = min(5, *count_groups(truth, groups).values())
            held_out = compute_fold_indices(truth, groups, max(fold_count, 2), seed=0) == 0
        for index, name in enumerate(self.classes_.tolist()):
            if len(set(held_out[truth == index])) < 2:
                raise InputError(f"VGG16 needs both training and validation images of {name!r}.")
        return held_out
