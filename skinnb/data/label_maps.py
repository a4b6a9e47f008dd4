"""Label maps, which rename, merge and exclude classes."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from skinnb.data.names import UNDECODABLE, make_class_matcher, normalise_heading, normalise_label
from skinnb.data.sheets import read_sheets
from skinnb.errors import InputError, format_option

type LabelMap = Mapping[Any, Any]

_OPTION = format_option("label_map")


def resolve_label_map(
    mapping: LabelMap, labels: Iterable[str], *, strict: bool = True
) -> dict[str, str | None]:
    """Return the new name, or None, of each class among ``labels`` that ``mapping`` affects.

    If ``strict``, a key that matches no class raises InputError.
    """
    if not isinstance(mapping, Mapping):
        raise InputError(f"{_OPTION} must be a dict of old and new class names, got {mapping!r}.")
    new_names = {str(old): None if new in (None, "") else str(new) for old, new in mapping.items()}
    classes = sorted(set(labels) - {""})
    known = set(map(normalise_label, classes))
    unknown = [old for old in new_names if normalise_label(old) not in known]
    if unknown and (strict or len(unknown) == len(new_names)):
        raise InputError(
            f"{_OPTION} has the key {unknown[0]!r}, which is none of the classes {classes}. "
            "Correct or remove it."
        )
    match_old = make_class_matcher(list(new_names))
    # An unlisted class "bcc" merges with the new name "BCC", as it would in a table of labels.
    match_new = make_class_matcher(list(filter(None, new_names.values())))
    names: dict[str, str | None] = {}
    for name in classes:
        if (old := match_old(name)) is not None:
            names[name] = new_names[old]
        elif spelling := match_new(name):
            names[name] = spelling
    return names


def read_label_map(path: Path) -> dict[str, str | None]:
    """Read a table with the columns ``from`` and ``to``. An empty ``to`` excludes the class."""
    header, *rows = [row for row in next(iter(read_sheets(path).values())) if any(row)] or [[]]
    headings = [normalise_heading(heading) for heading in header]
    if headings.count("from") != 1 or headings.count("to") != 1:
        raise InputError(
            f"{_OPTION} needs a table with the headings 'from' and 'to', but {path} starts with "
            f"{header}."
        )
    mapping: dict[str, str | None] = {}
    for row in rows:
        cells = dict(zip(headings, row, strict=False))
        old, new = cells.get("from", ""), cells.get("to") or None
        if UNDECODABLE in f"{old}{new}":
            raise InputError(f'{path} is not UTF-8. Save it as "CSV UTF-8".')
        if mapping.setdefault(old, new) != new:
            raise InputError(f"{path} maps {old!r} to both {mapping[old]!r} and {new!r}. Keep one.")
    return mapping
