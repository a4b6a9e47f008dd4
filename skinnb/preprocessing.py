"""Image preprocessing: filters, colour spaces, hair removal and resampling.

Images are (height, width, 3) uint8 RGB, and masks are (height, width) bool.
"""

import cv2
import numpy as np

from skinnb.errors import InputError

# Paper A's sizes in pixels (21x21 window, 3x3 neighbourhood) assume PH2's 768-pixel width.
WORKING_SIDE = 768
MIN_SIDE = 32
# Nearly every image in PH2 has black or bright lines, up to this many pixels wide, along its edges.
FRAME = 4

_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65_WHITE = np.array([0.95047, 1.0, 1.08883])
_F_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])


def average_filter(image: np.ndarray, *, window: int = 21, as_float: bool = False) -> np.ndarray:
    """Apply a box filter of side ``window``, with symmetric padding.

    Parameters
    ----------
    image : (height, width) or (height, width, 3) array
    window : int
        The square's side in pixels, an odd number.
    as_float : bool
        Return unrounded float32 instead of the image's dtype.

    Examples
    --------
    >>> average_filter(np.diag([0.0, 9.0, 0.0]), window=3)[1, 1].item()
    1.0
    """
    if window < 1 or window % 2 == 0:
        raise InputError(f"`window` must be odd and positive, got {window}.")
    depth = cv2.CV_32F if as_float else -1
    return cv2.boxFilter(image, depth, (window, window), borderType=cv2.BORDER_REFLECT)


def rgb_to_lab(image: np.ndarray) -> np.ndarray:
    """Convert to CIE L*a*b* (D65) as float32: L* 0 to 100, a* green to red, b* blue to yellow.

    Parameters
    ----------
    image : (height, width, 3) array
        RGB from 0 to 255, as uint8 or as floats.

    Examples
    --------
    >>> rgb_to_lab(np.array([[[255, 0, 0]]], dtype=np.uint8)).round().tolist()
    [[[53.0, 80.0, 67.0]]]
    """
    # scikit-image's rgb2lab is as fast, but its rounding moves 5 of PH2's 200 recorded masks.
    level = image.astype(np.float32) / 255
    linear = np.where(level > 0.04045, ((level + 0.055) / 1.055) ** 2.4, level / 12.92)
    xyz = cv2.transform(linear, _SRGB_TO_XYZ / _D65_WHITE[:, None])
    f = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return cv2.transform(f, np.column_stack([_F_TO_LAB, [-16, 0, 0]]).astype(float))


def to_grey(image: np.ndarray) -> np.ndarray:
    """Convert to 0.299 R + 0.587 G + 0.114 B, as a (height, width) array of uint8.

    Parameters
    ----------
    image : (height, width, 3) array of uint8

    Examples
    --------
    >>> to_grey(np.array([[[100, 0, 0]]], dtype=np.uint8)).item()
    30
    """
    _require_rgb(image)
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def field_of_view(image: np.ndarray, *, margin: float = 0.03) -> np.ndarray:
    """Return a bool mask of the dermoscope's field of view, which excludes the dark corners.

    It is the convex hull of the bright pixels, so a black lesion stays inside.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    margin : float
        The fraction of the longer side by which the field is eroded at dark borders.

    Examples
    --------
    >>> field_of_view(np.full((8, 8, 3), 200, np.uint8)).all().item()
    True
    """
    _require_rgb(image)
    # Skin and pigment both reflect red best. The median removes noise and text in the corners.
    red = cv2.medianBlur(np.ascontiguousarray(image[..., 0]), 5)
    bright = red >= 0.45 * np.percentile(red[::4, ::4], 95)
    contours, _ = cv2.findContours(
        bright.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    hull = np.zeros(red.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(contours)), 1)
    return cv2.distanceTransform(hull, cv2.DIST_L2, 3) > margin * max(red.shape)


def hair_mask(image: np.ndarray, *, width: int = 13, contrast: int = 14) -> np.ndarray:
    """Detect hairs, as a bool mask of long dark lines.

    The black-hat transform (closing minus the image) finds every thin dark structure. Only
    nearly straight ones are kept, since dots and the pigment network are diagnostic features.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    width : int
        The upper bound on a hair's width, in pixels.
    contrast : int
        The lower bound on a hair's contrast with the skin, in grey levels.

    Examples
    --------
    >>> skin = np.full((64, 64, 3), 200, np.uint8)
    >>> skin[30:32] = 50
    >>> hair_mask(skin)[[10, 30], 32].tolist()
    [False, True]
    """
    kernel = cv2.getStructuringElement(cv2.MORPH_RECT, (width, width))
    smoothed = cv2.GaussianBlur(to_grey(image), (3, 3), 0)
    candidates = (cv2.morphologyEx(smoothed, cv2.MORPH_BLACKHAT, kernel) > contrast).view(np.uint8)
    hair = np.zeros_like(candidates)
    for angle in np.arange(24) * np.pi / 24:
        x, y = round(width * np.cos(angle)), round(width * np.sin(angle))
        line = np.zeros((2 * width + 1,) * 2, np.uint8)
        cv2.line(line, (width, width), (width + x, width + y), 1)
        line |= line[::-1, ::-1]
        hair = np.maximum(hair, cv2.morphologyEx(candidates, cv2.MORPH_OPEN, line))
    return cv2.dilate(hair, np.ones((3, 3), np.uint8)) > 0


def remove_hair(image: np.ndarray, *, width: int = 13, contrast: int = 14) -> np.ndarray:
    """Inpaint the pixels of :func:`hair_mask` by Telea's method, and leave the rest unchanged.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    width : int
        The upper bound on a hair's width, in pixels.
    contrast : int
        The lower bound on a hair's contrast with the skin, in grey levels.

    Examples
    --------
    >>> skin = np.full((64, 64, 3), 200, np.uint8)
    >>> skin[30:32] = 50
    >>> remove_hair(skin).min().item() > 190
    True
    """
    hair = hair_mask(image, width=width, contrast=contrast)
    return cv2.inpaint(image, hair.view(np.uint8), 2, cv2.INPAINT_TELEA)


def edge_contrast(image: np.ndarray, region: np.ndarray, *, reach: int = 4) -> float:
    """Return the mean grey level just outside ``region`` minus that just inside it.

    Both sides are averaged along the whole outline, so noise and crossing hairs cancel.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    region : (height, width) array of bool
    reach : int
        The width in pixels of the band on each side of the outline.

    Examples
    --------
    >>> skin = np.full((32, 32, 3), 200, np.uint8)
    >>> skin[8:24, 8:24] = 50
    >>> edge_contrast(skin, skin[..., 0] < 100)
    150.0
    """
    grey, inside = to_grey(image), region.astype(np.uint8)
    kernel = np.ones((2 * reach + 1,) * 2, np.uint8)
    outer = cv2.dilate(inside, kernel) - inside
    inner = inside - cv2.erode(inside, kernel)
    return cv2.mean(grey, outer)[0] - cv2.mean(grey, inner)[0]


def resize_nearest(image: np.ndarray, size: tuple[int, int] = (192, 256)) -> np.ndarray:
    """Resize by nearest-neighbour interpolation at pixel centres, as paper B does.

    Parameters
    ----------
    image : (height, width, ...) array
    size : (int, int)
        The new height and width.

    Examples
    --------
    >>> resize_nearest(np.arange(6).reshape(1, 6), (1, 2))
    array([[1, 4]])
    """
    rows, columns = (
        (2 * np.arange(n) + 1) * old // (2 * n)
        for n, old in zip(size, image.shape[:2], strict=True)
    )
    return image[rows][:, columns]


def to_working_scale(image: np.ndarray, *, detail: int = WORKING_SIDE) -> np.ndarray:
    """Resample to PH2's scale, 768 pixels on the longer side. Within 5% of it, change nothing.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    detail : int
        A larger image is first downsampled to this many pixels, which removes finer texture.

    Examples
    --------
    >>> to_working_scale(np.zeros((192, 256, 3), np.uint8)).shape
    (576, 768, 3)
    """
    require_image(image)
    if detail < min(max(image.shape[:2]), WORKING_SIDE):
        image = resize_longer_side(image, detail)
    return resize_longer_side(image, WORKING_SIDE)


def remove_frame(image: np.ndarray, *, width: int = FRAME) -> np.ndarray:
    """Replace the border pixels, where cameras leave lines, by reflection.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    width : int
        The border's width in pixels.

    Examples
    --------
    >>> skin = np.full((32, 32, 3), 200, np.uint8)
    >>> skin[-2:] = 0
    >>> remove_frame(skin).min().item()
    200
    """
    inner = image[width : image.shape[0] - width, width : image.shape[1] - width]
    return cv2.copyMakeBorder(inner, width, width, width, width, cv2.BORDER_REFLECT_101)


def resize_longer_side(image: np.ndarray, side: int) -> np.ndarray:
    """Resize ``image`` so that its longer side is ``side``, unless it is within 5% of that."""
    height, width = image.shape[:2]
    scale = side / max(height, width)
    if abs(scale - 1) < 0.05:
        return image
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(
        image, (round(width * scale), round(height * scale)), interpolation=interpolation
    )


def resize_mask(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resize ``mask`` to ``size`` = (height, width), by thresholded bilinear interpolation."""
    if mask.shape == size[:2]:
        return mask
    return cv2.resize(mask.astype(np.uint8) * 255, (size[1], size[0])) > 127


def require_image(image: np.ndarray) -> None:
    """Raise InputError unless ``image`` is uint8 RGB and large enough to show a lesion."""
    _require_rgb(image)
    height, width = image.shape[:2]
    scale = WORKING_SIDE / max(height, width)
    if min(height, width) * min(scale, 1) < MIN_SIDE:
        raise InputError(
            f"`image` is {width}x{height} pixels, too small or narrow to show a lesion: "
            f"each side needs {MIN_SIDE} pixels or more."
        )


def _require_rgb(image: np.ndarray) -> None:
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise InputError(
            f"`image` must be uint8 RGB of shape (height, width, 3), got {image.dtype} of shape "
            f"{image.shape}. skinnb.read_image returns that from any image file."
        )
