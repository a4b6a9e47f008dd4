"""Paper A's feature vector of one image: moments, GARCH of wavelet bands, and DRLBP."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from skinnb import drlbp, garch, wavelets
from skinnb.errors import InputError, format_option, require_choice
from skinnb.moments import COLOURS, Moments, colour_moments
from skinnb.preprocessing import (
    FRAME,
    WORKING_SIDE,
    average_filter,
    remove_frame,
    resize_mask,
    to_grey,
    to_working_scale,
)
from skinnb.segmentation import segment

Region = Literal["lesion", "box", "image", "surroundings"]
Channels = Literal["grey", "rgb"]

# Pixels kept around the lesion, so that filters at its edge read skin and not padding.
REGION_MARGIN = 16
_OPTION_RANGES = {
    "detail": (64, WORKING_SIDE),
    "frame": (0, 2 * FRAME),
    "points": (2, drlbp.MAX_HISTOGRAM_POINTS),
    "radius": (1, REGION_MARGIN),
}


@dataclass(frozen=True, kw_only=True)
class FeatureOptions:
    """The choices that paper A leaves open about its features.

    Parameters
    ----------
    region : {"lesion", "box", "image", "surroundings"}
        Measure the lesion, its bounding box, the whole image, or all but the lesion.
    detail : int
        First reduce the longer side to this many pixels, from 64 to 768. That makes large images
        comparable with small ones, which lack their fine texture.
    frame : int
        Ignore this many pixels, from 0 to 8, along the image's edges, where cameras leave lines.
    blurred : bool
        Measure the 21x21 average in place of the sharp image.
    wavelet, levels, channels : str, int, {"grey", "rgb"}
        GARCH is fitted to all detail bands of these channels up to this level, from 1 to 4.
    scan : {"rows", "columns"}
        The order in which a band is read as a series.
    gate : {"gaussian", "excess_3", "none"}
        See :func:`skinnb.wavelets.has_heavy_tails`. A band that fails gets its variance, 0 and 0.
    points, radius, sampling, direction
        See :func:`skinnb.drlbp.codes`.

    Examples
    --------
    >>> FeatureOptions(levels=1).names()[12]
    'garch_L1_LH_omega'
    """

    region: Region = "lesion"
    detail: int = WORKING_SIDE
    frame: int = FRAME
    blurred: bool = False
    wavelet: str = "db4"
    levels: int = 3
    channels: Channels = "grey"
    scan: wavelets.Scan = "rows"
    gate: wavelets.Gate = "gaussian"
    points: int = 8
    radius: float = 1.0
    sampling: drlbp.Sampling = "nearest"
    direction: drlbp.Direction = "dominant"

    def __post_init__(self) -> None:
        require_choice("region", self.region, Region)
        require_choice("channels", self.channels, Channels)
        require_choice("scan", self.scan, wavelets.Scan)
        require_choice("gate", self.gate, wavelets.Gate)
        require_choice("sampling", self.sampling, drlbp.Sampling)
        require_choice("direction", self.direction, drlbp.Direction)
        require_choice("levels", self.levels, Literal[1, 2, 3, 4])
        wavelets.require_wavelet(self.wavelet)
        for name, (minimum, maximum) in _OPTION_RANGES.items():
            if not minimum <= (value := getattr(self, name)) <= maximum:
                option = format_option(name)
                raise InputError(f"{option} must be from {minimum} to {maximum}, got {value}.")

    def names(self) -> list[str]:
        """Return the names of :func:`extract`'s features, such as ``garch_L3_HH_alpha``."""
        planes = [""] if self.channels == "grey" else [f"{colour}_" for colour in COLOURS]
        return [
            *(f"moments_{colour}_{moment}" for colour in COLOURS for moment in Moments._fields),
            *(
                f"garch_L{level}_{orientation}_{plane}{parameter}"
                for plane in planes
                for level in range(1, self.levels + 1)
                for orientation in wavelets.ORIENTATIONS
                for parameter in ("omega", "alpha", "beta")
            ),
            *(f"drlbp_{colour}_{code:03}" for colour in COLOURS for code in range(2**self.points)),
        ]


def extract(
    image: np.ndarray, mask: np.ndarray | None = None, options: FeatureOptions = FeatureOptions()
) -> np.ndarray:
    """Compute paper A's features of one image, after resampling it to PH2's scale.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
    mask : (height, width) array of bool, optional
        The lesion. Without it, k-means finds one.
    options : FeatureOptions

    Returns
    -------
    (d,) array of float
        In the order of ``options.names()``.

    Examples
    --------
    >>> import skinnb as sk
    >>> image, mask = sk.synthetic.render(sk.synthetic.Lesion(seed=1))
    >>> extract(image, mask).shape
    (807,)
    """
    image = to_working_scale(image, detail=options.detail)
    if options.region != "image":
        mask = segment(image) if mask is None else resize_mask(mask != 0, image.shape)
    image = remove_frame(image, width=options.frame)
    if options.blurred:
        image = average_filter(image)
    image, mask = _crop_region(image, mask, options.region)

    colour_planes = cv2.split(image)
    vector = [value for moments in colour_moments(image, mask).values() for value in moments]
    for plane in [to_grey(image)] if options.channels == "grey" else colour_planes:
        for band in wavelets.decompose(plane, mask, wavelet=options.wavelet, levels=options.levels):
            model = fit_band_model(band, scan=options.scan, gate=options.gate)
            vector += [model.omega, model.alpha, model.beta]
    histograms = [
        drlbp.histogram(
            plane,
            mask,
            points=options.points,
            radius=options.radius,
            sampling=options.sampling,
            direction=options.direction,
        )
        for plane in colour_planes
    ]
    return np.concatenate([vector, *histograms])


def fit_band_model(
    band: wavelets.Band, *, scan: wavelets.Scan = "rows", gate: wavelets.Gate = "gaussian"
) -> garch.Garch:
    """Fit GARCH to a heavy-tailed ``band``. Any other band gets a constant variance."""
    series = band.series(scan)
    try:
        if wavelets.has_heavy_tails(series, gate=gate):
            return garch.fit(series)
    except InputError as error:
        raise InputError(f"Wavelet band {band.name}: {error}") from error
    return garch.Garch(float(series.var()), 0.0, 0.0)


def _crop_region(
    image: np.ndarray, mask: np.ndarray | None, region: Region
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the part of ``image`` that holds ``region``, and the mask to apply within it."""
    if mask is None or region == "image":
        return image, None
    if not mask.any():
        raise InputError("The mask is empty: `mask` must have at least one lesion pixel.")
    if region == "surroundings":
        kernel = np.ones((2 * REGION_MARGIN + 1,) * 2, np.uint8)
        dilated = cv2.dilate(mask.astype(np.uint8), kernel) > 0
        if dilated.mean() > 0.995:
            raise InputError(
                f"{format_option('region')} is 'surroundings', but the lesion fills the image."
            )
        return image, ~dilated
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(top - REGION_MARGIN, 0), top + height + REGION_MARGIN)
    columns = slice(max(left - REGION_MARGIN, 0), left + width + REGION_MARGIN)
    return image[rows, columns], mask[rows, columns] if region == "lesion" else None
