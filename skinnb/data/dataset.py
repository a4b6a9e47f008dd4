"""The Dataset that every reader returns: a list of cases whose pixels stay on disk."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from skinnb.data.label_maps import LabelMap, resolve_label_map
from skinnb.data.names import UNDECODABLE, choose_spellings, normalise_cell, normalise_label
from skinnb.data.sampling import sample_groups
from skinnb.errors import InputError

PH2_CLASSES = ("common_nevus", "atypical_nevus", "melanoma")
ISIC_CLASSES = ("melanoma", "nevus", "seborrheic_keratosis")
SPLITS = ("training", "validation", "test")


@dataclass(frozen=True, slots=True)
class Case:
    """One image, with its mask, label, split and groups.

    Attributes
    ----------
    image_id : str
        The file's name without its extension. If another image has the same name, the directories
        come first, as in ``"benign/1"``.
    path : Path
        The image, which :func:`skinnb.read_image` decodes.
    mask_path : Path or None
        The lesion's reference mask, which :func:`skinnb.read_mask` decodes.
    label : str or None
        The name of the image's class.
    split : {"training", "validation", "test"} or None
        The split that the image belongs to.
    groups : tuple of str
        Keys such as ``"patient_id=P1"``. Cross-validation keeps cases that share one in one fold.

    Examples
    --------
    >>> case = Case("a", Path("a.jpg"), label="nevus", groups=("patient_id=P1",))
    >>> case.label, case.mask_path
    ('nevus', None)
    """

    image_id: str
    path: Path
    mask_path: Path | None = None
    label: str | None = None
    split: str | None = None
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """A sequence of cases, sorted by id.

    Attributes
    ----------
    name : str
        The data set's name in messages and reports.
    cases : sequence of Case
        The images. Their pixels stay on disk.
    labels_without_images : tuple of str
        The ids in the label table that match no file.
    label_source : str
        A description of the classes' source.
    excluded_files : mapping of str to sequence of Path
        The unused files in the directory, by reason.
    tables_read : bool
        False if no table was read, so that classes and groups may be missing.
    table_rows : sequence of (str, list of str, list of str)
        An image's id, a table's headings and its cells there, which :meth:`column` looks up.
    table_splits : mapping of str to str
        The split of each id in the tables that has one, including ``labels_without_images``.
    label_map : mapping of str to str or None
        The present name of each class that :meth:`map_labels` changed, or None if it is excluded.
    exclusions : mapping of str to int
        The number of cases that :meth:`subset` has removed for each reason, in order.
    label_columns : tuple of str
        The headings of the columns from which the classes were read.

    Examples
    --------
    >>> labels = {"a": "nevus", "b": "melanoma", "c": "nevus"}
    >>> data = Dataset("moles", [Case(i, Path(f"{i}.jpg"), label=labels[i]) for i in labels])
    >>> data.subset(data.labels == "nevus")
    <Dataset 'moles': 2 images>
    >>> print(data.summary())
    moles: 3 images, 0 with masks
    Classes: melanoma 1, nevus 2
    Groups: no patient or lesion ids
    """

    name: str
    cases: Sequence[Case]
    labels_without_images: tuple[str, ...] = ()
    label_source: str = ""
    excluded_files: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    tables_read: bool = True
    table_rows: Sequence[tuple[str, Sequence[str], Sequence[str]]] = field(
        default=(), compare=False
    )
    table_splits: Mapping[str, str] = field(default_factory=dict, compare=False)
    label_map: Mapping[str, str | None] = field(default_factory=dict, compare=False)
    exclusions: Mapping[str, int] = field(default_factory=dict, compare=False)
    label_columns: tuple[str, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return f"<Dataset {self.name!r}: {_format_image_count(len(self))}>"

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)

    def __getitem__(self, index: int) -> Case:
        return self.cases[index]

    @property
    def labels(self) -> np.ndarray:
        """Each case's class name, with ``""`` where it has none."""
        return np.array([case.label or "" for case in self.cases])

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each case, equal for images of one lesion or patient and for duplicates.

        Pass it to :func:`skinnb.cross_validate`. The first use searches the pixels for duplicates.
        """
        from skinnb.data.duplicates import find_groups

        return find_groups(self)

    @property
    def splits(self) -> list[str]:
        """Those of ``"training"``, ``"validation"`` and ``"test"`` that have cases."""
        present = {case.split for case in self.cases}
        return [name for name in SPLITS if name in present]

    def has_column(self, name: str) -> bool:
        """Return whether any of the data set's tables has the column ``name``."""
        return normalise_label(name) in map(normalise_label, self._list_headings())

    def column(self, name: str) -> np.ndarray:
        """Return each case's text in the column ``name``, such as ``"sex"``, or ``""`` if none."""
        if not self.has_column(name):
            headings = format_list([repr(heading) for heading in self._list_headings()], 40)
            remedy = f"Its columns are {headings}" if headings else "It has no table"
            raise InputError(f"{self.name} has no column {name!r}. {remedy}.")
        values = self.read_values(name)
        spellings = choose_spellings(values.values())
        return np.array([spellings.get(values.get(case.image_id, ""), "") for case in self])

    def read_values(self, name: str) -> dict[str, str]:
        """Map each id in the tables to its value in the column ``name``, if it has one."""
        key = normalise_label(name)
        columns = {
            header_id: [index for index, each in enumerate(header) if normalise_label(each) == key]
            for header_id, header in self._get_headers().items()
        }
        values: dict[str, str] = {}
        for image_id, header, cells in self.table_rows:
            for column in columns[id(header)]:
                if not (value := normalise_cell(cells[column])):
                    continue
                if UNDECODABLE in value:
                    raise InputError(f'Column {name!r} is not UTF-8. Save it as "CSV UTF-8".')
                first_value = values.setdefault(image_id, value)
                if normalise_label(first_value) != normalise_label(value):
                    raise InputError(
                        f"{image_id} has both {first_value!r} and {value!r} in the column "
                        f"{name!r}. Keep one of them."
                    )
        return values

    def _get_headers(self) -> dict[int, Sequence[str]]:
        """Return the distinct headers by ``id``. The rows of one table share one header object."""
        return {id(header): header for _, header, _ in self.table_rows}

    def _list_headings(self) -> list[str]:
        return sorted({heading for header in self._get_headers().values() for heading in header})

    def split(self, name: str) -> "Dataset":
        """Return the cases of the split ``name``."""
        if name not in self.splits:
            available = f"Its splits are {self.splits}" if self.splits else "It is not split"
            raise InputError(f"{self.name} has no {name!r} images. {available}.")
        return self.subset((case.split == name for case in self), f"not in the {name} split")

    def with_masks(self) -> "Dataset":
        """Return the cases that have a reference mask, or raise InputError if none has."""
        if not (masked := self.subset((case.mask_path is not None for case in self), "no mask")):
            raise InputError(f"{self.name} has no masks. Name each like <image id>_mask.png.")
        return masked

    def subset(self, keep: Iterable[bool], reason: str = "not selected") -> "Dataset":
        """Return the cases for which ``keep``, with a bool for each case, is true.

        A study's report counts the others under ``reason``, in its flow of images.
        """
        is_kept = np.array(list(keep))
        if is_kept.shape != (len(self),) or (is_kept.size and is_kept.dtype != bool):
            raise InputError(f"`keep` needs True or False for each of the {len(self)} cases.")
        cases = list(compress(self.cases, is_kept))
        exclusions = Counter(self.exclusions) + Counter({reason: len(self) - len(cases)})
        return replace(self, cases=cases, exclusions=dict(exclusions))

    def map_labels(self, mapping: LabelMap, *, strict: bool = True) -> "Dataset":
        """Rename, merge or exclude classes. A study's report records the changes.

        Parameters
        ----------
        mapping : dict
            The new name of each class, or None to exclude its images. Case and word separators
            in the keys are ignored. A class that is not listed keeps its name.
        strict : bool
            False allows keys that are no class, as in one mapping for several data sets.

        Examples
        --------
        >>> data = Dataset("moles", [Case(i, Path(), label=i) for i in ("bcc", "mel", "nv", "x")])
        >>> data.map_labels({"MEL": "cancer", "bcc": "cancer", "x": None}).labels.tolist()
        ['cancer', 'cancer', 'nv']
        """
        names = resolve_label_map(mapping, self.labels.tolist(), strict=strict)
        is_kept = [names.get(label, label) is not None for label in self.labels.tolist()]
        kept = self.subset(is_kept, "class excluded by the label map")
        cases = [replace(case, label=names.get(case.label or "", case.label)) for case in kept]
        earlier = {old: new and names.get(new, new) for old, new in self.label_map.items()}
        changes = {old: new for old, new in (names | earlier).items() if old != new}
        return replace(kept, cases=cases, label_map=changes)

    def sample(self, size: int | float, *, seed: int = 0) -> "Dataset":
        """Draw a random subset of whole groups, stratified by class and split.

        The groups are the patient and lesion ids. No image is read, so duplicates are found
        later, within the sample. Every class keeps at least one group.

        Parameters
        ----------
        size : int or float
            The number of images, or their proportion in (0, 1). Whole groups may not add up to
            exactly that.
        seed : int

        Examples
        --------
        >>> cases = [Case(f"{i:02}", Path(), label="nv" if i % 4 else "mel") for i in range(40)]
        >>> sorted(Dataset("moles", cases).sample(4).labels.tolist())
        ['mel', 'nv', 'nv', 'nv']
        """
        from skinnb.data.duplicates import merge_groups

        strata = np.array([repr((case.label, case.split)) for case in self])
        is_drawn = sample_groups(strata, merge_groups(self, []), size, seed)
        return self.subset(is_drawn, f"not in the random sample (seed {seed})")

    def summary(self) -> str:
        """Describe the images, classes, splits, groups and unused files in a few lines."""
        masks = [case.mask_path.name for case in self if case.mask_path]
        example = f" such as {masks[0]}" if masks else ""
        lines = [f"{self.name}: {_format_image_count(len(self))}, {len(masks)} with masks{example}"]
        has_labels = any(case.label for case in self)
        if has_labels or self.tables_read:
            lines.append(f"Classes: {_format_counts(case.label for case in self)}")
        if has_labels and self.label_source:
            caveat = "" if self.tables_read else "; tables were not read"
            lines.append(f"  from {self.label_source}{caveat}")
        if has_labels and (unlabelled_count := sum(not case.label for case in self)):
            lines.append(f"  no class for {_format_image_count(unlabelled_count)}")
        for name in self.splits:
            labels = [case.label for case in self if case.split == name]
            counts = f": {_format_counts(labels)}" if has_labels and len(labels) < len(self) else ""
            lines.append(f"Split {name}, {_format_image_count(len(labels))}{counts}")
        if groups := {group for case in self for group in case.groups}:
            kinds = _format_counts(group.partition("=")[0] for group in groups)
            grouped_count = sum(bool(case.groups) for case in self)
            lines.append(f"Groups: {kinds}, for {_format_image_count(grouped_count)}")
        elif self.tables_read:
            lines.append("Groups: no patient or lesion ids")
        for reason, paths in self.excluded_files.items():
            lines.append(f"Set aside, {reason}: {format_list([path.name for path in paths], 3)}")
        return "\n".join(lines)


def format_list(items: Sequence[str], limit: int = 20) -> str:
    """Join the first ``limit`` items with commas, and count the remainder."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def _format_counts(names: Iterable[str | None]) -> str:
    counts = sorted(Counter(filter(None, names)).items())
    return format_list([f"{name} {count}" for name, count in counts]) or "none"


def _format_image_count(count: int) -> str:
    return f"{count} image{'' if count == 1 else 's'}"
