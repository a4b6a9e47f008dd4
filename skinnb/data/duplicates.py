"""Detection of duplicate images, and the groups that keep them in one fold."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from skinnb._runtime import cache
from skinnb._runtime.hashing import compute_fingerprint
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import Failure, map_cases
from skinnb.data.images import read_image
from skinnb.data.keypoints import (
    DESCRIPTOR_LENGTH,
    KeypointSet,
    detect_keypoints,
    is_near_duplicate,
)
from skinnb.data.names import normalise_name
from skinnb.data.neighbours import RowReader, find_candidate_pairs

# Each round about halves the number of components that a set of copies is in.
_MAX_ROUNDS = 6


class Signature(NamedTuple):
    """What the search needs of an image. ``digest`` is a hash of all its pixels."""

    keypoints: KeypointSet
    digest: str


class Pair(NamedTuple):
    """The ids of two images of the same skin. ``exact`` means equal pixels."""

    first: str
    second: str
    exact: bool


def read_signature(case: Case) -> Signature:
    """Read the image of ``case``, and compute its signature."""
    image = read_image(case.path, at_least=320)
    return Signature(detect_keypoints(image), compute_fingerprint([image]))


def find_duplicates(signatures: Iterable[tuple[str, Signature]]) -> list[Pair]:
    """Return enough sorted pairs to connect each image with all its duplicates.

    ``signatures`` holds (id, signature). Of several identical images, only the first is paired
    with any other. The keypoints are kept in temporary files, since they take 19 kB an image.
    """
    ids_by_digest: dict[str, str] = {}
    pairs, offsets, counts = [], [], []
    with tempfile.TemporaryFile() as keypoint_file, tempfile.TemporaryFile() as descriptor_file:
        for image_id, (keypoints, digest) in signatures:
            if (original_id := ids_by_digest.setdefault(digest, image_id)) != image_id:
                pairs.append(Pair(original_id, image_id, exact=True))
                continue
            offsets.append(keypoint_file.tell())
            counts.append(len(keypoints.descriptors))
            pickle.dump(keypoints, keypoint_file)
            descriptor_file.write(keypoints.descriptors.tobytes())
        descriptor_file.flush()

        def load_keypoints(index: int) -> KeypointSet:
            keypoint_file.seek(offsets[index])
            return pickle.load(keypoint_file)

        def read_rows(rows: np.ndarray) -> np.ndarray:
            # Mapped each time, so that the file's pages do not stay in the process's memory.
            descriptors = np.memmap(descriptor_file, mode="r").reshape(-1, DESCRIPTOR_LENGTH)
            return np.asarray(descriptors[rows])

        ids = list(ids_by_digest.values())
        for first, second in _find_near_pairs(load_keypoints, read_rows, counts):
            pairs.append(Pair(ids[first], ids[second], exact=False))
    return sorted(pairs)


def find_duplicate_pairs(
    dataset: Dataset,
    *,
    progress: bool = False,
    on_read: Callable[[Case, Signature | Failure], None] = lambda *_: None,
) -> list[Pair]:
    """Find the duplicates among the readable images of ``dataset``. ``on_read`` gets each one."""

    def read_signatures() -> Iterator[tuple[str, Signature]]:
        cases = sorted(dataset, key=lambda case: case.image_id)
        results = map_cases(read_signature, cases, title="Comparing images", progress=progress)
        for case, result in zip(cases, results, strict=True):
            on_read(case, result)
            if not isinstance(result, Failure):
                yield case.image_id, result

    return find_duplicates(read_signatures())


def find_groups(dataset: Dataset, *, progress: bool = False) -> np.ndarray:
    """Search ``dataset`` for duplicates, and return :func:`merge_groups`. The result is cached."""
    digests = map_cases(lambda case: compute_fingerprint([case.path]), dataset.cases)
    hashed_cases = zip(dataset, digests, strict=True)
    key = repr([(case.image_id, case.groups, digest) for case, digest in hashed_cases])

    def compute_groups() -> np.ndarray:
        return merge_groups(dataset, find_duplicate_pairs(dataset, progress=progress))

    return cache.get_or_compute([__name__], [key], compute_groups)


def merge_groups(dataset: Dataset, pairs: Sequence[Pair]) -> np.ndarray:
    """Return each case's group, from 0. A shared lesion or patient, or ``pairs``, joins cases."""
    indices = {case.image_id: index for index, case in enumerate(dataset)}
    components = DisjointSet(range(len(dataset)))
    first_indices: dict[str, int] = {}
    for index, case in enumerate(dataset):
        for group in map(normalise_name, case.groups):
            components.merge(first_indices.setdefault(group, index), index)
    for pair in pairs:
        if pair.first in indices and pair.second in indices:
            components.merge(indices[pair.first], indices[pair.second])
    roots = [components[index] for index in range(len(dataset))]
    group_indices = {root: index for index, root in enumerate(dict.fromkeys(roots))}
    return np.array([group_indices[root] for root in roots], int)


def _find_near_pairs(
    load_keypoints: Callable[[int], KeypointSet], read_rows: RowReader, counts: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Yield pairs of image indices, in rounds: an image's nearest copy takes all of its votes."""
    components, rng = DisjointSet(range(len(counts))), np.random.default_rng(0)
    compared: set[tuple[int, int]] = set()
    for _ in range(_MAX_ROUNDS):
        component_count = components.n_subsets
        groups = np.array([components[index] for index in range(len(counts))], np.int32)
        for pair in find_candidate_pairs(read_rows, counts, groups, rng):
            if pair not in compared and is_near_duplicate(*map(load_keypoints, pair)):
                components.merge(*pair)
                yield pair
            compared.add(pair)
        if components.n_subsets == component_count:
            return
