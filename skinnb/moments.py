"""Paper A's "local properties": four moments of each colour channel (equations 1 to 4)."""

from typing import NamedTuple

import cv2
import numpy as np

from skinnb.errors import InputError

COLOURS = ("red", "green", "blue")


class Moments(NamedTuple):
    """Population moments, dividing by n. ``kurtosis`` is the excess: 0 for a Gaussian."""

    mean: float
    std: float
    skewness: float
    kurtosis: float


def moments(values: np.ndarray, *, counts: np.ndarray | None = None) -> Moments:
    """Compute the mean, standard deviation, skewness and excess kurtosis (equations 1 to 4).

    Parameters
    ----------
    values : array of any shape
    counts : (n,) array, optional
        The frequency of each of the n values.

    Examples
    --------
    >>> moments(np.array([1, 1, 3, 3]))
    Moments(mean=2.0, std=1.0, skewness=0.0, kurtosis=-2.0)
    """
    x = np.asarray(values, dtype=float).ravel()
    present = x if counts is None else x[counts > 0]
    if present.size == 0 or present.min() == present.max():
        raise InputError("Skewness and kurtosis are undefined for constant or empty `values`.")
    mean = np.average(x, weights=counts)
    deviation = x - mean
    squared = deviation * deviation
    weighted = squared if counts is None else squared * counts
    n = len(x) if counts is None else counts.sum()
    m2 = float(weighted.sum() / n)
    m3, m4 = (float(np.einsum("i,i", weighted, power) / n) for power in (deviation, squared))
    return Moments(float(mean), m2**0.5, m3 / m2**1.5, m4 / m2**2 - 3)


def colour_moments(image: np.ndarray, mask: np.ndarray | None = None) -> dict[str, Moments]:
    """Compute the :func:`moments` of "red", "green" and "blue", in grey levels from 0 to 255.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    mask : (height, width) array of bool, optional
        The pixels to count.

    Examples
    --------
    >>> colour_moments(np.array([[[10, 0, 0], [30, 2, 2]]], dtype=np.uint8))["red"].mean
    20.0
    """
    inside = None if mask is None else np.ascontiguousarray(mask, dtype=bool).view(np.uint8)
    result = {}
    for channel, colour in enumerate(COLOURS):
        # A histogram makes the moments' cost independent of the number of pixels.
        counts = cv2.calcHist([image], [channel], inside, [256], [0, 256]).ravel().astype(float)
        try:
            result[colour] = moments(np.arange(256), counts=counts)
        except InputError as error:
            raise InputError(f"The {colour} channel is constant in the region. {error}") from error
    return result
