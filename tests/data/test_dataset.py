from collections import Counter
from pathlib import Path

import pytest

from skinnb.data.dataset import Case, Dataset
from skinnb.data.label_maps import read_label_map
from skinnb.errors import InputError


def make_dataset(labels, patients=None):
    cases = [
        Case(f"{index:04}", Path("absent.png"), label=label, groups=(f"patient_id={patient}",))
        for index, (label, patient) in enumerate(
            zip(labels, patients or range(len(labels)), strict=True)
        )
    ]
    return Dataset("clinic", cases)


def test_map_labels_renames_merges_and_excludes():
    dataset = make_dataset(["MEL", "bcc", "nv", "df", None, "Malignant"])
    mapped = dataset.map_labels({"mel": "malignant", "BCC": "malignant", "df": None})
    assert mapped.labels.tolist() == ["malignant", "malignant", "nv", "", "malignant"]
    assert mapped.exclusions == {"class excluded by the label map": 1}
    again = mapped.map_labels({"malignant": 1, "nv": 0})
    assert again.labels.tolist() == ["1", "1", "0", "", "1"]
    assert again.label_map.items() >= {"MEL": "1", "bcc": "1", "nv": "0", "df": None}.items()


def test_map_labels_applies_once_so_that_names_can_be_swapped():
    assert make_dataset("ab").map_labels({"a": "b", "b": "a"}).labels.tolist() == ["b", "a"]


def test_unknown_key_raises_unless_allowed_and_another_key_matches():
    dataset, mapping = make_dataset(["mel", "nv"]), {"mell": "x", "nv": "y"}
    with pytest.raises(InputError, match="`label_map`.*'mell'"):
        dataset.map_labels(mapping)
    assert dataset.map_labels(mapping, strict=False).labels.tolist() == ["mel", "y"]
    with pytest.raises(InputError, match="'mell'"):
        dataset.map_labels({"mell": "x"}, strict=False)


def test_label_map_file_is_read_by_its_headings(tmp_path):
    (path := tmp_path / "map.csv").write_text("To;From\nmel;MEL\n\n;INF\n")
    assert read_label_map(path) == {"MEL": "mel", "INF": None}


@pytest.mark.parametrize(
    ("text", "cause"), [("MEL,mel\nNV,nv", "'from' and 'to'"), ("from,to\na,b\na,c", "both")]
)
def test_ambiguous_label_map_file_raises(tmp_path, text, cause):
    (path := tmp_path / "map.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_label_map(path)


@pytest.mark.parametrize("size", [100, 0.1])
def test_sample_keeps_class_proportions_and_whole_patients(rng, size):
    patients = rng.integers(600, size=1000).tolist()
    labels = ["mel" if each < 120 else "bcc" if each < 180 else "nv" for each in patients]
    dataset = make_dataset(labels, patients)
    sample = dataset.sample(size, seed=1)
    assert len(sample) == 100 and sum(sample.exclusions.values()) == 900
    counts = Counter(sample.labels.tolist())
    assert all(abs(counts[label] - count / 10) <= 1 for label, count in Counter(labels).items())
    drawn = {case.groups for case in sample}
    assert list(sample) == [case for case in dataset if case.groups in drawn]
    assert sample == dataset.sample(size, seed=1) != dataset.sample(size, seed=2)


def test_sample_keeps_a_rare_class_and_can_be_everything():
    dataset = make_dataset(["mel"] + ["nv"] * 99)
    assert Counter(dataset.sample(10).labels.tolist()) == {"mel": 1, "nv": 9}
    assert dataset.sample(100) == dataset


@pytest.mark.parametrize("size", [0, -1, 5, 1.0, 2.5])
def test_invalid_sample_size_raises(size):
    with pytest.raises(InputError, match="`size`"):
        make_dataset("abab").sample(size)
