"""Directories of predicted and reference masks, matched by id. White is always the lesion."""

import re
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from skinnb.data.dataset import Case, Dataset, format_list
from skinnb.data.decoding import FileContentError, apply_orientation, open_image_file
from skinnb.data.folders import open_dataset, open_images
from skinnb.data.ids import ImageIndex
from skinnb.data.images import has_same_aspect_ratio, read_aligned_mask
from skinnb.data.layout import IMAGE_SUFFIXES, get_mask_image_id, list_files
from skinnb.data.mask_levels import (
    THRESHOLD,
    convert_to_levels,
    get_mask_white_level,
    has_several_labels,
)
from skinnb.data.masks import find_lesion
from skinnb.data.names import normalise_name
from skinnb.errors import InputError
from skinnb.preprocessing import resize_mask

_PREDICTION_SUFFIX = re.compile(
    r"(?<=.)[ _.-](pred(icted|ictions?)?|prob(s|ability)?|output)$", re.IGNORECASE
)
_REMEDY = "Save it in greyscale, with the lesion white and the skin black."


class MaskSubmission:
    """One segmenter's masks in ``directory``, each matched with a case of ``references``."""

    def __init__(self, directory: Path, references: Dataset) -> None:
        self.paths = _match_masks(directory, references)
        # One faint file cannot show whether it holds labels or low probabilities. Its siblings can.
        all_levels = map(_read_levels, self.paths.values())
        bright_levels = next((levels for levels in all_levels if levels.max() > THRESHOLD), None)
        self._holds_probabilities = bright_levels is not None and not _is_binary(bright_levels)

    def read_mask(self, image_id: str, size: tuple[int, ...]) -> np.ndarray:
        """Return the mask of ``image_id`` as bool, at ``size``. A prediction may have any shape."""
        levels = _read_levels(path := self.paths[image_id])
        if not has_same_aspect_ratio(levels.shape, size):
            raise InputError(
                f"{path} is {levels.shape[1]}x{levels.shape[0]}, but its reference is "
                f"{size[1]}x{size[0]}. Save the mask at that size."
            )
        if self._holds_probabilities or levels.max() > THRESHOLD:
            return resize_mask(levels > THRESHOLD, size)
        if not _is_binary(levels):
            raise InputError(
                f"{path} has several levels from {levels.min()} to {levels.max()}, which may be "
                f"labels or probabilities. {_REMEDY}"
            )
        return resize_mask(levels > 0, size)


def open_references(directory: Path) -> Dataset:
    """Open a data set with masks. If ``directory`` has only masks, each is its own image."""
    for open_directory in (open_dataset, open_images):
        with suppress(InputError):  # Its classes may be ambiguous, or it may have no images.
            return open_directory(directory).with_masks()
    files = _list_masks(directory)
    ids = [_list_candidate_ids(name)[-1] for name in files]
    stems = [image_id.rpartition("/")[2] for image_id in ids]
    if len(set(map(normalise_name, stems))) == len(stems):
        ids = stems
    cases: dict[str, Case] = {}
    for image_id, path in sorted(zip(ids, files.values(), strict=True)):
        if cases.setdefault(normalise_name(image_id), Case(image_id, path, path)).path != path:
            raise _make_duplicate_error(directory, image_id)
    return Dataset(directory.resolve().name, list(cases.values()))


def read_reference_mask(case: Case) -> np.ndarray:
    """Read the mask of ``case`` as ``read_mask`` does, but never invert black and white."""
    return read_aligned_mask(case, _binarise_reference)


def _binarise_reference(image: Image.Image) -> np.ndarray:
    levels = None if has_several_labels(image) else convert_to_levels(image)
    if levels is not None:
        if _is_binary(levels):
            return levels > 0
        is_grey = cv2.inRange(levels, 32, 223)
        has_grey_area = cv2.erode(is_grey, np.ones((7, 7), np.uint8)).any()
        if levels.max() > THRESHOLD and not has_grey_area:  # Only its edges are blurred.
            return levels > THRESHOLD
    return find_lesion(image)


def _is_binary(levels: np.ndarray) -> bool:
    return bool(((levels == 0) | (levels == levels.max())).all())


def _read_levels(path: Path) -> np.ndarray:
    with open_image_file(path) as file:
        image, orientation = file.decode(get_mask_white_level)
        if (levels := convert_to_levels(image)) is None:
            raise FileContentError(f"has colours whose order is unknown. {_REMEDY}")
        return apply_orientation(levels, orientation)


def _list_masks(directory: Path) -> dict[str, Path]:
    """Return the image files below ``directory``, by their relative path."""
    paths = [file.path for file in list_files(directory)] if directory.is_dir() else []
    paths = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    if not paths:
        raise InputError(f"{directory} is not a directory of masks. Unpack any archive first.")
    return {path.relative_to(directory).as_posix(): path for path in paths}


def _list_candidate_ids(relative_path: str) -> list[str]:
    """Return the ids that a mask may stand for, with fewer and fewer suffixes.

    >>> _list_candidate_ids("test/a_segmentation_prediction.png")[::3]
    ['test/a_segmentation_prediction', 'test/a']
    """
    path = Path(relative_path)
    without_prediction = _PREDICTION_SUFFIX.sub("", path.stem)
    without_mask = get_mask_image_id(path.with_stem(without_prediction))
    stems = [path.stem, without_prediction, without_mask, _PREDICTION_SUFFIX.sub("", without_mask)]
    return [(path.parent / stem).as_posix() for stem in stems]


def _match_masks(directory: Path, references: Dataset) -> dict[str, Path]:
    """Return the masks in ``directory``, by the id of their case in ``references``."""
    reference_ids = [case.image_id for case in references]
    index, matches, unmatched = ImageIndex(reference_ids), dict[str, Path](), []
    for name, path in _list_masks(directory).items():
        candidates = (index.find(f"{each}.png") for each in _list_candidate_ids(name))
        if (image_id := next(filter(None, candidates), None)) is None:
            unmatched.append(name)
        elif matches.setdefault(image_id, path) != path:
            raise _make_duplicate_error(directory, image_id)
    if unmatched:
        unused_ids = [image_id for image_id in reference_ids if image_id not in matches]
        raise InputError(
            f"Masks in {directory} that have no reference: {len(unmatched)} "
            f"({format_list(unmatched, 3)}). The references have ids such as "
            f"{format_list(unused_ids or reference_ids, 3)}. Name each mask ID.png, or remove it."
        )
    return matches


def _make_duplicate_error(directory: Path, image_id: str) -> InputError:
    return InputError(f"{directory} has two masks for {image_id}. Keep one of them.")
