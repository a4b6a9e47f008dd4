"""Open a directory of images, with its masks and label tables, as a Dataset."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from skinnb._runtime.paths import expand_path, get_data_directory
from skinnb.data.dataset import ISIC_CLASSES, PH2_CLASSES, Case, Dataset
from skinnb.data.labels import (
    PUBLISHER_TABLE,
    attach_labels,
    exclude_clinical_images,
    find_tables,
    label_by_directories,
)
from skinnb.data.layout import File, collect_images, get_image_id, list_files
from skinnb.data.names import make_class_matcher, normalise_heading, parse_split
from skinnb.data.repeats import group_repeated_lesions
from skinnb.data.tables import ColumnOptions
from skinnb.errors import InputError

PH2_URL = "https://www.fc.up.pt/addi/ph2%20database.html"

_PH2_EXPECTED = (
    "Expected the unpacked PH2Dataset directory, with images such as IMD002.bmp and "
    f"PH2_dataset.txt or PH2_dataset.xlsx. Request it at {PH2_URL}."
)
_ISIC_EXPECTED = (
    "Expected unpacked directories such as ISIC-2017_Training_Data beside tables such as "
    "ISIC-2017_Training_Part3_GroundTruth.csv, or train/valid/test directories with one for each "
    "class. Download it with `skinnb fetch isic2017`, or a small part with `--sample`."
)
_PH2_FILE = re.compile(r"imd\d{3}.*|ph2[ _-]?dataset.*", re.IGNORECASE)
_ISIC_2017 = re.compile(r"isic[ _-]?2017", re.IGNORECASE)


def open_images(path: Path | str) -> Dataset:
    """Open images and their masks, without reading any table.

    Parameters
    ----------
    path : str or Path
        One image, or a directory, which is searched to any depth.

    Returns
    -------
    Dataset
        The images in order of id. They have classes only if the directories are unambiguous.

    Examples
    --------
    >>> import tempfile
    >>> directory = Path(tempfile.mkdtemp())
    >>> for name in ("a.jpg", "a_mask.png", "b.jpg"):
    ...     (directory / name).touch()
    >>> [(case.image_id, case.mask_path is not None) for case in open_images(directory)]
    [('a', True), ('b', False)]
    """
    dataset, files = _open_path(expand_path(path))
    with suppress(InputError):  # open_dataset reports ambiguous classes.
        dataset = label_by_directories(dataset, files)
    return replace(dataset, tables_read=False)


def open_dataset(
    path: Path | str,
    *,
    labels: Path | str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    require_labels: bool = True,
) -> Dataset:
    """Open images with their masks, classes, splits and groups.

    Parameters
    ----------
    path : str or Path
        One image, or a directory, which is searched to any depth.
    labels : str or Path, optional
        A CSV file or workbook with a row for each image. Without it, the classes come from a
        publisher's table or one named ``labels``, else from the directories' names, else from a
        table named ``metadata``.
    id_column : str, optional
        The heading of the column that names the images, if that is ambiguous.
    label_column : str, optional
        The heading of the column of classes, or the headings of yes-or-no columns with commas
        between them. ``"folder 2"`` means the second level of directories.
    group_column : str, optional
        A column or level of directories. Images that share a value in it stay in one fold, as do
        those of one patient or lesion.
    split_column : str, optional
        The column of training, validation and test splits. By default it is recognised by its
        values. ``"none"`` reads no splits from the tables.
    require_labels : bool
        False returns every image with its groups, and with no class if the classes are ambiguous.

    Returns
    -------
    Dataset
        The images in order of id. Its ``summary()`` describes how the files were read.

    Raises
    ------
    InputError
        If the directory or a table could be read in more than one way.

    Examples
    --------
    >>> import tempfile
    >>> directory = Path(tempfile.mkdtemp(), "moles")
    >>> for name in ("benign", "malignant"):
    ...     (directory / name).mkdir(parents=True)
    ...     (directory / name / "1.jpg").touch()
    >>> [(case.image_id, case.label) for case in open_dataset(directory)]
    [('benign/1', 'benign'), ('malignant/1', 'malignant')]
    """
    dataset, files = _open_path(expand_path(path))
    table = expand_path(labels) if labels else None
    options = ColumnOptions(
        id_column=id_column,
        label_column=label_column,
        group_column=group_column,
        split_column=split_column,
    )
    if require_labels:
        return exclude_clinical_images(attach_labels(dataset, files, table, options))
    with suppress(InputError):
        return attach_labels(dataset, files, table, options)
    return attach_labels(dataset, files, table, options, groups_only=True)


def open_ph2(path: Path | str) -> Dataset:
    """Open PH2, whose classes are ``common_nevus``, ``atypical_nevus`` and ``melanoma``.

    Parameters
    ----------
    path : str or Path
        The unpacked ``PH2Dataset`` directory, or a directory that holds it.

    Returns
    -------
    Dataset
        The images with their masks. Photographs of one lesion share a group.

    Examples
    --------
    The real data set must be requested from its publisher, so this is an imitation.

    >>> import tempfile
    >>> directory = Path(tempfile.mkdtemp())
    >>> (directory / "IMD004.bmp").touch()
    >>> _ = (directory / "PH2_dataset.txt").write_text("Name|Diagnosis\\nIMD004|Atypical Nevus")
    >>> [(case.label, case.groups) for case in open_ph2(directory)]
    [('atypical_nevus', ('lesion_id=IMD002',))]
    """
    return _open_published("PH2", expand_path(path), _list_ph2_files, PH2_CLASSES, _PH2_EXPECTED)


def open_isic2017(path: Path | str) -> Dataset:
    """Open ISIC-2017, whose classes are ``melanoma``, ``nevus`` and ``seborrheic_keratosis``.

    Parameters
    ----------
    path : str or Path
        The directory of unpacked archives, a copy sorted into split and class directories, or a
        directory that holds either.

    Returns
    -------
    Dataset
        The images with their masks, in the challenge's training, validation and test splits.

    Examples
    --------
    ``skinnb fetch isic2017`` downloads the real data set. This is an imitation.

    >>> import tempfile
    >>> directory = Path(tempfile.mkdtemp(), "isic2017")
    >>> for name in ("train/melanoma/ISIC_0000001.jpg", "valid/nevus/ISIC_0000002.jpg"):
    ...     (directory / name).parent.mkdir(parents=True)
    ...     (directory / name).touch()
    >>> [(case.label, case.split) for case in open_isic2017(directory)]
    [('melanoma', 'training'), ('nevus', 'validation')]
    """
    return _open_published(
        "ISIC-2017", expand_path(path), _list_isic2017_files, ISIC_CLASSES, _ISIC_EXPECTED
    )


def find_ph2() -> Dataset | None:
    """Open PH2 in the data directory, or return None if none of its files is there."""
    directory = get_data_directory()
    return open_ph2(directory) if _list_ph2_files(directory) else None


def find_isic2017() -> Dataset | None:
    """Open ISIC-2017 in the data directory, or return None if none of its files is there."""
    directory = get_data_directory()
    return open_isic2017(directory) if _list_isic2017_files(directory) else None


def _open_path(path: Path) -> tuple[Dataset, list[File]]:
    """Return the unlabelled images at ``path``, and all the files under it."""
    if path.is_file():
        return Dataset(path.name, [_open_single_image(path)]), []
    if not path.is_dir():
        raise InputError(
            f"{path.absolute()} does not exist. Pass a directory of images, or one image."
        )
    files = list_files(path)
    if not (dataset := _build_dataset(path.resolve().name, files)):
        raise InputError(
            f"{path.absolute()} holds no images other than masks. Pass a directory of JPEG, PNG, "
            "BMP or TIFF files, and unpack any archive first."
        )
    return dataset, files


def _build_dataset(name: str, files: list[File]) -> Dataset:
    dataset = collect_images(name, files)
    names = chain([name], (part for file in files for part in (*file.directories, file.path.name)))
    return replace(dataset, cases=group_repeated_lesions(dataset.cases, names))


def _open_single_image(path: Path) -> Case:
    """Return the case at ``path``, with its mask if exactly one of its siblings is that."""
    siblings = [each for each in path.parent.iterdir() if each.stem.startswith(path.stem)]
    files = [File(each, ()) for each in siblings if each == path or each.stem != path.stem]
    with suppress(StopIteration, InputError):
        return next(case for case in _build_dataset(path.parent.name, files) if case.path == path)
    return Case(get_image_id(path), path)


def _list_ph2_files(path: Path) -> list[File]:
    files = list_files(path) if path.is_dir() else []
    files = [file for file in files if _PH2_FILE.fullmatch(file.path.name)]
    if files and not find_tables(files, PUBLISHER_TABLE):  # They are beside "PH2 Dataset images".
        files += [File(table, ()) for table in sorted(path.resolve().parent.glob("PH2_dataset.*"))]
    return files


def _list_isic2017_files(path: Path) -> list[File]:
    """Select by directory, since other years and HAM10000 have file names of the same form."""
    files = list_files(path) if path.is_dir() else []
    files = [file for file in files if file.path.name.lower().startswith("isic")]
    if _ISIC_2017.search(path.resolve().name):
        return files
    named = [
        file for file in files if _ISIC_2017.search("/".join((*file.directories, file.path.name)))
    ]
    if collect_images("", named):
        return named
    # A renamed copy is recognised by its tables, or by its class directories.
    roots = [file.directories for file in named] or [
        file.directories[:-2] for file in files if _is_in_keratosis_directory(file)
    ]
    root = tuple(os.path.commonprefix(roots))
    return [file for file in files if roots and file.directories[: len(root)] == root]


def _is_in_keratosis_directory(file: File) -> bool:
    *_, split, name = "", "", *file.directories
    return normalise_heading(name) == "seborrheickeratosis" and parse_split(split) is not None


def _open_published(
    name: str,
    path: Path,
    list_own_files: Callable[[Path], list[File]],
    classes: Sequence[str],
    remedy: str,
) -> Dataset:
    """Open the data set ``name``, in which each image must occur once, with one of ``classes``."""
    files = list_own_files(path)
    if not (dataset := _build_dataset(name, files)):
        problem = f"holds no {name} images" if path.exists() else "does not exist"
        raise InputError(f"{path.absolute()} {problem}. {remedy}")
    if repeated := [case.path for case in dataset if "/" in case.image_id]:
        raise InputError(
            f"{path.absolute()} holds {repeated[0].name} more than once, as in "
            f"{repeated[0].parent}. Pass a directory with one copy of {name}."
        )
    try:
        dataset = attach_labels(dataset, files, None, ColumnOptions())
    except InputError as error:
        raise InputError(f"{error}\n{remedy}") from error
    match_class = make_class_matcher(classes)
    cases = [replace(case, label=match_class(case.label or "")) for case in dataset]
    if unlabelled := [case for case in cases if case.label is None]:
        raise InputError(
            f"{len(unlabelled)} of the {len(cases)} images under {path} have no {name} class, "
            f"such as {unlabelled[0].path}. {remedy}"
        )
    return replace(dataset, cases=cases)
