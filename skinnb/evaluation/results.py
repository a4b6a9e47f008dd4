"""Typed results, their provenance, and the codec of ``results.json``."""

import json
import math
import platform
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, dataclass_transform

import cattrs
import numpy as np

from skinnb import __version__
from skinnb._runtime import cache
from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.paths import expand_path, write_atomically
from skinnb._runtime.source import compute_version
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import Failure, map_cases
from skinnb.data.images import read_image
from skinnb.errors import InputError
from skinnb.evaluation.migrations import migrate_format_1
from skinnb.metrics import Estimate

FORMAT_VERSION = 2
_LIBRARIES = "numpy scipy numba scikit-learn scikit-image pywavelets opencv-python-headless pillow"


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Record(Mapping[str, Any]):
    """The base of all results. Each subclass is a frozen, keyword-only dataclass.

    A record also reads as its JSON object does, as in ``results["data"]["images"]``. An optional
    field, which is one whose default is None, is left out of both while it is None.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def __iter__(self) -> Iterator[str]:
        for each in fields(self):  # type: ignore[arg-type]
            if each.default is not None or getattr(self, each.name) is not None:
                yield each.name

    def __getitem__(self, name: str) -> Any:
        if name not in iter(self):
            raise KeyError(name)
        return getattr(self, name)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class DataSummary(Record):
    """A data set's size and class counts, and a hash of its content."""

    name: str
    images: int
    classes: dict[str, int]
    fingerprint: str
    median_size: str | None = None
    splits: dict[str, int] | None = None


class Results(Record):
    """What every results file records: its data, its code, its libraries and its random seeds."""

    format_version: int = FORMAT_VERSION
    experiment: str
    data: DataSummary
    source: str | None
    versions: dict[str, str]
    seeds: dict[str, int | list[int]]


def describe_run(
    experiment: str,
    dataset: Dataset,
    *libraries: str,
    seeds: dict[str, int | list[int]],
    fingerprint: str = "",
) -> Results:
    """Return the provenance of a run. A subclass of Results takes it as ``**describe_run(...)``."""
    versions = {name: metadata.version(name) for name in (*_LIBRARIES.split(), *libraries)}
    return Results(
        experiment=experiment,
        data=summarise_dataset(dataset, fingerprint),
        source=compute_version() or "edited while it ran",
        versions={"skinnb": __version__, "python": platform.python_version()} | versions,
        seeds=seeds,
    )


def summarise_dataset(dataset: Dataset, fingerprint: str = "") -> DataSummary:
    """Summarise ``dataset``. The default ``fingerprint`` hashes its ids, labels and pixels."""

    def describe_case(case: Case) -> list[str]:
        return [case.image_id, case.label or "", case.split or "", _hash_pixels(case.path)]

    if not fingerprint:
        # A study of tables alone can include an image that is unreadable.
        results = map_cases(describe_case, dataset.cases)
        cases = ([each.image_id] if isinstance(each, Failure) else each for each in results)
        fingerprint = compute_fingerprint(part for case in cases for part in case)
    classes = dict(sorted(Counter(case.label for case in dataset if case.label).items()))
    return DataSummary(
        name=dataset.name, images=len(dataset), classes=classes, fingerprint=fingerprint
    )


def save_results(results: Record, file: Path | str) -> None:
    """Write ``results`` as plain JSON."""
    text = json.dumps(encode_results(results), indent=1, allow_nan=False)
    with write_atomically(expand_path(file)) as temporary_path:
        temporary_path.write_text(text + "\n", "utf-8")


def read_document(file: Path | str) -> dict[str, Any]:
    """Return the JSON in a results file, migrated to the current format version."""
    try:
        document = json.loads(expand_path(file).read_text("utf-8"))
        version = document["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not a results file that skinnb can read: {error}") from error
    if version not in (1, FORMAT_VERSION):
        raise InputError(f"{file} has format {version}, from a later skinnb. Upgrade to open it.")
    return migrate_format_1(document) if version == 1 else document


def encode_results(value: Any) -> Any:
    """Return ``value`` as JSON data. An Estimate becomes {value, low, high}, and NaN null."""
    match value:
        case Estimate():
            return encode_results(value._asdict())
        case Mapping():
            # Rounding a decision threshold could change its decisions.
            return {
                str(key): item
                if key == "threshold" and type(item) is float
                else encode_results(item)
                for key, item in value.items()
            }
        case _ if is_dataclass(value):
            return {each.name: encode_results(getattr(value, each.name)) for each in fields(value)}
        case list() | tuple():
            return [encode_results(item) for item in value]
        case np.ndarray() | np.generic():
            return encode_results(value.tolist())
        case float():
            return None if math.isnan(value) else float(f"{value:.6g}")
    return value


def decode_results[Decoded](document: Any, result_type: type[Decoded]) -> Decoded:
    """Invert :func:`encode_results`. A key that ``result_type`` lacks is an error, never a loss."""
    try:
        return _CONVERTER.structure(document, result_type)
    except cattrs.BaseValidationError as error:
        causes = "; ".join(cattrs.transform_error(error)[:3])
        raise InputError(f"This is not a results file that skinnb can read: {causes}.") from error


def _hash_pixels(path: Path) -> str:
    """Return the hash of an image's decoded pixels. It is cached by the file's content."""

    def compute_digest() -> np.ndarray:
        return np.frombuffer(bytes.fromhex(compute_fingerprint([read_image(path)])), np.uint8)

    return (
        cache.get_or_compute([read_image.__module__], ["pixels", path], compute_digest)
        .tobytes()
        .hex()
    )


def _decode_float(value: float | None, _type: type = float) -> float:
    return math.nan if value is None else float(value)


def _decode_estimate(entry: dict[str, float | None], _type: type) -> Estimate:
    return Estimate(*(_decode_float(entry[name]) for name in Estimate._fields))


_CONVERTER = cattrs.Converter(forbid_extra_keys=True)
_CONVERTER.register_structure_hook(float, _decode_float)
_CONVERTER.register_structure_hook(Estimate, _decode_estimate)
_CONVERTER.register_structure_hook(np.ndarray, lambda value, _: np.array(value))
_CONVERTER.register_structure_hook(int | list[int], lambda value, _: value)
# cattrs would take a Record for a plain mapping.
_CONVERTER.register_structure_hook_factory(
    lambda each: isinstance(each, type) and issubclass(each, Record),
    lambda each: cattrs.gen.make_dict_structure_fn(each, _CONVERTER),
)
