"""Conversion of colours to sRGB, which every method and model assumes."""

import functools
import io

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms

from skinnb.data.decoding import FileContentError

_ADOBE_RGB_GAMMA = 563 / 256
_ADOBE_RGB_TO_SRGB = np.array([[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]])  # linear


def convert_to_srgb(image: Image.Image) -> np.ndarray:
    """Return ``image`` as (H, W, 3) uint8 sRGB. Without a profile, it is assumed to be sRGB."""
    profile = image.info.get("icc_profile", b"")
    if profile == b"":
        pixels = _convert_to_rgb(image)
        return _convert_adobe_rgb(pixels) if _has_adobe_rgb_exif(image) else pixels
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if (transform := _build_transform(profile, mode)) is None:
        return _convert_to_rgb(image)
    return np.array(transform.apply(_convert_mode(image, transform.input_mode)))


def _convert_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")  # Pillow warns if a palette's transparency goes in one step.
    return image if image.mode == mode else image.convert(mode)


def _convert_to_rgb(image: Image.Image) -> np.ndarray:
    return np.array(_convert_mode(image, "RGB"))


@functools.lru_cache(maxsize=16)
def _build_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from ``profile`` to sRGB, or None if no pixel should change."""
    try:
        # Pillow gives None for a profile whose chunks it could not assemble.
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile or b""))
        space = source.profile.xcolor_space.strip().replace("GRAY", "L")
        if space not in (mode, "RGB"):
            return None  # The profile predates a change of mode, and viewers ignore it too.
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), space, "RGB")
    except (OSError, TypeError, ValueError, ImageCms.PyCMSError) as error:
        raise FileContentError(
            "has a damaged colour profile, so its colours are unknown. Export it again as sRGB."
        ) from error
    # sRGB profiles have many names and differ only by rounding, so test this one on a colour grid.
    grid = np.indices((18, 18, 18), np.uint8).reshape(3, 1, -1).transpose(1, 2, 0) * np.uint8(15)
    swatches = Image.fromarray(grid).convert(space)
    difference = cv2.absdiff(np.array(transform.apply(swatches)), _convert_to_rgb(swatches))
    return None if difference.mean() < 0.5 else transform


def _has_adobe_rgb_exif(image: Image.Image) -> bool:
    """Return whether EXIF declares Adobe RGB, for which cameras embed no profile."""
    exif = image.getexif()
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    colour_space = tags.get(ExifTags.Base.ColorSpace)
    if colour_space == 0xFFFF and ExifTags.IFD.Interop in tags:  # "uncalibrated"
        return exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
    return colour_space == 2  # not in the standard, but some cameras write it


def _convert_adobe_rgb(pixels: np.ndarray) -> np.ndarray:
    to_linear = np.rint(np.linspace(0, 1, 256) ** _ADOBE_RGB_GAMMA * 65535).astype(np.uint16)
    intensity = np.linspace(0, 1, 65536)
    power_law = 1.055 * intensity ** (1 / 2.4) - 0.055
    to_srgb = np.where(intensity <= 0.0031308, 12.92 * intensity, power_law)
    linear: np.ndarray = cv2.transform(cv2.LUT(pixels, to_linear), _ADOBE_RGB_TO_SRGB)
    return np.rint(255 * to_srgb).astype(np.uint8)[linear]
