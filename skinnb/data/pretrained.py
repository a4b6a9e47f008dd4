"""Public pretrained weights, from the model hub or a directory."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors

from skinnb._runtime import cache
from skinnb._runtime.paths import expand_path, write_atomically
from skinnb.errors import InputError, WeightsError

FILE = "model.safetensors"
VGG16 = "timm/vgg16.tv_in1k"
# What most of these weights were trained on: RGB in [0, 1], standardised.
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_CHUNK_BYTES = 16 << 20
_LENGTH_BYTES = 8  # A safetensors file starts with the length of its JSON header.


@dataclass(frozen=True)
class PinnedModel:
    """A model on the hub. skinnb's trained models fit no other weights.

    ``subset_sha256`` is the hash of the file that :func:`download_subset` writes, which holds the
    tensors whose names match ``tensor_pattern``. ``sha256`` is the hash of the published file.
    """

    revision: str
    tensor_pattern: str
    sha256: str
    subset_sha256: str


PINNED = {
    "facebook/dinov2-base": PinnedModel(
        revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        tensor_pattern=r"embeddings|encoder\.layer\.[0-7]\.",
        sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        subset_sha256="36a59edd84efbd410cbe5a57edf7ba18cb35ad47334aa8a252562032cd97f76d",
    ),
    "timm/convnext_tiny.fb_in22k": PinnedModel(
        revision="342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        tensor_pattern="stem|stages",
        sha256="2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b",
        subset_sha256="a30d8003f07ead34d7e8cc6796d8b490d363f815e9b7698910bd27b4070ecc2a",
    ),
    "timm/resnet18.a1_in1k": PinnedModel(
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        tensor_pattern="conv1|bn1|layer[1-3]",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        subset_sha256="92dbcd09be593577bf9cb612fff93a4191727ae1aa0af036b4e87a21122782c8",
    ),
    "timm/vgg16.tv_in1k": PinnedModel(
        revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        tensor_pattern="features",
        sha256="57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
        subset_sha256="e624de9779b78d63f961338bfc56690261ffe82f0175390c605f140596e78677",
    ),
}


class Weights:
    """One model's tensors, in PyTorch's axis order, read from disk on demand.

    The file in ``directory`` is used unchecked. Without one, it comes from ``$SKINNB_VGG16`` (for
    VGG16), ``$SKINNB_MODELS/<name>`` or the hub, in that order, and must match a pinned hash.
    """

    def __init__(self, name: str, directory: str | Path | None = None) -> None:
        self._name, self._directory = name, directory
        try:
            self.path = (expand_path(directory) / FILE if directory else _find_file(name)).resolve()
            self.sha256 = _compute_sha256(self.path)
        except (OSError, InputError) as error:
            raise self._make_error(f"could not be loaded ({error})") from error
        if not directory and not _is_pinned(name, self.sha256):
            cause = f"in {self.path} are damaged or another version. Delete that file"
            raise self._make_error(cause)

    def __getitem__(self, key: str) -> np.ndarray:
        matches = self.read_tensors(key.__eq__)
        if not matches:
            raise self._make_error(f"in {self.path} could not be read (they lack {key})")
        return matches[key]

    def read_tensors(self, predicate: Callable[[str], object]) -> dict[str, np.ndarray]:
        """Return the tensors whose names satisfy ``predicate``."""
        # Opened each time, so that the file's pages do not stay in the process's memory.
        try:
            with safetensors.safe_open(self.path, "np") as stored:
                return {key: stored.get_tensor(key) for key in filter(predicate, stored.keys())}
        except (OSError, safetensors.SafetensorError) as error:
            raise self._make_error(f"in {self.path} could not be read ({error})") from error

    def read_layer(self, prefix: str, *, bias: bool = True) -> list[np.ndarray]:
        """Return the weight and bias of the layer ``prefix``, in Keras's axis order."""
        weight = self[f"{prefix}.weight"]
        weight = weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T
        return [weight, self[f"{prefix}.bias"]] if bias else [weight]

    def _make_error(self, cause: str) -> WeightsError:
        name = self._name
        url = f"huggingface.co/{name}/resolve/{PINNED[name].revision}/{FILE}"
        remedy = (
            f"Set `weights` to a directory whose {FILE} has the layers of {url}."
            if self._directory
            else "Run `skinnb fetch models` with a working connection. Or save "
            f"{url} in DIRECTORY/{name}, and set $SKINNB_MODELS to DIRECTORY."
        )
        return WeightsError(f"The weights of {name} {cause}. {remedy}")


def read_vgg16_weights(source: str | Path = "imagenet") -> list[np.ndarray]:
    """Return the kernel and bias of each of VGG16's convolutions, in Keras's axis order."""
    weights = Weights(VGG16, None if source == "imagenet" else source)
    layer_indices = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
    return [array for index in layer_indices for array in weights.read_layer(f"features.{index}")]


def fetch_models(directory: Path | None = None) -> list[Path]:
    """Make every public network available offline, and return the paths of their files.

    They go to ``directory/<name>``, by default under ``$SKINNB_MODELS`` or else to the cache.
    A file that is already there is verified, and never replaced.
    """
    directory = directory or _get_environment_path("SKINNB_MODELS")
    if directory is None:
        return [Weights(name).path for name in PINNED]
    paths = [directory / name / FILE for name in PINNED]
    for name, path in zip(PINNED, paths, strict=True):
        if not path.exists():
            if cached_path := _find_cached_file(name):
                with write_atomically(path) as temporary_path:
                    shutil.copyfile(cached_path, temporary_path)
            else:
                download_subset(name, path)
        if not _is_pinned(name, _compute_sha256(path)):
            raise WeightsError(f"{path} is damaged or another version of {name}. Delete that file.")
    return paths


def download_subset(name: str, path: Path) -> None:
    """Write the tensors that skinnb uses of model ``name`` to ``path``, by range requests."""

    import requests
    from huggingface_hub import constants, hf_hub_url
    from tqdm.auto import tqdm

    from skinnb.data.download import download

    if constants.HF_HUB_OFFLINE:
        raise InputError(f"{name} is not cached, and $HF_HUB_OFFLINE is set")
    pinned = PINNED[name]
    url = hf_hub_url(name, FILE, revision=pinned.revision)
    with requests.Session() as session, write_atomically(path) as temporary_path:

        def read_bytes(byte_range: range) -> bytes:
            return download(session, url, byte_range).content

        header, byte_ranges = _select_tensors(read_bytes, pinned.tensor_pattern)
        byte_count = sum(map(len, byte_ranges))
        with (
            temporary_path.open("wb") as file,
            tqdm(
                desc=name, total=byte_count, unit="B", unit_scale=True, leave=False
            ) as progress_bar,
        ):
            file.write(header)
            for byte_range in byte_ranges:
                for offset in range(0, len(byte_range), _CHUNK_BYTES):
                    progress_bar.update(
                        file.write(read_bytes(byte_range[offset : offset + _CHUNK_BYTES]))
                    )
        if _compute_sha256(temporary_path) != pinned.subset_sha256:
            raise InputError(f"The download from {url} does not match its pinned SHA-256")


def _select_tensors(
    read_bytes: Callable[[range], bytes], tensor_pattern: str
) -> tuple[bytes, list[range]]:
    """Return a safetensors header for the matching tensors, and their byte ranges in the source."""
    data_start = _LENGTH_BYTES + int.from_bytes(read_bytes(range(_LENGTH_BYTES)), "little")
    try:
        source = json.loads(read_bytes(range(_LENGTH_BYTES, min(data_start, _CHUNK_BYTES))))
    except ValueError as error:
        raise InputError("The server's response is not a safetensors file") from error
    names = filter(re.compile(tensor_pattern).match, source)
    entries, byte_ranges, byte_count = {}, list[range](), 0
    for name in sorted(names, key=lambda name: source[name]["data_offsets"]):
        start, stop = (data_start + offset for offset in source[name]["data_offsets"])
        entries[name] = source[name] | {"data_offsets": [byte_count, byte_count + stop - start]}
        byte_count += stop - start
        if byte_ranges and byte_ranges[-1].stop == start:
            start = byte_ranges.pop().start
        byte_ranges.append(range(start, stop))
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)  # aligns the tensors
    return len(header).to_bytes(_LENGTH_BYTES, "little") + header, byte_ranges


def _is_pinned(name: str, sha256: str) -> bool:
    return sha256 in (PINNED[name].sha256, PINNED[name].subset_sha256)


def _get_environment_path(variable: str) -> Path | None:
    return expand_path(value) if (value := os.environ.get(variable)) else None


def _find_file(name: str) -> Path:
    if name == VGG16 and (directory := _get_environment_path("SKINNB_VGG16")):
        return directory / FILE
    if directory := _get_environment_path("SKINNB_MODELS"):
        return directory / name / FILE
    if cached_path := _find_cached_file(name):
        return cached_path
    download_subset(name, path := _get_subset_path(name))
    return path


def _get_subset_path(name: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "skinnb", name, FILE)


def _find_cached_file(name: str) -> Path | None:
    """Return the downloaded subset, or else the whole file if the hub's own client cached it."""
    if (path := _get_subset_path(name)).exists():
        return path
    from huggingface_hub import try_to_load_from_cache

    hub_path = try_to_load_from_cache(name, FILE, revision=PINNED[name].revision)
    return Path(hub_path) if isinstance(hub_path, str) else None


def _compute_sha256(path: Path) -> str:
    """Hash a file. The result is cached until the file is written again."""

    def compute_digest() -> np.ndarray:
        with path.open("rb") as file:
            return np.frombuffer(hashlib.file_digest(file, "sha256").digest(), np.uint8)

    status = path.stat()
    file_identity = f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return cache.get_or_compute([__name__], [file_identity], compute_digest).tobytes().hex()
