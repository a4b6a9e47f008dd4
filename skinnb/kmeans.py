"""k-means++ (Arthur and Vassilvitskii, 2007) on a histogram of colours.

A smoothed image has half a million pixels but only a few thousand distinct colours, so each
colour is clustered once, weighted by its count. Segmenting is then five times as fast as with
scikit-learn's ``KMeans`` on the same pixels.
"""

import numpy as np

from skinnb._kernels import define_kernel
from skinnb.errors import InputError


def cluster_colours(
    colours: np.ndarray, *, k: int = 3, restarts: int = 8, bin_width: float = 0.5, seed: int = 0
) -> np.ndarray:
    """Return the (k, d) centres that minimise the squared distance to ``colours``.

    Parameters
    ----------
    colours : (n, d) array
    k, restarts : int
        The number of clusters, and of initialisations, of which the best is kept.
    bin_width : float
        Colours this close, in their own units, are clustered as one.
    seed : int

    Examples
    --------
    >>> np.sort(cluster_colours(np.array([[0.0], [2.0], [10.0], [12.0]]), k=2), axis=0).tolist()
    [[1.0], [11.0]]
    """
    if k < 1:
        raise InputError(f"`k` must be at least 1, got {k}.")
    points, counts = _bin_points(np.ascontiguousarray(colours.T, dtype=float), bin_width)
    if len(counts) < k:
        raise InputError(f"No lesion found: the image has fewer than `k`={k} distinct colours.")
    draws = np.random.default_rng(seed).random((restarts, k))
    runs = [_run_lloyd(points, counts, _seed_centres(points, counts, draw)) for draw in draws]
    return min(runs, key=lambda run: run[1])[0]


@define_kernel()
def find_nearest_centre(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index and squared distance of the nearest centre to each of (d, n) ``points``."""
    count = points.shape[1]
    nearest, min_distances = np.zeros(count, np.int64), np.full(count, np.inf)
    for index in range(len(centres)):
        distance = np.zeros(count)
        for axis in range(len(points)):
            for i in range(count):
                distance[i] += (points[axis, i] - centres[index, axis]) ** 2
        for i in range(count):
            nearest[i] = index if distance[i] < min_distances[i] else nearest[i]
            min_distances[i] = min(min_distances[i], distance[i])
    return nearest, min_distances


def _bin_points(points: np.ndarray, bin_width: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean point and the count of each occupied bin."""
    bin_coordinates = ((points - points.min(axis=1, keepdims=True)) / bin_width).astype(np.intp)
    bins = np.ravel_multi_index(tuple(bin_coordinates), tuple(bin_coordinates.max(axis=1) + 1))
    if bins.max() > 10 * len(bins):  # in three dimensions, nearly every bin is empty
        bins = np.unique(bins, return_inverse=True)[1]
    counts = np.bincount(bins)
    occupied = np.flatnonzero(counts)
    sums = np.array([np.bincount(bins, weights=axis)[occupied] for axis in points])
    return sums / counts[occupied], counts[occupied].astype(float)


def _seed_centres(points: np.ndarray, counts: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Draw each centre in proportion to its squared distance from the earlier ones (k-means++)."""
    centres = np.empty((len(draws), len(points)))
    for index, draw in enumerate(draws):
        weights = counts * find_nearest_centre(points, centres[:index])[1] if index else counts
        cumulative = weights.cumsum()
        centres[index] = points[:, cumulative.searchsorted(draw * cumulative[-1], side="right")]
    return centres


@define_kernel()
def _run_lloyd(
    points: np.ndarray, counts: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, float]:
    """Run Lloyd's algorithm until the inertia stops falling. Return the centres and inertia."""
    inertia = np.inf
    while True:
        nearest, min_distances = find_nearest_centre(points, centres)
        previous, inertia = inertia, 0.0
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        for i in range(len(counts)):
            inertia += counts[i] * min_distances[i]
            sizes[nearest[i]] += counts[i]
            for axis in range(len(points)):
                sums[nearest[i], axis] += counts[i] * points[axis, i]
        for index in range(len(centres)):
            for axis in range(len(points)):
                if sizes[index] > 0:
                    centres[index, axis] = sums[index, axis] / sizes[index]
        if not inertia < previous * (1 - 1e-5):
            return centres, inertia
