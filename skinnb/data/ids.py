"""Matching of a table's cells to image ids."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from urllib.parse import unquote

from skinnb.data.layout import IMAGE_SUFFIXES, normalise_directory
from skinnb.data.names import normalise_cell, normalise_name
from skinnb.errors import InputError

IMAGE_EXTENSION = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})$", re.IGNORECASE)

# Label Studio puts a hash before an uploaded file's name, and a query before a local file's path.
# Without its directory, a hash must not look like a date.
_UPLOAD_PREFIX = re.compile(r"(.*upload/(\d+/)?|(?!(19|20)\d{6}))[0-9a-f]{8}-")
_LOCAL_FILE_PREFIX = "/local-files/?d="


class ImageIndex:
    """Finds the image that a cell names, with or without directories, extension or leading zeros.

    ``directories`` maps each id to its image's directories, which distinguish equal file names.
    """

    def __init__(
        self, image_ids: Iterable[str], directories: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self._ids_by_path = {_normalise_path(image_id): image_id for image_id in image_ids}
        self._ids_by_name: dict[str, list[str]] = defaultdict(list)
        self._ids_by_number: dict[str, list[str]] = defaultdict(list)
        self._directories: dict[str, list[str]] = {}
        if directories is None or not any("/" in path for path in self._ids_by_path):
            directories = {}
        for path, image_id in self._ids_by_path.items():
            *parents, name = path.split("/")
            own_directories = directories.get(image_id) or parents
            self._directories[image_id] = list(map(normalise_directory, own_directories))
            self._ids_by_name[name].append(image_id)
            if name.isdecimal():
                self._ids_by_number[name.lstrip("0")].append(image_id)

    def find_all(self, cell: str) -> list[str]:
        """Return the ids of all the images that ``cell`` could name."""
        path = _normalise_path(cell)
        if matches := self._match_path(path):
            return matches
        if _LOCAL_FILE_PREFIX in path:
            return self._match_path(_normalise_path(unquote(path.partition(_LOCAL_FILE_PREFIX)[2])))
        if prefix := _UPLOAD_PREFIX.match(path):
            name = _normalise_path(unquote(path[prefix.end() :]))
            return self._ids_by_upload_name.get(strip_extension(name)) or self._match_path(name)
        return []

    def find(self, cell: str, context: Iterable[str] = ()) -> str | None:
        """Return the id that ``cell`` names, or None. Directories in ``context`` break a tie."""
        matches = self.find_all(cell)
        if len(matches) > 1:
            hints = set(map(normalise_directory, context))
            matches = _select_highest({m: len(hints & {*self._directories[m]}) for m in matches})
        if len(matches) > 1:
            raise InputError(
                f"The id {cell!r} could be the image {matches[0]!r} or {matches[1]!r}. "
                "Write it with its directory."
            )
        return matches[0] if matches else None

    @cached_property
    def _ids_by_upload_name(self) -> dict[str, list[str]]:
        """The ids by Label Studio's name for an upload, which has no spaces or punctuation."""
        ids: dict[str, list[str]] = defaultdict(list)
        for name, image_ids in self._ids_by_name.items():
            ids[re.sub(r"[^-\w.]", "", name.replace(" ", "_"))] += image_ids
        return ids

    def _match_path(self, path: str) -> list[str]:
        stem = path if path in self._ids_by_path else strip_extension(path)
        if stem in self._ids_by_path:
            return [self._ids_by_path[stem]]
        *parents, name = stem.split("/")
        if name.isdecimal() and parents and parents[-1].isdecimal() and stem == path:
            return []  # It is a date, such as 1/2/24.
        matches = self._ids_by_name.get(name, [])
        if not matches and name[:1].isdecimal():
            matches = self._ids_by_number.get(normalise_cell(name).lstrip("0"), [])
        if not parents:
            return matches

        # One path must be a suffix of the other, and the longest common suffix wins.
        suffix = [normalise_directory(each) for each in reversed(parents) if each not in ("", ".")]
        common_lengths = {}
        for image_id in matches:
            own_suffix = self._directories[image_id][::-1]
            length = min(len(suffix), len(own_suffix))
            if suffix[:length] == own_suffix[:length]:
                common_lengths[image_id] = length
        return _select_highest(common_lengths)


def strip_extension(name: str) -> str:
    """Return ``name`` without an image file's extension."""
    return IMAGE_EXTENSION.sub("", name)


def _normalise_path(path: str) -> str:
    return normalise_name(path).replace("\\", "/")


def _select_highest(scores: dict[str, int]) -> list[str]:
    highest = max(scores.values(), default=0)
    return [name for name, score in scores.items() if score == highest]
