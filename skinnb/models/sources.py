"""The public data sets under one set of classes, and which of their images a model may train on."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from skinnb.data.dataset import ISIC_CLASSES, Case, Dataset
from skinnb.data.folders import open_dataset, open_isic2017, open_ph2
from skinnb.errors import InputError

CLASSES = (*ISIC_CLASSES, "other_cancer", "other_benign")
CANCERS = ("melanoma", "other_cancer")
# Each source's own diagnoses, in the order of CLASSES.
DIAGNOSES = {
    "isic2017": ISIC_CLASSES,
    "ham10000": ("mel", "nv", "bkl", "bcc akiec", "df vasc"),
    "milk10k": ("MEL", "NV", "BKL", "BCC SCCKA AKIEC MAL_OTH", "DF VASC INF BEN_OTH"),
    "acral": ("melanoma", "nevus"),
    "ph2": ("melanoma", "common_nevus atypical_nevus"),
}
# The headings that the sources use for patient metadata.
_COLUMNS = {
    "age": ("age_approximate", "age_approx", "age"),
    "sex": ("sex",),
    "site": ("localization", "site"),
    "skin_tone": ("skin_tone_class",),
}
# Many training images with these numbers recur in the test set, recoloured and recropped.
# The duplicate search may miss some, so the whole range is excluded.
REISSUED_IDS = frozenset(f"ISIC_{number:07}" for number in range(140, 240))
_COLLECTION_STARTS = (1200, 9868, 12000)
NEWEST_COLLECTION = f"isic2017-{len(_COLLECTION_STARTS)}"
_READERS: dict[str, Callable[[Path], Dataset]] = {"isic2017": open_isic2017, "ph2": open_ph2}


def open_sources(directories: Mapping[str, Path | None]) -> Dataset:
    """Open the sources in ``directories`` as one data set, with one test split for them all.

    Its columns are ``source``, ``collection``, ``age``, ``sex``, ``site`` and ``skin_tone``.
    """
    cases, rows, headings = [], [], ["source", "collection", *_COLUMNS]
    excluded_files: dict[str, list[Path]] = {}
    given = {source: directory for source, directory in directories.items() if directory}
    for source, directory in given.items():
        dataset = _READERS.get(source, open_dataset)(directory)
        class_by_diagnosis = {
            diagnosis: name
            for name, diagnoses in zip(CLASSES, DIAGNOSES[source], strict=False)
            for diagnosis in diagnoses.split()
        }
        _validate_source(source, directory, dataset, class_by_diagnosis)
        for reason, files in dataset.excluded_files.items():
            excluded_files.setdefault(reason, []).extend(files)
        lesion_ids = dataset.read_values("lesion_id")
        for file in _list_close_ups(dataset):
            rows.append((file.stem, ["split"], [_hash_to_split(lesion_ids.get(file.stem, ""))]))
        columns = [_read_column(dataset, names) for names in _COLUMNS.values()]
        for case, cells in zip(dataset, np.transpose(columns).tolist(), strict=True):
            if case.label:
                image_id = case.image_id if source == "isic2017" else f"{source}/{case.image_id}"
                label, split = class_by_diagnosis[case.label], _assign_split(source, case)
                cases.append(replace(case, image_id=image_id, label=label, split=split))
                rows.append((image_id, headings, [source, _get_collection(source, case), *cells]))
    return Dataset(" and ".join(given), cases, excluded_files=excluded_files, table_rows=rows)


def select_development_set(sources: Dataset, groups: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """Return the images that share none of ``groups`` with a test image, and their groups."""
    is_excluded = [case.split == "test" or case.image_id in REISSUED_IDS for case in sources]
    is_kept = ~np.isin(groups, groups[is_excluded])
    return sources.subset(is_kept), groups[is_kept]


def select_close_ups(sources: Dataset, split: str) -> list[Case]:
    """Return the clinical photographs of the lesions in the ``"training"`` or ``"test"`` split."""
    splits = sources.read_values("split")
    return [
        Case(file.stem, file) for file in _list_close_ups(sources) if splits[file.stem] == split
    ]


def _list_close_ups(dataset: Dataset) -> list[Path]:
    excluded = dataset.excluded_files.items()
    return sorted(file for reason, files in excluded if "close-ups" in reason for file in files)


def _assign_split(source: str, case: Case) -> str | None:
    if source == "isic2017":
        return case.split
    if source == "ph2":
        return "test"
    return _hash_to_split(_get_group_id(case))


def _hash_to_split(group_id: str) -> str:
    """Return the split of a lesion or patient. A hash selects the same fifth in every copy."""
    digest = hashlib.sha256(group_id.encode()).hexdigest()
    return "test" if int(digest, 16) % 5 == 0 else "training"


def _get_group_id(case: Case) -> str:
    """Return the id of the lesion of ``case``, or else that of its patient."""
    ids = dict(group.split("=", 1) for group in case.groups)
    return ids.get("lesion_id") or ids.get("patient_id", "")


def _get_collection(source: str, case: Case) -> str:
    """Return the collection of ``case``, which in ISIC-2017 follows from its id's number.

    Those collections differ in camera and in patients. One has only children's nevi, and only the
    newest has keratoses and the test images.
    """
    if source != "isic2017":
        return source
    number = int("0" + "".join(filter(str.isdecimal, case.image_id)))
    return f"{source}-{np.searchsorted(_COLLECTION_STARTS, number, side='right')}"


def _read_column(dataset: Dataset, headings: tuple[str, ...]) -> np.ndarray:
    """Return the first of ``headings`` that ``dataset`` has, or else an empty column."""
    heading = next(filter(dataset.has_column, headings), None)
    return dataset.column(heading) if heading else np.full(len(dataset), "")


def _validate_source(
    source: str, directory: Path, dataset: Dataset, diagnoses: Mapping[str, str]
) -> None:
    labels = set(dataset.labels.tolist()) - {""}
    if not labels or labels - diagnoses.keys():
        raise InputError(
            f"{directory} is not {source}, whose classes are {', '.join(diagnoses)}. It has "
            f"{', '.join(sorted(labels)) or 'none'}. Keep the publisher's tables with the images."
        )
    if source == "isic2017" and not {"training", "test"} <= set(dataset.splits):
        raise InputError(
            f"{directory} needs ISIC-2017's training images, and its test images so that their "
            "duplicates can be excluded. `skinnb fetch isic2017` downloads them."
        )
    labelled = (case for case in dataset if case.label)
    if source not in ("isic2017", "ph2") and not all(map(_get_group_id, labelled)):
        raise InputError(
            f"{directory} needs the publisher's table with each image's lesion_id or patient_id."
        )
