import numpy as np
import pytest
import pywt

from skinnb.wavelets import Band, decompose, has_heavy_tails


@pytest.mark.parametrize("wavelet", ["haar", "db4", "bior4.4"])
def test_bands_equal_a_multilevel_transform(rng, wavelet):
    plane = rng.integers(0, 256, (150, 171))
    expected = [band for level in pywt.wavedec2(plane, wavelet, level=4)[:0:-1] for band in level]
    for band, coefficients in zip(
        decompose(plane, wavelet=wavelet, levels=4), expected, strict=True
    ):
        assert np.allclose(band.coefficients, coefficients, atol=0.01)


@pytest.mark.parametrize("wavelet", ["haar", "db4", "sym8"])
def test_mask_selects_the_coefficients_of_its_region(rng, wavelet):
    mask = np.zeros((400, 400), bool)
    mask[60:220, 170:370] = True
    for band in decompose(rng.normal(size=mask.shape) * mask, mask, wavelet=wavelet):
        assert np.square(band.series()).sum() > 0.8 * np.square(band.coefficients).sum()
        assert len(band.series()) == pytest.approx(mask.sum() / 4**band.level, rel=0.05)


def test_small_lesion_still_gives_a_series(rng):
    mask = np.zeros((100, 100), bool)
    mask[48:53, 48:53] = True
    assert len(decompose(rng.normal(size=mask.shape), mask, levels=4)[-1].series()) == 32


def test_scan_order():
    band = Band(1, "LH", np.array([[1, 2], [3, 4]]), np.array([[True, True], [True, False]]))
    assert band.series("rows").tolist() == [1, 2, 3]
    assert band.series("columns").tolist() == [1, 3, 2]


def test_each_reading_of_the_gate(rng):
    # Excess kurtosis -1.2, 1.2 and 6.
    samples = [draw(size=20_000) for draw in (rng.uniform, rng.logistic, rng.exponential)]
    assert [has_heavy_tails(x) for x in samples] == [False, True, True]
    assert [has_heavy_tails(x, gate="excess_3") for x in samples] == [False, False, True]
    assert has_heavy_tails(samples[0], gate="none")
