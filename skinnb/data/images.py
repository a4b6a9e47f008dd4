"""Image and mask files as upright arrays, whatever their format, bit depth or colour mode."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from skinnb.data.colour_profiles import convert_to_srgb
from skinnb.data.dataset import Case
from skinnb.data.decoding import (
    FileContentError,
    Source,
    apply_orientation,
    estimate_white_level,
    open_image_file,
)
from skinnb.data.mask_levels import get_mask_white_level
from skinnb.data.masks import find_lesion
from skinnb.errors import InputError
from skinnb.preprocessing import WORKING_SIDE, resize_mask, resize_nearest, to_working_scale

_ISIC_MASK_NAME = re.compile(r"isic_\d+_segmentation", re.IGNORECASE)
# libjpeg's luminance quantisation table at quality 50, from annex K of the JPEG standard.
_STANDARD_LUMINANCE_TABLE = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
).ravel()


class FileProperties(NamedTuple):
    """What the header of an image file states."""

    size: tuple[int, int]  # the upright (height, width)
    format: str  # Pillow's name, such as "JPEG" or "PNG"
    jpeg_quality: int | None  # from 1 to 100 on libjpeg's scale; None for other formats


def read_image(source: Source, *, at_least: int | None = None) -> np.ndarray:
    """Read a photograph, upright and in 8-bit sRGB.

    An embedded colour profile is applied, and an alpha channel is dropped. Of an animation, the
    first frame is read.

    Parameters
    ----------
    source : str, Path or binary file
        A JPEG, PNG, BMP, TIFF, WebP, GIF, AVIF, JPEG 2000 or PPM image.
    at_least : int, optional
        Lets a JPEG be decoded at 1/2, 1/4 or 1/8 scale, which is faster, as long as its longer
        side keeps this many pixels.

    Returns
    -------
    image : (H, W, 3) ndarray of uint8
        Red, green and blue, each from 0 to 255.

    Raises
    ------
    InputError
        If the file is missing or damaged, or its colours are ambiguous.

    Examples
    --------
    >>> import io
    >>> from PIL import Image
    >>> file = io.BytesIO()
    >>> Image.new("RGB", (40, 30), (200, 150, 120)).save(file, "PNG")
    >>> image = read_image(file)
    >>> image.shape, image[0, 0].tolist()
    ((30, 40, 3), [200, 150, 120])
    """
    with open_image_file(source, at_least) as file:
        image, orientation = file.decode(estimate_white_level)
        pixels = convert_to_srgb(image)
        if image.has_transparency_data:
            _require_visible_skin(image)
        return apply_orientation(pixels, orientation)


def read_case_image(case: Case) -> np.ndarray:
    """Read the image of ``case``. A large JPEG is decoded no larger than PH2's scale needs."""
    return read_image(case.path, at_least=WORKING_SIDE)


def read_working_image(case: Case) -> np.ndarray:
    """Read the image of ``case`` at PH2's scale."""
    return to_working_scale(read_case_image(case))


def read_network_input(case: Case, size: tuple[int, int] = (192, 256)) -> np.ndarray:
    """Read the image of ``case`` at ``size`` (height, width), resized as in paper B."""
    return resize_nearest(read_image(case.path), size)


def read_image_size(path: Path | str) -> tuple[int, int]:
    """Return the upright (height, width) of the image at ``path``, from its header alone."""
    with open_image_file(path) as file:
        return file.size


def read_file_properties(path: Path | str) -> FileProperties:
    """Return the size, format and JPEG quality of the image at ``path``, from its header alone."""
    with open_image_file(path) as file:
        table = file.luminance_table
        quality = _estimate_jpeg_quality(tuple(table)) if table else None
        return FileProperties(file.size, file.format, quality)


@functools.lru_cache(maxsize=128)  # A camera writes the same table in every file.
def _estimate_jpeg_quality(luminance_table: tuple[int, ...]) -> int:
    """Return the quality at which libjpeg's table is closest to ``luminance_table``, by ratio."""
    qualities = np.arange(1, 101)[:, None]
    percentages = np.where(qualities < 50, 5000 // qualities, 200 - 2 * qualities)
    tables = np.clip((_STANDARD_LUMINANCE_TABLE * percentages + 50) // 100, 1, 255)
    log_ratios = np.log(tables / np.clip(luminance_table, 1, 255))
    return int(np.square(log_ratios).sum(axis=1).argmin()) + 1


def read_mask(case: Case) -> np.ndarray:
    """Read the mask of a case's lesion, aligned with its image.

    The colour in the mask's corners is the background, and the rest is the lesion. So a mask may
    be white on black, black on white, 0 and 1, or any other colour on a plain background. A second
    label inside the lesion is a part of it. In a file from ``plt.imsave``, yellow is the lesion.

    Parameters
    ----------
    case : Case
        A case with a ``mask_path``, such as one from ``open_dataset``.

    Returns
    -------
    mask : (H, W) ndarray of bool
        True on the lesion, at the size of ``read_image(case.path)``.

    Raises
    ------
    InputError
        If there is no mask, it does not fit the image, or it is ambiguous.

    Examples
    --------
    A lesion of 10 by 20 pixels, drawn black on white:

    >>> import tempfile
    >>> from PIL import Image
    >>> drawing = Image.new("L", (40, 30), "white")
    >>> drawing.paste("black", (10, 10, 30, 20))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     case = Case("a", Path(directory, "a.png"), Path(directory, "a_mask.png"))
    ...     Image.new("RGB", (40, 30), "tan").save(case.path)
    ...     drawing.save(case.mask_path)
    ...     mask = read_mask(case)
    >>> mask.shape, int(mask.sum())
    ((30, 40), 200)
    """
    return read_aligned_mask(case, find_lesion)


def read_aligned_mask(case: Case, binarise: Callable[[Image.Image], np.ndarray]) -> np.ndarray:
    """Read the mask of ``case`` with ``binarise``, and rotate and resize it to fit the image."""
    if case.mask_path is None:
        raise InputError(f"{case.path} has no mask. Add one named {case.image_id}_mask.png.")
    with open_image_file(case.mask_path) as file:
        drawing, pending_orientation = file.decode(get_mask_white_level)
        mask = apply_orientation(binarise(drawing), pending_orientation)
        has_own_orientation = file.orientation != 1

    # Without a tag of its own, a mask may follow the image's stored pixels or its upright view.
    with open_image_file(case.path) as file:
        size, orientation = file.size, 1 if has_own_orientation else file.orientation
    candidates = [mask] if orientation == 1 else [apply_orientation(mask, orientation), mask]
    candidates = [each for each in candidates if has_same_aspect_ratio(each.shape, size)]
    if not candidates:
        raise InputError(
            f"{case.mask_path} is {mask.shape[1]}x{mask.shape[0]}, but its image is "
            f"{size[1]}x{size[0]}. Save the mask at the size of the image."
        )
    if len(candidates) == 1 or _ISIC_MASK_NAME.fullmatch(Path(case.mask_path).stem):
        return resize_mask(candidates[0], size)
    image = read_image(case.path, at_least=256)
    return resize_mask(max(candidates, key=lambda each: _measure_contrast(image, each)), size)


def has_same_aspect_ratio(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Return whether the shapes ``first`` and ``second`` have aspect ratios within 2%."""
    return math.isclose(first[0] / first[1], second[0] / second[1], rel_tol=0.02)


def _require_visible_skin(image: Image.Image) -> None:
    """Refuse a cut-out. Dropping alpha shows the colours beneath it, unless they were erased."""
    pixels = np.array(image.convert("RGBA"))
    hidden = pixels[pixels[..., 3] == 0]
    if len(hidden) > image.width * image.height / 2 and (hidden == hidden[0]).all():
        raise FileContentError("is mostly transparent. Use the whole photograph, with its skin.")


def _measure_contrast(image: np.ndarray, mask: np.ndarray) -> float:
    """Return the distance between the mean colours of ``image`` under ``mask`` and overall."""
    inside = resize_mask(mask, image.shape[:2]).astype(np.uint8)
    return math.dist(cv2.mean(image, inside), cv2.mean(image))
