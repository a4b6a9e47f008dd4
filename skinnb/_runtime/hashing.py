"""Content hashes."""

import functools
import hashlib
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

type KeyPart = bytes | str | Path | np.ndarray

# FAT's timestamps are the coarsest, at 2 s. A newer file could change and keep its timestamps.
MIN_FILE_AGE_SECONDS = 3


def compute_fingerprint(parts: Iterable[KeyPart]) -> str:
    """Return the SHA-256 of ``parts``, in order. A path counts by its file's content."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(_hash_part(part))
    return digest.hexdigest()


def _hash_part(part: KeyPart) -> bytes:
    if isinstance(part, Path):
        status = part.stat()
        if time.time() - max(status.st_mtime, status.st_ctime) < MIN_FILE_AGE_SECONDS:
            return _hash_file(part)
        identity = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _hash_unchanged_file(part, identity)
    if isinstance(part, np.ndarray):
        digest = hashlib.sha256(f"{part.dtype.str}{part.shape}".encode())
        digest.update(part.ravel().data)
        return digest.digest()
    return hashlib.sha256(part.encode() if isinstance(part, str) else part).digest()


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@functools.lru_cache(maxsize=2**16)
def _hash_unchanged_file(path: Path, _identity: tuple[int, ...]) -> bytes:
    """Cached, since each extractor and the duplicate search hash the same images."""
    return _hash_file(path)
