"""Paper A's segmentation: smooth, cluster the colours, and decide which cluster is the lesion."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from skinnb import kmeans
from skinnb.errors import InputError, require_choice
from skinnb.preprocessing import (
    WORKING_SIDE,
    average_filter,
    field_of_view,
    resize_mask,
    rgb_to_lab,
    to_working_scale,
)

Space = Literal["ab", "lab", "rgb"]
Rule = Literal["central", "darkest"]
Segmenter = Callable[[np.ndarray], np.ndarray]

# After a 21-pixel box filter, subsampling by this factor loses almost nothing.
STRIDE = 4
# A strip under this many pixels wide is a smeared hair or a shadow.
MIN_REGION_WIDTH = 11
# The just-noticeable colour difference, as a distance in L*a*b*.
MIN_CONTRAST = 2.0


@dataclass(frozen=True)
class Clusters:
    """The colour clusters of a smoothed image, on a grid ``STRIDE`` times coarser than it.

    ``labels`` numbers the clusters from darkest (0) to lightest, with -1 outside the field of
    view. ``lab`` is each grid point's colour, and ``mean_lab`` each cluster's. ``distances``
    holds each grid point's squared distance from each centre, as (clusters, rows, columns).
    """

    labels: np.ndarray
    lab: np.ndarray
    mean_lab: np.ndarray
    distances: np.ndarray


def cluster_image(
    image: np.ndarray,
    *,
    k: int = 3,
    window: int = 21,
    space: Space = "ab",
    inside_field: bool = True,
    seed: int = 0,
) -> Clusters:
    """Smooth ``image`` and cluster its colours. The options are those of :func:`segment`."""
    require_choice("space", space, Space)
    smoothed = average_filter(to_working_scale(image), window=window, as_float=True)
    downsampled = cv2.resize(smoothed, (smoothed.shape[1] // STRIDE, smoothed.shape[0] // STRIDE))
    lab = rgb_to_lab(downsampled)
    inside = (
        field_of_view(downsampled.astype(np.uint8))
        if inside_field
        else np.ones(downsampled.shape[:2], bool)
    )
    if inside.mean() < 0.02:
        raise InputError("No lesion found: nearly all of the image is dark.")

    lab_planes = np.array(cv2.split(lab))
    if space == "ab" and np.abs(lab_planes[1:]).max() < 0.1:
        space = "lab"
    planes = {"ab": lab_planes[1:], "lab": lab_planes, "rgb": np.moveaxis(downsampled, 2, 0)}[space]
    points = np.array([plane[inside] for plane in planes], dtype=float)
    centres = kmeans.cluster_colours(points.T, k=k, seed=seed)
    nearest = kmeans.find_nearest_centre(points, centres)[0]
    sizes = np.bincount(nearest, minlength=k)
    sums = np.column_stack([np.bincount(nearest, plane[inside], k) for plane in lab_planes])
    occupied = np.flatnonzero(sizes)
    mean_lab = sums[occupied] / sizes[occupied, None]
    by_lightness = np.argsort(mean_lab[:, 0])
    rank = np.zeros(k, int)
    rank[occupied[by_lightness]] = np.arange(len(occupied))
    labels = np.full(inside.shape, -1)
    labels[inside] = rank[nearest]
    distances = np.array(
        [
            sum((plane - value) ** 2 for plane, value in zip(planes, centre, strict=True))
            for centre in centres[occupied[by_lightness]].tolist()
        ]
    )
    return Clusters(labels, lab, mean_lab[by_lightness], distances)


def lesion_clusters(clusters: Clusters, *, rule: Rule = "central") -> list[int]:
    """Return the labels of the clusters that ``rule`` assigns to the lesion.

    ``"central"`` assumes that the lesion is near the image's centre: it takes each cluster that
    is nearer in centrality to the most central cluster than to the least. ``"darkest"`` takes one.
    """
    require_choice("rule", rule, Rule)
    if rule == "darkest":
        return [0]
    weights = _compute_centrality(clusters.labels.shape)
    centrality = np.array(
        [weights[clusters.labels == label].mean() for label in range(len(clusters.mean_lab))]
    )
    return np.flatnonzero(centrality >= (centrality.min() + centrality.max()) / 2).tolist()


@functools.lru_cache(maxsize=8)
def _compute_centrality(shape: tuple[int, ...]) -> np.ndarray:
    """Return Gaussian weights: 1 at the image's centre, falling to 0.02 at its edges."""
    row_weights, column_weights = (np.exp(-4 * np.linspace(-1, 1, n) ** 2) for n in shape)
    return np.outer(row_weights, column_weights)


def lesion_mask(clusters: Clusters, chosen: list[int], size: tuple[int, ...]) -> np.ndarray:
    """Return the central region of the ``chosen`` clusters, as a mask of shape ``size``.

    The border runs where a chosen centre and another are equally near. Interpolating that margin,
    and not the labels, finds it to the pixel.
    """
    others = np.delete(clusters.distances, chosen, axis=0)
    margin = others.min(axis=0, initial=1e4) - clusters.distances[chosen].min(axis=0)
    is_working_scale = abs(max(size) / WORKING_SIDE - 1) < 0.05
    working_size = (
        size[:2] if is_working_scale else (STRIDE * len(margin), STRIDE * margin.shape[1])
    )
    is_lesion = cv2.resize(margin, working_size[::-1], interpolation=cv2.INTER_CUBIC) > 0
    in_field = resize_mask(clusters.labels >= 0, working_size)
    return resize_mask(select_central_region(is_lesion & in_field), size)


def select_central_region(mask: np.ndarray, *, bridge: int = MIN_REGION_WIDTH) -> np.ndarray:
    """Return the connected component with the largest centre-weighted area, with holes filled."""
    # Opening removes the thin connections that hairs and shadows make to other regions.
    kernel = np.ones((bridge, bridge), np.uint8)
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, kernel)
    components = cv2.connectedComponents(opened, ltype=cv2.CV_16U)[1]
    grid = components[::STRIDE, ::STRIDE].astype(np.intp)
    if not grid.any():
        raise InputError("No lesion found: no region of the image differs enough in colour.")
    weighted_areas = np.bincount(grid.ravel(), _compute_centrality(grid.shape).ravel())
    label = int(weighted_areas[1:].argmax()) + 1
    region = (components == label).view(np.uint8)
    contours, _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(region, contours, -1, 1, cv2.FILLED) > 0


def segment(
    image: np.ndarray,
    *,
    k: int = 3,
    window: int = 21,
    space: Space = "ab",
    inside_field: bool = True,
    rule: Rule = "central",
    seed: int = 0,
) -> np.ndarray:
    """Segment the lesion by paper A's method, as a (height, width) array of bool.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    k : int
        The number of k-means clusters.
    window : int
        The side of the averaging filter, in pixels at PH2's scale.
    space : {"ab", "lab", "rgb"}
        The colours that are clustered. A grey image has no a*b*, so its lightness is used.
    inside_field : bool
        Exclude the dermoscope's dark corners. The paper clusters them too.
    rule : {"central", "darkest"}
        Which clusters make up the lesion.
    seed : int
        Seeds the k-means++ initialisations.

    Examples
    --------
    >>> import skinnb as sk
    >>> image, mask = sk.synthetic.render(sk.synthetic.Lesion(seed=1))
    >>> dice(segment(image), mask) > 0.85
    True
    """
    clusters = cluster_image(
        image, k=k, window=window, space=space, inside_field=inside_field, seed=seed
    )
    _require_colour_difference(clusters.mean_lab[0] - clusters.mean_lab[-1])
    return lesion_mask(clusters, lesion_clusters(clusters, rule=rule), image.shape)


def require_contrast(image: np.ndarray) -> None:
    """Raise InputError for a uniform ``image``, in which a segmenter would invent a lesion."""
    lab = rgb_to_lab(cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA))
    _require_colour_difference(np.ptp(lab, axis=(0, 1)))


def _require_colour_difference(lab_difference: np.ndarray) -> None:
    if np.linalg.norm(lab_difference) < MIN_CONTRAST:
        raise InputError("No lesion found: the image is nearly one colour.")


def dice(mask: np.ndarray, reference: np.ndarray) -> float:
    """Compute the Dice coefficient 2|A and B| / (|A| + |B|), which is 1 for two empty masks.

    Parameters
    ----------
    mask, reference : (height, width) arrays of bool

    Examples
    --------
    >>> dice(np.array([1, 1, 0]), np.array([0, 1, 1]))
    0.5
    """
    if mask.shape != reference.shape:
        raise InputError(
            f"`mask` and `reference` must have the same shape, got {mask.shape} and "
            f"{reference.shape}."
        )
    total = np.count_nonzero(mask) + np.count_nonzero(reference)
    return float(2 * np.count_nonzero(np.logical_and(mask, reference)) / total) if total else 1.0


def boundary_distance(mask: np.ndarray, reference: np.ndarray) -> float:
    """Compute the 95% Hausdorff distance between two masks' boundaries, in pixels.

    It is the larger of the two directions' 95th percentiles. If only one mask is empty, it is
    the image's diagonal.

    Parameters
    ----------
    mask, reference : (height, width) arrays of bool

    Examples
    --------
    >>> square = np.pad(np.ones((10, 10), bool), 10)
    >>> boundary_distance(np.roll(square, 3, axis=1), square)
    3.0
    """
    if not (mask.any() and reference.any()):
        return float(np.hypot(*mask.shape)) if mask.any() or reference.any() else 0.0
    from scipy.spatial import KDTree  # slow to import, and no segmenter needs it

    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    first, second = (
        np.argwhere(each > cv2.erode(each, cross, borderValue=0))
        for each in (mask.astype(np.uint8), reference.astype(np.uint8))
    )
    distances = (KDTree(a).query(b)[0] for a, b in ((first, second), (second, first)))
    return float(max(np.percentile(each, 95) for each in distances))


def jaccard(mask: np.ndarray, reference: np.ndarray) -> float:
    """Compute the Jaccard index |A and B| / |A or B|, which is Dice / (2 - Dice).

    Parameters
    ----------
    mask, reference : (height, width) arrays of bool

    Examples
    --------
    >>> round(jaccard(np.array([1, 1]), np.array([0, 1])), 2)
    0.5
    """
    overlap = dice(mask, reference)
    return overlap / (2 - overlap)
