import numpy as np
import pytest
from hypothesis import given, strategies as st

from skinnb.models import views
from skinnb.models.embedding import lesion_shares, pool_views


def test_a_portrait_image_gives_the_same_view_and_turns_back(lesion):
    image, mask = lesion
    view = views.make_standard_view(image)
    assert view.shape == (192, 256, 3)
    assert np.array_equal(views.make_standard_view(image.swapaxes(0, 1)), view)
    small = mask[::3, ::3].astype(np.uint8)
    assert np.mean(views.resize_to_original(small, mask.T.shape) == mask.T) > 0.99


def test_colour_constancy_undoes_a_cast(lesion):
    view = views.make_standard_view(lesion[0])
    cast = np.rint(view * [0.9, 0.7, 0.8]).astype(np.uint8)
    assert (
        np.abs(
            views.apply_colour_constancy(cast) - views.apply_colour_constancy(view).astype(int)
        ).max()
        <= 2
    )
    flat = np.full((8, 8, 3), (90, 120, 40), np.uint8)
    assert tuple(views.apply_colour_constancy(flat)[0, 0]) == views.STANDARD_SKIN


@given(st.integers(0, 191), st.integers(0, 255), st.integers(1, 192), st.integers(1, 256))
def test_the_box_holds_the_whole_lesion(top, left, height, width):
    mask = np.zeros(views.STANDARD_SIZE, bool)
    mask[top : top + height, left : left + width] = True
    crop = mask[views.find_lesion_box(mask)]
    assert crop.sum() == mask.sum() and min(crop.shape) >= 64


def test_pooling_is_the_mean_over_the_masks_pixels(rng):
    maps, mask = rng.random((3, 4, 5)), rng.random((24, 32)) < 0.3
    expected = maps.repeat(8, axis=0).repeat(8, axis=1)[mask].mean(axis=0)
    assert pool_views([[(maps, lesion_shares(mask, maps.shape))]]) == pytest.approx(
        expected, abs=1e-6
    )


@given(st.integers(32, 40), st.integers(32, 40), st.integers(0, 99))
def test_every_turn_and_mirror_has_one_canonical_image(height, width, seed):
    image = np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
    expected = views.find_canonical_orientation(image).apply(image)
    assert expected.shape[0] <= expected.shape[1]
    for copy in (np.rot90(each, n) for each in (image, image[::-1]) for n in range(4)):
        orientation = views.find_canonical_orientation(copy)
        assert np.array_equal(orientation.apply(copy), expected)
        assert np.array_equal(orientation.undo(expected), copy)


@pytest.mark.parametrize(
    "size, expected", [((192, 256), (192, 256)), ((224, 224), (224, 299)), ((900, 600), (336, 448))]
)
def test_the_sharp_view_loses_detail_only_above_its_limit(size, expected):
    assert views.make_sharp_view(np.zeros((*size, 3), np.uint8), 336).shape[:2] == expected
