"""A study's training and test images, with no patient or lesion on both sides."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skinnb.data.columns import FALSE_VALUES, TRUE_VALUES
from skinnb.data.dataset import Case, Dataset, format_list
from skinnb.data.duplicates import find_groups, merge_groups
from skinnb.data.failures import Failure
from skinnb.data.names import make_class_matcher, normalise_name
from skinnb.errors import InputError, format_option

MAX_CLASSES = 100

# The ids of the ISIC Archive, HAM10000, BCN20000, MSK and PH2 mean the same in every data set.
_PUBLISHER_GROUP = re.compile(r".*=((ip|il|ham|bcn|msk\d)_\d{7}|imd\d{3})")


@dataclass(frozen=True)
class Partition:
    """Training and test images. ``test`` may be empty.

    ``groups`` has a number for each of ``cases``. ``excluded_test_classes`` counts the test images
    that were dropped because no training image has their class.
    """

    training: Dataset
    test: Dataset
    groups: np.ndarray
    notes: Sequence[str]
    failures: Sequence[Failure]
    excluded_test_classes: dict[str, int] = field(default_factory=dict)

    @property
    def cases(self) -> list[Case]:
        return [*self.training, *self.test]

    def subset(
        self, keep: np.ndarray, failures: Sequence[Failure] = (), reason: str = "not usable"
    ) -> "Partition":
        """Return the cases for which ``keep`` is true, with ``failures`` appended."""
        keep_training, keep_test = np.split(keep, [len(self.training)])
        return replace(
            self,
            training=self.training.subset(keep_training, reason),
            test=self.test.subset(keep_test, reason),
            groups=self.groups[keep],
            failures=[*self.failures, *failures],
        )


def select_labelled(dataset: Dataset) -> tuple[Dataset, list[Failure]]:
    """Return the labelled cases, which need 2 to 100 classes, and a Failure for each other one."""
    labelled, failures = _drop_unlabelled(dataset)
    class_count = len({case.label for case in labelled})
    if not 2 <= class_count <= MAX_CLASSES:
        raise InputError(
            f"A study needs 2 to {MAX_CLASSES} classes, got {class_count}. Sort the images into a "
            f"directory for each class, or pass a table as {format_option('labels')} and its "
            f"column as {format_option('label_column')}."
        )
    return labelled, failures


def drop_zero_weights(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """Return ``dataset`` without the rows whose ``score_weight`` is 0, and a note on any."""
    weights = dataset.read_values("score_weight")
    dropped_ids = {image_id for image_id, weight in weights.items() if _is_zero_weight(weight)}
    kept = dataset.subset((c.image_id not in dropped_ids for c in dataset), "score_weight is 0")
    absent_ids = tuple(each for each in dataset.labels_without_images if each not in dropped_ids)
    count = len(dataset) - len(kept)
    notes = [f"Images excluded because their score_weight is 0: {count}."] if count else []
    return replace(kept, labels_without_images=absent_ids), notes


def make_partition(
    dataset: Dataset,
    held_out: str | None,
    other: Dataset | None = None,
    *,
    shared_ids: bool | None = None,
    progress: bool = False,
) -> Partition:
    """Withhold the split ``held_out`` from training, and test on ``other`` or else on that split.

    ``shared_ids`` states whether a patient or lesion id means the same in ``dataset`` and
    ``other``. If they have one in common and nothing else settles it, None raises InputError.
    """
    dataset, notes = drop_zero_weights(dataset)
    labelled, failures = select_labelled(dataset)
    is_held_out = np.array([held_out is not None and case.split == held_out for case in labelled])
    is_held_out &= not is_held_out.all()
    training = labelled.subset(~is_held_out, f"in the {held_out} split")
    test = labelled.subset(is_held_out, f"not in the {held_out} split")
    if test:
        notes.append(f"Nothing is learned from the {len(test)} images of the {held_out} split.")
    if other is not None:
        other, weight_notes = drop_zero_weights(other)
        test, test_failures = _drop_unlabelled(other)
        notes += weight_notes
        failures += test_failures

    excluded_classes: dict[str, int] = {}
    if other is not None or test:
        test, excluded_classes = _match_test_classes(training, test)
    if excluded_classes:
        counts = format_list([f"{name} {count}" for name, count in excluded_classes.items()])
        notes.append(f"Test images left out, since training has no such class: {counts}.")

    groups = _find_joint_groups(training, test, other is None or shared_ids, progress)
    is_leaking = np.isin(groups, groups[len(training) :])
    is_leaking[len(training) :] = False
    leaking_ids = [case.image_id for case in training.subset(is_leaking[: len(training)])]
    if len(leaking_ids) == len(training):
        raise InputError("Every training image copies a test image, or shares its patient.")
    if leaking_ids:
        notes.append(
            "Training images left out, since they copy a test image or share its lesion or "
            f"patient: {len(leaking_ids)} ({format_list(leaking_ids, 3)})."
        )
    elif test:
        notes.append("No training image copies a test image, or shares its lesion or patient.")
    if absent := dataset.labels_without_images:
        notes.append(f"Rows of the table that have no image: {len(absent)}, such as {absent[0]}.")
    partition = Partition(training, test, groups, notes, failures, excluded_classes)
    return partition.subset(~is_leaking, reason="same lesion or patient as a test image")


def _is_zero_weight(weight: str) -> bool:
    """Return whether ``weight``, a number or a Boolean, is 0. A missing weight is not."""
    if weight.lower() in TRUE_VALUES | FALSE_VALUES:
        return bool(weight) and weight.lower() in FALSE_VALUES
    try:
        return float(weight.replace(",", ".")) == 0
    except ValueError:
        raise InputError(
            f"The column 'score_weight' must hold numbers or Booleans, got {weight!r}."
        ) from None


def _drop_unlabelled(dataset: Dataset) -> tuple[Dataset, list[Failure]]:
    unlabelled = [case for case in dataset if not case.label]
    failures = [Failure(case.image_id, f"{case.path} has no label.") for case in unlabelled]
    return dataset.subset((bool(case.label) for case in dataset), "no label"), failures


def _match_test_classes(training: Dataset, test: Dataset) -> tuple[Dataset, dict[str, int]]:
    """Return the test cases of the training classes, respelled, and the other classes' counts."""
    classes = sorted(set(training.labels.tolist()))
    test_labels = test.labels.tolist()
    match_class = make_class_matcher(classes)
    matches = {label: match_class(label) for label in sorted(set(test_labels))}
    if len(set(matches.values()) - {None}) < 2:
        raise InputError(
            f"{format_option('test')} needs two of the training classes ({format_list(classes)}), "
            f"got {format_list(list(matches)) or 'none'}. Rename them with "
            f"{format_option('label_map')}."
        )
    test = test.subset((bool(matches[label]) for label in test_labels), "class not in training")
    cases = [replace(case, label=matches[case.label or ""]) for case in test]
    excluded_counts = Counter(sorted(label for label in test_labels if not matches[label]))
    return replace(test, cases=cases), dict(excluded_counts)


def _find_joint_groups(
    training: Dataset, test: Dataset, shared_ids: bool | None, progress: bool
) -> np.ndarray:
    """Return a group number for each training case, then for each test case."""

    def find_groups_except(unshared_keys: set[str]) -> np.ndarray:
        """Group the cases, without letting ``unshared_keys`` link the two data sets."""
        cases = list(training)
        for case in test:
            keys = (f"test:{k}" if normalise_name(k) in unshared_keys else k for k in case.groups)
            cases.append(replace(case, image_id=f"test:{case.image_id}", groups=tuple(keys)))
        return find_groups(replace(training, cases=cases), progress=progress)

    training_indices, test_indices = _index_group_keys(training), _index_group_keys(test)
    common_keys = training_indices.keys() & test_indices.keys()
    uncertain_keys = {key for key in common_keys if not _PUBLISHER_GROUP.fullmatch(key)}
    if shared_ids or not uncertain_keys:
        return find_groups_except(set())
    groups = find_groups_except(uncertain_keys)
    if shared_ids is not None:
        return groups

    # Duplicate images under the same id show that both data sets use one numbering.
    test_groups = groups[len(training) :]
    if not any(groups[training_indices[k]] == test_groups[test_indices[k]] for k in uncertain_keys):
        raise InputError(
            f"The training and test images have {len(uncertain_keys)} patient or lesion ids in "
            f"common ({format_list(sorted(uncertain_keys), 3)}). Set {format_option('shared_ids')} "
            "to true if they mean the same patients, whose training images are then excluded, or "
            "to false if each clinic has its own numbering."
        )
    pairs = zip([*training, *test], groups, strict=True)
    cases = [replace(case, groups=(*case.groups, f"component:{group}")) for case, group in pairs]
    return merge_groups(replace(training, cases=cases), [])


def _index_group_keys(dataset: Dataset) -> dict[str, int]:
    """Map each normalised group key to the index of a case that has it."""
    return {normalise_name(key): index for index, case in enumerate(dataset) for key in case.groups}
