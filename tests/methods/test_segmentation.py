import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy.spatial import distance
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from skinnb import kmeans
from skinnb.errors import InputError
from skinnb.segmentation import dice, jaccard, segment, select_central_region


@pytest.mark.parametrize("dimensions", [2, 3])
def test_kmeans_inertia_matches_scikit_learn(dimensions):
    points, _ = make_blobs(4000, dimensions, centers=4, cluster_std=3, random_state=1)
    centres = kmeans.cluster_colours(points, k=3)
    inertia = distance.cdist(points, centres, "sqeuclidean").min(axis=1).sum()
    assert inertia <= KMeans(3, n_init=10, random_state=0).fit(points).inertia_ * 1.002


def test_finds_the_known_lesion(lesion):
    image, mask = lesion
    assert dice(segment(image), mask) > 0.85


@pytest.mark.parametrize("size", [(256, 192), (4000, 3000)])
def test_mask_does_not_depend_on_resolution(lesion, size):
    image, _ = lesion
    mask = segment(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    assert mask.shape == size[::-1]
    assert dice(cv2.resize(mask.astype(np.uint8), (768, 576)) > 0, segment(image)) > 0.97


def test_grey_image_is_segmented_by_lightness(lesion):
    image, mask = lesion
    assert dice(segment(np.repeat(image[..., 2:], 3, axis=2)), mask) > 0.75


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (220, 170, 150)])
@pytest.mark.parametrize("noise", [0, 3])
def test_blank_image_has_no_lesion(rng, colour, noise):
    image = np.clip(rng.normal(colour, noise, (576, 768, 3)), 0, 255).astype(np.uint8)
    with pytest.raises(InputError, match="No lesion found"):
        segment(image)


def test_central_region_fills_holes_and_drops_the_rest():
    expected = np.zeros((240, 240), bool)
    expected[80:160, 80:160] = True
    mask = expected.copy()
    mask[110:130, 110:130] = False  # a hole
    mask[:36] = mask[:80, 118:123] = True  # a larger region at the edge, joined by a hair
    assert np.array_equal(select_central_region(mask), expected)


@given(arrays(bool, 30).filter(np.any), arrays(bool, 30))
def test_overlap_equals_scipy(a, b):
    assert dice(a, b) == pytest.approx(1 - distance.dice(a, b))
    assert jaccard(a, b) == pytest.approx(1 - distance.jaccard(a, b))


def test_unknown_option_lists_the_choices(lesion):
    with pytest.raises(InputError, match="'ab', 'lab', 'rgb'"):
        segment(lesion[0], space="hsv")
