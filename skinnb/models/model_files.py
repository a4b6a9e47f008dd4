"""The files of a model directory: the one that ships with skinnb, or a user's."""

import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.paths import expand_path
from skinnb._runtime.tensor_files import Arrays, CorruptFileError, read_tensors, write_tensors
from skinnb.errors import WeightsError

SHIPPED = Path(__file__).parent / "weights"
CLASSIFIER, SEGMENTER, CARD = "fitted.safetensors", "segmenter.safetensors", "card.txt"
# Release 0.2.0's `train` wrote this file, "tuned.safetensors" and the segmenter.
TRAINED_CLASSIFIER = "classifier.safetensors"
# Any other file is at version 1.
FORMAT_VERSIONS = {CLASSIFIER: 2}

type Directory = Path | str
type Builder[Built] = Callable[[Path, Arrays, dict[str, str]], Built]

_load_lock = threading.RLock()


def write_file(directory: Path, name: str, arrays: Arrays, **metadata: str) -> None:
    """Write the file ``name`` in ``directory``, at its current format version."""
    version = str(FORMAT_VERSIONS.get(name, 1))
    write_tensors(directory / name, arrays, format_version=version, **metadata)


def load_file[Built](directory: Directory, name: str, build: Builder[Built]) -> Built:
    """Return ``build(directory, arrays, metadata)`` for a file, cached until the file changes."""
    path = expand_path(directory).absolute() / name
    try:
        modified_at = path.stat().st_mtime_ns
    except OSError as error:
        raise WeightsError(
            f"{path.parent} is not a model directory: {name}: {error.strerror}. Pass a "
            "directory that `skinnb fit`, `skinnb calibrate` or `skinnb train` wrote."
        ) from error
    with _load_lock:
        return _build_from_file(path, modified_at, build)


def compute_digest(directory: Directory, name: str) -> str:
    """Return a hash of a file's arrays."""
    return load_file(directory, name, _hash_arrays)


def _hash_arrays(_directory: Path, arrays: Arrays, _metadata: dict[str, str]) -> str:
    return compute_fingerprint(arrays[key] for key in sorted(arrays))


@functools.lru_cache(maxsize=6)
def _build_from_file(path: Path, _modified_at: int, build: Builder) -> Any:
    try:
        arrays, metadata = read_tensors(path)
        version = int(metadata["format_version"])
        if version > FORMAT_VERSIONS.get(path.name, 1):
            raise WeightsError(
                f"{path} has format version {version}, from a later skinnb. Upgrade to open it."
            )
        return build(path.parent, arrays, metadata)
    except WeightsError:
        raise
    except (OSError, CorruptFileError, KeyError, TypeError, ValueError) as error:
        raise WeightsError(f"{path} is damaged ({error!r}). Copy or fit it again.") from error
