"""Dominant rotated local binary patterns (paper A, equations 7 and 8).

Neighbour n lies at angle 2 pi n / P, anticlockwise from the right. Its bit is 1 if it is at least
as bright as the centre. LBP weighs that bit by 2^n; DRLBP by 2^((n - D) mod P), where D is the
neighbour that differs most from the centre.
"""

import functools
from typing import Literal

import cv2
import numpy as np

from skinnb._kernels import define_kernel
from skinnb.errors import InputError, require_choice

Sampling = Literal["nearest", "bilinear"]
Direction = Literal["dominant", "first_dominant", "fixed"]

MAX_POINTS = 32
MAX_HISTOGRAM_POINTS = 16
# Interpolation uses fixed-point integers, so that equal pixels compare equal on every platform.
_FIXED_POINT_ONE = 1024
_BLOCK_SIZE = 2048  # pixels at a time, which fit in the L1 cache


def codes(
    plane: np.ndarray,
    *,
    points: int = 8,
    radius: float = 1,
    sampling: Sampling = "nearest",
    direction: Direction = "dominant",
) -> np.ndarray:
    """Compute the code, from 0 to 2^P - 1, of each pixel whose circle fits inside ``plane``.

    Parameters
    ----------
    plane : (height, width) array of uint8
    points, radius : int, float
        P neighbours, from 2 to 32, on a circle of R pixels.
    sampling : {"nearest", "bilinear"}
        Read whole pixels (the 3x3 square for P=8 and R=1), or interpolate on the circle as Mehta
        and Egiazarian (2016) do.
    direction : {"dominant", "first_dominant", "fixed"}
        Where several neighbours differ most, ``"dominant"`` takes the one that gives the smallest
        code, which is rotation invariant, and ``"first_dominant"`` the first. ``"fixed"`` is plain
        LBP.

    Examples
    --------
    >>> patch = np.array([[1, 9, 6], [4, 5, 6], [4, 4, 4]], dtype=np.uint8)
    >>> codes(patch, direction="fixed").item(), codes(patch, direction="first_dominant").item()
    (7, 193)
    """
    narrow_codes = _compute_codes(plane, points, radius, sampling, direction)
    return narrow_codes.astype(np.promote_types(narrow_codes.dtype, np.uint16))


def histogram(
    plane: np.ndarray,
    mask: np.ndarray | None = None,
    *,
    points: int = 8,
    radius: float = 1,
    sampling: Sampling = "nearest",
    direction: Direction = "dominant",
) -> np.ndarray:
    """Compute the normalised histogram of :func:`codes`, with shape (2^P,).

    Parameters
    ----------
    plane, points, radius, sampling, direction
        As for :func:`codes`, with P up to 16.
    mask : (height, width) array of bool, optional
        The pixels to count.

    Examples
    --------
    >>> histogram(np.zeros((5, 5), np.uint8)).argmax().item()
    255
    """
    if points > MAX_HISTOGRAM_POINTS:
        raise InputError(
            f"`points` must be at most {MAX_HISTOGRAM_POINTS} for a histogram, got {points}."
        )
    pixel_codes = _compute_codes(plane, points, radius, sampling, direction)
    border = (len(plane) - len(pixel_codes)) // 2
    inside = None
    if mask is not None:
        inside = mask[border:-border, border:-border].astype(bool).view(np.uint8)
        if inside.shape != pixel_codes.shape or not inside.any():
            raise InputError(
                f"`mask` must have shape {plane.shape} and a true pixel at least {border} from "
                f"its edge, got shape {mask.shape} with {np.count_nonzero(inside)} such pixels."
            )
    counts = (
        cv2.calcHist([pixel_codes], [0], inside, [2**points], [0, 2**points]).ravel().astype(float)
    )
    return counts / counts.sum()


def _compute_codes(
    plane: np.ndarray, points: int, radius: float, sampling: Sampling, direction: Direction
) -> np.ndarray:
    """Compute :func:`codes` in the narrowest unsigned dtype that holds them."""
    require_choice("sampling", sampling, Sampling)
    require_choice("direction", direction, Direction)
    if plane.dtype != np.uint8 or plane.ndim != 2:
        raise InputError(
            f"`plane` must be a 2-D uint8 array, got {plane.dtype} of shape {plane.shape}."
        )
    if not 2 <= points <= MAX_POINTS:
        raise InputError(f"`points` must be from 2 to {MAX_POINTS}, got {points}.")
    if not radius >= 1:
        raise InputError(f"`radius` must be at least 1, got {radius}.")
    border = int(np.ceil(radius))
    if min(plane.shape) <= 2 * border:
        raise InputError(f"`radius` {radius} is too large for a `plane` of shape {plane.shape}.")
    taps = _compute_taps(points, radius, sampling)
    # Narrow integers fit more pixels in a vector instruction.
    code_dtype = np.dtype(np.uint8 if points <= 8 else np.uint16 if points <= 16 else np.uint32)
    levels = np.empty((points, _BLOCK_SIZE), np.uint8 if sampling == "nearest" else np.uint32)
    # The plane is processed flattened. Codes that wrap around its sides are then cropped.
    width = plane.shape[1]
    result = np.empty((len(plane) - 2 * border, width), code_dtype)
    offsets = (taps[:, 1] + border) * width + taps[:, 2] + border
    _encode_pixels(
        np.array(plane, order="C").ravel(),
        np.column_stack([taps[:, 0], offsets, taps[:, 3]]),
        border * width + border,
        direction != "fixed",
        direction == "first_dominant",
        levels,
        result.ravel()[: -2 * border],
    )
    return result[:, : -2 * border]


@functools.lru_cache
def _compute_taps(points: int, radius: float, sampling: Sampling) -> np.ndarray:
    """Return rows of (neighbour, row offset, column offset, fixed-point weight)."""
    angles = 2 * np.pi * np.arange(points) / points
    offsets = (radius * np.column_stack([-np.sin(angles), np.cos(angles)])).round(9)
    unit = 1 if sampling == "nearest" else _FIXED_POINT_ONE
    positions = np.rint(offsets * unit).astype(int)
    taps = []
    for neighbour, (y, x) in enumerate(positions.tolist()):
        (row, y_fraction), (column, x_fraction) = divmod(y, unit), divmod(x, unit)
        for dy, weight_y in enumerate((unit - y_fraction, y_fraction)):
            for dx, weight_x in enumerate((unit - x_fraction, x_fraction)):
                if weight_y and weight_x:
                    taps.append((neighbour, row + dy, column + dx, weight_y * weight_x))
    return np.array(taps, dtype=np.int32)


@define_kernel()
def _encode_pixels(
    pixels: np.ndarray,
    taps: np.ndarray,
    centre_offset: int,
    rotate: bool,
    first_tie: bool,
    levels: np.ndarray,
    result: np.ndarray,
) -> None:
    """Write the codes of the flattened ``pixels`` to ``result``. ``levels`` is a work buffer."""
    # Each loop runs along many pixels, and casts keep it narrow, so that the compiler vectorises.
    level_type, code_type, points = levels.dtype.type, result.dtype.type, len(levels)
    bits, max_gap = np.empty(_BLOCK_SIZE, result.dtype), np.empty(_BLOCK_SIZE, levels.dtype)
    all_bits, top_bit = code_type(2**points - 1), code_type(2 ** (points - 1))
    unit = level_type(1 if levels.itemsize == 1 else _FIXED_POINT_ONE**2)
    for start in range(0, len(result), _BLOCK_SIZE):
        centre, code = pixels[start + centre_offset :], result[start : start + _BLOCK_SIZE]
        levels.fill(0)
        for neighbour, offset, weight in taps:
            level, pixel = levels[neighbour], pixels[start + offset :]
            for x in range(len(code)):
                level[x] += level_type(level_type(weight) * pixel[x])
        bits.fill(0)
        max_gap.fill(0)
        for n in range(points):
            level, bit = levels[n], code_type(1 << n)
            for x in range(len(code)):
                centre_level, sample = level_type(unit * centre[x]), level[x]
                bits[x] |= bit if sample >= centre_level else code_type(0)
                level[x] = gap = level_type(max(sample, centre_level) - min(sample, centre_level))
                max_gap[x] = max(max_gap[x], gap)  # equation 7
        for x in range(len(code)):
            code[x] = all_bits if rotate else bits[x]
        for n in range(points - 1 if rotate else -1, -1, -1):
            difference = levels[n]
            for x in range(len(code)):  # equation 8: rotate left, so that neighbour n is bit 0
                shifted = code_type(bits[x] + bits[x]) & all_bits
                rotated = code_type(shifted | code_type(bits[x] >= top_bit))
                bits[x] = rotated
                previous = code[x]
                candidate = code_type(rotated) if first_tie else min(code_type(rotated), previous)
                code[x] = candidate if difference[x] == max_gap[x] else previous
