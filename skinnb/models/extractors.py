"""The interface of a feature extractor, and how one is applied to an image or a case."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from skinnb._runtime import cache
from skinnb._runtime.hashing import KeyPart
from skinnb.data.dataset import Case
from skinnb.data.images import read_case_image, read_mask
from skinnb.errors import InputError
from skinnb.models import model_files
from skinnb.models.harmonisation import Harmonisation
from skinnb.models.onnx_inference import compute_graph_digest
from skinnb.models.segmenters import get_segmenter
from skinnb.preprocessing import remove_frame, resize_mask, to_working_scale
from skinnb.segmentation import segment

MASK_SOURCES = ("kmeans", "otsu", "learned", "reference")

type MaskSource = str | Callable[[np.ndarray], np.ndarray]


class Extractor(ABC):
    """A function from one image to a fixed number of named features. It learns nothing.

    A subclass is a frozen dataclass, whose ``repr`` is part of its cache key.
    """

    title: ClassVar[str] = "Features"  # of the progress bar
    # What `extract` finds by itself without a mask: one of MASK_SOURCES, or None if it uses none.
    default_masks: ClassVar[str | None] = "kmeans"
    is_cached: ClassVar[bool] = True
    allows_processes: ClassVar[bool] = False

    @abstractmethod
    def get_names(self) -> list[str]:
        """Return the name of each feature."""

    @abstractmethod
    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Return the features of a uint8 RGB ``image``. The bool ``mask`` may have any scale."""

    def get_key_parts(self) -> list[KeyPart]:
        """Return what the features depend on, besides the image, the mask and the code."""
        return [repr(self)]

    def describe(self) -> dict[str, Any]:
        """Return the settings for ``Model.options`` and ``results.json``."""
        return {}


@dataclass(frozen=True)
class FunctionFeatures(Extractor):
    """A user's ``function(image, mask)``, which sees the image as paper A's features do.

    It returns an array, or a mapping from names to numbers. The first image sets the names.
    """

    function: Callable[[np.ndarray, np.ndarray], Any]
    _names: list[str] = field(default_factory=list, compare=False, repr=False)
    is_cached = False

    @property
    def name(self) -> str:
        return get_function_name(self.function)

    def get_names(self) -> list[str]:
        return self._names

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        image = remove_frame(to_working_scale(image))
        mask = segment(image) if mask is None else resize_mask(mask, image.shape)
        returned = self.function(image, mask)
        if not hasattr(returned, "items"):
            names = make_numbered_names(self.name, np.size(returned))
            returned = dict(zip(names, np.ravel(returned), strict=True))
        features = {str(name): value for name, value in returned.items()}
        self._names[:] = self._names or features
        if set(features) != set(self._names):
            raise TypeError(f"{self.name} must return the same features for every image.")
        values = np.array([features[name] for name in self._names], float)
        if np.isinf(values).any():
            name = self._names[np.isinf(values).argmax()]
            raise InputError(
                f"{self.name} returned an infinite value for {name}. Return NaN if it is missing."
            )
        return values


@dataclass(frozen=True)
class FeatureBlock:
    """An extractor with the source of its masks and the harmonisation of its images.

    ``masks`` is one of ``MASK_SOURCES``, a function of an image, or None for the extractor's
    default. ``segmenter`` is the directory of the U-Net for ``"learned"``.
    """

    extractor: Extractor
    masks: MaskSource | None = None
    harmonisation: Harmonisation = Harmonisation()
    segmenter: Path = model_files.SHIPPED

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the harmonised ``image``, and its mask if a segmenter is to provide one."""
        image = self.harmonisation.apply(image)
        if callable(self.masks):
            return image, _call_mask_function(self.masks, image)
        if self.masks == "learned":
            return image, get_segmenter("learned", model=self.segmenter)(image)
        if self.masks in ("kmeans", "otsu"):
            return image, get_segmenter("otsu" if self.masks == "otsu" else "paper")(image)
        return image, None

    def extract_case(self, case: Case) -> np.ndarray:
        """Return the features of ``case``, through the cache."""
        # The key has the mask itself: a function can change, and so can a file's alignment.
        prepare_case = functools.cache(lambda: self.prepare(read_case_image(case)))
        given_mask = prepare_case()[1] if callable(self.masks) else None
        if self.masks == "reference":
            given_mask = read_mask(case)

        def compute_features() -> np.ndarray:
            image, mask = prepare_case()
            return self.extractor.extract(image, mask if given_mask is None else given_mask)

        if not self.extractor.is_cached:
            return compute_features()
        source = "function" if callable(self.masks) else self.masks
        key_parts = [*self.extractor.get_key_parts(), repr((source, self.harmonisation))]
        if self.masks == "learned":
            key_parts.append(model_files.compute_digest(self.segmenter, model_files.SEGMENTER))
        key_parts += [compute_graph_digest(), case.path, "" if given_mask is None else given_mask]
        modules = [__name__, type(self.extractor).__module__]
        return cache.get_or_compute(modules, key_parts, compute_features)


def get_function_name(function: Callable) -> str:
    """Return the name of a function, of the one in a ``partial``, or of a callable's class."""
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)


def _call_mask_function(function: Callable, image: np.ndarray) -> np.ndarray:
    mask = np.asarray(function(image))
    if mask.ndim != 2 or not np.isin(mask, (0, 1, 255)).all():
        raise TypeError(
            f"`masks` must return a 2-D array of bool, but {get_function_name(function)} returned "
            f"{mask.dtype} of shape {mask.shape}."
        )
    if not mask.any():
        raise InputError(f"{get_function_name(function)} returned an empty mask.")
    return mask > 0


def make_numbered_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]
