"""Print a table of timings. Without a PART, it is the table of docs/performance.md."""

import argparse
import contextlib
import sys
from pathlib import Path

from benchmarks import commands, course, methods, released, studies, trained
from skinnb.data import synthetic
from skinnb.data.folders import find_isic2017, find_ph2

PARTS = {
    "release": released.compare_with_release,
    "studies": studies.time_studies,
    "kernels": methods.time_kernels,
    "large-file": methods.time_large_file,
    "first-call": methods.time_first_call,
    "start-up": commands.time_start_up,
    "scale": commands.time_many_images,
    "duplicates": commands.measure_search_memory,
    "networks": trained.time_networks,
    "training": methods.time_training,
    "lessons": course.time_lessons,
    "explorers": course.time_explorers,
    "browser": course.time_painting,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--large", type=Path, help="a 12-megapixel JPEG, in place of a drawn one")
    parser.add_argument("--pytorch", help="the Python of an environment with PyTorch and timm")
    parser.add_argument(
        "--release-python", default=sys.executable, help="the Python that runs the last release"
    )
    inputs = parser.parse_args()
    if unknown := set(inputs.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    inputs.ph2 = find_ph2() or synthetic.ph2_like()
    inputs.isic = find_isic2017() or synthetic.isic_like()

    table = sys.stdout
    print(f"Images: {inputs.ph2.name}\n\n| Work | Time | Compared with |\n|---|---|---|")
    with contextlib.redirect_stdout(sys.stderr):
        for name in inputs.parts or ("release", "studies"):
            for row in PARTS[name](inputs):
                print(f"| {' | '.join(row)} |", file=table, flush=True)
