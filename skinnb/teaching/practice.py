"""Lesson 11's files: a small data set with the usual faults, and the paths of its results."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from skinnb.data.check import check as check_data
from skinnb.data.images import read_working_image
from skinnb.teaching.course import Course

__all__ = ["check_data", "make_output_path", "practice_folder"]

IMAGES_PER_CLASS = 16
JPEG_QUALITY = 95


def practice_folder(course: Course, parent: Path | str) -> Path:
    """Write two of ``course``'s classes as JPEG files, with a ``labels.csv``, below ``parent``.

    The faults are a renamed copy, a second view of a lesion, a truncated file and an orphan label.
    """
    directory, rows = Path(parent) / "practice", []
    directory.mkdir(exist_ok=True)
    for label in (course.order[0], course.order[-1]):
        for case in course.get_cases(label)[:IMAGES_PER_CLASS]:
            image = Image.fromarray(read_working_image(case))
            image.save(directory / f"{case.image_id}.jpg", quality=JPEG_QUALITY)
            rows.append([case.image_id, label, case.image_id])

    (first_id, first_label, _), (last_id, last_label, _) = rows[0], rows[-1]
    second_view = image.transpose(Image.Transpose.ROTATE_180)
    second_view.save(directory / "second visit.jpg", quality=JPEG_QUALITY)
    first_bytes = (directory / f"{first_id}.jpg").read_bytes()
    (directory / "for the talk.jpg").write_bytes(first_bytes)
    (directory / "half copied.jpg").write_bytes(first_bytes[:400])
    rows += [
        ["second visit", last_label, last_id],
        ["for the talk", first_label, "unknown 1"],
        ["half copied", first_label, "unknown 2"],
        ["never sent", last_label, "unknown 3"],
    ]
    table = pd.DataFrame(rows, columns=["image_id", "diagnosis", "lesion_id"])
    # Made up, for the subgroup analysis. The two views of one lesion get the same value.
    table["sex"] = np.where(pd.factorize(table["lesion_id"])[0] % 2, "female", "male")
    table.to_csv(directory / "labels.csv", index=False)
    return directory


def make_output_path(name: str) -> Path:
    """Return the unused, relative path ``out/NAME``, where ``out/`` is beside ``notebooks/``.

    An earlier result at that path is kept, under the first free name of ``NAME-1``, ``NAME-2``...
    """
    path = Path("../out" if Path.cwd().name == "notebooks" else "out", name)
    if path.exists():
        backups = (path.with_name(f"{path.name}-{number}") for number in itertools.count(1))
        path.rename(next(backup for backup in backups if not backup.exists()))
    return path
