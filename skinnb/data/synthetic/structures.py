"""The lesion's outline and the patterns inside it."""

import cv2
import numpy as np

from skinnb.data.synthetic.fields import (
    COARSE_SHAPE,
    FINE_SHAPE,
    blur_canvas,
    draw_disc,
    generate_noise,
    make_coordinates,
    sample_direction,
)
from skinnb.data.synthetic.lesion import Lesion, make_rng


def draw_outline(lesion: Lesion) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth (1 at the centre, 0 on the border) and the position on the major axis."""
    rng = make_rng(lesion.seed, "outline")
    x, y = make_coordinates(COARSE_SHAPE)
    left, top, stretch = rng.uniform((-0.13, -0.08, 1.0), (0.13, 0.08, 1.28)).tolist()
    cos, sin = sample_direction(rng)
    radius = 0.26 + 0.72 * lesion.size
    x, y = (x - left) / radius, (y - top) / radius
    along, across = (x * cos + y * sin) / stretch, (y * cos - x * sin) * stretch
    # A taper and a bend, which between them break both mirror symmetries.
    position = along.clip(-1.3, 1.3)
    bend, taper = 0.42 * (position * position - 0.3), 0.42 * position
    across = (across + lesion.asymmetry * bend) / (1 + lesion.asymmetry * taper)
    distance = np.sqrt(along * along + across * across)
    lobes = (0.025 + 0.05 * lesion.asymmetry) * generate_noise(rng, 5, COARSE_SHAPE)
    notches = 0.09 * generate_noise(rng, 11, COARSE_SHAPE)
    notches += 0.045 * generate_noise(rng, 26, COARSE_SHAPE)
    return 1 - distance + (lobes + (0.2 + lesion.border) * notches) * distance.clip(0, 1), position


def draw_pigment_network(lesion: Lesion) -> np.ndarray:
    """Return the boundaries of random Voronoi cells, as a field with a mean near 0."""
    rng = make_rng(lesion.seed, "network")
    spacing = int(rng.integers(5, 7))
    height, width = FINE_SHAPE
    corners = np.mgrid[: height - spacing : spacing, : width - spacing : spacing].reshape(2, -1)
    y, x = corners + rng.integers(0, spacing, corners.shape)
    centres = np.ones(FINE_SHAPE, np.uint8)
    centres[y, x] = rng.random(len(x)) < 0.15
    _, cells = cv2.distanceTransformWithLabels(centres, cv2.DIST_L2, 5)
    boundaries = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    return blur_canvas(boundaries * np.uint8(255), 0.8) - 0.3


def draw_spots(
    rng: np.random.Generator, count: float, max_radius: float, *, blur: float
) -> np.ndarray:
    """Draw ``count`` spots of up to ``max_radius`` pixels. A larger count moves none of them."""
    canvas = np.zeros(FINE_SHAPE, np.uint8)
    for x, y, size, strength in rng.random((int(count), 4)).tolist():
        radius = max_radius * (0.2 + 0.8 * size * size * size)
        column, row = x * FINE_SHAPE[1], y * FINE_SHAPE[0]
        draw_disc(canvas, column, row, radius, 90 + 165 * strength, cv2.FILLED)
    return blur_canvas(canvas, blur)
