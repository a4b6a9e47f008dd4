"""Artefacts between the skin and the lens: hair and air bubbles."""

import cv2
import numpy as np

from skinnb.data.synthetic.fields import (
    SUBPIXEL_BITS,
    Shape,
    blur_canvas,
    draw_disc,
    resize_integers,
    sample_direction,
)
from skinnb.data.synthetic.lesion import Lesion, make_rng

CANVAS_SHAPE = (576, 768)


def draw_hair(lesion: Lesion, shape: Shape) -> np.ndarray:
    """Return the proportion of light that hairs block, at ``shape``. Hairs are tapering curves."""
    rng = make_rng(lesion.seed, "hair")
    canvas = np.zeros(CANVAS_SHAPE, np.uint8)
    mean_direction = np.array(sample_direction(rng))
    t = np.linspace(-0.5, 0.5, 49)[:, None]
    for _ in range(round(36 * lesion.hair)):
        x, y, length, weight = rng.random(4)
        chord = (mean_direction + rng.normal(0, 0.45, 2)) * (160 + 420 * length)
        bow, wave = rng.normal(0, 0.55, 2)
        path = (x * CANVAS_SHAPE[1], y * CANVAS_SHAPE[0]) + t * chord
        path += t * t * (bow + 2 * wave * t) * chord[::-1] * (1, -1)
        path += np.cumsum(np.cumsum(rng.normal(0, 0.22, path.shape), axis=0), axis=0)
        tangent = np.gradient(path, axis=0)
        normal = tangent[:, ::-1] * (1, -1) / np.sqrt((tangent * tangent).sum(1, keepdims=True))
        taper = (1 - 4 * t * t) * (1 - t)
        edges = path + np.multiply.outer((1, -1), normal * taper * weight * weight)
        left, right = (edges * 2**SUBPIXEL_BITS).astype(np.int32)
        for start in range(0, 48, 4):
            segment = np.vstack([left[start : start + 5], right[start : start + 5][::-1]])
            opacity = int((70 + 140 * weight) * (0.35 + 0.65 * taper[start + 2, 0]))
            cv2.fillPoly(canvas, [segment], opacity, cv2.LINE_AA, SUBPIXEL_BITS)
    return blur_canvas(resize_integers(canvas, shape), 0.75 * shape[0] / CANVAS_SHAPE[0])


def draw_bubbles(lesion: Lesion, shape: Shape) -> np.ndarray:
    """Return the bubbles' brightness at ``shape``: positive on highlights, negative in shadows."""
    rng = make_rng(lesion.seed, "bubbles")
    canvas = np.full(CANVAS_SHAPE, 100, np.uint8)
    for x, y, size, brightness, dx, dy in rng.random((round(60 * lesion.bubbles), 6)).tolist():
        x, y = x * CANVAS_SHAPE[1], y * CANVAS_SHAPE[0]
        radius = 1.5 + 1.1 * size / (1.05 - size)
        draw_disc(canvas, x, y, radius, 104, cv2.FILLED)
        draw_disc(canvas, x + 0.7, y + 0.9, radius + 1, 62, thickness=1)
        draw_disc(canvas, x, y, radius, 120 + 55 * brightness, thickness=1)
        x, y = x + (dx - 0.5) * radius, y - 0.6 * dy * radius
        draw_disc(canvas, x, y, 0.3 + radius / 18, 150 + 105 * brightness, cv2.FILLED)
    return (
        blur_canvas(resize_integers(canvas, shape), 0.7 * shape[0] / CANVAS_SHAPE[0]) - 100 / 255
    ) * 1.6
