"""Masks whose values are ordered: greyscale, one colour on black, or Matplotlib's colour map."""

import functools

import cv2
import numpy as np
from PIL import Image

from skinnb.data.decoding import FileContentError

THRESHOLD = 128  # The ISIC challenges' scorer counts higher levels as lesion.
MAX_LABELS = 8  # More colours than this come from blur, compression or probabilities.
_COLOUR_TOLERANCE, _JPEG_COLOUR_TOLERANCE = 4, 24


def get_mask_white_level(samples: np.ndarray) -> float:
    """Return the value that becomes 255 in a mask of more than 8 bits. Small labels are kept."""
    minimum, maximum = float(samples.min()), float(samples.max())
    if minimum < 0:
        raise FileContentError("holds negative values. Save labels or probabilities, not logits.")
    if samples.dtype.kind == "f" and maximum <= 1:
        return 1
    return 255 if maximum <= 255 else max(maximum, 65535)


def convert_to_channels(image: Image.Image) -> np.ndarray:
    """Return (H, W, channels) uint8. A transparent pixel is 0, whatever colour it hides."""
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if np.ptp(image.getchannel("A").getextrema()):
            return np.array(image.convert("RGBa"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return np.atleast_3d(np.asarray(image))


def has_several_labels(image: Image.Image) -> bool:
    """Return whether ``image`` is lossless and has from 3 to ``MAX_LABELS`` colours."""
    return image.format != "JPEG" and len(image.getcolors(MAX_LABELS) or []) > 2


def convert_to_levels(image: Image.Image) -> np.ndarray | None:
    """Return each pixel's level as (H, W) uint8, or None if the colours have no known order."""
    channels = convert_to_channels(image)
    rgb = channels[..., :3]
    if _is_greyscale(rgb):
        is_drawn_in_alpha = channels.shape[2] == 4 and not rgb.any()
        return channels[..., -1 if is_drawn_in_alpha else 0]
    if (levels := invert_viridis(image)) is not None:
        return levels
    brightness = rgb.max(axis=2)
    is_bright = brightness >= 0.75 * brightness.max()
    ramp = np.linspace(0, np.median(rgb[is_bright], axis=0), 256)
    levels = _invert_palette(rgb, ramp, image.format)
    # A single colour that is not on black may as well be the zero of a colour map.
    return levels if levels is not None and levels.min() < THRESHOLD else None


def invert_viridis(image: Image.Image) -> np.ndarray | None:
    """Return the levels of an image that ``plt.imsave`` coloured by default, or else None."""
    rgb = convert_to_channels(image)[..., :3]
    if _is_greyscale(rgb):
        return None
    indices = _invert_palette(rgb, _load_viridis(), image.format)
    # Index 128 starts at a value of 0.5, so it must lie above the threshold.
    return None if indices is None else indices + (indices == THRESHOLD)


def _is_greyscale(rgb: np.ndarray) -> bool:
    return all(np.array_equal(rgb[..., 0], plane) for plane in np.moveaxis(rgb[..., 1:], 2, 0))


@functools.cache
def _load_viridis() -> np.ndarray:
    from matplotlib import colormaps  # slow to import, and seldom needed

    return colormaps["viridis"](np.arange(256), bytes=True)[:, :3]


def _invert_palette(
    rgb: np.ndarray, palette: np.ndarray, file_format: str | None
) -> np.ndarray | None:
    """Return each pixel's index in the (256, 3) ``palette``, or None if a colour is not in it."""
    from scipy.spatial import KDTree

    codes = rgb @ np.array([1 << 16, 1 << 8, 1], np.int32)
    unique_codes = np.unique(codes)
    colours = (unique_codes[:, None] >> (16, 8, 0)) & 255
    distances, indices = KDTree(palette).query(colours)
    pixel_colours = np.searchsorted(unique_codes, codes)
    is_jpeg = file_format == "JPEG"
    tolerance = _JPEG_COLOUR_TOLERANCE if is_jpeg else _COLOUR_TOLERANCE
    is_outlier = (distances > tolerance).astype(np.uint8)[pixel_colours]
    if is_jpeg:  # Compression mixes colours along each edge, but leaves most pixels alone.
        is_rare = is_outlier.mean() < 0.25
        is_outlier = cv2.erode(is_outlier, np.ones((5, 5), np.uint8)) if is_rare else is_outlier
    return None if is_outlier.any() else indices.astype(np.uint8)[pixel_colours]
