"""Near-duplicate detection by SIFT keypoints, under rotation, flips, crops and new lighting."""

from typing import NamedTuple

import cv2
import numpy as np

# The thresholds for a pair. docs/methods.md gives what they find on real data.
MIN_INLIERS = 6
MIN_TEXTURE_CORRELATION = 0.35
DESCRIPTOR_LENGTH = 128

_THUMBNAIL_AREA, _MAX_KEYPOINTS = 80 * 80, 48
_MAX_ZOOM, _MIN_OVERLAP = 2.5, 0.15
_HARD_EDGE_CONTRAST = 30  # grey levels


class KeypointSet(NamedTuple):
    """A uint8 greyscale ``thumbnail``, with each keypoint's (x, y) and its uint8 descriptor."""

    thumbnail: np.ndarray
    positions: np.ndarray
    descriptors: np.ndarray


def detect_keypoints(image: np.ndarray) -> KeypointSet:
    """Detect the strongest SIFT keypoints (Lowe, 2004) of an (H, W, 3) uint8 RGB ``image``."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    # Slightly squarer than the image, to match copies that were resized to a square.
    aspect_ratio = (grey.shape[1] / grey.shape[0]) ** 0.75
    width = int(np.clip(np.sqrt(_THUMBNAIL_AREA * aspect_ratio), 20, 320))
    thumbnail = cv2.resize(grey, (width, _THUMBNAIL_AREA // width), interpolation=cv2.INTER_AREA)
    normalised = _normalise_contrast(thumbnail)
    sift = cv2.SIFT.create(contrastThreshold=0.005, enable_precise_upscale=True)
    candidates = sift.detect(normalised, _compute_skin_mask(thumbnail))
    if not candidates:
        no_descriptors = np.empty((0, DESCRIPTOR_LENGTH), np.uint8)
        return KeypointSet(thumbnail, np.empty((0, 2), np.float32), no_descriptors)
    ranked = sorted(candidates, key=lambda keypoint: -keypoint.response * keypoint.size)
    keypoints, histograms = sift.compute(normalised, ranked[:_MAX_KEYPOINTS])
    positions = np.array([keypoint.pt for keypoint in keypoints], np.float32)
    return KeypointSet(thumbnail, positions, _make_flip_invariant(histograms))


def is_near_duplicate(first: KeypointSet, second: KeypointSet) -> bool:
    """Return whether an affine map aligns ``second`` with ``first``, in keypoints and texture."""
    transform = _estimate_transform(first, second)
    if transform is None:
        return False
    size = first.thumbnail.shape[::-1]
    warped = cv2.warpAffine(second.thumbnail, transform, size, borderMode=cv2.BORDER_REFLECT)
    warped_skin = cv2.warpAffine(_compute_skin_mask(second.thumbnail), transform, size)
    overlap = (warped_skin & _compute_skin_mask(first.thumbnail)) > 0
    if overlap.mean() < _MIN_OVERLAP:
        return False
    a, b = _extract_texture(first.thumbnail)[overlap], _extract_texture(warped)[overlap]
    return bool(a @ b > MIN_TEXTURE_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b))


def _estimate_transform(first: KeypointSet, second: KeypointSet) -> np.ndarray | None:
    """Return the affine map from ``second`` to ``first`` by RANSAC, or None if none is credible."""
    matcher = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True)
    # The distances are the same in float32, for which OpenCV is six times as fast.
    matches = matcher.match(*(each.descriptors.astype(np.float32) for each in (first, second)))
    if len(matches) < MIN_INLIERS:
        return None
    closest = sorted(matches, key=lambda match: match.distance)[: _MAX_KEYPOINTS // 2]
    transform, is_inlier = cv2.estimateAffine2D(
        second.positions[[match.trainIdx for match in closest]],
        first.positions[[match.queryIdx for match in closest]],
        ransacReprojThreshold=2,
        maxIters=300,
    )
    if transform is None or is_inlier.sum() < MIN_INLIERS:
        return None
    max_scale, min_scale = np.linalg.svd(transform[:, :2], compute_uv=False)
    return transform if min_scale > 1 / _MAX_ZOOM and max_scale < _MAX_ZOOM else None


def _make_flip_invariant(histograms: np.ndarray) -> np.ndarray:
    """Return the sum and the absolute difference of each SIFT descriptor and its mirror image."""
    cells = np.sqrt(histograms / histograms.sum(axis=1, keepdims=True)).reshape(-1, 4, 4, 8)
    upper, mirrored_lower = cells[:, :2], cells[:, :1:-1][..., -np.arange(8)]
    invariants = np.hstack([upper + mirrored_lower, abs(upper - mirrored_lower)])
    return (400 * invariants.reshape(-1, DESCRIPTOR_LENGTH)).clip(0, 255).astype(np.uint8)


def _normalise_contrast(grey: np.ndarray) -> np.ndarray:
    """Equalise local contrast, so that lighting does not decide which keypoints are kept."""
    detail = _apply_high_pass(grey, 6)
    contrast = np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 8)) + 1
    return (128 + 45 * detail / contrast).clip(0, 255).astype(np.uint8)


def _extract_texture(grey: np.ndarray) -> np.ndarray:
    """Return fine detail, compressed so that faint texture counts as much as the lesion's edge."""
    return np.tanh(_apply_high_pass(grey, 1.5) / 2)


def _apply_high_pass(grey: np.ndarray, sigma: float) -> np.ndarray:
    levels = grey.astype(np.float32)
    return levels - cv2.GaussianBlur(levels, (0, 0), sigma)


def _compute_skin_mask(grey: np.ndarray) -> np.ndarray:
    """Exclude the margin and hard edges: vignettes, rulers and captions recur across images."""
    row_margin, column_margin = (side // 10 for side in grey.shape)
    is_interior = np.zeros_like(grey)
    is_interior[row_margin:-row_margin, column_margin:-column_margin] = 1
    is_smooth = abs(_apply_high_pass(grey, 1.5)) < _HARD_EDGE_CONTRAST
    return is_interior & cv2.erode(is_smooth.astype(np.uint8), np.ones((5, 5)))
