"""Synthetic substitutes for PH2 and ISIC-2017, rendered once and kept in the cache."""

import atexit
import functools
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import cv2
import filelock
import numpy as np

from skinnb._runtime.parallel import map_parallel
from skinnb._runtime.paths import get_cache_directory, write_atomically
from skinnb._runtime.source import compute_version
from skinnb.data.dataset import ISIC_CLASSES, PH2_CLASSES, Case, Dataset
from skinnb.data.synthetic.camera import render
from skinnb.data.synthetic.fields import Shape
from skinnb.data.synthetic.lesion import make_rng, sample

ClassCounts = dict[str | None, tuple[int, ...]]  # by split


def ph2_like() -> Dataset:
    """Return 40 common nevi, 40 atypical nevi and 20 melanomas at 576x768, with masks."""
    cases = _load_cases(PH2_CLASSES, {None: (40, 40, 20)}, first_seed=1000, size=(576, 768))
    return Dataset("synthetic PH2-like", cases)


def isic_like() -> Dataset:
    """Return 192 training, 48 validation and 60 test images at 192x256, with masks."""
    counts: ClassCounts = {
        "training": (48, 96, 48),
        "validation": (12, 24, 12),
        "test": (15, 30, 15),
    }
    cases = _load_cases(ISIC_CLASSES, counts, first_seed=2000, size=(192, 256))
    return Dataset("synthetic ISIC-like", cases)


def _load_cases(
    classes: tuple[str, ...], counts: ClassCounts, *, first_seed: int, size: Shape
) -> list[Case]:
    if version := compute_version(__name__):
        with suppress(OSError):  # The cache may be full or read-only.
            directory = get_cache_directory() / "synthetic" / version
            _acquire_lease(directory)
            return _render_cases(directory, classes, counts, first_seed, size)
    temporary_directory = tempfile.mkdtemp(prefix="skinnb-")
    atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
    return _render_cases(Path(temporary_directory), classes, counts, first_seed, size)


@functools.cache
def _acquire_lease(directory: Path) -> filelock.BaseFileLock:
    """Keep ``directory`` while this process lives, and delete the versions that no process uses.

    Each process holds a lock on a file of its own, which the system releases even after a crash.
    """
    root = directory.parent
    with filelock.FileLock(root / ".lock"):  # No lease is taken between a check and a deletion.
        lease = filelock.FileLock(directory / f".{uuid.uuid4().hex}.lease", thread_local=False)
        lease.acquire()
        for version_directory in root.glob("[!.]*"):
            if not _has_live_lease(version_directory):
                shutil.rmtree(version_directory, ignore_errors=True)
    return lease


def _has_live_lease(directory: Path) -> bool:
    """Return whether a process uses ``directory``, and delete the leases of ended processes."""
    is_in_use = False
    for path in list(directory.glob(".*.lease")):
        try:
            with filelock.FileLock(path, blocking=False):
                pass
            path.unlink(missing_ok=True)
        except OSError:  # including filelock.Timeout
            is_in_use = True
    return is_in_use


def _render_cases(
    directory: Path, classes: tuple[str, ...], counts: ClassCounts, first_seed: int, size: Shape
) -> list[Case]:
    """Return the cases in ``directory``, and render those whose files are missing."""
    rng = make_rng(first_seed, "order")
    cases: dict[int, Case] = {}
    for split, class_counts in counts.items():
        for label in rng.permutation(np.repeat(classes, class_counts)).tolist():
            seed = first_seed + len(cases)
            name = f"synthetic_{seed}"
            paths = directory / f"{name}.png", directory / f"{name}_mask.png"
            cases[seed] = Case(name, *paths, label=label, split=split)

    def render_case(seed: int) -> None:
        case = cases[seed]
        assert case.label and case.mask_path
        if not (case.path.exists() and case.mask_path.exists()):
            image, mask = render(sample(case.label, seed), size=size)
            _write_png(case.path, image[..., ::-1])
            _write_png(case.mask_path, mask * np.uint8(255))

    list(map_parallel(render_case, list(cases)))
    return list(cases.values())


def _write_png(path: Path, pixels: np.ndarray) -> None:
    # OpenCV's default is its fastest PNG setting. Its imwrite fails on some Windows paths.
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
