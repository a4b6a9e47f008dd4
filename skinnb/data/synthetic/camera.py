"""The dermoscope: lighting, exposure and sensor noise."""

from numbers import Integral

import cv2
import numpy as np

from skinnb.data.synthetic.artefacts import CANVAS_SHAPE, draw_bubbles, draw_hair
from skinnb.data.synthetic.fields import (
    COARSE_SHAPE,
    Shape,
    apply_smoothstep,
    make_coordinates,
    resize_field,
    resize_integers,
)
from skinnb.data.synthetic.lesion import Lesion, make_rng
from skinnb.data.synthetic.tissue import compute_reflectance
from skinnb.errors import InputError

# Stray light in the lens, which is why PH2's corners are dark brown and not black.
FLARE = (48, 38, 35)
HAIR_OPACITY = (0.84, 0.97, 1.08)


def render(lesion: Lesion, *, size: Shape = (576, 768)) -> tuple[np.ndarray, np.ndarray]:
    """Return a uint8 RGB image of ``size`` (height, width) and the lesion's bool mask.

    Every size shows the same 4:3 scene, stretched to fit.
    """
    if np.shape(size) != (2,) or not all(isinstance(n, Integral) and n > 0 for n in size):
        raise InputError(f"`size` must be (height, width) in pixels, got {size!r}.")
    size = int(size[0]), int(size[1])
    reflectance, depth = compute_reflectance(lesion)
    rng = make_rng(lesion.seed, "camera")
    exposure, warmth = rng.uniform((192, -0.06), (224, 0.08)).tolist()
    exposure *= 1 + 0.5 * lesion.skin_tone * lesion.skin_tone  # the camera adapts to dark skin
    gains = (exposure, exposure * (0.96 - 0.3 * warmth), exposure * (0.97 - warmth))
    aperture, illumination = (resize_field(field, size) for field in _compute_lighting(lesion))
    shadow, specular = draw_hair(lesion, size), draw_bubbles(lesion, size)
    highlight = specular.clip(0, None) * aperture * 190
    illumination *= aperture * (1 + specular.clip(None, 0))
    # Downsampling averages out the sensor's noise.
    noise_step = np.float32(min(size[0] / CANVAS_SHAPE[0], 1) / 30)
    highlight += noise_step * rng.integers(-128, 128, size, dtype=np.int8)
    planes = []
    for plane, gain, flare, opacity in zip(reflectance, gains, FLARE, HAIR_OPACITY, strict=True):
        fixed_point = (plane.clip(0, 1.9) * 32768).astype(np.uint16)
        exposed = resize_integers(fixed_point, size) * illumination
        exposed *= gain / 32768 * (1 - opacity * shadow)
        exposed += highlight + noise_step / 2 * rng.integers(-128, 128, size, dtype=np.int8)
        planes.append((exposed + flare).clip(0, 255).astype(np.uint8))
    return cv2.merge(planes), (resize_field(depth, size) > 0) & (aperture > 0.3)


def _compute_lighting(lesion: Lesion) -> tuple[np.ndarray, np.ndarray]:
    """Return the round field of view, and the uneven illumination across it."""
    left, top, tilt_x, tilt_y = make_rng(lesion.seed, "lighting").uniform(-0.04, 0.04, 4).tolist()
    x, y = make_coordinates(COARSE_SHAPE)
    squared_radius = (x - left) * (x - left) + (y - top) * (y - top)
    rim = 1.88 - 0.6 * float(np.sqrt(lesion.vignette))
    aperture = apply_smoothstep(np.sqrt(squared_radius), rim + 0.1, rim - 0.17)
    falloff = (0.02 + 0.13 * lesion.vignette) * squared_radius
    return aperture, 1.04 + tilt_x * x + 2 * tilt_y * y - falloff
