from dataclasses import replace

import pytest

from skinnb.data.folders import open_dataset
from skinnb.data.names import make_class_matcher
from skinnb.data.partition import make_partition
from skinnb.errors import InputError


@pytest.fixture
def create_clinic(tmp_path, photo):
    """Return a function that writes a data set, with an image for each seed and table row."""

    def create(name, header, rows):
        (directory := tmp_path / name).mkdir()
        for seed in rows:
            photo(seed).save(directory / f"{name}{seed}.png")
        lines = [f"image,{header}", *(f"{name}{seed},{row}" for seed, row in rows.items())]
        (directory / "labels.csv").write_text("\n".join(lines))
        return open_dataset(directory)

    return create


def get_ids(dataset):
    return [case.image_id for case in dataset]


@pytest.mark.parametrize(
    "classes, name, expected",
    [
        (["BRAF+", "BRAF-"], "braf+", "BRAF+"),
        (["BRAF+", "BRAF-"], "braf", None),
        (["<1mm", ">1mm"], "<1 MM", "<1mm"),
        (["-1", "1"], "-1", "-1"),
        (["1.5", "1 5"], "15", None),
        (["seborrheic_keratosis"], "Seborrheic-Keratosis", "seborrheic_keratosis"),
        (["mel", "MEL"], "MEL", "MEL"),
    ],
)
def test_class_matching_keeps_signs(classes, name, expected):
    assert make_class_matcher(classes)(name) == expected


def test_name_that_matches_two_classes_raises():
    with pytest.raises(InputError, match="'MEL', 'mel'"):
        make_class_matcher(["mel", "MEL"])("Mel")


def test_test_classes_are_matched_and_exclusions_are_counted(create_clinic):
    training = create_clinic("a", "label", {0: "BRAF+", 1: "BRAF-"})
    rows = {2: "braf+,1", 3: "braf-,1.0", 4: "bcc,1", 5: "braf+,0.0"}
    partition = make_partition(training, None, create_clinic("b", "label,score_weight", rows))
    assert partition.test.labels.tolist() == ["BRAF+", "BRAF-"]
    assert partition.excluded_test_classes == {"bcc": 1}


def test_zero_weight_is_excluded_from_the_own_test_split(create_clinic):
    rows = {0: "x,train,1", 1: "y,train,1", 2: "x,test,1", 3: "y,test,1", 4: "y,test,0"}
    partition = make_partition(create_clinic("a", "label,split,score_weight", rows), "test")
    assert get_ids(partition.test) == ["a2", "a3"]


def test_common_patient_ids_require_shared_ids(create_clinic):
    training = create_clinic("a", "label,patient", {0: "x,1", 1: "y,2", 2: "x,3"})
    test = create_clinic("b", "label,patient", {3: "x,1", 4: "y,1"})
    with pytest.raises(InputError, match="`shared_ids`"):
        make_partition(training, None, test)
    separate = make_partition(training, None, test, shared_ids=False)
    assert separate.groups.tolist() == [0, 1, 2, 3, 3]
    assert get_ids(make_partition(training, None, test, shared_ids=True).training) == ["a1", "a2"]


def test_duplicate_under_one_id_shows_that_ids_are_shared(create_clinic):
    training = create_clinic("a", "label,patient", {0: "x,1", 1: "y,2", 2: "x,3"})
    test = create_clinic("b", "label,patient", {0: "x,1", 4: "y,2"})
    assert get_ids(make_partition(training, None, test).training) == ["a2"]
    renumbered = replace(test, cases=[replace(c, groups=("patient_id=3",)) for c in test])
    with pytest.raises(InputError, match="`shared_ids`"):
        make_partition(training, None, renumbered)


def test_publisher_ids_are_shared(create_clinic):
    training = create_clinic("a", "label,lesion_id", {0: "x,HAM_0000001", 1: "y,HAM_0000002"})
    test = create_clinic("b", "label,lesion_id", {2: "x,HAM_0000001", 3: "y,HAM_0000003"})
    assert get_ids(make_partition(training, None, test).training) == ["a1"]


def test_leading_zeros_do_not_separate_a_patient(create_clinic):
    training = create_clinic("a", "label,patient", {0: "x,1", 1: "y,2", 2: "x,3"})
    test = create_clinic("b", "label,patient", {3: "x,001", 4: "y,001"})
    assert get_ids(make_partition(training, None, test, shared_ids=True).training) == ["a1", "a2"]


def test_weight_is_a_number_or_a_boolean(create_clinic):
    rows = {0: "x,True", 1: "y,0.5", 2: "x,False", 3: "y,"}
    dataset = create_clinic("a", "label,score_weight", rows)
    assert get_ids(make_partition(dataset, None).training) == ["a0", "a1", "a3"]
    with pytest.raises(InputError, match="score_weight.*'skip'"):
        make_partition(create_clinic("b", "label,score_weight", rows | {2: "x,skip"}), None)
