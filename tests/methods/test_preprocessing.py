import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image
from scipy import ndimage
from skimage.color import rgb2lab

from skinnb import preprocessing
from skinnb.data.synthetic import Lesion, render
from skinnb.errors import InputError


@pytest.mark.parametrize("window", [1, 3, 21])
def test_average_equals_scipy(rng, window):
    image = rng.integers(0, 256, (40, 50, 3), dtype=np.uint8)
    expected = ndimage.uniform_filter(image.astype(float), (window, window, 1))
    assert np.abs(preprocessing.average_filter(image, window=window) - expected).max() <= 0.51


def test_even_window_is_refused():
    with pytest.raises(InputError, match="`window`"):
        preprocessing.average_filter(np.zeros((9, 9)), window=4)


def test_lab_equals_scikit_image(rng):
    image = rng.integers(0, 256, (50, 50, 3), dtype=np.uint8)
    image[0, :20] //= 30  # the linear part of both curves
    assert np.allclose(preprocessing.rgb_to_lab(image), rgb2lab(image), atol=2e-3)


def test_float_image_is_refused():
    with pytest.raises(InputError, match="`image`"):
        preprocessing.to_working_scale(np.zeros((64, 64, 3)))


def test_field_of_view_drops_corners_and_keeps_a_black_lesion():
    radius = np.hypot(*(np.indices((200, 260)) - np.array([100, 130])[:, None, None]))
    image = np.where(((radius < 140) & (radius > 50))[..., None], [220, 170, 150], 10)
    field = preprocessing.field_of_view(image.astype(np.uint8))
    assert field[radius < 125].all() and not field[radius > 140].any()
    assert preprocessing.field_of_view(np.full((50, 60, 3), 90, np.uint8)).all()


def test_inpainting_approaches_the_hairless_image():
    hairy, hairless = (render(Lesion(hair=hair, seed=3))[0] for hair in (0.6, 0.0))
    cleaned = preprocessing.remove_hair(hairy)
    error_before, error_after = (
        np.square(i - hairless.astype(float)).mean() for i in (hairy, cleaned)
    )
    assert error_after < error_before / 2
    elsewhere = ~preprocessing.hair_mask(hairy)
    assert np.array_equal(cleaned[elsewhere], hairy[elsewhere])
    assert preprocessing.hair_mask(hairless).mean() < 0.02


@pytest.mark.parametrize("shape", [(576, 768), (333, 1001), (97, 131)])
def test_nearest_resize_equals_pillow(rng, shape):
    image = rng.integers(0, 256, (*shape, 3), dtype=np.uint8)
    expected = Image.fromarray(image).resize((256, 192), Image.Resampling.NEAREST)
    assert np.array_equal(preprocessing.resize_nearest(image), expected)


@given(st.integers(100, 1500), st.integers(100, 1500))
def test_working_scale_keeps_proportions(height, width):
    result = preprocessing.to_working_scale(np.zeros((height, width, 3), np.uint8))
    assert abs(max(result.shape) - 768) < 41
    assert result.shape[0] / result.shape[1] == pytest.approx(height / width, rel=0.02)


@pytest.mark.parametrize("shape", [(8, 8), (40, 5000)])
def test_tiny_or_narrow_image_is_refused(shape):
    with pytest.raises(InputError, match="`image`"):
        preprocessing.to_working_scale(np.zeros((*shape, 3), np.uint8))
