"""Decoding of image files to 8-bit Pillow images, whatever their format, layout or bit depth.

Pillow decodes all files of up to 8 bits per sample. It truncates or misreads deeper ones, so those
go to tifffile and OpenCV.
"""

import io
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from skinnb._runtime.paths import expand_path
from skinnb.errors import InputError

MAX_PIXELS = 100_000_000

Source = Path | str | BinaryIO
WhiteLevelEstimator = Callable[[np.ndarray], float]  # from deep samples to the value of white

_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DECODING_ERRORS = (
    *(OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, ArithmeticError),
    *(RuntimeError, struct.error, zlib.error, cv2.error),
)
_UNSUPPORTED_LAYOUT = "has an unsupported sample layout. Export it as RGB with 8 bits per channel."


class FileContentError(Exception):
    """A fault in the open file, and its remedy. :func:`open_image_file` prefixes the file name."""


class ImageFile(NamedTuple):
    """An open file, of which only the header has been read."""

    size: tuple[int, int]  # the upright (height, width)
    orientation: int  # EXIF's, from 1 to 8
    format: str
    # Returns the image, and the orientation that the decoder has not applied.
    decode: Callable[[WhiteLevelEstimator], tuple[Image.Image, int]]
    luminance_table: Sequence[int] | None = None  # a JPEG's quantisation table


@contextmanager
def open_image_file(source: Source, min_side: int | None = None) -> Iterator[ImageFile]:
    """Read the header of ``source``. Any failure, then or while decoding, becomes an InputError.

    A JPEG is decoded at the smallest scale whose longer side has at least ``min_side`` pixels.
    """
    name = source if isinstance(source, Path | str) else getattr(source, "name", "The image")
    try:
        with _open_seekable(source) as stream:
            is_tiff = stream.read(4) in _TIFF_SIGNATURES
            stream.seek(0)
            file = _open_tiff(stream) if is_tiff else _open_with_pillow(stream, min_side)
            if file.size[0] * file.size[1] >= MAX_PIXELS:
                raise Image.DecompressionBombError
            yield file
    except FileContentError as error:
        raise InputError(f"{name} {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{name} has {MAX_PIXELS // 10**6} megapixels or more. Save a smaller copy."
        ) from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{name} is not an image, or not in a supported format. Save it as JPEG, PNG or TIFF."
        ) from error
    except _DECODING_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{name} cannot be opened: {error.strerror}.") from error
        # libjpeg reports a failed allocation as a broken data stream.
        raise InputError(
            f"{name} is truncated or damaged, or does not fit in memory ({error}). "
            "Copy or export it again."
        ) from error


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Rotate and flip the stored ``pixels`` as the EXIF ``orientation`` specifies."""
    if orientation in _TRANSPOSING_ORIENTATIONS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def estimate_white_level(samples: np.ndarray) -> float:
    """Return the value of white in a photograph's ``samples``, of more than 8 bits.

    Cameras store 10, 12 or 14 bits in 16, and the file does not say so. The lowest range that
    holds the maximum is therefore taken, but only if the samples fill it.
    """
    is_float = samples.dtype.kind == "f"
    dtype_level = 1 if is_float else np.iinfo(samples.dtype).max
    minimum, maximum = float(samples.min()), float(samples.max())
    overshoot = 1.1 if is_float else 1  # Resampling leaves floats slightly out of range.
    levels = (dtype_level, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)))
    level = min((level for level in levels if maximum <= overshoot * level), default=np.inf)
    # In a dark image, a lower bit depth cannot be told from a short exposure or from hot pixels.
    is_dark = np.percentile(samples[::4, ::4], 99) < level / 4
    has_odd_depth = level != dtype_level and maximum < level / 2
    if is_dark or has_odd_depth or minimum < -level / 10:
        raise FileContentError(
            f"holds values from {minimum:g} to {maximum:g}, so its black and white levels are "
            "ambiguous. Export it with 8 bits per channel."
        )
    return level


@contextmanager
def _open_seekable(source: Source) -> Iterator[BinaryIO]:
    # Given a path, Pillow would memory-map the file and scramble a rotated greyscale TIFF.
    if isinstance(source, Path | str):
        with expand_path(source).open("rb") as stream:
            yield stream
    elif source.seekable():
        source.seek(0)
        yield source
    else:
        yield io.BytesIO(source.read())


def _open_pillow_image(stream: BinaryIO) -> Any:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(stream)


def _parse_orientation(tag: object, height: int, width: int) -> tuple[tuple[int, int], int]:
    """Return the upright (height, width), and the orientation: 1 unless ``tag`` is valid."""
    orientation = int(tag) if isinstance(tag, int) and 1 <= tag <= 8 else 1
    size = (width, height) if orientation in _TRANSPOSING_ORIENTATIONS else (height, width)
    return size, orientation


def _open_with_pillow(stream: BinaryIO, min_side: int | None) -> ImageFile:
    image = _open_pillow_image(stream)
    # The base method, since PNG's own decodes the whole file in search of a trailing tag.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    size, orientation = _parse_orientation(tag, image.height, image.width)

    def decode(estimate_white: WhiteLevelEstimator) -> tuple[Image.Image, int]:
        if min_side is not None:
            width, height = (max(1, min_side * side // max(size)) for side in image.size)
            image.draft(None, (width, height))
        # Pillow keeps deep greyscale whole, but only the upper 8 bits of deep colour.
        is_deep = any(mode in str(image.tile) for mode in ("RGB;16B", "A;16B", ", 65535)"))
        image.load()
        if image.mode.startswith(("I", "F")):
            return _scale_to_8_bits(np.array(image), estimate_white, image.info), orientation
        if is_deep or image.format == "JPEG2000":
            samples = _decode_with_opencv(stream)
            if samples.itemsize > 1:
                return _scale_to_8_bits(samples, estimate_white, image.info), orientation
        return image, orientation

    if image.format in ("JPEG", "MPO"):  # MPO is a JPEG with further frames, as phones write.
        luminance_table = image.quantization.get(image.layer[0][3])
        return ImageFile(size, orientation, "JPEG", decode, luminance_table)
    return ImageFile(size, orientation, image.format, decode)


def _open_tiff(stream: BinaryIO) -> ImageFile:
    import tifffile  # slow to import, and seldom needed

    pages: list[Any] = list(tifffile.TiffFile(stream, name="TIFF").pages)
    page = max(pages, key=lambda page: page.imagelength * page.imagewidth)  # not a thumbnail
    if page.is_reduced and page.subifds:
        raise FileContentError("is a camera's raw file. Export it as JPEG or PNG.")
    if page.samplesperpixel == 1 and sum(other.shape == page.shape for other in pages) > 1:
        raise FileContentError(
            "has several greyscale pages, which may be channels, layers or separate images. "
            "Save one image per file."
        )
    tag = page.tags.valueof("Orientation")
    size, orientation = _parse_orientation(tag, int(page.imagelength), int(page.imagewidth))

    def decode(estimate_white: WhiteLevelEstimator) -> tuple[Image.Image, int]:
        if np.max(page.bitspersample) <= 8 and page.sampleformat == tifffile.SAMPLEFORMAT.UINT:
            image = _open_pillow_image(stream)
            image.seek(pages.index(page))
            image.load()
            return image, 1
        photometric = tifffile.PHOTOMETRIC(page.photometric).name
        if photometric not in ("MINISWHITE", "MINISBLACK", "RGB") or "Z" in page.axes:
            raise FileContentError(_UNSUPPORTED_LAYOUT)
        is_planar, pending_orientation = page.axes == "SYX", orientation
        try:
            samples = np.moveaxis(page.asarray(), 0, -1) if is_planar else page.asarray()
        except (ValueError, NotImplementedError, ImportError) as error:
            if not isinstance(error, ImportError) and "imagecodecs" not in str(error):
                raise
            # tifffile alone lacks LZW and packed bits. OpenCV has those, but misreads planes.
            if is_planar or page.samplesperpixel not in (1, 3, 4):
                raise FileContentError(_UNSUPPORTED_LAYOUT) from error
            samples, pending_orientation = _decode_with_opencv(stream, pages.index(page)), 1
        colour_count = 3 if photometric == "RGB" else 1
        has_alpha = bool(page.extrasamples and page.extrasamples[0])
        samples = np.atleast_3d(samples)[..., : colour_count + has_alpha]
        if photometric == "MINISWHITE":
            black = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
            if not black / 4 < samples[..., 0].max() <= black:  # The bit depth is not the dtype's.
                raise FileContentError(_UNSUPPORTED_LAYOUT)
            samples[..., 0] = black - samples[..., 0]
        info = {"icc_profile": page.iccprofile} if page.iccprofile else {}
        return _scale_to_8_bits(samples, estimate_white, info), pending_orientation

    return ImageFile(size, orientation, "TIFF", decode)


def _decode_with_opencv(stream: BinaryIO, page_index: int = 0) -> np.ndarray:
    stream.seek(0)
    content = np.frombuffer(stream.read(), np.uint8)
    page_range = (page_index, page_index + 1)
    succeeded, pages = cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, range=page_range)
    if not succeeded:
        raise FileContentError(_UNSUPPORTED_LAYOUT)
    samples = pages[0]
    return samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]


def _scale_to_8_bits(
    samples: np.ndarray, estimate_white: WhiteLevelEstimator, info: dict
) -> Image.Image:
    """Scale greyscale or RGB ``samples``, with or without alpha, to 0-255."""
    channels = np.atleast_3d(np.nan_to_num(samples, copy=False))
    colour_count = 3 if channels.shape[2] >= 3 else 1
    opaque_level = channels[..., -1].max() or 1
    levels = [estimate_white(channels[..., :colour_count])] * colour_count + [opaque_level]
    bands = [
        np.rint(np.clip(channel * np.float32(255 / level), 0, 255)).astype(np.uint8)
        for channel, level in zip(np.moveaxis(channels, 2, 0), levels, strict=False)
    ]
    image = Image.fromarray(np.dstack(bands) if len(bands) > 1 else bands[0])
    image.info = {key: info[key] for key in ("icc_profile", "exif") if key in info}
    return image
