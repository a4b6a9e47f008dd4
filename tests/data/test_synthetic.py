import hashlib
import subprocess
import sys
from collections import Counter
from dataclasses import fields, replace

import cv2
import numpy as np
import pytest
from PIL import Image

from skinnb.data.dataset import ISIC_CLASSES, PH2_CLASSES
from skinnb.data.synthetic import Lesion, datasets, isic_like, ph2_like, render, sample
from skinnb.data.synthetic.lesion import CLINICAL_PARAMETERS
from skinnb.errors import InputError

SMALL = (192, 256)
PARAMETERS = [field.name for field in fields(Lesion) if field.name != "seed"]


def erode_mask(mask):
    return cv2.erode(mask.astype(np.uint8), np.ones((15, 15))) > 0


def filter_detail(image, operation):
    return cv2.morphologyEx(image[..., 0], operation, np.ones((5, 5)))


def measure_asymmetry(image, mask):
    return cv2.HuMoments(cv2.moments(mask.astype(np.uint8)))[2, 0] ** 0.5


def measure_irregularity(image, mask):
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return sum(cv2.arcLength(c, True) for c in contours) ** 2 / (4 * np.pi * mask.sum()) - 1


MEASURES = {
    "size": lambda image, mask: mask.mean(),
    "asymmetry": measure_asymmetry,
    "border": measure_irregularity,
    "colours": lambda image, mask: (image[..., 2] / image[..., 0])[erode_mask(mask)].std(),
    "network": lambda image, mask: filter_detail(image, cv2.MORPH_BLACKHAT)[
        erode_mask(mask)
    ].mean(),
    "globules": lambda image, mask: (filter_detail(image, cv2.MORPH_BLACKHAT)[mask] > 40).mean(),
    "hair": lambda image, mask: (filter_detail(image, cv2.MORPH_BLACKHAT)[~mask] > 30).mean(),
    "bubbles": lambda image, mask: (filter_detail(image, cv2.MORPH_TOPHAT)[~mask] > 20).mean(),
    "vignette": lambda image, mask: (image[..., 0][~mask] < 70).mean(),
    "skin_tone": lambda image, mask: 255 - np.median(image[~mask]),
    "keratosis": lambda image, mask: (image[..., 1] / image[..., 0] > 0.7)[erode_mask(mask)].mean(),
}


def test_pixels_are_pinned_because_the_lessons_store_outputs_made_from_them():
    image, mask = render(sample("melanoma", 3))
    assert (image.shape, image.dtype) == ((576, 768, 3), np.uint8)
    assert (mask.shape, mask.dtype) == ((576, 768), bool)
    assert hashlib.sha256(image.tobytes() + mask.tobytes()).hexdigest()[:16] == "6c3def293788aa63"


def test_the_seed_determines_the_image():
    first, again, other = (render(Lesion(seed=seed), size=SMALL)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert np.abs(first.astype(int) - other).mean() > 5


@pytest.mark.parametrize("size", [SMALL, (101, 101), (768, 1024)])
def test_every_size_shows_the_same_scene(size):
    lesion = Lesion(hair=0.5, bubbles=0.5, colours=0.7)
    for rendered, full in zip(render(lesion, size=size), render(lesion), strict=True):
        scale = 255 if full.dtype == bool else 1
        resized = cv2.resize(full.astype(np.float32), size[::-1], interpolation=cv2.INTER_AREA)
        assert scale * np.abs(resized - rendered).mean() < 4


@pytest.mark.parametrize("parameter", PARAMETERS)
@pytest.mark.slow
def test_each_parameter_increases_its_measure(parameter):
    low, middle, high = (
        MEASURES[parameter](*render(Lesion(**{parameter: value}), size=SMALL))
        for value in (0, 0.5, 1)
    )
    assert low < middle < high
    assert high > 1.3 * low


@pytest.mark.parametrize("parameter", ["network", "globules", "keratosis", "hair", "bubbles"])
def test_a_parameter_leaves_the_other_structures_in_place(parameter):
    before, mask = render(Lesion(**{parameter: 0.2}), size=SMALL)
    after, same_mask = render(Lesion(**{parameter: 0.6}), size=SMALL)
    assert np.array_equal(mask, same_mask)
    assert (before == after).all(axis=2)[~mask].mean() > 0.75


@pytest.mark.parametrize("value", [0, 1])
def test_extreme_parameters_still_show_a_lesion_darker_than_its_skin(value):
    image, mask = render(
        replace(Lesion(**dict.fromkeys(PARAMETERS, value)), vignette=0), size=SMALL
    )
    assert 0.01 < mask.mean() < 0.8
    assert image[mask].mean() < image[~mask].mean()


@pytest.mark.parametrize("value", [-0.1, 1.1, float("nan"), "high", None])
def test_an_invalid_parameter_is_named(value):
    with pytest.raises(InputError, match="`hair`"):
        Lesion(hair=value)


def test_bad_seeds_sizes_and_classes_are_refused():
    with pytest.raises(InputError, match="`seed`"):
        Lesion(seed=-1)
    with pytest.raises(InputError, match="`size`"):
        render(Lesion(), size=256)
    with pytest.raises(InputError, match="`label`"):
        sample("wart", 0)


@pytest.mark.parametrize(
    "pair",
    [
        ("common_nevus", "atypical_nevus"),
        ("atypical_nevus", "melanoma"),
        ("nevus", "seborrheic_keratosis"),
        ("melanoma", "seborrheic_keratosis"),
    ],
)
@pytest.mark.slow
def test_neighbouring_classes_overlap_even_in_their_true_controls(pair):
    lesions = [sample(label, seed) for label in pair for seed in range(600)]
    parameters = np.array(
        [[1, *(getattr(x, name) for name in CLINICAL_PARAMETERS)] for x in lesions]
    )
    signs = np.repeat([-1, 1], 600)
    predicted = np.sign(parameters @ np.linalg.lstsq(parameters, signs)[0])
    assert 0.79 < (predicted == signs).mean() < 0.89


def test_artefacts_and_skin_tone_are_independent_of_the_class():
    for name in "hair", "bubbles", "vignette", "skin_tone":
        assert len({getattr(sample(label, 7), name) for label in PH2_CLASSES + ISIC_CLASSES}) == 1


@pytest.fixture
def render_calls(tmp_path, monkeypatch):
    """Record each (lesion, size) rendered. One thumbnail replaces hundreds of renders."""
    calls, thumbnail = [], render(Lesion(), size=(12, 16))

    def record_render(lesion, *, size):
        calls.append((lesion, size))
        return thumbnail

    monkeypatch.setenv("SKINNB_CACHE", str(tmp_path))
    monkeypatch.setattr(datasets, "render", record_render)
    return calls


def test_data_sets_have_their_classes_splits_and_sizes(render_calls, capsys):
    ph2, isic = ph2_like(), isic_like()
    assert Counter(ph2.labels) == dict(zip(PH2_CLASSES, (40, 40, 20), strict=True))
    for split, count in {"training": 192, "validation": 48, "test": 60}.items():
        expected_counts = count // 4, count // 2, count // 4
        assert Counter(isic.split(split).labels) == dict(
            zip(ISIC_CLASSES, expected_counts, strict=True)
        )
    assert Counter(size for _, size in render_calls) == {(576, 768): 100, SMALL: 300}
    ids = [case.image_id for case in (*ph2, *isic)]
    assert ids == sorted(set(ids))
    assert (ph2.labels[1:] != ph2.labels[:-1]).mean() > 0.5
    assert capsys.readouterr() == ("", "")


def test_only_missing_files_are_rendered_again_and_without_loss(render_calls, monkeypatch):
    first = ph2_like()
    render_calls.clear()
    assert ph2_like() == first
    assert not render_calls

    case = first[5]
    case.mask_path.unlink()
    monkeypatch.setattr(datasets, "render", render)
    ph2_like()
    image, mask = render(sample(case.label, int(case.image_id.removeprefix("synthetic_"))))
    assert np.array_equal(Image.open(case.path), image)
    assert np.array_equal(Image.open(case.mask_path), mask * 255)


def test_other_versions_are_deleted_from_the_cache(render_calls, tmp_path):
    (old_directory := tmp_path / "synthetic/0123456789abcdef").mkdir(parents=True)
    for name in ("synthetic_1000.png", ".ended.lease"):
        (old_directory / name).touch()
    directory = ph2_like()[0].path.parent
    assert list(tmp_path.glob("synthetic/[!.]*")) == [directory]


@pytest.mark.slow
def test_a_version_is_kept_until_its_process_ends(tmp_path):
    code = """
import sys, pathlib
from skinnb.data.synthetic.datasets import _acquire_lease
_acquire_lease(pathlib.Path(sys.argv[1]))
print(flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-c", code, tmp_path / "running"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        datasets._acquire_lease(tmp_path / "first")
        assert (tmp_path / "running").exists()
        process.kill()
    datasets._acquire_lease(tmp_path / "second")
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"first", "second"}
