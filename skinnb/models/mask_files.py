"""Writing a segmenter's masks as PNG files."""

import errno
import io
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from skinnb._runtime.outputs import Outputs
from skinnb._runtime.paths import OUTPUT_MARKER
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import Failure, map_cases
from skinnb.data.images import read_case_image, read_image_size
from skinnb.errors import InputError
from skinnb.preprocessing import resize_mask
from skinnb.segmentation import Segmenter


def write_masks(
    dataset: Dataset, root: Path, directory: Path, segmenter: Segmenter, scheduler: str | None
) -> list[Failure]:
    """Write ``directory/<image_id>.png`` for each image below ``root``, and return the failures."""
    names = [f"{case.image_id}.png" for case in dataset]
    image_directories = map(Path.resolve, {case.path.parent for case in dataset})
    mask_directories = map(Path.resolve, {(directory / name).parent for name in names})
    if not set(image_directories).isdisjoint(mask_directories):
        raise InputError(f"{directory} holds the images themselves. Choose another --out.")
    outputs = Outputs("segment", directory, names)
    inputs = {path.parent for case in dataset for path in (case.path, case.mask_path) if path}
    holds_inputs = any(path.resolve().is_relative_to(directory.resolve()) for path in inputs)
    if directory.resolve().is_relative_to(root.resolve()) and not holds_inputs:
        (directory / OUTPUT_MARKER).touch()

    failures, encode = [], partial(_encode_mask, segmenter)
    results = map_cases(encode, dataset.cases, title="Masks", progress=True, scheduler=scheduler)
    with outputs.stage() as staging:
        for case, name, result in zip(dataset, names, results, strict=True):
            if isinstance(result, Failure):
                failures.append(result)
                continue
            try:
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_bytes(result)
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:
                    raise
                failures.append(Failure(case.image_id, f"{name} is too long a name for a mask."))
        if len(failures) == len(dataset):
            summary = f"No image could be processed, so {directory} is unchanged."
            raise InputError("\n".join([*(failure.message for failure in failures), summary]))
    return failures


def _encode_mask(segmenter: Segmenter, case: Case) -> bytes:
    """Return the lesion as a PNG of 0 and 255, at the size of the upright image."""
    mask = resize_mask(segmenter(read_case_image(case)), read_image_size(case.path))
    Image.fromarray(mask * np.uint8(255)).save(stream := io.BytesIO(), "PNG", compress_level=1)
    return stream.getvalue()
