"""Perceptual hashes, by which a model recognises its training images without storing them."""

import cv2
import numpy as np

# Of 256 bits. docs/methods.md gives the distances that copies and other lesions have.
MAX_HAMMING_DISTANCE = 26


def compute_perceptual_hash(image: np.ndarray) -> np.ndarray:
    """Return 256 bits: which of the image's lowest DCT coefficients exceed their median."""
    return _compute_bits(_make_thumbnail(image))


def matches_any_hash(image: np.ndarray, hashes: np.ndarray) -> bool:
    """Return whether ``image`` is in ``hashes``, at any size, quarter rotation or mirroring."""
    return compute_min_distance(image, hashes) <= MAX_HAMMING_DISTANCE


def compute_min_distance(image: np.ndarray, hashes: np.ndarray) -> int:
    thumbnail = _make_thumbnail(image)
    variants = np.array(
        [_compute_bits(np.rot90(each, n)) for each in (thumbnail, thumbnail.T) for n in range(4)]
    )
    differing = variants.view(np.uint64)[:, None] ^ hashes.view(np.uint64)
    return int(np.bitwise_count(differing).sum(axis=2).min(initial=256))


def _make_thumbnail(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.resize(grey, (64, 64), interpolation=cv2.INTER_AREA)


def _compute_bits(thumbnail: np.ndarray) -> np.ndarray:
    coefficients = cv2.dct(np.ascontiguousarray(thumbnail))[:16, :16]
    return np.packbits(coefficients > np.median(coefficients))
