"""Lesion segmentation by Otsu's threshold on the blue channel."""

import numpy as np
from skimage import filters

from skinnb.preprocessing import average_filter, field_of_view, resize_mask, to_working_scale
from skinnb.segmentation import require_contrast, select_central_region


def otsu_threshold(levels: np.ndarray) -> int:
    """Return Otsu's (1979) threshold, the highest level of the darker class.

    It maximises the between-class variance.

    Parameters
    ----------
    levels : array of uint8

    Examples
    --------
    >>> otsu_threshold(np.array([10, 12, 14, 200, 210], dtype=np.uint8))
    14
    """
    return int(filters.threshold_otsu(levels))


def segment(image: np.ndarray, *, window: int = 21) -> np.ndarray:
    """Segment the lesion of a uint8 RGB ``image`` of any size, as a bool mask of the same size.

    Melanin absorbs blue most. The dermoscope's dark corners are excluded from the histogram.
    """
    working = to_working_scale(image)
    require_contrast(working)
    blue = average_filter(np.ascontiguousarray(working[..., 2]), window=window)
    inside = field_of_view(working, margin=0.02)
    is_dark = blue <= otsu_threshold(blue[inside])
    return resize_mask(select_central_region(inside & is_dark), image.shape)
