"""Lesion masks from the trained U-Net."""

from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit

from skinnb._runtime.tensor_files import Arrays
from skinnb.models import model_files
from skinnb.models.model_files import SHIPPED, Directory
from skinnb.models.onnx_inference import Network, load_network
from skinnb.models.views import STANDARD_SIZE, make_standard_view, resize_to_original
from skinnb.recipe import UNET_SIZE
from skinnb.segmentation import require_contrast, select_central_region

THRESHOLD = 0.5

_FLIP_AXES = ((), (0,), (1,), (0, 1))


def segment(image: np.ndarray, *, model: Directory = SHIPPED) -> np.ndarray:
    """Return the lesion of a uint8 RGB ``image`` as a bool mask of the same size."""
    view = make_standard_view(image)
    require_contrast(view)
    # Smoothing before upscaling keeps aliasing out of a large mask.
    smoothed = cv2.GaussianBlur(segment_view(view, model=model).astype(np.uint8) * 255, (0, 0), 1)
    return resize_to_original(smoothed, image.shape) > 127


def segment_view(view: np.ndarray, *, model: Directory = SHIPPED) -> np.ndarray:
    """Return the most central region above the threshold, which is lowered if none reaches it."""
    probability = predict_lesion_probability(view, model=model)
    return select_central_region(probability >= min(THRESHOLD, probability.max() / 2), bridge=1)


def predict_lesion_probability(view: np.ndarray, *, model: Directory = SHIPPED) -> np.ndarray:
    """Return each pixel's probability in a standard ``view``, averaged over four flips."""
    network = model_files.load_file(model, model_files.SEGMENTER, _build_unet)
    resized = cv2.resize(view, UNET_SIZE[::-1], interpolation=cv2.INTER_AREA).astype("f4")
    (logits,) = network(images=np.stack([np.flip(resized, axes) for axes in _FLIP_AXES]))
    flips = zip(expit(logits), _FLIP_AXES, strict=True)
    probability = np.mean([np.flip(each, axes) for each, axes in flips], axis=0)
    return cv2.resize(probability, STANDARD_SIZE[::-1])


def _build_unet(_directory: Path, arrays: Arrays, _metadata: dict[str, str]) -> Network:
    return load_network("unet", arrays)
