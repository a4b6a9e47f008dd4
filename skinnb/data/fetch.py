"""Downloading the real data sets, for ``skinnb fetch``."""

import csv
import io
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urljoin

import filelock
import numpy as np
import requests
from PIL import Image
from tqdm.auto import tqdm

from skinnb._runtime.outputs import MANIFEST_FILENAME, Outputs
from skinnb._runtime.paths import expand_path, write_atomically
from skinnb.data.dataset import ISIC_CLASSES
from skinnb.data.download import RemoteArchive, download
from skinnb.data.folders import PH2_URL
from skinnb.data.images import has_same_aspect_ratio
from skinnb.errors import InputError, format_option

ISIC2017_URL = "https://isic-archive.s3.amazonaws.com/challenges/2017/"
SAMPLES_PER_CLASS = {"Training": 10, "Validation": 4, "Test_v2": 6}

_VARIANTS = ("sample", "small", "full")  # Each holds all the lesions of the one before.
# The ISIC Archive's own copies of an image, relative to the challenge's URL.
_COPY_URLS = {"sample": "../../images/{}.jpg", "small": "../../thumbnails/{}_thumbnail.jpg"}
_VARIANT_FILENAME = "FETCHED.txt"  # Its first line names the variant that is complete.
_CONNECTION_COUNT = 8


def fetch_isic2017(
    directory: Path | str,
    *,
    sample: bool = False,
    small: bool = False,
    base_url: str = ISIC2017_URL,
    progress: bool = True,
) -> Path:
    """Download ISIC-2017 with its masks into ``directory / "isic2017"``, and return that path.

    ``sample`` takes only 60 images, and ``small`` takes all 2,750 at 256 pixels. Files stay in a
    hidden staging directory until all have arrived. Calling again resumes an interrupted download,
    or enlarges a finished one. A file that the user has added or changed is never replaced.
    """
    if sample and small:
        raise InputError(f"Set {format_option('sample')} or {format_option('small')}, not both.")
    variant = "sample" if sample else "small" if small else "full"
    directory = expand_path(directory)
    target = directory / "isic2017"
    # Beside the real target, so that files are published by renaming even if it is a symlink.
    staging = target.resolve().with_name(".isic2017-download") / variant
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(directory / ".isic2017.lock", blocking=False):
            if not _has_variant(target, variant):
                _require_own_directory(target)
                with requests.Session() as session:
                    for split in SAMPLES_PER_CLASS:
                        _fetch_split(session, base_url, split, variant, staging, progress)
                _publish_download(staging, target, variant)
    except filelock.Timeout as error:
        raise InputError(f"Another download into {directory} is running. Wait for it.") from error
    except OSError as error:
        raise InputError(
            f"Cannot write to {directory}: {error.strerror or error}. Free some space, or set "
            "$SKINNB_DATA to another directory, and run the command again to resume."
        ) from error
    return target


def has_isic2017_originals(directory: Path) -> bool:
    """Return whether a finished download in ``directory`` already holds every original image."""
    return _has_variant(directory / "isic2017", "full")


def format_ph2_instructions(directory: Path) -> str:
    """Describe how to obtain PH2, and where in the data ``directory`` to put it."""
    return (
        "PH2 is for research and teaching only, and its publisher gives it out by form.\n"
        f"1. Fill in the form at {PH2_URL}\n"
        "2. Unpack the .rar archive, for example with 7-Zip or unar.\n"
        f"3. Put it at {directory / 'PH2Dataset'}, so that this directory holds\n"
        "   'PH2 Dataset images' and PH2_dataset.txt or PH2_dataset.xlsx.\n"
        f'4. Confirm with: skinnb check "{directory / "PH2Dataset"}"'
    )


def _has_variant(target: Path, variant: str) -> bool:
    """Return whether ``target`` holds a finished download of ``variant`` or of a larger one."""
    path = target / _VARIANT_FILENAME
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    return text.partition("\n")[0] in _VARIANTS[_VARIANTS.index(variant) :]


def _require_own_directory(target: Path) -> None:
    if any(target.glob("[!.]*")) and not (target / MANIFEST_FILENAME).exists():
        raise InputError(
            f"{target} holds files that this version of skinnb did not download. Use them as they "
            "are (`skinnb check` lists them), or move that directory away and fetch again."
        )


def _fetch_split(
    session: requests.Session,
    base_url: str,
    split: str,
    variant: str,
    staging: Path,
    progress: bool,
) -> None:
    """Save the labels, metadata, images and masks of ``split`` that ``staging`` lacks."""
    prefix = f"ISIC-2017_{split}"
    url = f"{base_url.rstrip('/')}/{prefix}"
    header, rows = _download_labels(session, f"{url}_Part3_GroundTruth.csv")
    if variant == "sample":
        rows = sample_rows(rows, SAMPLES_PER_CLASS[split])
    table = "".join(f"{','.join(row)}\n" for row in [header, *rows])
    _write_file(staging / f"{prefix}_Part3_GroundTruth.csv", table.encode())
    originals = RemoteArchive(session, f"{url}_Data.zip")
    masks = RemoteArchive(session, f"{url}_Part1_GroundTruth.zip")
    metadata_name = f"{prefix}_Data/{prefix}_Data_metadata.csv"
    if metadata_name in originals.members:
        _write_file(staging / metadata_name, originals.read(metadata_name))

    def fetch_case(image_id: str) -> None:
        image_name = f"{prefix}_Data/{image_id}.jpg"
        mask_name = f"{prefix}_Part1_GroundTruth/{image_id}_segmentation.png"
        if (staging / image_name).exists() and (staging / mask_name).exists():
            return
        mask = masks.read(mask_name)
        if variant == "full":
            image = originals.read(image_name)
        else:
            copy = _download_image(session, urljoin(url, _COPY_URLS[variant].format(image_id)))
            image, mask = _align_copy(copy, mask, originals, image_name)
        _write_file(staging / mask_name, mask)
        _write_file(staging / image_name, image)

    # Not map_parallel, whose threads are as many as the cores: these wait for the network.
    with ThreadPoolExecutor(_CONNECTION_COUNT) as pool:
        results = pool.map(fetch_case, [row[0] for row in rows])
        list(tqdm(results, prefix, len(rows), unit="image", disable=not progress))


def _download_labels(session: requests.Session, url: str) -> tuple[list[str], list[list[str]]]:
    lines = download(session, url).content.decode("utf-8-sig", "replace").splitlines()
    header, *rows = [row for row in csv.reader(lines) if row] or [[]]
    if not (
        header == ["image_id", "melanoma", "seborrheic_keratosis"]
        and all(re.fullmatch(r"ISIC_\d+", row[0]) for row in rows)  # The ids become file names.
        and len({tuple(row[1:]) for row in rows}) == len(ISIC_CLASSES)
    ):
        raise _make_content_error(url, "ISIC-2017's table of classes")
    return header, rows


def sample_rows(rows: list[list[str]], count: int) -> list[list[str]]:
    """Select ``count`` rows of each class, evenly spaced: adjacent ids come from one clinic."""
    selected = []
    for one_hot in {tuple(row[1:]) for row in rows}:
        class_rows = sorted(row for row in rows if tuple(row[1:]) == one_hot)
        indices = np.unique(np.linspace(0, len(class_rows) - 1, count, dtype=int))
        selected += [class_rows[index] for index in indices]
    return sorted(selected)


def _download_image(session: requests.Session, url: str) -> bytes:
    """Download an image file. It has no checksum, so it is validated by decoding it."""
    content = download(session, url).content
    try:
        Image.open(io.BytesIO(content)).thumbnail((64, 64))
    except OSError as error:
        raise _make_content_error(url, "a complete image") from error
    return content


def _make_content_error(url: str, expected: str) -> InputError:
    return InputError(
        f"{url} is not {expected}. If this network shows a login page, log in. Then run the "
        "command again."
    )


def _align_copy(
    copy: bytes, mask: bytes, originals: RemoteArchive, image_name: str
) -> tuple[bytes, bytes]:
    """Return the Archive's ``copy`` of an image, and the challenge's ``mask`` scaled to it."""
    mask_image = Image.open(io.BytesIO(mask))
    size = Image.open(io.BytesIO(copy)).size
    if not has_same_aspect_ratio(size, mask_image.size):
        # The copy was rotated or cropped, so a new one is made from the original.
        original = Image.open(io.BytesIO(originals.read(image_name)))
        original.thumbnail((max(size), max(size)), Image.Resampling.LANCZOS)
        copy, size = _encode_image(original, "JPEG"), original.size
    return copy, _encode_image(mask_image.resize(size, Image.Resampling.NEAREST), "PNG")


def _encode_image(image: Image.Image, file_format: str) -> bytes:
    stream = io.BytesIO()
    image.save(stream, file_format)
    return stream.getvalue()


def _write_file(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def _publish_download(staging: Path, target: Path, variant: str) -> None:
    for partial_file in list(staging.rglob(".*")):  # from a run that was killed while writing
        partial_file.unlink()
    outputs = Outputs("fetch", target, [_VARIANT_FILENAME], option="$SKINNB_DATA")
    outputs.publish(staging)
    # Published last, so that a killed run is never taken for a finished one.
    with outputs.stage() as directory:
        (directory / _VARIANT_FILENAME).write_text(f"{variant}\n", "utf-8")
    shutil.rmtree(staging)
    if variant == "full" or not any(staging.parent.iterdir()):
        shutil.rmtree(staging.parent)
