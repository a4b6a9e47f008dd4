"""Feature maps from the pretrained backbones, for an image of any size."""

import functools
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.tensor_files import Arrays
from skinnb.data.pretrained import Weights
from skinnb.errors import InputError
from skinnb.models.onnx_inference import Network, load_network

PATCH = 14  # the side of DINOv2's patches
# Each network's name on the hub, the stages or blocks that are exported, and their tensors' names.
BACKBONES = {
    "convnext": ("timm/convnext_tiny.fb_in22k", 4, r"stem|stages"),
    "dinov2": ("facebook/dinov2-base", 8, r"embeddings\.(cls|patch)|encoder\.layer\.[0-7]\."),
}
_MIN_QUANTISED_FAN_IN = 96
_load_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Tuning(ABC):
    """What a model stores of its fine-tuned backbone."""

    matrices: Mapping[str, np.ndarray]

    @functools.cached_property
    def digest(self) -> str:
        return compute_fingerprint(self.matrices[name] for name in sorted(self.matrices))

    @abstractmethod
    def build_weights(self, backbone: str) -> Arrays:
        """Return all the weights of the tuned ``backbone``."""


class LowRankUpdates(Tuning):
    """Pairs of thin matrices, whose product is added to a pretrained layer's (LoRA)."""

    def build_weights(self, backbone: str) -> Arrays:
        weights = read_backbone_weights(backbone)
        for layer in (key.removesuffix("/up") for key in self.matrices if key.endswith("/up")):
            down, up = (self.matrices[f"{layer}/{half}"].astype("f4") for half in ("down", "up"))
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"] + (down @ up).T
        return weights


class QuantisedWeights(Tuning):
    """Every weight of a backbone. A large matrix is int8, with a scale for each output channel."""

    @classmethod
    def quantise(cls, weights: Arrays) -> Self:
        matrices = dict(weights)
        for name, weight in weights.items():
            if weight[0].size >= _MIN_QUANTISED_FAN_IN:
                peaks = abs(weight).max(axis=tuple(range(1, weight.ndim)), keepdims=True)
                matrices[f"{name}/scale"] = scale = peaks / 127 + 1e-12
                matrices[name] = np.rint(weight / scale).astype(np.int8)
        return cls(matrices)

    def build_weights(self, backbone: str) -> Arrays:
        names = (name for name in self.matrices if not name.endswith("/scale"))
        return {name: self.matrices[name] * self.matrices.get(f"{name}/scale", 1) for name in names}


def compute_feature_maps(
    backbone: str, image: np.ndarray, depths: tuple[int, ...], updates: Tuning | None = None
) -> list[np.ndarray]:
    """Return a uint8 RGB image's (rows, columns, channels) maps at ``depths``, counted from 1."""
    if not 1 <= min(depths) <= max(depths) <= (deepest := BACKBONES[backbone][1]):
        raise InputError(f"`depths` must be from 1 to {deepest} for {backbone}, got {depths}.")
    with _load_lock:
        network = _load_backbone(backbone, updates)
    images = image[None].astype(np.float32)
    if backbone == "convnext":
        maps = network(images=images)
        return [maps[depth - 1][0] for depth in depths]
    grid = (image.shape[0] // PATCH, image.shape[1] // PATCH)
    tokens = network(images=images, positions=interpolate_positions(*grid))
    # The first token is the class token, which has no position.
    return [tokens[depth - 1][0, 1:].reshape(*grid, -1) for depth in depths]


def read_backbone_weights(backbone: str) -> dict[str, np.ndarray]:
    """Return the pretrained weights that the exported graph uses, by their names on the hub."""
    name, _, tensor_pattern = BACKBONES[backbone]
    return Weights(name).read_tensors(re.compile(tensor_pattern).match)


@functools.lru_cache(maxsize=4)
def interpolate_positions(rows: int, columns: int) -> np.ndarray:
    """Return DINOv2's position embeddings, interpolated to a grid of ``rows`` by ``columns``."""
    learned = Weights(BACKBONES["dinov2"][0])["embeddings.position_embeddings"][0]
    planes = learned[1:].T.reshape(learned.shape[1], round((len(learned) - 1) ** 0.5), -1)
    grid = [cv2.resize(p, (columns, rows), interpolation=cv2.INTER_CUBIC).ravel() for p in planes]
    return np.vstack([learned[0], np.transpose(grid)])


@functools.lru_cache(maxsize=3)
def _load_backbone(backbone: str, updates: Tuning | None) -> Network:
    weights = updates.build_weights(backbone) if updates else read_backbone_weights(backbone)
    return load_network(backbone, weights)
