"""Interpretation of file and directory names: images, masks, ids, splits and classes."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from skinnb._runtime.paths import OUTPUT_MARKER
from skinnb.data.dataset import Case, Dataset, format_list
from skinnb.data.names import SPLIT_PATTERN, is_diagnosis, normalise_name, parse_split
from skinnb.errors import InputError, format_option

# The last four cannot be decoded. They count as images so that they are reported, not skipped.
IMAGE_SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif"]
    + [".jp2", ".ppm", ".pgm", ".heic", ".heif", ".dcm", ".dng"]
)

_GENERIC_DIRECTORY = re.compile(
    r"(ham10000_|jpeg)?(images?|imgs?|photos?|pictures?|jpe?g|png|data)([ _-]?(part)?[ _-]?\d+)?"
    r"|(part|batch)[ _-]?\d+|unlabell?ed|ph2.*|imd\d+(_dermoscopic_image)?"
)
_MASK_DIRECTORY = re.compile(
    rf"((lesion|binary|ph2|isic[ _-]?\d*|{SPLIT_PATTERN})[ _-])?"
    rf"(masks?|seg(mentations?)?|ground[ _-]?truths?|gt|labels|annotations)([ _-]{SPLIT_PATTERN})?"
    r"|segmentationclass(png)?"
)
_MASK_NAME = re.compile(r"(.+)[ _.-](segmentation|mask|lesion|seg|gt)")
_CERTAIN_MASK_NAME = re.compile(r".+[ _.-](segmentation|mask)|imd\d+_lesion")
_OTHER_ANNOTATION = re.compile(
    r".+_superpixels|isic_\d+_(attribute_.+|globules|streaks)|imd\d+_r\d+_label\d+"
)
_OTHER_ANNOTATION_DIRECTORY = re.compile(r"segmentation(object.*|classvisualization)")
_SKIPPED_DIRECTORY = re.compile(r"\..*|__macosx|@eadir|\$recycle\.bin|imd\d+_roi")


class File(NamedTuple):
    """A file's path, and the directories between the listed directory and the file."""

    path: Path
    directories: tuple[str, ...]


def list_files(root: Path) -> list[File]:
    """Return the files under ``root``, except hidden files, system files and skinnb's outputs."""
    files: list[File] = []
    visited = {root.resolve()}
    for current, children, names in os.walk(root, followlinks=True, onerror=_raise_listing_error):
        directory = Path(current)
        candidates = sorted(children)
        children.clear()
        if OUTPUT_MARKER in names and directory != root:
            continue
        for child in candidates:
            target = (directory / child).resolve()  # Symbolic links can form a cycle.
            if target not in visited and not _SKIPPED_DIRECTORY.fullmatch(child.lower()):
                visited.add(target)
                children.append(child)
        parts = directory.relative_to(root).parts
        visible_names = sorted(name for name in names if not name.startswith((".", "~$")))
        files += [File(directory / name, parts) for name in visible_names]
    return files


def collect_images(name: str, files: Iterable[File]) -> Dataset:
    """Return the data set ``name`` of the images among ``files``, each with its mask and split."""
    images_by_stem, masks, excluded_files = _classify_files(files)
    ids = {file: i for each in images_by_stem.values() for file, i in _assign_ids(each).items()}
    has_repeated_stems = len(ids) > len(images_by_stem)
    image_directories = set().union(
        *map(_normalise_directories, {file.directories for file in ids})
    )
    mask_paths: dict[File, Path] = {}
    for stem, mask in masks:
        owners = images_by_stem.get(stem, [])
        if has_repeated_stems:  # Then the stem alone does not identify a mask's image.
            required = image_directories & _normalise_directories(mask.directories)
            siblings = [file for file in owners if file.directories == mask.directories]
            owners = siblings or [
                f for f in owners if required <= _normalise_directories(f.directories)
            ]
        if len(owners) > 1:
            raise InputError(
                f"{mask.path} could be the mask of {owners[0].path} or of {owners[1].path}. "
                "Sort the masks into the same directories as their images, or rename them."
            )
        if not owners:
            excluded_files["masks without an image"].append(mask.path)
        elif mask_paths.setdefault(owners[0], mask.path) != mask.path:
            raise _make_duplicate_id_error(mask_paths[owners[0]], mask.path)
    cases = [
        Case(ids[file], file.path, mask_paths.get(file), split=_find_split(file.directories))
        for file in sorted(ids, key=ids.__getitem__)
    ]
    return Dataset(name, cases, excluded_files=dict(excluded_files))


def find_class_levels(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], int]:
    """Map each of ``paths``, a tuple of directories, to the index of its class's directory.

    That is the outermost one named like a diagnosis, or else the outermost in which paths differ.
    """
    keys = {path: tuple(map(normalise_name, path)) for path in paths if path}
    start = len(os.path.commonprefix(list(keys.values())))
    varying = {key: list(range(start, len(key))) for key in keys.values()}
    diagnoses = {key: [n for n in varying[key] if is_diagnosis(key[n])] for key in varying}
    candidates = diagnoses if any(diagnoses.values()) else varying

    # In a/x, a/y, b/x and b/y, the inner names could equally be the classes.
    outer_names = defaultdict(set)
    for key, levels in candidates.items():
        for level in levels[1:]:
            outer_names[key[level]].add(key[levels[0]])
    if any(len(names) > 1 for names in outer_names.values()):
        choices = []
        for level in sorted(set().union(*candidates.values())):
            names = sorted({path[level] for path in keys if path[level:]})
            choices.append(f"'folder {level + 1}' for {format_list(names, 4)}")
        raise InputError(
            f"The class directories are ambiguous. Set {format_option('label_column')} to "
            f"{'; or '.join(choices)}. Or pass a table as {format_option('labels')}."
        )

    # A sibling of a class's directory is a class too, whatever its name.
    parents = {key[: levels[0]] for key, levels in candidates.items() if levels}
    default = min(map(len, parents), default=start)
    return {
        path: max((level for level in varying[key] if key[:level] in parents), default=default)
        for path, key in keys.items()
    }


@lru_cache(maxsize=4096)
def select_named_directories(directories: tuple[str, ...]) -> tuple[str, ...]:
    """Return the ``directories`` that could name a class or patient, unlike ``train``."""
    return tuple(name for name in directories if not (parse_split(name) or _is_generic(name)))


@lru_cache(maxsize=4096)
def normalise_directory(name: str) -> str:
    """Return a directory's ``name`` for comparison, so that ``val`` equals ``valid_masks``."""
    return parse_split(name) or normalise_name(name)


def get_image_id(path: Path) -> str:
    """Return the id of the image at ``path``, if no other image has its stem."""
    return unicodedata.normalize("NFC", path.stem)


def get_mask_image_id(path: Path) -> str:
    """Return the stem of the mask at ``path``, without a suffix such as ``_segmentation``."""
    stem = get_image_id(path)
    match = re.fullmatch(_MASK_NAME.pattern, stem, re.IGNORECASE)
    return match[1] if match else stem


def _raise_listing_error(error: OSError) -> None:
    if Path(error.filename).name not in ("lost+found", "System Volume Information"):
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}.") from error


def _classify_files(
    files: Iterable[File],
) -> tuple[dict[str, list[File]], list[tuple[str, File]], defaultdict[str, list[Path]]]:
    """Return the images by stem, each mask with its image's stem, and the other image files."""
    images: dict[str, list[File]] = defaultdict(list)
    masks: list[tuple[str, File]] = []
    excluded_files: defaultdict[str, list[Path]] = defaultdict(list)
    suffixed_files: list[tuple[str, str, File]] = []
    first_paths: dict[tuple[str, str], Path] = {}
    for file in files:
        if file.path.suffix.lower() not in IMAGE_SUFFIXES:
            continue
        stem = normalise_name(file.path.stem)
        first = first_paths.setdefault(
            ("/".join(file.directories).lower(), file.path.name), file.path
        )
        is_annotation = _is_within(_OTHER_ANNOTATION_DIRECTORY, file.directories)
        if first is not file.path and first.stat().st_size == file.path.stat().st_size:
            excluded_files["copies in a folder that differs only in letter case"].append(file.path)
        elif is_annotation or _OTHER_ANNOTATION.fullmatch(stem):
            excluded_files["annotations other than the lesion's mask"].append(file.path)
        elif match := _MASK_NAME.fullmatch(stem):
            suffixed_files.append((stem, match[1], file))
        elif _is_within(_MASK_DIRECTORY, file.directories):
            masks.append((stem, file))
        else:
            images[stem].append(file)

    # Shortest first, so that an image "arm_lesion" is known before its mask "arm_lesion_mask".
    suffixed_files.sort(
        key=lambda each: (len(each[0]), _is_within(_MASK_DIRECTORY, each[2].directories))
    )
    for stem, base_stem, file in suffixed_files:
        if _is_within(_MASK_DIRECTORY, file.directories):
            masks.append((stem if stem in images else base_stem, file))
        elif _CERTAIN_MASK_NAME.fullmatch(stem) or (
            base_stem in images and not (stem.endswith("lesion") and _is_photograph(file.path))
        ):
            masks.append((base_stem, file))
        else:
            images[stem].append(file)
    return images, masks, excluded_files


def _is_photograph(path: Path) -> bool:
    """Return whether the file has mid-tones, which a mask in black, white or pure colours lacks."""
    try:
        with Image.open(path) as image:
            image.thumbnail((64, 64), Image.Resampling.NEAREST)
            darkest_channel = np.asarray(image.convert("RGB")).min(axis=2)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False  # Reading it as a mask reports the error.
    return bool(((darkest_channel > 16) & (darkest_channel < 240)).mean() > 0.3)


def _assign_ids(same_stem_files: Sequence[File]) -> dict[File, str]:
    """Map each file to its id: its stem, preceded by its directories if there are several files."""
    if len(same_stem_files) == 1:
        return {same_stem_files[0]: get_image_id(same_stem_files[0].path)}
    ids = {file: "/".join((*file.directories, file.path.stem)) for file in same_stem_files}
    for first, second in pairwise(sorted(ids, key=lambda file: normalise_name(ids[file]))):
        # A file in another format, or beside a directory such as "images", may be a mask or a
        # copy, unless its class or split differs.
        differences = set(first.directories) ^ set(second.directories)
        has_other_format = first.path.suffix.lower() != second.path.suffix.lower()
        may_be_copy = has_other_format or sum(map(_is_generic, differences)) == 1
        is_distinct = sum(bool(is_diagnosis(n) or parse_split(n)) for n in differences) >= 2
        has_same_id = normalise_name(ids[first]) == normalise_name(ids[second])
        if has_same_id or (may_be_copy and not is_distinct):
            raise _make_duplicate_id_error(first.path, second.path)
    return {file: unicodedata.normalize("NFC", image_id) for file, image_id in ids.items()}


def _make_duplicate_id_error(first: Path, second: Path) -> InputError:
    return InputError(
        f"Two files have the id {get_image_id(second)!r}: {first} and {second}. Rename or remove "
        "one of them. If one is a mask, move it to a directory named masks."
    )


def _is_generic(directory: str) -> bool:
    return bool(_GENERIC_DIRECTORY.fullmatch(directory.lower()))


def _normalise_directories(directories: Iterable[str]) -> set[str]:
    return set(map(normalise_directory, directories))


@lru_cache(maxsize=256)
def _is_within(pattern: re.Pattern[str], directories: tuple[str, ...]) -> bool:
    return any(pattern.fullmatch(name.lower()) for name in directories)


@lru_cache(maxsize=256)
def _find_split(directories: tuple[str, ...]) -> str | None:
    """Return the split of the innermost of ``directories`` that names one."""
    return next(filter(None, map(parse_split, reversed(directories))), None)
