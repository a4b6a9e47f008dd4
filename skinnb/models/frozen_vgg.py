"""VGG16 with unchanged ImageNet weights, as a feature extractor."""

import functools
import threading
from dataclasses import dataclass

import cv2
import numpy as np

from skinnb.data.pretrained import read_vgg16_weights
from skinnb.models.extractors import Extractor, make_numbered_names
from skinnb.models.onnx_inference import Network, load_network, name_weights
from skinnb.preprocessing import to_working_scale
from skinnb.recipe import VGG_SIZE

_load_lock = threading.Lock()


@dataclass(frozen=True)
class FrozenVGG16(Extractor):
    """The mean of each channel after blocks 3, 4 and 5."""

    title = "VGG16"
    default_masks = None

    def get_names(self) -> list[str]:
        return make_numbered_names("vgg", 256 + 512 + 512)

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        return compute_channel_means(to_working_scale(image))


def compute_channel_means(image: np.ndarray) -> np.ndarray:
    """Return the 1,280 channel means for one uint8 RGB ``image``."""
    with _load_lock:
        network = _load_vgg16()
    resized = cv2.resize(image, VGG_SIZE[::-1], interpolation=cv2.INTER_AREA)
    return network(images=resized[None].astype(np.float32))[0][0]


@functools.cache
def _load_vgg16() -> Network:
    return load_network("vgg16", name_weights(read_vgg16_weights()))
