"""Separation of a drawn mask's lesion from its background.

No file format states which colour is the lesion, and black on white is common, so the colour of
the corners is taken as the background. That never inverts a lesion that was drawn on black and
covers most of the image's centre: such a mask is read as drawn, or refused.
"""

import functools

import cv2
import numpy as np
from PIL import Image

from skinnb.data.decoding import FileContentError
from skinnb.data.mask_levels import (
    MAX_LABELS,
    THRESHOLD,
    convert_to_channels,
    has_several_labels,
    invert_viridis,
)

_REMEDY = "Save the lesion alone, filled in white on black, with all four corner pixels black."
_VOC_BORDER_COLOUR = (224, 224, 192)


def find_lesion(image: Image.Image) -> np.ndarray:
    """Return the lesion in the mask ``image`` as (H, W) bool, or raise if it is ambiguous."""
    colours = convert_to_channels(image)
    is_multilabel = has_several_labels(image)
    if is_multilabel:
        colours = _remove_voc_border(colours)
    elif (levels := invert_viridis(image)) is not None:
        return levels > THRESHOLD
    # Colours within the tolerance count as one. Exact labels may differ by as little as 1.
    is_exact = image.format != "JPEG" and image.getcolors(MAX_LABELS) is not None
    tolerance = 0 if is_exact else max(int(np.ptp(band)) for band in cv2.split(colours)) // 10
    corners = np.array(sorted(colours[[0, 0, -1, -1], [0, -1, 0, -1]].tolist()))
    votes = (np.abs(corners[:, None] - corners).max(axis=2) <= tolerance).sum(axis=1)
    background = corners[votes.argmax()]  # in a tie, the darker
    distance = _compute_distance(colours, background)
    if not distance.any():
        if np.ptp(background[:3]):  # It may be either end of a colour map.
            raise FileContentError(f"has one colour, which may be skin or lesion. {_REMEDY}")
        return np.full(distance.shape, background.any())

    if is_multilabel:
        lesion = distance > 0
        _require_nested_labels(colours, lesion)
    else:
        lesion = distance > (0 if is_exact else _find_edge_level(colours, background, tolerance))
    is_on_black = background[:3].max() <= tolerance
    if not is_on_black and np.median(colours[lesion, :3].max(axis=1)) <= tolerance:
        _require_no_notch(lesion)
    _require_clear_background(lesion, is_on_black=is_on_black, corner_count=votes.max())
    _require_filled_region(lesion)
    return lesion


def _remove_voc_border(colours: np.ndarray) -> np.ndarray:
    """Blacken the thin line with which Pascal VOC marks the uncertain pixels around an object."""
    holds_indices = colours.shape[2] == 1 and np.unique(colours)[-2] < 32
    is_border = (colours[..., :3] == (255 if holds_indices else _VOC_BORDER_COLOUR)).all(axis=2)
    is_object = colours[..., :3].any(axis=2) & ~is_border
    filled = np.zeros(is_object.shape, np.uint8)
    is_border &= cv2.drawContours(filled, _find_contours(is_object), -1, 1, cv2.FILLED) == 0
    border_width, object_width = (
        cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L1, 3).max()
        for region in (is_border, is_object)
    )
    return colours * ~is_border[..., None] if border_width < object_width else colours


def _compute_distance(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return each pixel's largest difference from ``colour`` in any channel."""
    if colour.any():
        colours = np.atleast_3d(cv2.absdiff(colours, np.full_like(colours, colour)))
    return functools.reduce(np.maximum, np.moveaxis(colours, 2, 0))


def _find_flat_pixels(colours: np.ndarray, tolerance: int) -> np.ndarray:
    """Return where the 3x3 neighbourhood varies by at most ``tolerance`` in every channel."""
    gradient = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return functools.reduce(np.maximum, cv2.split(gradient)) <= tolerance


def _find_contours(region: np.ndarray) -> list[np.ndarray]:
    contours, _ = cv2.findContours(
        region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return list(contours)


def _find_edge_level(colours: np.ndarray, background: np.ndarray, tolerance: int) -> float:
    """Return the distance from ``background`` halfway across a blurred or compressed edge."""
    smoothed = np.atleast_3d(cv2.medianBlur(colours, 5))
    distance = _compute_distance(smoothed, background)
    if distance.max() <= tolerance:  # The median removes a lesion of a few pixels.
        return _compute_distance(colours, background).max() / 2
    is_lesion_colour = distance >= distance.max() - 2 * tolerance
    is_intermediate = (distance > 2 * tolerance) & ~is_lesion_colour
    # Blur is confined to edges. A photograph, a second label and low confidence are not.
    plateau_area = np.sum(is_intermediate & _find_flat_pixels(smoothed, tolerance // 4))
    is_textured = _find_flat_pixels(colours, 0).mean() < 0.5 and is_intermediate.mean() > 0.25
    if is_textured or plateau_area > 0.01 * is_lesion_colour.sum():
        raise FileContentError(
            f"is named like a mask, but has more than two tones. {_REMEDY} "
            "If it is a photograph, rename it."
        )
    return distance.max() / 2


def _require_nested_labels(colours: np.ndarray, lesion: np.ndarray) -> None:
    """Require the outer label to surround the others, which are then structures in the lesion."""
    is_flat = lesion & _find_flat_pixels(colours, 0)
    outer_colour = colours[np.unravel_index(is_flat.argmax(), is_flat.shape)]
    is_outer = is_flat & (_compute_distance(colours, outer_colour) == 0)
    is_other = is_flat & ~is_outer
    if is_other.sum() <= 0.01 * is_flat.sum():
        return
    hull = np.zeros(lesion.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(is_outer.astype(np.uint8))), 1)
    if hull[is_other].mean() < 0.9 or not outer_colour[:3].any():
        raise FileContentError(f"has several labels, and any may be the lesion. {_REMEDY}")


def _touches_edge(region: np.ndarray) -> bool:
    return bool(region[[0, -1]].any() or region[:, [0, -1]].any())


def _measure_centre_coverage(region: np.ndarray) -> float:
    """Return the proportion of the central half, in height and width, that ``region`` covers."""
    height, width = region.shape
    centre = region[height // 4 : height - height // 4, width // 4 : width - width // 4]
    return float(np.count_nonzero(centre) / centre.size)


def _make_background_error() -> FileContentError:
    return FileContentError(f"does not show which of its colours is the lesion. {_REMEDY}")


def _require_no_notch(black_region: np.ndarray) -> None:
    """Refuse a ``black_region`` that may as well be the skin beside one large lesion."""
    if _touches_edge(black_region) and _measure_centre_coverage(black_region) < 0.5:
        _, components = cv2.connectedComponents((~black_region).view(np.uint8))
        areas = np.bincount(np.ravel(components).astype(int))[1:]
        if areas.max() > 0.95 * areas.sum():
            raise _make_background_error()


def _require_clear_background(lesion: np.ndarray, *, is_on_black: bool, corner_count: int) -> None:
    """Refuse a ``lesion`` that lies around the centre, as skin does."""
    coverage = np.count_nonzero(lesion) / lesion.size
    is_off_centre = _measure_centre_coverage(lesion) < coverage - 0.02
    # A small lesion may lie anywhere, if there is no doubt about the background.
    has_black_corners = is_on_black and corner_count >= 3
    is_doubtful = coverage > 0.5 or (_touches_edge(lesion) and not has_black_corners)
    if (is_doubtful and is_off_centre) or (corner_count < 3 and not is_on_black):
        raise _make_background_error()


def _require_filled_region(lesion: np.ndarray) -> None:
    """Refuse an outline, and a saved figure, whose axes are a large rectangle with a hole."""
    if not (contours := _find_contours(lesion)):
        return
    area = np.count_nonzero(lesion)
    hull = cv2.convexHull(np.vstack(contours))
    left, top, width, height = cv2.boundingRect(hull)
    is_rectangle = cv2.contourArea(hull) > 0.995 * (width - 1) * (height - 1)
    is_frame = left and top and is_rectangle and lesion.size / 2 < area < 0.9995 * width * height
    if is_frame or sum(map(cv2.contourArea, contours)) > 2 * area:
        raise FileContentError(f"shows an outline or a frame, not a filled region. {_REMEDY}")
