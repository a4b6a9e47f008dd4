import numpy as np
import pytest
from hypothesis import given, strategies as st

from skinnb import thresholding
from skinnb.segmentation import dice


@given(st.integers(0, 1000))
def test_threshold_minimises_the_within_class_variance(seed):
    levels = (255 * np.random.default_rng(seed).beta(0.6, 0.9, 500)).astype(np.uint8)

    def compute_variance(threshold):
        classes = levels[levels <= threshold], levels[levels > threshold]
        return sum(len(each) * each.var() for each in classes)

    expected = min(map(compute_variance, np.unique(levels)[:-1]))
    assert compute_variance(thresholding.otsu_threshold(levels)) == pytest.approx(expected)


def test_dark_corners_do_not_move_the_mask(lesion):
    image, truth = lesion
    y, x = np.indices(truth.shape)
    framed = image * (np.hypot(y - 288, x - 384) < 370)[..., None]
    assert dice(thresholding.segment(framed), truth) > 0.9
