"""Validation of a data set's files, labels and splits, for ``skinnb check``."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from skinnb.data.dataset import Case, Dataset, format_list
from skinnb.data.duplicates import Pair, find_duplicate_pairs
from skinnb.data.failures import Failure, map_cases
from skinnb.data.images import read_image_size, read_mask

_MAX_LISTED_SIZES = 5


@dataclass(frozen=True)
class Findings:
    """``sizes`` counts (height, width). ``unreadable`` holds a message for each bad file."""

    dataset: Dataset
    sizes: Counter[tuple[int, int]]
    unreadable: Sequence[str]
    empty_masks: Sequence[str]
    duplicates: Sequence[Pair]

    @property
    def ok(self) -> bool:
        """Whether every image and mask could be read."""
        return not self.unreadable

    @property
    def images_without_labels(self) -> list[str]:
        return [case.image_id for case in self.dataset if case.label is None]

    @property
    def groups_across_splits(self) -> list[str]:
        """The lesions and patients that have images in more than one split."""
        splits = defaultdict(set)
        for case in self.dataset:
            for group in case.groups if case.split else ():
                splits[group].add(case.split)
        return sorted(group for group, names in splits.items() if len(names) > 1)

    def text(self) -> str:
        """Return the report. Lists of ids are truncated, but not bad files or duplicates."""
        lines = [self.dataset.summary()]
        if self.dataset.splits and any(case.groups for case in self.dataset):
            lines += _format_section("Groups in more than one split", self.groups_across_splits)
        sizes = [f"{w}x{h} ({count})" for (h, w), count in self.sizes.most_common()]
        lines.append(f"Sizes (width x height): {format_list(sizes, _MAX_LISTED_SIZES) or 'none'}")
        lines.append(f"Unreadable files: {len(self.unreadable)}")
        lines += [f"  {message}" for message in self.unreadable]
        lines += _format_section("Images without labels", self.images_without_labels)
        lines += _format_section("Labels without images", self.dataset.labels_without_images)
        if any(case.mask_path for case in self.dataset):
            lines += _format_section("Empty masks", self.empty_masks)
        return "\n".join(lines + self._format_duplicates())

    def _format_duplicates(self) -> list[str]:
        cases = {case.image_id: case for case in self.dataset}
        lines, cross_split_count = [], 0
        for pair in self.duplicates:
            first, second = cases[pair.first], cases[pair.second]
            notes = ["exact" if pair.exact else "near"]
            if _is_known_to_differ(first.split, second.split):
                notes.append("across splits")
                cross_split_count += 1
            if _is_known_to_differ(first.label, second.label):
                notes.append("different classes")
            cases_text = f"{_describe_case(first)} and {_describe_case(second)}"
            lines.append(f"  {cases_text}: {', '.join(notes)}")
        return [f"Duplicate pairs: {len(lines)}, {cross_split_count} across splits", *lines]


def check(dataset: Dataset, *, progress: bool = False) -> Findings:
    """Decode every image and mask of ``dataset``, and search for duplicates."""
    sizes, image_errors = {}, []

    def record_size(case: Case, result: object) -> None:
        if isinstance(result, Failure):
            image_errors.append(result.message)
        else:
            sizes[case.image_id] = read_image_size(case.path)

    duplicates = find_duplicate_pairs(dataset, progress=progress, on_read=record_size)
    masked = [case for case in dataset if case.mask_path and case.image_id in sizes]
    results = map_cases(lambda c: read_mask(c).any(), masked, title="Masks", progress=progress)
    has_lesion_by_id = dict(zip((case.image_id for case in masked), results, strict=True))
    mask_errors = [each.message for each in has_lesion_by_id.values() if isinstance(each, Failure)]
    return Findings(
        dataset,
        sizes=Counter(sizes.values()),
        unreadable=image_errors + mask_errors,
        empty_masks=[
            image_id for image_id, has_lesion in has_lesion_by_id.items() if not has_lesion
        ],
        duplicates=duplicates,
    )


def _is_known_to_differ(first: str | None, second: str | None) -> bool:
    return None not in (first, second) and first != second


def _describe_case(case: Case) -> str:
    details = ", ".join(filter(None, (case.split, case.label)))
    return f"{case.image_id} ({details})" if details else case.image_id


def _format_section(title: str, names: Sequence[str]) -> list[str]:
    return [f"{title}: {len(names)}"] + ([f"  {format_list(names)}"] if names else [])
