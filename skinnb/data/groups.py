"""How the rows of a feature table keep their groups, and are matched with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skinnb.data.dataset import Dataset
from skinnb.errors import InputError

INDEPENDENT = "independent"


@dataclass(frozen=True)
class ImageInfo:
    """Each image id's group, and the ids that lack a label in a data set that has labels."""

    groups: dict[str, int]
    unlabelled_ids: frozenset[str]


class FeatureFrame(pd.DataFrame):
    """A DataFrame indexed by image id, whose ``image_info`` field holds each id's group.

    pandas passes the field on when rows or columns are selected, or are added or joined to it. An
    operation that loses the field or the ids makes :func:`resolve_groups` raise an error.
    """

    _metadata = ["image_info"]
    image_info: ImageInfo | None = None

    @classmethod
    def from_rows(
        cls, rows: np.ndarray, columns: Sequence[str], dataset: Dataset, groups: np.ndarray
    ) -> Self:
        """Build the table of ``dataset``, with a row and a group for each of its cases."""
        ids = [case.image_id for case in dataset]
        index = pd.Index(ids, name="image_id")
        frame = cls(rows.reshape(len(ids), len(columns)), index, list(columns), copy=False)
        unlabelled_ids = frozenset(case.image_id for case in dataset if not case.label)
        frame.image_info = ImageInfo(
            dict(zip(ids, groups.tolist(), strict=True)),
            unlabelled_ids if len(unlabelled_ids) < len(ids) else frozenset(),
        )
        return frame

    @property
    def _constructor(self) -> type["FeatureFrame"]:
        return FeatureFrame

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Self:
        """Keep the field through arithmetic, ``concat`` and ``merge``, if the inputs agree."""
        own_info = self.image_info
        super().__finalize__(other, method, **options)
        self.image_info = self.image_info or own_info
        if method in ("concat", "merge"):
            inputs = other.objs if method == "concat" else (other.left, other.right)
            known = [each.image_info for each in inputs if isinstance(each, FeatureFrame)]
            known = [info for info in known if info is not None]
            self.image_info = known[0] if known and known.count(known[0]) == len(known) else None
        return self


def resolve_groups(features: Any, groups: Any = None) -> np.ndarray | None:
    """Return each row's group, or None if ``groups`` states that the rows are independent.

    ``groups`` is a value for each row, ``"independent"``, or None to use the table's own.
    """
    if isinstance(groups, str):
        if groups != INDEPENDENT:
            raise InputError(f"`groups` must be an array or {INDEPENDENT!r}, got {groups!r}.")
        return None
    if groups is not None:
        return align_values("groups", groups, features)
    info = features.image_info if isinstance(features, FeatureFrame) else None
    if info is None or not features.index.isin(info.groups).all():
        raise InputError(
            "`groups` is unknown: these features do not say which rows show the same patient or "
            "lesion, and such rows in different folds would inflate every metric.\n"
            "- Pass a group for each row, such as groups=dataset.groups.\n"
            f'- Or, if every row is of a different patient, pass groups="{INDEPENDENT}".'
        )
    return pd.factorize(features.index.map(info.groups))[0]


def require_labelled(features: Any) -> None:
    """Refuse unlabelled rows, which ``dataset.labels == "melanoma"`` would count as negatives."""
    if isinstance(features, FeatureFrame) and features.image_info:
        unlabelled = features.index[features.index.isin(features.image_info.unlabelled_ids)]
        if len(unlabelled):
            raise InputError(
                f"{len(unlabelled)} images have no label, such as {unlabelled[0]}. Exclude them "
                'with dataset.subset(dataset.labels != "") before you extract the features, or '
                "pass `labels` as a Series that is indexed by id."
            )


def align_values(name: str, values: Any, features: Any) -> np.ndarray:
    """Return one of ``values`` for each row of ``features``. Errors cite the parameter ``name``.

    A Series is matched to a DataFrame by index, and anything else by position.
    """
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    is_matched_by_index = isinstance(values, pd.Series) and isinstance(features, pd.DataFrame)
    if is_matched_by_index and not values.index.equals(features.index):
        if not values.index.is_unique or not features.index.isin(values.index).all():
            raise InputError(
                f"`{name}` is a Series, so it is matched to the features by index, and needs each "
                f"of their ids once, such as {features.index[0]!r}. If it is already in their "
                f"order, pass {name}.to_numpy()."
            )
        values = values.reindex(features.index)
    column = np.asarray(values)
    if column.shape != (len(features),):
        raise InputError(
            f"`{name}` has the shape {column.shape}, but `features` has {len(features)} rows."
        )
    entries = pd.Series(np.asarray(values, object))
    if len(missing_rows := np.flatnonzero(entries.isna() | entries.isin([""]))):
        raise InputError(
            f"`{name}` has no value for row {missing_rows[0]}. Fill it in, or exclude the row."
        )
    return column
