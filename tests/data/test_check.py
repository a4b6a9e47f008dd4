from PIL import Image

from skinnb.data.check import check
from skinnb.data.folders import open_dataset


def test_report_lists_every_finding(create_files, photo):
    root = create_files("train/broken.jpg", "test/c_mask.png")
    photo(0).save(root / "train/a.png")
    Image.new("L", (160, 120)).save(root / "train/a_mask.png")
    photo(0).save(root / "test/b.bmp")
    photo(1).resize((80, 60)).save(root / "test/c.png")
    (root / "labels.csv").write_text("image,patient_id,label\na,1,x\nb,2,y\nc,1,y\ngone,3,x\n")

    findings = check(open_dataset(root))

    assert not findings.ok
    assert [message.split(" is not an image")[0] for message in findings.unreadable] == [
        str(root / "train/broken.jpg"),
        str(root / "test/c_mask.png"),
    ]
    assert findings.text().splitlines() == [
        f"{root.name}: 4 images, 2 with masks such as a_mask.png",
        "Classes: x 1, y 2",
        "  from column 'label' of labels.csv",
        "  no class for 1 image",
        "Split training, 2 images: x 1",
        "Split test, 2 images: y 2",
        "Groups: patient_id 2, for 3 images",
        "Groups in more than one split: 1",
        "  patient_id=1",
        "Sizes (width x height): 160x120 (2), 80x60 (1)",
        "Unreadable files: 2",
        *(f"  {message}" for message in findings.unreadable),
        "Images without labels: 1",
        "  broken",
        "Labels without images: 1",
        "  gone",
        "Empty masks: 1",
        "  a",
        "Duplicate pairs: 1, 1 across splits",
        "  a (training, x) and b (test, y): exact, across splits, different classes",
    ]


def test_duplicates_and_missing_labels_are_not_failures(tmp_path, photo):
    for name in ("a.png", "b.png"):
        photo(0).save(tmp_path / name)
    assert check(open_dataset(tmp_path), progress=True).ok
