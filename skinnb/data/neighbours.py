"""Approximate nearest neighbours of keypoint descriptors, which propose pairs of images."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

MIN_VOTES = 3

_LEAF_SIZE, _TREE_COUNT = 1024, 4
_MAX_ROWS_IN_MEMORY = 2**20

RowReader = Callable[[np.ndarray], np.ndarray]  # from row indices to their descriptors


def find_candidate_pairs(
    read_rows: RowReader, counts: Sequence[int], groups: np.ndarray, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Return the pairs of image indices that get at least ``MIN_VOTES`` votes.

    Image ``i`` has ``counts[i]`` consecutive rows of descriptors, and is in ``groups[i]``. Each
    descriptor votes for the image that holds its nearest neighbour in another group.
    """
    image_count = len(counts)
    images = np.repeat(np.arange(image_count, dtype=np.int32), counts)
    if not len(images):
        return []
    neighbours = images[_find_nearest_rows(read_rows, groups[images], rng)]
    votes = np.minimum(images, neighbours) * np.int64(image_count) + np.maximum(images, neighbours)
    votes = votes[groups[images] != groups[neighbours]]
    # Sorted in place, since np.unique with counts needs several copies of millions of votes.
    votes.sort()
    is_repeated = votes[MIN_VOTES - 1 :] == votes[: 1 - MIN_VOTES]
    pair_codes = np.unique(votes[MIN_VOTES - 1 :][is_repeated])
    return [divmod(code, image_count) for code in pair_codes.tolist()]


def _find_nearest_rows(
    read_rows: RowReader, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return each row's most similar row in another group, or itself if its leaves hold none."""
    rows = np.arange(len(groups), dtype=np.int32)
    total = sum(read_rows(chunk).sum(axis=0) for chunk in _split_into_chunks(rows))
    mean = np.float32(total / len(rows))
    nearest, best_similarity = rows.copy(), np.full(len(rows), -np.inf, np.float32)

    def search_block(block: np.ndarray) -> None:
        vectors = np.concatenate([read_rows(chunk) for chunk in _split_into_chunks(block)])
        for indices in _partition_rows(vectors.__getitem__, np.arange(len(block)), _LEAF_SIZE, rng):
            leaf, points = block[indices], vectors[indices] - mean
            points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-6
            similarities = points @ points.T
            similarities[groups[leaf, None] == groups[leaf]] = -np.inf
            closest = similarities.argmax(axis=1)
            similarity = similarities[np.arange(len(leaf)), closest]
            is_better = similarity > best_similarity[leaf]
            best_similarity[leaf[is_better]] = similarity[is_better]
            nearest[leaf[is_better]] = leaf[closest[is_better]]

    for _ in range(_TREE_COUNT if len(rows) > _LEAF_SIZE else 1):
        for block in _partition_rows(read_rows, rows, _MAX_ROWS_IN_MEMORY, rng):
            search_block(block)
    return nearest


def _partition_rows(
    read_rows: RowReader, rows: np.ndarray, max_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the leaves of a random projection tree over ``rows``, of at most ``max_size`` each."""
    if len(rows) <= max_size:
        yield rows
        return
    direction = rng.standard_normal(read_rows(rows[:1]).shape[1], dtype=np.float32)
    projections = np.concatenate([read_rows(each) @ direction for each in _split_into_chunks(rows)])
    middle = len(rows) // 2
    halves = np.split(rows[np.argpartition(projections, middle)], [middle])
    del projections
    for half in halves:
        yield from _partition_rows(read_rows, half, max_size, rng)


def _split_into_chunks(rows: np.ndarray) -> list[np.ndarray]:
    """Split ``rows`` to bound memory, since a matrix product converts their bytes to floats."""
    return np.array_split(rows, max(len(rows) // _LEAF_SIZE, 1))
