"""Who is in a study's data set: its patients' characteristics, and the images that it lost."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from skinnb.data.dataset import Dataset
from skinnb.data.names import normalise_label
from skinnb.errors import InputError
from skinnb.evaluation.diagnostics import MAX_UNBINNED_NUMBERS
from skinnb.evaluation.results import Record

MAX_CATEGORIES = 8
# Each characteristic's title, and the headings that public data sets give it.
_STANDARD_COLUMNS = {
    "Age": ("age", "age_approx", "age_approximate"),
    "Sex": ("sex", "gender"),
    "Site": ("anatom_site_general", "anatom_site_general_challenge", "localization", "site"),
    "Skin type": ("fitzpatrick_skin_type", "fitzpatrick", "skin_type"),
    "Skin tone": ("skin_tone_class", "skin_tone"),
}


class Characteristic(Record):
    """A numeric column's quartiles, or else the image count of its most frequent categories."""

    missing: int
    quartiles: list[float] | None = None
    counts: dict[str, int] | None = None


class Cohort(Record):
    """A data set's number of groups, its classes' origin, its characteristics and exclusions.

    ``exclusions`` counts the images that were removed for each reason. ``label_map`` has the new
    name of each class that was renamed, or None for one that was excluded.
    """

    groups: int
    label_source: str
    label_map: dict[str, str | None]
    exclusions: dict[str, int]
    characteristics: dict[str, Characteristic]


def describe_cohort(
    dataset: Dataset, groups: np.ndarray | None, columns: Sequence[str] = ()
) -> Cohort:
    """Summarise ``dataset``, with its age, sex, site and skin type, and any of ``columns``."""
    standard = {normalise_label(each) for names in _STANDARD_COLUMNS.values() for each in names}
    requested = {name: (name,) for name in columns if normalise_label(name) not in standard}
    characteristics = {}
    for title, headings in (_STANDARD_COLUMNS | requested).items():
        for heading in [heading for heading in headings if dataset.has_column(heading)][:1]:
            with suppress(InputError):  # A faulty column that no analysis uses must not stop one.
                characteristics[title] = _summarise_column(dataset.column(heading), title == "Age")
    return Cohort(
        groups=len(dataset) if groups is None else len(np.unique(groups)),
        label_source=dataset.label_source,
        label_map=dict(dataset.label_map),
        exclusions=dict(dataset.exclusions),
        characteristics=characteristics,
    )


def _summarise_column(cells: np.ndarray, is_continuous: bool) -> Characteristic:
    known = pd.Series(cells[cells != ""], dtype=str)
    missing = len(cells) - len(known)
    numbers = pd.to_numeric(known.str.replace(",", "."), errors="coerce")
    is_continuous = is_continuous or numbers.nunique() > MAX_UNBINNED_NUMBERS
    if is_continuous and len(known) and np.isfinite(numbers).all():
        quartiles = numbers.quantile([0.25, 0.5, 0.75]).tolist()
        return Characteristic(missing=missing, quartiles=quartiles)
    counts = known.value_counts().iloc[:MAX_CATEGORIES].sort_index()
    return Characteristic(missing=missing, counts={str(k): int(n) for k, n in counts.items()})
