import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.feature import local_binary_pattern

from skinnb.drlbp import codes, histogram
from skinnb.errors import InputError


def test_patch_by_hand():
    # From the right, anticlockwise: 60 20 55 50 45 10 70 65, so the bits are 1 0 1 1 0 0 1 1.
    patch = np.uint8([[50, 55, 20], [45, 50, 60], [10, 70, 65]])
    assert codes(patch, direction="fixed").item() == 1 + 4 + 8 + 64 + 128
    # The 10 differs most, so D = 5, and neighbours 6, 7, 0, 2, 3 weigh 2, 4, 8, 32, 64.
    assert codes(patch).item() == 2 + 4 + 8 + 32 + 64


@pytest.mark.parametrize(("points", "radius"), [(4, 1), (8, 1), (10, 2), (16, 2), (24, 4), (32, 5)])
def test_equations_7_and_8(rng, points, radius):
    plane = rng.integers(0, 256, (20, 23), dtype=np.uint8)
    y, x = np.mgrid[radius : 20 - radius, radius : 23 - radius]
    n = np.arange(points)[:, None, None]
    angle = 2 * np.pi * n / points
    positions = [y - np.rint(radius * np.sin(angle)), x + np.rint(radius * np.cos(angle))]
    differences = ndimage.map_coordinates(plane.astype(int), positions, order=0) - plane[y, x]
    expected = ((differences >= 0) * 2 ** ((n - np.abs(differences).argmax(axis=0)) % points)).sum(
        0
    )
    assert np.array_equal(
        codes(plane, points=points, radius=radius, direction="first_dominant"), expected
    )


@pytest.mark.parametrize(("points", "radius"), [(8, 1), (12, 2.5), (24, 3)])
def test_plain_lbp_equals_scikit_image_but_for_near_ties(rng, points, radius):
    plane, edge = rng.integers(0, 256, (90, 90), dtype=np.uint8), int(np.ceil(radius))
    actual = codes(plane, points=points, radius=radius, sampling="bilinear", direction="fixed")
    assert (
        np.mean(actual == local_binary_pattern(plane, points, radius)[edge:-edge, edge:-edge])
        > 0.99
    )


@given(
    arrays(np.uint8, (12, 15), elements=st.integers(0, 3), fill=st.nothing()),
    st.sampled_from([(8, 1), (12, 2), (16, 2.5)]),
    st.sampled_from(["nearest", "bilinear"]),
)
def test_codes_are_rotation_invariant_even_with_ties(plane, circle, sampling):
    options = {"points": circle[0], "radius": circle[1], "sampling": sampling}
    assert np.array_equal(codes(np.rot90(plane), **options), np.rot90(codes(plane, **options)))


def test_plain_lbp_is_not_rotation_invariant():
    stripes = np.tile(np.uint8([0, 90, 180]), (30, 10))
    upright, rotated = (histogram(s, direction="fixed") for s in (stripes, np.rot90(stripes)))
    assert np.abs(upright - rotated).sum() > 1


def test_histogram_counts_only_the_mask():
    plane = np.zeros((5, 5), np.uint8)
    plane[2, 2] = 9
    assert histogram(plane, plane > 0)[0] == 1
    assert histogram(plane)[255] == pytest.approx(8 / 9)


@pytest.mark.parametrize("options", [{"points": 1}, {"points": 24}, {"radius": 0}, {"radius": 9}])
def test_invalid_points_or_radius_is_refused(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}`"):
        histogram(np.zeros((9, 9), np.uint8), **options)
