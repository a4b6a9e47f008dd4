"""The standard directories, and atomic writing of one file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

# Marks a directory of generated masks inside a data set, so that no reader takes them for images.
OUTPUT_MARKER = ".skinnb-output"


def expand_path(path: Path | str) -> Path:
    """Return ``path`` with a leading ``~`` expanded to the home directory."""
    # Unlike Path.expanduser, this accepts a file name such as "~draft.jpg".
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_course_directory() -> Path:
    """Return the directory of the released ``notebooks/``: inside the wheel, or else the clone."""
    package = Path(__file__).parents[1]
    return package / "course" if (package / "course").is_dir() else package.parent


def get_data_directory() -> Path:
    """Return ``$SKINNB_DATA``, or ``data/``. Inside ``notebooks/``, that is ``../data/``."""
    working_directory = Path.cwd()
    is_in_notebooks = working_directory.name == "notebooks"
    root = working_directory.parent if is_in_notebooks else working_directory
    return expand_path(os.environ.get("SKINNB_DATA") or root / "data")


def get_cache_directory() -> Path:
    """Return ``$SKINNB_CACHE``, or else the user's cache directory."""
    return expand_path(os.environ.get("SKINNB_CACHE") or platformdirs.user_cache_dir("skinnb"))


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to ``target`` only if the block finishes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its suffix, from which Pillow, NumPy and Keras take the format.
    temporary_path = target.with_name(f".{uuid.uuid4().hex[:12]}{target.suffix[:16]}")
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        with suppress(OSError):
            temporary_path.unlink()
