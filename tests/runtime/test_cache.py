import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import skinnb as sk
from skinnb._runtime import cache, hashing, source
from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.parallel import map_parallel
from skinnb.models import paper_a_features
from skinnb.models.extractors import FeatureBlock
from skinnb.models.harmonisation import Harmonisation
from skinnb.models.paper_a_features import PaperAFeatures

MODULES = ["skinnb.moments"]


def test_the_key_has_the_content_options_mask_and_harmonisation(
    study, tmp_path, empty_cache, monkeypatch
):
    monkeypatch.setattr(paper_a_features, "extract", extract := mock.Mock(return_value=np.ones(2)))
    case, other = sk.open_images(study)[:2]
    copy = replace(case, image_id="renamed", path=Path(shutil.copy(case.path, tmp_path / "x.png")))
    block = FeatureBlock(PaperAFeatures())
    assert np.array_equal(block.extract_case(case), block.extract_case(copy))
    assert extract.call_count == 1

    shutil.copy(other.path, copy.path)
    block.extract_case(copy)
    FeatureBlock(PaperAFeatures(sk.FeatureOptions(wavelet="haar"))).extract_case(case)
    replace(block, harmonisation=Harmonisation(jpeg_quality=75)).extract_case(case)
    for mask_path in (case.mask_path, other.mask_path):
        replace(block, masks="reference").extract_case(replace(case, mask_path=mask_path))
    assert extract.call_count == 6


def test_the_version_covers_what_a_module_imports_and_nothing_else():
    modules, libraries = source.find_dependencies("skinnb.models.paper_a_features")
    assert {"skinnb.garch.search", "skinnb.moments", "skinnb.data.images"} <= set(modules)
    assert not [name for name in modules if name.startswith(("skinnb.report", "skinnb.teaching"))]
    assert {"numba", "numpy", "pillow", "pywavelets"} <= set(libraries)
    assert not {"jupyterlab", "ipywidgets", "tensorflow"} & set(libraries)


def test_another_library_version_is_another_code_version(monkeypatch):
    before = source.compute_version(*MODULES)
    for name in ("_compute_version", "_describe_library"):
        monkeypatch.setattr(source, name, getattr(source, name).__wrapped__)
    assert source.compute_version(*MODULES) == before
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [mock.Mock(version="99")])
    assert source.compute_version(*MODULES) not in (before, None)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda b: b[:200], lambda b: b[:-8] + bytes(8), lambda _: pickle.dumps(1)],
)
def test_a_damaged_entry_is_computed_again(empty_cache, damage):
    cache.get_or_compute(MODULES, [], lambda: np.full(50, 7.0))
    (entry,) = empty_cache.rglob("*.safetensors")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get_or_compute(MODULES, [], lambda: np.ones(2)).tolist() == [1, 1]


def test_each_parallel_map_checks_the_code_anew_and_not_for_each_item(empty_cache, monkeypatch):
    def read_entries(value):
        def read_entry(key):
            return cache.get_or_compute(MODULES, [key], lambda: np.array(value)).item()

        return list(map_parallel(read_entry, "abcdefgh"))

    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    assert read_entries(1) == [1] * 8
    monkeypatch.setattr(cache, "compute_version", check := mock.Mock(wraps=source.compute_version))
    assert read_entries(2) == [1] * 8
    assert check.call_count == 1
    monkeypatch.setitem(source._MODIFIED_AT, MODULES[0], 0)
    assert read_entries(3) == [3] * 8


def test_an_old_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(hashing, "_hash_file", hash_file := mock.Mock(wraps=hashing._hash_file))
    (path := tmp_path / "a").write_bytes(b"first")
    assert compute_fingerprint([path]) == compute_fingerprint([path])
    assert hash_file.call_count == 2
    monkeypatch.setattr(hashing, "MIN_FILE_AGE_SECONDS", -1)
    assert compute_fingerprint([path]) == compute_fingerprint([path])
    assert hash_file.call_count == 3
    path.write_bytes(b"the second")
    assert compute_fingerprint([path]) == compute_fingerprint([b"the second"])


def test_an_array_is_hashed_by_its_values_in_row_order():
    array = np.arange(12, dtype="<i2").reshape(3, 4).T[::2]
    expected = compute_fingerprint([b"<i2(2, 3)" + array.tobytes()])
    assert compute_fingerprint([array]) == expected


def test_key_parts_do_not_run_together():
    assert compute_fingerprint(["ab", "c"]) != compute_fingerprint(["a", "bc"])
    assert compute_fingerprint([np.zeros((2, 3))]) != compute_fingerprint([np.zeros((3, 2))])


def test_a_transposed_array_is_read_back_equal_and_writeable(empty_cache):
    array = np.arange(6.0).reshape(2, 3).T
    cache.get_or_compute(MODULES, [], lambda: array)
    stored = cache.get_or_compute(MODULES, [], None)
    assert stored.tolist() == array.tolist() and stored.flags.writeable


def test_the_least_recently_used_files_are_evicted(tmp_path):
    for name, used_at in {"a": 3, "b": 1, "c": 2}.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (used_at, used_at))
    cache.evict_oldest(tmp_path, 250)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]


def test_writing_bounds_the_cache(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 256 * 10_000)
    # All keys fall in one shard, and the last is one that triggers eviction.
    monkeypatch.setattr(cache, "compute_fingerprint", lambda parts: f"ab{parts[-1]}")
    for index in range(1, 31):
        cache.get_or_compute(MODULES, [str(index)], lambda: np.zeros(100))
    assert 9000 < sum(path.stat().st_size for path in empty_cache.rglob("*.safetensors")) <= 10_000


KURTOSIS = """
import pathlib, sys, numpy as np, skinnb
from skinnb import moments
from skinnb._runtime import cache

def edit(name, text):
    with pathlib.Path(moments.__file__).with_name(name).open("a") as file:
        file.write(text)

def edit_moments():
    edit("moments.py", "\\nmoments = lambda x: Moments(0, 0, 0, 1)\\n")

def patch():
    moments.moments = lambda x: moments.Moments(0, 0, 0, 99)

exec(sys.argv[1])
compute = lambda: np.array(moments.moments(np.array([1, 3])).kurtosis)
print(cache.get_or_compute(["skinnb.moments"], [], compute))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["edit_moments()", ""], [-2, 1]),
        (["patch()", "", "patch()"], [99, -2, 99]),
        (["", "edit('mlp.py', '# unrelated')", ""], [-2, -2, -2]),
    ],
)
def test_an_entry_belongs_to_the_code_that_made_it(tmp_path, empty_cache, steps, expected):
    ignored = shutil.ignore_patterns("weights", "results", "__pycache__")
    shutil.copytree(Path(sk.__file__).parent, tmp_path / "skinnb", ignore=ignored)
    commands = ([sys.executable, "-c", KURTOSIS, step] for step in steps)
    assert [float(subprocess.check_output(c, cwd=tmp_path)) for c in commands] == expected
    assert len(list(empty_cache.rglob("*.safetensors"))) == 1


def test_an_unwritable_cache_costs_only_time(empty_cache):
    empty_cache.write_text("a file in place of the directory")
    with pytest.warns(UserWarning, match="SKINNB_CACHE"):
        assert cache.get_or_compute(MODULES, [], lambda: np.ones(2)).tolist() == [1, 1]
