import numpy as np
import pytest

from skinnb.augmentation import Augmentation, transform


@pytest.fixture
def image(rng):
    return rng.integers(1, 256, (21, 21, 3), dtype=np.uint8)


def test_rotations_and_flips_equal_numpy(image):
    assert np.array_equal(transform(image, rotation=90), np.rot90(image))
    assert np.array_equal(transform(image, flip_x=True), np.fliplr(image))
    assert np.array_equal(transform(image, flip_y=True), np.flipud(image))


def test_shift_reflects_the_border(image):
    expected = np.pad(image, ((7, 0), (0, 0), (0, 0)), "symmetric")[:21]
    assert np.array_equal(transform(image, shift_y=1 / 3), expected)


def test_shear_is_a_slope_and_zoom_a_factor(image):
    assert np.array_equal(transform(image, shear=0.2)[20, 12], image[20, 10])
    assert np.array_equal(transform(image, zoom=2)[10, 16], image[10, 13])


def test_augmented_images_differ_and_have_no_black_padding(image, rng):
    augmented = [Augmentation().apply(image, rng) for _ in range(20)]
    assert len({each.tobytes() for each in augmented}) == 20
    assert np.min(augmented) > 0
    identity = Augmentation(rotation=(0, 0), shift=0, shear=0, zoom=0, flip=False)
    assert np.array_equal(identity.apply(image, rng), image)
