"""A disk cache of arrays, keyed by their inputs and by the version of the code that made them."""

import functools
import json
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from skinnb._runtime.hashing import KeyPart, compute_fingerprint
from skinnb._runtime.parallel import call_once_per_map
from skinnb._runtime.paths import get_cache_directory
from skinnb._runtime.source import compute_version
from skinnb._runtime.tensor_files import CorruptFileError, read_tensors, write_tensors

MAX_BYTES = 16 * 2**30  # room for 500,000 images' embeddings and features
_SHARD_COUNT = 256


def get_or_compute(
    modules: Sequence[str], key_parts: Iterable[KeyPart], compute: Callable[[], np.ndarray]
) -> np.ndarray:
    """Return ``compute()``, or its stored result for the same ``key_parts`` and code.

    ``modules`` names where the computation is defined. An entry is valid until one of these, a
    module that they import or one of their libraries changes. Each entry is one file that is
    written atomically, so runs may be killed or overlap.
    """
    version = call_once_per_map(compute_version, *modules)
    if version is None:
        return compute()
    key = compute_fingerprint([version, *key_parts])
    path = get_cache_directory() / "arrays" / key[:2] / f"{key}.safetensors"
    try:
        array = read_tensors(path)[0]["array"]
    except (OSError, CorruptFileError):
        array = compute()
        if compute_version(*modules):  # A module can be edited before its lazy import.
            _store(path, array)
    else:
        with suppress(OSError):
            os.utime(path)  # for eviction
    return array


def get_or_compute_json(
    modules: Sequence[str], key_parts: Iterable[KeyPart], compute: Callable[[], Any]
) -> Any:
    """Like :func:`get_or_compute`, for a result that JSON can hold. A tuple becomes a list."""

    def compute_bytes() -> np.ndarray:
        return np.frombuffer(json.dumps(compute()).encode(), np.uint8)

    return json.loads(get_or_compute(modules, key_parts, compute_bytes).tobytes())


def evict_oldest(directory: Path, max_bytes: int) -> None:
    """Delete the least recently used files in ``directory`` until ``max_bytes`` or fewer remain."""
    with suppress(OSError):  # Another run may be evicting the same files.
        newest_first = sorted(os.scandir(directory), key=lambda entry: -entry.stat().st_mtime_ns)
        total_bytes = 0
        for entry in newest_first:
            total_bytes += entry.stat().st_size
            if total_bytes > max_bytes:
                Path(entry).unlink()


def _store(path: Path, array: np.ndarray) -> None:
    try:
        write_tensors(path, {"array": array})
    except OSError as error:
        _warn_once(
            f"Nothing can be cached in {get_cache_directory()}: {error.strerror}. The results are "
            "the same, but a second run will be no faster. Set $SKINNB_CACHE to another directory."
        )
    # Keys are uniform, so bounding one shard on every 16th write bounds the whole cache.
    if path.stem.endswith("0"):
        evict_oldest(path.parent, MAX_BYTES // _SHARD_COUNT)


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=1)
