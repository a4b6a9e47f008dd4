"""Random augmentation of training images. The geometric transforms compose into one affine map.

Keras's random layers cannot draw from a NumPy seed for each step, which a resumed run needs.
"""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Paper B's augmentation: the ranges from which each image's transform is drawn.

    Parameters
    ----------
    rotation : (float, float)
        The minimum and maximum angle, in degrees anticlockwise. The paper's is one-sided.
    shift : float
        The maximum translation in either direction, as a fraction of the width and of the height.
    shear : float
        The maximum shear as a slope, in pixels for each row from the centre. To read the
        paper's 0.2 as degrees, as the Keras of its day did, pass 0.0035.
    zoom : float
        The image is scaled by a factor between ``1 - zoom`` and ``1 + zoom``.
    flip : bool
        Whether to flip it horizontally, and vertically, each with probability 0.5.

    Examples
    --------
    >>> half_turn = Augmentation(rotation=(180, 180), shift=0, shear=0, zoom=0, flip=False)
    >>> half_turn.apply(np.array([[1, 2], [3, 4]], np.uint8), np.random.default_rng(0)).tolist()
    [[4, 3], [2, 1]]
    """

    rotation: tuple[float, float] = (0.0, 90.0)
    shift: float = 0.1
    shear: float = 0.2
    zoom: float = 0.2
    flip: bool = True

    def apply(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a randomly transformed ``image``, of the same shape and dtype."""
        return transform(
            image,
            rotation=rng.uniform(*self.rotation),
            shift_x=rng.uniform(-self.shift, self.shift),
            shift_y=rng.uniform(-self.shift, self.shift),
            shear=rng.uniform(-self.shear, self.shear),
            zoom=1 + rng.uniform(-self.zoom, self.zoom),
            flip_x=self.flip and rng.random() < 0.5,
            flip_y=self.flip and rng.random() < 0.5,
        )


def transform(
    image: np.ndarray,
    *,
    rotation: float = 0.0,
    shift_x: float = 0.0,
    shift_y: float = 0.0,
    shear: float = 0.0,
    zoom: float = 1.0,
    flip_x: bool = False,
    flip_y: bool = False,
) -> np.ndarray:
    """Flip, shear, rotate and zoom about the centre, then shift by a fraction of each side.

    Pixels outside the source are filled by reflection.

    >>> transform(np.array([[1, 2, 3, 4]], dtype=np.uint8), shift_x=0.5)
    array([[2, 1, 1, 2]], dtype=uint8)
    """
    height, width = image.shape[:2]
    cos, sin = np.cos(np.radians(rotation)), np.sin(np.radians(rotation))
    flips = np.diag([-1 if flip_x else 1, -1 if flip_y else 1])
    rotation_matrix = np.array([[cos, sin], [-sin, cos]])
    shear_matrix = np.array([[1, shear], [0, 1]])
    linear = zoom * rotation_matrix @ shear_matrix @ flips
    centre = np.array([width - 1, height - 1]) / 2
    offset = centre - linear @ centre
    matrix = np.column_stack([linear, offset + [shift_x * width, shift_y * height]])
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def jitter_colours(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random colour cast, gamma and vignette to a uint8 RGB ``image``."""
    gamma_curve = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))
    gains = np.exp(rng.normal(0, 0.08, 3) + rng.normal(0, 0.1))
    lookup_table = np.rint(255 * np.outer(gamma_curve, gains).clip(0, 1)).astype(np.uint8)
    result = cv2.LUT(image, lookup_table[None])
    if rng.random() < 0.2:
        y, x = (np.arange(n, dtype=np.float32) - n / 2 for n in image.shape[:2])
        radius = np.hypot(y[:, None], x) / (max(image.shape) / 2)
        falloff = (rng.uniform(0.95, 1.3) - radius) / rng.uniform(0.03, 0.25)
        vignette = np.clip(falloff, 0.05, 1).astype(np.float32)
        result = cv2.multiply(result, cv2.merge([vignette] * 3), dtype=cv2.CV_8U)
    return result


def draw_scale(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Overlay a synthetic ruler, or a millimetre grid, along the left side of a uint8 RGB image."""
    result, (height, width) = image.copy(), image.shape[:2]
    spacing, colour = int(rng.integers(4, 16)), [int(rng.integers(0, 110))] * 3
    start = int(rng.uniform(0, 0.15) * width)
    stop = start + int(rng.uniform(0.04, 0.22) * width)
    is_grid = rng.random() < 0.5
    if is_grid and rng.random() < 0.5:  # printed on paper
        start, result[:, :stop] = 0, rng.integers(170, 256) * rng.uniform(0.85, 1, 3)
    for index, y in enumerate(range(0, height, spacing)):
        end = stop if is_grid or index % 5 == 0 else (start + stop) // 2
        cv2.line(result, (start, y), (end, y), colour)
    for x in range(start, stop if is_grid else start + 1, spacing):
        cv2.line(result, (x, 0), (x, height), colour)
    opacity = rng.uniform(0.5, 1)
    return cv2.addWeighted(result, opacity, image, 1 - opacity, 0)
