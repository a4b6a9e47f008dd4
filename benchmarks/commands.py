"""Whole commands, start-up included, each with an empty cache."""

import shutil
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.timing import Row, format_seconds, run_python, run_skinnb
from skinnb.data.images import read_image

_SEARCH = """
import sys, numpy as np
from skinnb.data.duplicates import Signature, find_duplicates
from skinnb.data.keypoints import KeypointSet
rng = np.random.default_rng(0)
def make_keypoints():
    grey, descriptors = (rng.integers(256, size=s, dtype="u1") for s in ((80, 80), (48, 128)))
    return KeypointSet(grey, 80 * rng.random((48, 2), "f4"), descriptors)
indices = range(int(sys.argv[1]))
find_duplicates((f"ISIC_{n:07}", Signature(make_keypoints(), f"{n:064}")) for n in indices)
"""


def time_start_up(inputs):
    for what, arguments in {
        "skinnb --help": ("-m", "skinnb", "--help"),
        "import skinnb": ("-c", "import skinnb"),
    }.items():
        seconds = sorted(run_python(*arguments)[0] for _ in range(5))[2]
        yield Row(f"`{what}`", format_seconds(seconds))


def measure_search_memory(inputs):
    """Random keypoints stand in for images, which would take hours to read."""
    peaks = [run_python("-c", _SEARCH, count)[1] for count in (25_000, 50_000)]
    each = (peaks[1] - peaks[0]) / 25_000
    largest = peaks[1] + 450_000 * each
    text = f"{peaks[1]:.2f} GB at 50,000 and {1e6 * each:.1f} kB for each more, so {largest:.1f} GB"
    yield Row("The duplicate search, extrapolated to 500,000 images", text)


def time_many_images(inputs):
    """Bytes after a JPEG's end make each copy new to the cache, and change no pixel."""
    with tempfile.TemporaryDirectory() as scratch:
        directory, originals = Path(scratch), []
        for case in inputs.ph2.cases[:100]:
            Image.fromarray(read_image(case.path)).save(directory / "one.jpg", quality=90)
            originals.append((directory / "one.jpg").read_bytes())
        for count in (2000, 20_000):
            (images := directory / "images").mkdir()
            for number in range(count):
                (images / f"{number}.jpg").write_bytes(
                    originals[number % len(originals)] + b"%d" % number
                )
            seconds, memory = run_skinnb("features", images, "--out", directory / "f.csv")
            text = f"{format_seconds(seconds / count)} an image, {memory:.2f} GB"
            yield Row(f"`skinnb features`, {count:,} images", text)
            shutil.rmtree(images)
