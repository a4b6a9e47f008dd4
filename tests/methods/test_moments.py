import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import stats

from skinnb.errors import InputError
from skinnb.moments import colour_moments, moments


def compute_scipy_moments(x):
    x = x.astype(float)
    return [x.mean(), x.std(), stats.skew(x), stats.kurtosis(x)]


@given(arrays(np.uint8, 40).filter(np.ptp))
def test_equal_scipy(values):
    assert np.allclose(moments(values), compute_scipy_moments(values))


def test_each_channel_inside_the_mask(lesion):
    image, mask = lesion
    expected = [compute_scipy_moments(channel) for channel in image[mask].T]
    assert np.allclose(list(colour_moments(image, mask).values()), expected, rtol=1e-10)


def test_constant_channel_is_named(lesion):
    with pytest.raises(InputError, match="blue"):
        colour_moments(lesion[0] * np.uint8([1, 1, 0]))
