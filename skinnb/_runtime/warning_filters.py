"""Protect the warning filters while scikit-learn runs on several threads."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SPURIOUS_WARNINGS = ("`sklearn.utils.parallel.delayed` should", "The least populated class")


@contextmanager
def guard_warning_filters() -> Iterator[None]:
    """Restore the warning filters afterwards, and hide the warnings that a race on them causes.

    scikit-learn's ensembles clear the process's filters for a moment in every task. A fit on
    another thread then finds none, so no filter could hide these warnings.
    """
    with warnings.catch_warnings():
        show_warning = warnings.showwarning

        def show_unless_spurious(message: Any, *args: Any, **kwargs: Any) -> None:
            if not str(message).startswith(_SPURIOUS_WARNINGS):
                show_warning(message, *args, **kwargs)

        warnings.showwarning = show_unless_spurious
        yield
