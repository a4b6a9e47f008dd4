"""Mask-pooled embeddings from pretrained backbones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from skinnb._runtime.hashing import KeyPart
from skinnb.errors import InputError
from skinnb.models import model_files
from skinnb.models.backbones import Tuning, compute_feature_maps
from skinnb.models.extractors import Extractor, make_numbered_names
from skinnb.models.learned_segmenter import segment_view
from skinnb.models.views import (
    Box,
    Orientation,
    apply_colour_constancy,
    find_canonical_orientation,
    find_lesion_box,
    make_sharp_view,
    make_standard_view,
    resize_region,
    resize_to_original,
)
from skinnb.preprocessing import resize_mask

# For each depth: the (rows, columns, channels) feature maps and each cell's pooling weight.
type WeightedMaps = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class View:
    """One input to a backbone: the whole image or a crop, resized and rotated by quarter ``turns``.

    The feature maps at ``depths`` have ``width`` channels in all. They are averaged inside the
    lesion if ``masked``, and else everywhere. A ``tuned`` backbone has the model's own updates.
    """

    backbone: str
    depths: tuple[int, ...]
    width: int
    size: tuple[int, int]
    crop: bool = False
    turns: int = 0
    balance_colour: bool = True
    antialias: bool = True
    masked: bool = True
    tuned: bool = False

    def box(self, mask: np.ndarray) -> Box:
        """Return the rows and columns of the image that this view shows."""
        return find_lesion_box(mask) if self.crop else (slice(None), slice(None))

    def picture(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the backbone's input."""
        region = (apply_colour_constancy(image) if self.balance_colour else image)[self.box(mask)]
        return np.rot90(resize_region(region, self.size, antialias=self.antialias), self.turns)

    def shares(
        self, image: np.ndarray, mask: np.ndarray, updates: Tuning | None = None
    ) -> WeightedMaps:
        """Return each depth's feature maps, rotated back, with their pooling weights."""
        pooled_region = mask[self.box(mask)] | (not self.masked)
        maps = compute_feature_maps(
            self.backbone, self.picture(image, mask), self.depths, updates if self.tuned else None
        )
        upright = [_normalise_channels(np.rot90(each, -self.turns)) for each in maps]
        return [(each, lesion_shares(pooled_region, each.shape)) for each in upright]


CONVNEXT_VIEW = View(backbone="convnext", depths=(2, 3, 4), width=192 + 384 + 768, size=(192, 256))
VIEWS = (
    replace(CONVNEXT_VIEW, size=(128, 160), balance_colour=False, masked=False),
    replace(CONVNEXT_VIEW, size=(224, 224), crop=True, turns=1),
    # DINOv2's last four blocks add nothing in cross-validation, and take a third of its time.
    View(backbone="dinov2", depths=(4, 6, 8), width=3 * 768, size=(168, 168), crop=True, turns=2),
)


@dataclass(frozen=True)
class Embedder(Extractor):
    """The concatenated channel means of several ``views``.

    The views are cut from a copy with at most this many ``rows``, or else from the standard view.
    ``canonical`` first rotates and mirrors every image to its canonical orientation.
    """

    views: tuple[View, ...] = VIEWS
    rows: int | None = 336
    canonical: bool = True
    segmenter: Path = field(default=model_files.SHIPPED, repr=False)
    updates: Tuning | None = field(default=None, repr=False)
    title = "Embedding"
    default_masks = "learned"

    @property
    def widths(self) -> list[int]:
        return [view.width for view in self.views]

    def get_names(self) -> list[str]:
        return make_numbered_names("modern", sum(self.widths))

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        return pool_views(self.compute_view_maps(image, mask)[0])

    def get_key_parts(self) -> list[KeyPart]:
        segmenter_digest = model_files.compute_digest(self.segmenter, model_files.SEGMENTER)
        return [repr(self), segmenter_digest, self.updates.digest if self.updates else ""]

    def describe(self) -> dict[str, Any]:
        views = [asdict(view) for view in self.views]
        return {"views": views, "rows": self.rows, "canonical": self.canonical}

    def lesion(
        self, image: np.ndarray, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the copy that the views are cut from, and ``mask`` or else the U-Net's on it."""
        orientation = self._find_orientation(image)
        oriented = orientation.apply(image)
        standard = make_standard_view(oriented)
        if mask is None:
            mask = segment_view(standard, model=self.segmenter)
        else:
            mask = orientation.apply(resize_mask(mask, image.shape).astype(np.uint8)) > 0
            mask = mask.T if mask.shape[0] > mask.shape[1] else mask
        copy = standard if self.rows is None else make_sharp_view(oriented, self.rows)
        if not (mask := resize_mask(mask, copy.shape)).any():
            raise InputError("`mask` is empty: it marks no lesion.")
        return copy, mask

    def compute_view_maps(
        self, image: np.ndarray, mask: np.ndarray | None = None
    ) -> tuple[list[WeightedMaps], np.ndarray]:
        """Return each view's weighted feature maps, and the mask from :meth:`lesion`."""
        copy, mask = self.lesion(image, mask)
        return [view.shares(copy, mask, self.updates) for view in self.views], mask

    def compute_saliency(
        self,
        image: np.ndarray,
        view_maps: Sequence[WeightedMaps],
        mask: np.ndarray,
        baseline: np.ndarray,
        gradients: np.ndarray,
    ) -> list[np.ndarray]:
        """Return Grad-CAM for each column of ``gradients``, against the ``baseline`` embedding."""
        saliency, start = np.zeros((*mask.shape, gradients.shape[1])), 0
        for view, weighted_maps in zip(self.views, view_maps, strict=True):
            region = saliency[view.box(mask)]
            for maps, weights in weighted_maps:
                columns = slice(start, start := start + maps.shape[2])
                effect = (maps - baseline[columns]) @ gradients[columns] * weights[..., None]
                region += (
                    cv2.resize(effect, region.shape[1::-1]) * weights.size / region[..., 0].size
                )
        orientation = self._find_orientation(image)
        size = orientation.apply(image).shape
        class_maps = np.moveaxis(saliency, 2, 0)
        return [orientation.undo(resize_to_original(each, size)) for each in class_maps]

    def _find_orientation(self, image: np.ndarray) -> Orientation:
        return find_canonical_orientation(image) if self.canonical else Orientation(False)


def embed(image: np.ndarray, mask: np.ndarray, views: Sequence[View] = VIEWS) -> np.ndarray:
    """Return the embedding of an ``image`` and ``mask`` from :meth:`Embedder.lesion`."""
    return pool_views([view.shares(image, mask) for view in views])


def pool_views(view_maps: Sequence[WeightedMaps]) -> np.ndarray:
    """Concatenate the weighted channel means of every view and depth."""
    pairs = (pair for weighted_maps in view_maps for pair in weighted_maps)
    return np.concatenate([np.einsum("yxc,yx->c", maps, weights) for maps, weights in pairs])


def lesion_shares(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Return the proportion of ``mask`` that falls in each cell of a grid of this ``size``.

    >>> lesion_shares(np.array([[1, 1, 1, 0, 0, 1]]), (1, 3)).tolist()
    [[0.5, 0.25, 0.25]]
    """
    coverage = cv2.resize(mask.astype(np.float32), (size[1], size[0]), interpolation=cv2.INTER_AREA)
    return coverage / coverage.sum()


def _normalise_channels(maps: np.ndarray) -> np.ndarray:
    """Standardise each cell's channels, since a few cells have far larger activations."""
    return (maps - maps.mean(axis=2, keepdims=True)) / maps.std(axis=2, keepdims=True)
