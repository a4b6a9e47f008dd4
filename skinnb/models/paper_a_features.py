"""Paper A's features as an extractor, and their three families."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from skinnb.errors import InputError, require_choice
from skinnb.features import FeatureOptions, extract
from skinnb.models.extractors import Extractor

_LEVELS = range(5)


@dataclass(frozen=True)
class PaperAFeatures(Extractor):
    """Colour moments, GARCH models of wavelet bands, and DRLBP histograms."""

    options: FeatureOptions = FeatureOptions()
    allows_processes = True

    def get_names(self) -> list[str]:
        return self.options.names()

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        return extract(image, mask, self.options)

    def describe(self) -> dict[str, Any]:
        return {"features": asdict(self.options)}


def select_family(names: Sequence[str], family: str = "all", *, levels: int = 3) -> list[str]:
    """Return the ``names`` in a ``family``, with GARCH's up to the wavelet level ``levels``."""
    require_choice("family", family, ("moments", "garch", "drlbp", "all"))
    require_choice("levels", levels, _LEVELS)
    prefix = "" if family == "all" else family
    deeper = tuple(f"garch_L{level}" for level in _LEVELS if level > levels)
    selected = [name for name in names if name.startswith(prefix) and not name.startswith(deeper)]
    if not selected:
        raise InputError(f"There are no features of `family` {family!r} with `levels` {levels}.")
    garch_names = [name for name in selected if name.startswith("garch")]
    if garch_names and not any(name.startswith(f"garch_L{levels}") for name in garch_names):
        raise InputError(f"The features lack level {levels}. Use FeatureOptions(levels={levels}).")
    return selected
