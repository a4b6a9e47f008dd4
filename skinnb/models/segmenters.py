"""The three segmenters, by name."""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from skinnb import segmentation, thresholding
from skinnb._runtime.paths import expand_path
from skinnb.errors import InputError, format_option, require_choice
from skinnb.models import learned_segmenter, model_files
from skinnb.segmentation import Segmenter

SegmenterName = Literal["paper", "otsu", "learned"]
SEGMENTER_TITLES: dict[SegmenterName, str] = {
    "paper": "Paper A's k-means",
    "otsu": "Otsu's threshold",
    "learned": "The learned U-Net",
}


def segment(
    image: np.ndarray, method: SegmenterName = "learned", *, model: Path | str = model_files.SHIPPED
) -> np.ndarray:
    """Find the lesion in a dermoscopy image.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
        RGB, with at least 32 pixels on each side.
    method : {"learned", "otsu", "paper"}
        The trained U-Net, Otsu's threshold on the blue channel, or paper A's k-means.
    model : path
        A directory from ``skinnb train``, to use in place of the shipped U-Net.

    Returns
    -------
    (height, width) array of bool
        True on the lesion, which is one connected region.

    Examples
    --------
    >>> import skinnb as sk
    >>> image, truth = sk.synthetic.render(sk.synthetic.Lesion(seed=1))
    >>> sk.segmentation.dice(segment(image, method="otsu"), truth) > 0.9
    True
    """
    return get_segmenter(method, model=model)(image)


def get_segmenter(method: SegmenterName, *, model: Path | str = model_files.SHIPPED) -> Segmenter:
    """Return a function from a uint8 RGB image to a bool mask of the same size."""
    require_choice("method", method, SegmenterName)
    if method == "learned":
        return partial(learned_segmenter.segment, model=expand_path(model))
    if model != model_files.SHIPPED:
        raise InputError(f"{format_option('model')} needs `method` 'learned', got {method!r}.")
    return thresholding.segment if method == "otsu" else segmentation.segment
