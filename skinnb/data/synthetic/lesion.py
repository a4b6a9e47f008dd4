"""The parameters of a synthetic image, and their distribution in each class."""

import zlib
from dataclasses import asdict, dataclass
from numbers import Integral, Real

import numpy as np

from skinnb.errors import InputError, require_choice

CLINICAL_PARAMETERS = ("size", "asymmetry", "border", "colours", "network", "globules", "keratosis")
# Draws are clipped to 0..1, so a negative mean makes a sign rare.
CLASS_MEANS = {
    "common_nevus": (0.33, 0.25, 0.25, 0.12, 0.52, 0.22, -0.25),
    "atypical_nevus": (0.45, 0.42, 0.42, 0.36, 0.62, 0.33, -0.25),
    "melanoma": (0.61, 0.56, 0.56, 0.63, 0.52, 0.44, -0.12),
    "seborrheic_keratosis": (0.51, 0.45, 0.44, 0.40, 0.50, 0.35, 0.42),
}
# Wide enough that neighbouring classes are only about two standard deviations apart.
CLASS_STDS = (0.18, 0.18, 0.18, 0.18, 0.18, 0.18, 0.36)


@dataclass(frozen=True, kw_only=True)
class Lesion:
    """The parameters of one image. Each runs from 0 to 1, and ``seed`` positions the structures."""

    size: float = 0.45
    asymmetry: float = 0.3
    border: float = 0.3  # smooth to notched
    colours: float = 0.25  # one brown, to black blotches, blue-white veil and regression
    network: float = 0.55
    globules: float = 0.25
    hair: float = 0.15
    bubbles: float = 0.15
    vignette: float = 0.6
    skin_tone: float = 0.2  # light to dark
    keratosis: float = 0.0  # milia-like cysts, comedo-like openings and a sharp, waxy plaque
    seed: int = 0

    def __post_init__(self) -> None:
        parameters = asdict(self)
        _require_seed(parameters.pop("seed"))
        for name, value in parameters.items():
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise InputError(f"`{name}` must be a number from 0 to 1, got {value!r}.")
            # A NumPy scalar would change the precision of the arrays that it multiplies.
            object.__setattr__(self, name, float(value))


def sample(label: str, seed: int) -> Lesion:
    """Draw a random lesion of class ``label``. Artefacts and skin tone depend on ``seed`` alone."""
    _require_seed(seed)
    require_choice("label", label, [*CLASS_MEANS, "nevus"])
    if label == "nevus":
        label = "common_nevus" if make_rng(seed, "grade").random() < 0.6 else "atypical_nevus"
    clinical = make_rng(seed, label).normal(CLASS_MEANS[label], CLASS_STDS)
    parameters = dict(zip(CLINICAL_PARAMETERS, clinical, strict=True))
    hair, bubbles, vignette, tone, other_tone = make_rng(seed, "photograph").random(5)
    parameters["hair"] = 1.1 * hair * hair * hair - 0.1
    parameters["bubbles"] = bubbles * bubbles - 0.1
    parameters["vignette"] = 0.25 + 0.6 * vignette
    parameters["skin_tone"] = 0.85 * tone * other_tone
    clipped = {name: round(min(max(value, 0), 1), 2) for name, value in parameters.items()}
    return Lesion(seed=seed, **clipped)


def make_rng(seed: int, structure: str) -> np.random.Generator:
    """Return the generator of one ``structure``, so that changing it moves nothing else."""
    return np.random.default_rng([seed, zlib.crc32(structure.encode())])


def _require_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"`seed` must be a non-negative integer, got {seed!r}.")
