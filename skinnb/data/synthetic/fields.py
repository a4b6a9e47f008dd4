"""Random fields and filters that give the same bits on every CPU.

Floating-point filters, ``exp`` and ``sin`` round differently from one instruction set to the
next. This package keeps to plain arithmetic, square roots and OpenCV's fixed-point routines.
"""

import cv2
import numpy as np

Shape = tuple[int, int]
COARSE_SHAPE, FINE_SHAPE = (96, 128), (384, 512)
SUBPIXEL_BITS = 4  # fractional bits in the coordinates that OpenCV draws with


def resize_field(field: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize a float ``field``, whose values lie between -8 and 8, to ``shape``."""
    fixed = (field * 4096 + 32768).clip(0, 65535).astype(np.uint16)
    return _convert_to_float(resize_integers(fixed, shape))


def resize_integers(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize a uint8 or uint16 ``image`` to ``shape``, with anti-aliasing."""
    reduction = image.shape[0] / shape[0]
    if reduction > 2:
        image = cv2.GaussianBlur(image, (0, 0), 0.25 * reduction)
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT)


def blur_canvas(canvas: np.ndarray, sigma: float) -> np.ndarray:
    """Blur a uint8 ``canvas`` by ``sigma`` pixels, and scale it to a field from 0 to 1."""
    return cv2.GaussianBlur(canvas, (0, 0), sigma) * np.float32(1 / 255)


def generate_noise(rng: np.random.Generator, row_count: int, shape: Shape) -> np.ndarray:
    """Generate smooth noise of about unit variance, from ``row_count`` rows of knots."""
    knots = rng.integers(20500, 45036, (row_count, row_count * 4 // 3), dtype=np.uint16)
    height = min(4 * row_count, shape[0])
    smoothed = resize_integers(knots, (height, height * 4 // 3))
    smoothed = cv2.GaussianBlur(smoothed, (5, 5), 0.35 * height / row_count)
    return _convert_to_float(resize_integers(smoothed, shape))


def make_coordinates(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of x from -4/3 to 4/3 and a column of y from -1 to 1, for ``shape``."""
    y, x = ((2 * np.arange(n, dtype=np.float32) + 1) / n - 1 for n in shape)
    return x[None, :] * (4 / 3), y[:, None]


def apply_smoothstep(field: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map ``field`` smoothly from 0 at ``low`` to 1 at ``high``."""
    t = ((field - low) * (1 / (high - low))).clip(0, 1)
    return t * t * (3 - 2 * t)


def compute_transmittance(absorbance: np.ndarray) -> np.ndarray:
    """Approximate the Beer-Lambert law, ``exp(-absorbance)``, by four thin layers."""
    layer = 4 / (4 + absorbance)
    return np.square(np.square(layer, out=layer), out=layer)


def sample_direction(rng: np.random.Generator) -> tuple[float, float]:
    """Draw a uniformly random unit vector from ``rng``."""
    x, y = rng.normal(size=2).tolist()
    length = float(np.sqrt(x * x + y * y))
    return x / length, y / length


def draw_disc(
    canvas: np.ndarray, x: float, y: float, radius: float, value: float, thickness: int
) -> None:
    """Draw a circle on ``canvas``. ``thickness`` is in pixels, or ``cv2.FILLED``."""
    column, row, extent = (
        int(x * 2**SUBPIXEL_BITS),
        int(y * 2**SUBPIXEL_BITS),
        int(radius * 2**SUBPIXEL_BITS),
    )
    cv2.circle(canvas, (column, row), extent, int(value), thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def _convert_to_float(fixed: np.ndarray) -> np.ndarray:
    return cv2.addWeighted(fixed, 1 / 4096, fixed, 0, -8, dtype=cv2.CV_32F)
