"""The classes on the positive side of a decision."""

from collections.abc import Sequence

import numpy as np

from skinnb.data.dataset import format_list
from skinnb.data.names import make_class_matcher
from skinnb.errors import InputError, format_option

_DEFAULT_POSITIVES = ("melanoma", "mel", "malignant")


def find_positive_classes(
    classes: Sequence[str], positive: str | Sequence[str] | None = None
) -> tuple[str, ...]:
    """Return ``positive`` as ``classes`` spell it. By default it is melanoma or malignant, if any.

    >>> find_positive_classes(["MEL", "NV"]), find_positive_classes(["wart", "mole"])
    (('MEL',), ())
    """
    match_class = make_class_matcher(classes)
    if positive is None:
        defaults = ["1"] if sorted(classes) == ["0", "1"] else _DEFAULT_POSITIVES
        return tuple(filter(None, map(match_class, defaults)))[:1]
    names = np.atleast_1d(positive).astype(str).tolist()
    matches = {match_class(name) for name in names}
    if None in matches or not matches:
        raise InputError(
            f"{format_option('positive')} must be one of {format_list(classes)}, got {positive!r}."
        )
    if len(matches) == len(classes) > 1:
        raise InputError(f"{format_option('positive')} must omit a class, got {positive!r}.")
    return tuple(name for name in classes if name in matches)
