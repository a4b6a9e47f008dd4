"""The orientation, size, colour balance and crop of the trained networks' inputs."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from skinnb.preprocessing import require_image

STANDARD_SIZE = (192, 256)
STANDARD_SKIN = (200, 175, 170)
# As a proportion of the image's height. A smaller crop shows little but JPEG artefacts.
MIN_CROP = 1 / 3

type Box = tuple[slice, slice]


class Orientation(NamedTuple):
    """One of the eight combinations of quarter rotations and mirroring."""

    transposed: bool
    flipped: tuple[int, ...] = ()

    def apply(self, image: np.ndarray) -> np.ndarray:
        for axis in self.flipped:  # OpenCV copies a large image several times faster than NumPy
            image = cv2.flip(image, axis)
        return cv2.transpose(image) if self.transposed else image

    def undo(self, image: np.ndarray) -> np.ndarray:
        return np.flip(image.swapaxes(0, 1) if self.transposed else image, self.flipped)


def find_canonical_orientation(image: np.ndarray) -> Orientation:
    """Return the orientation that makes ``image`` landscape, and brighter at the bottom right.

    All eight rotated and mirrored copies then become the same image.

    >>> image = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    >>> copies = [find_canonical_orientation(each).apply(each) for each in (image, np.rot90(image))]
    >>> np.array_equal(*copies)
    True
    """
    require_image(image)
    height, width = image.shape[:2]
    pixels, first_moments = np.ascontiguousarray(image), []
    for axis, side in enumerate((height, width)):
        # Integers, so that no rounding depends on the order of the pixels.
        sums = cv2.reduce(pixels, 1 - axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).reshape(side, 3)
        first_moments.append(int(sums.sum(axis=1) @ np.arange(1 - side, side, 2)))
    transposed = (height, abs(first_moments[0])) > (width, abs(first_moments[1]))
    return Orientation(transposed, tuple(axis for axis in (0, 1) if first_moments[axis] < 0))


def make_standard_view(image: np.ndarray) -> np.ndarray:
    """Return ``image`` in the form of the U-Net's training images: 256x192, at JPEG quality 75.

    A portrait image is transposed, which :func:`resize_to_original` undoes.
    """
    return recompress(np.array(_resize_to_landscape(image, STANDARD_SIZE)), quality=75)


def recompress(image: np.ndarray, quality: int) -> np.ndarray:
    """Return ``image`` after encoding and decoding it as a JPEG of this ``quality``."""
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(stream))


def make_sharp_view(image: np.ndarray, rows: int) -> np.ndarray:
    """Return ``image`` at the standard aspect ratio, with up to ``rows`` rows and no upscaling."""
    rows = min(rows, max(min(image.shape[:2]), round(max(image.shape[:2]) * 3 / 4)))
    return np.array(_resize_to_landscape(image, (rows, round(rows * 4 / 3))))


def _resize_to_landscape(image: np.ndarray, size: tuple[int, int]) -> Image.Image:
    require_image(image)
    landscape = image.swapaxes(0, 1) if image.shape[0] > image.shape[1] else image
    return Image.fromarray(landscape).resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=3)


def resize_to_original(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Transpose and resize ``values`` over the standard view to an image of this ``size``."""
    return cv2.resize(values.T if size[0] > size[1] else values, (size[1], size[0]))


def apply_colour_constancy(view: np.ndarray, *, power: int = 6) -> np.ndarray:
    """Scale each channel to a standard skin colour: shades of grey (Finlayson and Trezzi, 2004).

    A channel's level is its ``power`` mean, which leans towards the bright skin and away from the
    lesion and the dark corners.
    """
    sample = np.ascontiguousarray(view[::2, ::2])
    counts = np.array(
        [cv2.calcHist([sample], [c], None, [256], [0, 256]).ravel() for c in range(3)]
    )
    level = (counts @ np.linspace(0, 1, 256) ** power / sample[..., 0].size) ** (1 / power)
    gains = np.divide(STANDARD_SKIN, 255 * np.maximum(level, 0.05))
    return cv2.transform(view, np.diag(gains))


def find_lesion_box(mask: np.ndarray) -> Box:
    """Return :func:`make_square_box` around the bounding rectangle of ``mask``."""
    return make_square_box(cv2.boundingRect(mask.astype(np.uint8)), mask.shape)


def make_square_box(rectangle: Sequence[int], shape: Sequence[int], *, margin: float = 0.1) -> Box:
    """Return a square around a (left, top, width, height) ``rectangle``, clipped to ``shape``.

    The ``margin`` on each side is a proportion of the rectangle's longer side.
    """
    left, top, width, height = rectangle
    side = max(round((1 + 2 * margin) * max(width, height)), round(MIN_CROP * shape[0]))

    def centre_span(centre: float, limit: int) -> slice:
        start = int(np.clip(centre - side / 2, 0, max(limit - side, 0)))
        return slice(start, min(start + side, limit))

    return centre_span(top + height / 2, shape[0]), centre_span(left + width / 2, shape[1])


def resize_region(
    region: np.ndarray, size: tuple[int, int], *, antialias: bool = True
) -> np.ndarray:
    """Stretch ``region`` to a network's (height, width) ``size``."""
    is_shrunk = antialias and len(region) > size[0]
    interpolation = cv2.INTER_AREA if is_shrunk else cv2.INTER_CUBIC
    return cv2.resize(region, size[::-1], interpolation=interpolation)
