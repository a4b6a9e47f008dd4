import os
from collections import Counter

import pytest
from PIL import Image

from skinnb.data.folders import (
    find_isic2017,
    find_ph2,
    open_dataset,
    open_images,
    open_isic2017,
    open_ph2,
)
from skinnb.data.repeats import PH2_GROUPS
from skinnb.errors import InputError

PH2_TABLE = """\
||   Name || Histological Diagnosis || Clinical Diagnosis || Asymmetry | Streaks ||
|| IMD901 ||                        ||                  0 ||         2 |       A ||
|| IMD902 ||                   Some ||                  2 ||         0 |       P ||

Codes, in words:
\t0 - one; 2 - another;
"""


@pytest.fixture
def data(create_files, monkeypatch):
    """PH2, ISIC-2017 and a data set with the same ids as ISIC-2017, side by side."""
    for name in ("IMD901", "IMD902"):
        prefix = f"PH2Dataset/PH2 Dataset images/{name}/{name}"
        create_files(f"{prefix}_Dermoscopic_Image/{name}.bmp", f"{prefix}_lesion/{name}_lesion.bmp")
        create_files(f"{prefix}_roi/{name}_R1_Label4.bmp")
    root = create_files("ham/images/ISIC_0000000.jpg")
    (root / "PH2Dataset/PH2_dataset.txt").write_text(PH2_TABLE)
    splits = {"Training": "1.0,0.0", "Validation": "0.0,0.0", "Test_v2": "0.0,1.0"}
    for number, (split, flags) in enumerate(splits.items()):
        prefix, name = f"isic2017/ISIC-2017_{split}", f"ISIC_000000{number}"
        create_files(f"{prefix}_Data/{name}.jpg", f"{prefix}_Data/{name}_superpixels.png")
        create_files(f"{prefix}_Part1_GroundTruth/{name}_segmentation.png")
        (root / f"{prefix}_Data/ISIC-2017_{split}_Data_metadata.csv").write_text(
            f"image_id,age_approximate,sex\n{name},50,male\n"
        )
        (root / f"{prefix}_Part3_GroundTruth.csv").write_text(
            f"image_id,melanoma,seborrheic_keratosis\n{name},{flags}\n"
        )
    monkeypatch.setenv("SKINNB_DATA", str(root))
    return root


def describe_cases(dataset):
    return [(c.image_id, c.label, c.split, c.mask_path and c.mask_path.name) for c in dataset]


PH2 = [
    ("IMD901", "common_nevus", None, "IMD901_lesion.bmp"),
    ("IMD902", "melanoma", None, "IMD902_lesion.bmp"),
]
ISIC = [
    ("ISIC_0000000", "melanoma", "training", "ISIC_0000000_segmentation.png"),
    ("ISIC_0000001", "nevus", "validation", "ISIC_0000001_segmentation.png"),
    ("ISIC_0000002", "seborrheic_keratosis", "test", "ISIC_0000002_segmentation.png"),
]


def test_publishers_layouts_open_from_their_directory_or_its_parent(data):
    for path in (data, data / "PH2Dataset", data / "PH2Dataset/PH2 Dataset images"):
        assert describe_cases(open_ph2(path)) == PH2
    assert (
        describe_cases(open_isic2017(data))
        == describe_cases(open_isic2017(data / "isic2017"))
        == ISIC
    )
    assert describe_cases(open_dataset(data / "PH2Dataset")) == PH2
    assert describe_cases(open_dataset(data / "isic2017")) == ISIC
    assert (find_ph2().name, find_isic2017().name) == ("PH2", "ISIC-2017")


def test_renamed_directories(data):
    (data / "PH2Dataset/PH2 Dataset images").rename(data / "PH2Dataset/pictures of moles")
    (data / "isic2017").rename(data / "challenge")
    assert (describe_cases(find_ph2()), describe_cases(find_isic2017())) == (PH2, ISIC)


def test_isic_sorted_into_class_directories(create_files):
    root = create_files(
        "copy/train/melanoma/ISIC_0000000.jpg",
        "copy/valid/Nevus/ISIC_0000001.JPG",
        "copy/test/seborrheic keratosis/ISIC_0000002.png",
        "ham/ISIC_0000000.jpg",
    )
    for path in (root, root / "copy"):
        assert describe_cases(open_isic2017(path)) == [(*row[:3], None) for row in ISIC]


def test_absent_data_is_none_but_broken_data_is_an_error(data, monkeypatch):
    (data / "PH2Dataset/PH2_dataset.txt").unlink()
    (data / "isic2017/ISIC-2017_Test_v2_Part3_GroundTruth.csv").unlink()
    with pytest.raises(InputError, match="2 of the 2 images .* no PH2 class.*fc.up.pt"):
        find_ph2()
    with pytest.raises(InputError, match="1 of the 3 images .*skinnb fetch isic2017"):
        find_isic2017()
    for path in ("ham", "nowhere"):
        monkeypatch.setenv("SKINNB_DATA", str(data / path))
        assert find_ph2() is None and find_isic2017() is None


def test_wrong_directory_error_names_the_expected_layout(create_files):
    root = create_files("PH2Dataset.rar", "a.jpg")
    with pytest.raises(InputError, match="holds no PH2 images. Expected the unpacked"):
        open_ph2(root)
    with pytest.raises(InputError, match="does not exist. Expected .*ISIC-2017_Training_Data"):
        open_isic2017(root / "nowhere")


def test_system_files_are_skipped_and_unusual_names_are_kept(create_files):
    root = create_files(
        "__MACOSX/x.jpg",
        "._b.jpg",
        ".DS_Store",
        "Thumbs.db",
        ".ipynb_checkpoints/b-checkpoint.jpg",
        "b.v2 final.JPEG",
        "nai\u0308ve.Png",
        "arm_lesion.jpg",
        "arm_lesion_mask.png",
        "gone_segmentation.png",
    )
    assert describe_cases(open_images(root)) == [
        ("arm_lesion", None, None, "arm_lesion_mask.png"),
        ("b.v2 final", None, None, None),
        ("naïve", None, None, None),
    ]


@pytest.mark.parametrize(
    "names, labels",
    [
        (["good/a.jpg", "bad/b.jpg"], ["good", "bad"]),
        (["set/good/p1/a.jpg", "set/bad/p2/b.jpg"], ["good", "bad"]),
        (["train/good/images/a.jpg", "test/bad/images/b.jpg"], ["good", "bad"]),
        (["train/good/a.jpg", "test/Good/b.jpg", "test/x/c.jpg"], ["good", "good", "x"]),
        (["HAM10000_images_part_1/a.jpg", "HAM10000_images_part_2/b.jpg"], ["", ""]),
        (["train_dir/x/a.jpg", "val_dir/x/b.jpg", "val_dir/y/c.jpg"], ["x", "x", "y"]),
        (["one/mel/a.jpg", "two/mel/b.jpg", "two/nv/c.jpg"], ["mel", "mel", "nv"]),
        (["mel/site1/a.jpg", "nv/site1/b.jpg", "nv/site2/c.jpg"], ["mel", "nv", "nv"]),
        (["p1/Melanoma/a.jpg", "p2/Blue naevus/b.jpg"], ["Melanoma", "Blue naevus"]),
        (["train/mel/a.jpg", "held/mel/b.jpg", "held/x/c.jpg"], ["mel", "mel", "x"]),
        (["p1/mel/a.jpg", "p2/x/b.jpg"], ["mel", "x"]),
        (["benign/nv/a.jpg", "malignant/mel/b.jpg"], ["benign", "malignant"]),
        (["holiday/a.jpg", "holiday/b.jpg"], ["", ""]),
    ],
)
def test_class_directories(create_files, names, labels):
    assert open_dataset(create_files(*names)).labels.tolist() == labels


def test_ambiguous_class_directories_raise(create_files):
    root = create_files("one/x/a.jpg", "one/y/b.jpg", "two/x/c.jpg")
    with pytest.raises(InputError, match="'folder 1' for one, two; or 'folder 2' for x, y"):
        open_dataset(root)
    assert open_images(root).labels.tolist() == ["", "", ""]
    dataset = open_dataset(root, label_column="folder 2", group_column="folder 1")
    assert dataset.labels.tolist() == ["x", "y", "x"]
    assert [case.groups for case in dataset] == [("folder=one",), ("folder=one",), ("folder=two",)]
    (root / "labels.csv").write_text("image,label\na,p\n")
    assert open_dataset(root).labels.tolist() == ["p", "", ""]


@pytest.mark.parametrize("mask", ["{}/1_mask.png", "masks/{}/1.png", "{}/masks/1.png"])
def test_images_that_share_a_name(create_files, mask):
    root = create_files(
        "good/1.jpg", "bad/1.jpg", "bad/2.jpg", mask.format("good"), mask.format("bad")
    )
    create_files(mask.format("good").replace("1", "2"))  # its image is missing
    assert [(case.image_id, case.label, case.mask_path) for case in open_dataset(root)] == [
        ("2", "bad", None),
        ("bad/1", "bad", root / mask.format("bad")),
        ("good/1", "good", root / mask.format("good")),
    ]


def test_mask_that_matches_two_images_raises(create_files):
    root = create_files("train/1.jpg", "test/1.jpg", "train_masks/1.png")
    assert [case.mask_path for case in open_images(root)] == [None, root / "train_masks/1.png"]
    with pytest.raises(InputError, match="could be the mask of"):
        open_images(create_files("masks/1.png"))


def test_directories_in_two_letter_cases(create_files):
    root = create_files("HAM10000_images_part_1/ISIC_1.jpg", "ham10000_images_part_1/ISIC_1.jpg")
    assert [case.image_id for case in open_dataset(root)] == ["ISIC_1"]


def test_voc_export(create_files):
    root = create_files("JPEGImages/a.jpg", "SegmentationClass/a.png", "SegmentationObject/a.png")
    dataset = open_dataset(root)
    assert [(c.label, c.mask_path) for c in dataset] == [(None, root / "SegmentationClass/a.png")]
    assert list(dataset.excluded_files.values()) == [[root / "SegmentationObject/a.png"]]


def test_a_photograph_named_like_a_mask(create_files, photo):
    root = create_files("p1.jpg", "p2.jpg", "gone_mask.png")
    photo(0).save(root / "p1_lesion.jpg")
    Image.eval(photo(0).convert("L"), lambda grey: 255 * (grey < 110)).save(root / "p2_lesion.jpg")
    assert [case.image_id for case in open_images(root)] == ["p1", "p1_lesion", "p2"]
    assert open_images(root).summary().splitlines() == [
        f"{root.name}: 3 images, 1 with masks such as p2_lesion.jpg",
        "Set aside, masks without an image: gone_mask.png",
    ]


def test_summary_states_that_tables_were_not_read(create_files):
    summary = open_images(create_files("old/a.jpg", "new/b.jpg")).summary()
    assert summary.endswith("new 1, old 1\n  from the folders' names; tables were not read")


def test_repeated_lesions_are_grouped_only_in_the_published_set(create_files):
    root = create_files("PH2/IMD002.bmp", "PH2/IMD004.bmp", "mine/IMD002.jpg", "mine/IMD004.jpg")
    create_files(*(f"renamed/{name}.png" for name in PH2_GROUPS))
    for opener in (open_images, open_dataset):
        for directory in ("PH2", "renamed"):
            assert opener(root / directory)[1].groups == ("lesion_id=IMD002",)
        assert opener(root / "mine")[1].groups == ()


def test_two_copies_of_a_published_set(create_files):
    with pytest.raises(InputError, match="IMD002.bmp more than once"):
        open_ph2(create_files("a/IMD002.bmp", "b/IMD002.bmp"))


def test_paths_from_the_home_directory(data, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(data))
    assert (describe_cases(open_ph2("~")), describe_cases(open_isic2017("~/isic2017"))) == (
        PH2,
        ISIC,
    )
    assert len(open_images("~/ham")) == 1
    table = "~/isic2017/ISIC-2017_Training_Part3_GroundTruth.csv"
    assert open_dataset("~/ham", labels=table).labels.tolist() == ["melanoma"]


def test_masks_in_a_directory_pair_by_id(create_files):
    root = create_files("images/a.jpg", "images/b.jpg", "masks/b.png", "masks/c.png")
    assert [case.mask_path for case in open_images(root)] == [None, root / "masks/b.png"]


@pytest.mark.parametrize(
    "names",
    [
        ("a.jpg", "a.png"),
        ("x/a.jpg", "y/A.png"),
        ("images/a.png", "outlines/a.png"),
        ("a.jpg", "a_mask.png", "masks/a_mask.png"),
    ],
)
def test_two_files_with_one_id(create_files, names):
    with pytest.raises(InputError, match="Two files have the id"):
        open_images(create_files(*names))


def test_one_image_with_its_mask(create_files):
    root = create_files("a.jpg", "a.png", "a_mask.png", "ab.jpg")
    assert describe_cases(open_dataset(root / "a.jpg")) == [("a", None, None, "a_mask.png")]


def test_missing_or_empty_directory_raises(create_files, monkeypatch):
    root = create_files("notes.txt")
    with pytest.raises(InputError, match="holds no images"):
        open_images(root)
    monkeypatch.chdir(root)
    with pytest.raises(InputError, match=f"{root.name}.nowhere does not exist"):
        open_images("nowhere")


def test_corrupt_table_affects_only_open_dataset(create_files):
    root = create_files("a.jpg", "labels.xlsx")
    assert len(open_images(root)) == 1
    with pytest.raises(InputError, match="labels.xlsx cannot be read as a table"):
        open_dataset(root)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_links_are_followed_once(create_files):
    root = create_files("elsewhere/a.jpg", "data/b.jpg")
    (root / "data/images").symlink_to(root / "elsewhere")
    (root / "data/loop").symlink_to(root / "data")
    assert [case.image_id for case in open_images(root / "data")] == ["a", "b"]


def test_real_ph2():
    if not os.environ.get("SKINNB_DATA") or (dataset := find_ph2()) is None:
        pytest.skip("PH2 is not in $SKINNB_DATA")
    assert Counter(dataset.labels) == {"common_nevus": 80, "atypical_nevus": 80, "melanoma": 40}
    assert all(case.mask_path for case in dataset)
