"""An explorer computes its values by running the code that it shows, so the two always agree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from skinnb.teaching.course import Course, Sample


@dataclass(frozen=True)
class Snippet:
    """Lines of ``code``, with the ``value`` of the last and the ``variables`` that the rest set."""

    code: str
    value: Any
    variables: dict[str, Any]


def make_snippet_runner(course: Course, **variables: Any) -> Callable[..., Snippet]:
    """Return ``run_snippet(sample, *lines)``, whose last line is an expression.

    The lines see ``np``, ``sk``, ``course``, ``variables``, and the sample as ``chosen``. Only the
    lines from the first changed one are run again, so slow lines belong at the top.
    """
    initial = {"np": np, "sk": import_module("skinnb"), "course": course, **variables}

    @lru_cache(48)
    def compute_namespace(sample: Sample | None, lines: tuple[str, ...]) -> dict[str, Any]:
        if not lines:
            return initial | {"chosen": sample}
        namespace = compute_namespace(sample, lines[:-1]).copy()
        exec(lines[-1], namespace)  # Built from the controls, never from a file's name or content.
        return namespace

    def run_snippet(sample: Sample | None, *lines: str) -> Snippet:
        namespace = compute_namespace(sample, (*lines[:-1], f"_ = {lines[-1]}"))
        return Snippet("\n".join(lines), namespace["_"], namespace)

    return run_snippet


def format_call(function: str, *arguments: str, **options: Any) -> str:
    """Return the source of a call, such as ``segment(image, k=3)``."""
    keywords = [
        f"{name}={round(value, 6) if isinstance(value, float) else value!r}"
        for name, value in options.items()
    ]
    return f"{function}({', '.join([*arguments, *keywords])})"
