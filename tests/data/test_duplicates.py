from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy.spatial.distance import cdist

from skinnb.augmentation import Augmentation, jitter_colours, transform
from skinnb.data import neighbours
from skinnb.data.dataset import Case, Dataset
from skinnb.data.duplicates import (
    Pair,
    Signature,
    find_duplicate_pairs,
    find_duplicates,
    merge_groups,
)
from skinnb.data.folders import open_images
from skinnb.data.keypoints import detect_keypoints
from skinnb.data.synthetic import render, sample


def test_copies_are_found_and_lookalikes_are_not(tmp_path, photo):
    for seed in range(30):
        photo(seed).save(tmp_path / f"{seed}.png")
    photo(0).save(tmp_path / "same.bmp")
    photo(0).save(tmp_path / "same too.tif")
    photo(1).resize((100, 100)).save(tmp_path / "small.jpg", quality=50)
    ImageEnhance.Brightness(photo(2)).enhance(0.8).save(tmp_path / "dark.png")
    Image.new("RGB", (50, 50), "white").save(tmp_path / "white.png")
    Image.new("RGB", (50, 50), "grey").save(tmp_path / "grey.png")
    (tmp_path / "broken.jpg").touch()
    assert find_duplicate_pairs(open_images(tmp_path)) == [
        Pair("0", "same", True),
        Pair("0", "same too", True),
        Pair("1", "small", False),
        Pair("2", "dark", False),
    ]


def find_index_pairs(images):
    signatures = {f"{n:03}": Signature(detect_keypoints(x), str(n)) for n, x in enumerate(images)}
    return {(int(pair.first), int(pair.second)) for pair in find_duplicates(signatures.items())}


@pytest.fixture(scope="module")
def lesions():
    return [render(sample("nevus", seed), size=(192, 256))[0] for seed in range(30)]


@pytest.mark.parametrize(
    "alter",
    [
        pytest.param(lambda x, rng: x[:, ::-1], id="mirrored"),
        pytest.param(lambda x, rng: np.rot90(x), id="upright"),
        pytest.param(lambda x, rng: transform(x, rotation=rng.uniform(0, 360)), id="rotated"),
        pytest.param(lambda x, rng: x[25:-20, 45:-25], id="cropped"),
        pytest.param(lambda x, rng: cv2.resize(x, (224, 224)), id="squashed"),
        pytest.param(
            lambda x, rng: jitter_colours(Augmentation().apply(x, rng), rng), id="augmented"
        ),
    ],
)
@pytest.mark.slow
def test_altered_copies_are_found(lesions, alter, rng):
    copies = [alter(image, rng) for image in lesions[:10]]
    assert find_index_pairs(lesions + copies) == {(n, n + 30) for n in range(10)}


def test_a_closer_copy_does_not_hide_the_others(lesions):
    copies = [lesions[0], transform(lesions[0], rotation=40, zoom=1.2)]
    pairs = find_index_pairs([*copies, *(image // 2 * 2 for image in copies), *lesions[1:]])
    assert len(pairs) >= 3 and {n for pair in pairs for n in pair} == {0, 1, 2, 3}


@pytest.mark.slow
def test_a_shared_frame_links_nothing(lesions):
    def add_frame(image):
        rimmed = image * cv2.circle(np.zeros_like(image), (128, 96), 90, (1, 1, 1), -1)
        return cv2.putText(rimmed, "Clinic", (70, 150), 0, 1, (255, 255, 255), 2)

    assert find_index_pairs([add_frame(image) for image in lesions]) == set()
    assert (
        find_index_pairs([np.pad(image, ((50, 50), (0, 0), (0, 0))) for image in lesions]) == set()
    )


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (3000, 2), (9, 9)])
def test_any_shape_is_compared(size, rng):
    assert (
        find_index_pairs([rng.integers(256, size=(*size, 3), dtype=np.uint8) for _ in range(2)])
        == set()
    )


def test_descriptors_are_flip_invariant(lesions):
    original, mirrored = (
        detect_keypoints(x).descriptors.astype(float) for x in (lesions[0], lesions[0][:, ::-1])
    )
    distances = cdist(original, mirrored)
    assert np.median(distances.min(axis=1)) < 0.2 * np.median(distances)


@pytest.mark.slow
def test_pairs_survive_the_split_into_blocks(rng, monkeypatch):
    descriptors = rng.integers(20, 230, (600, 16, 128), dtype=np.uint8)
    descriptors[-100:] = descriptors[:100] + rng.integers(0, 20, (100, 16, 128), dtype=np.uint8)
    read_rows, results = descriptors.reshape(-1, 128).__getitem__, []
    for max_rows in (10**6, 3000):
        monkeypatch.setattr(neighbours, "_MAX_ROWS_IN_MEMORY", max_rows)
        seeded = np.random.default_rng(1)
        results.append(
            neighbours.find_candidate_pairs(read_rows, [16] * 600, np.arange(600), seeded)
        )
    assert results[0] == results[1] and set(results[0]) >= {(n, n + 500) for n in range(100)}


def test_no_images():
    assert find_duplicate_pairs(Dataset("none", [])) == []


def test_fold_groups_follow_chains():
    groups = {
        "a": ("lesion_id=1",),
        "b": (),
        "c": ("lesion_id=1", "patient_id=p"),
        "d": ("patient_id=P",),
        "e": ("patient_id=1",),
        "f": (),
    }
    dataset = Dataset("x", [Case(name, Path(name), groups=keys) for name, keys in groups.items()])
    pairs = [Pair("d", "f", False), Pair("b", "left out", True)]
    assert merge_groups(dataset, pairs).tolist() == [0, 1, 0, 0, 2, 0]
