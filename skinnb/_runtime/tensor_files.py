"""Named arrays and text metadata in a safetensors file with a checksum."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.paths import write_atomically

type Arrays = dict[str, np.ndarray]

_CHECKSUM_KEY = "sha256"


class CorruptFileError(ValueError):
    """A file is truncated, is not a safetensors file, or does not match its checksum."""


def write_tensors(path: Path, arrays: Mapping[str, np.ndarray], **metadata: str) -> None:
    """Write ``arrays`` and ``metadata`` to ``path``, atomically."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata[_CHECKSUM_KEY] = _compute_checksum(contiguous, metadata)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(contiguous, metadata))


def read_tensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    """Return the arrays and metadata in ``path``, or raise CorruptFileError or OSError.

    A file written by release 0.3.0 or earlier has no checksum to verify.
    """
    try:
        with safetensors.safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise CorruptFileError(str(error)) from error
    checksum = metadata.pop(_CHECKSUM_KEY, None)
    if checksum is not None and checksum != _compute_checksum(arrays, metadata):
        raise CorruptFileError("its content does not match its checksum")
    return arrays, metadata


def _compute_checksum(arrays: Arrays, metadata: dict[str, str]) -> str:
    entries: list[tuple[str, str | np.ndarray]] = [
        *sorted(metadata.items()),
        *sorted(arrays.items()),
    ]
    return compute_fingerprint(part for entry in entries for part in entry)
