"""A model's prediction for one image."""

import math
from dataclasses import dataclass

FLAGS = ("unfamiliar", "novelty", "in_training", "decision", "reason")
CLINICAL_PHOTOGRAPH, OUT_OF_DISTRIBUTION = "clinical photograph", "out of distribution"
NOTICE = (
    "These numbers are for teaching and research. They are not a diagnosis, and a low one rules "
    "nothing out. Anyone worried about a spot should see a doctor."
)
SENSITIVITY = 0.95


@dataclass(frozen=True)
class ImageScore:
    """Each class's probability, by name, and how the image relates to the training set.

    An ``unfamiliar`` image is not scored, and its probabilities are NaN. The ``reason`` is then
    ``"clinical photograph"``, or ``"out of distribution"`` for a ``novelty`` above 1. If it is
    ``in_training``, the model was fitted to its label, so they are no test. ``decision`` is whether
    it reaches the model's decision threshold, or None if it is not scored or the model has none.
    """

    probabilities: dict[str, float]
    unfamiliar: bool
    novelty: float
    in_training: bool = False
    decision: bool | None = None
    reason: str = ""

    def row(self) -> list[float | str]:
        """Return the probabilities, and then the values of ``FLAGS``. NaN is a missing value."""
        decision = math.nan if self.decision is None else int(self.decision)
        flags = [int(self.unfamiliar), self.novelty, int(self.in_training), decision]
        return [*self.probabilities.values(), *flags, self.reason]
