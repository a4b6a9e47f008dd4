from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from skinnb import drlbp, garch, wavelets
from skinnb.data.synthetic import Lesion, render
from skinnb.errors import InputError
from skinnb.features import FeatureOptions, extract, fit_band_model
from skinnb.preprocessing import to_grey

CHANGES = {
    "region": "box",
    "detail": 256,
    "frame": 0,
    "blurred": True,
    "wavelet": "haar",
    "levels": 4,
    "channels": "rgb",
    "scan": "columns",
    "gate": "excess_3",
    "points": 10,
    "radius": 2,
    "sampling": "bilinear",
    "direction": "fixed",
}


def test_names_match_their_values(lesion):
    image, mask = lesion
    options = FeatureOptions(region="image", gate="none", frame=0)
    values = pd.Series(extract(image, options=options), options.names())
    assert len(values) == 807
    assert values["moments_green_std"] == pytest.approx(image[..., 1].std())
    assert values["drlbp_blue_007"] == np.mean(drlbp.codes(image[..., 2]) == 7)
    assert (
        values["garch_L2_HL_beta"] == garch.fit(wavelets.decompose(to_grey(image))[4].series()).beta
    )
    assert extract(image, mask)[0] == pytest.approx(image[mask][:, 0].mean())


@pytest.mark.parametrize("option", FeatureOptions.__dataclass_fields__)
def test_every_option_has_an_effect(lesion, option):
    default = FeatureOptions(region="image" if option == "frame" else "lesion")
    options = replace(default, **{option: CHANGES[option]})
    changed = extract(*lesion, options)
    assert len(changed) == len(options.names()) and np.isfinite(changed).all()
    assert not np.array_equal(changed, extract(*lesion, default))


def test_band_that_fails_the_gate_gets_a_constant_variance(rng):
    light_tailed = rng.uniform(-3, 3, (50, 50))
    assert fit_band_model(wavelets.Band(1, "LH", light_tailed)) == garch.Garch(
        light_tailed.var(), 0, 0
    )


def test_surroundings_are_independent_of_the_lesion(lesion):
    image, mask = lesion
    options = FeatureOptions(region="surroundings", levels=1)
    painted = np.where(mask[..., None], 0, image).astype(np.uint8)
    assert np.allclose(extract(image, mask, options), extract(painted, mask, options))


def test_large_original_is_nearer_its_small_copy_than_another_lesion(lesion):
    large = cv2.resize(lesion[0], (4000, 3000), interpolation=cv2.INTER_CUBIC)
    small = cv2.resize(large, (1024, 768), interpolation=cv2.INTER_AREA)
    original, copy, other = map(extract, (large, small, render(Lesion(seed=2, colours=0.9))[0]))
    assert np.allclose(original[:12], copy[:12], rtol=0.02, atol=0.05)
    assert np.abs(original - copy)[12:39].sum() < np.abs(original - other)[12:39].sum() / 3
    unscaled = drlbp.histogram(large[..., 0]) - drlbp.histogram(small[..., 0])
    assert np.abs(original - copy)[39:295].sum() < np.abs(unscaled).sum() / 2


def test_detail_makes_a_thumbnail_comparable(lesion):
    small = cv2.resize(lesion[0], (256, 192), interpolation=cv2.INTER_AREA)
    options = FeatureOptions(detail=256)
    assert np.allclose(extract(lesion[0], options=options), extract(small, options=options))


def test_empty_mask_is_refused(lesion):
    with pytest.raises(InputError, match="`mask`"):
        extract(lesion[0], lesion[1] & False)


@pytest.mark.parametrize(
    "change", [{"levels": 5}, {"wavelet": "morl"}, {"points": 30}, {"radius": 0}]
)
def test_invalid_option_is_refused_on_construction(change):
    with pytest.raises(InputError, match=f"`{next(iter(change))}`"):
        replace(FeatureOptions(), **change)


def test_border_lines_change_no_feature(lesion):
    image, full_mask = lesion[0], np.ones(lesion[1].shape, bool)
    framed = image.copy()
    framed[-2:], framed[:, :4] = 0, 255
    assert np.array_equal(extract(framed, full_mask), extract(image, full_mask))
    unframed = FeatureOptions(frame=0)
    assert extract(framed, full_mask, unframed)[1] > extract(image, full_mask, unframed)[1] + 0.2
