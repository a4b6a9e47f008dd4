"""One resolution and compression for all of a study's images, so that neither reveals a class."""

from dataclasses import dataclass

import numpy as np

from skinnb.models.views import recompress
from skinnb.preprocessing import require_image, resize_longer_side


@dataclass(frozen=True)
class Harmonisation:
    """What is done to every image before any extractor sees it.

    Its longer side is reduced to ``detail`` pixels, and it is then recompressed at
    ``jpeg_quality``. None skips a step.
    """

    detail: int | None = None
    jpeg_quality: int | None = None

    def apply(self, image: np.ndarray) -> np.ndarray:
        require_image(image)
        if self.detail is not None and self.detail < max(image.shape[:2]):
            image = resize_longer_side(image, self.detail)
        return image if self.jpeg_quality is None else recompress(image, self.jpeg_quality)

    def describe(self) -> str:
        """Return what :meth:`apply` does, as a sentence."""
        steps = [
            f"reduced to at most {self.detail} pixels on the longer side" if self.detail else "",
            f"recompressed at JPEG quality {self.jpeg_quality}" if self.jpeg_quality else "",
        ]
        return f"Images are {' and '.join(filter(None, steps)) or 'used as they are'}."
