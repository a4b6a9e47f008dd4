"""``skinnb fetch`` against a loopback server with synthetic files in the publisher's layout."""

import errno
import io
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path
from unittest import mock

import filelock
import numpy as np
import pytest
import requests
from PIL import Image

from skinnb.cli import main
from skinnb.data.dataset import ISIC_CLASSES
from skinnb.data.download import download
from skinnb.data.fetch import fetch_isic2017, format_ph2_instructions
from skinnb.data.folders import find_isic2017
from skinnb.data.images import read_image, read_mask
from skinnb.errors import InputError

CHALLENGE = "challenges/2017/ISIC-2017_"
ORIGINALS = f"{CHALLENGE}Validation_Data.zip"
SPLITS = {"Training": range(33), "Validation": range(100, 115), "Test_v2": range(200, 221)}
IMAGE = "ISIC-2017_Validation_Data/ISIC_0000100.jpg"
MASK = "ISIC-2017_Validation_Part1_GroundTruth/ISIC_0000100_segmentation.png"
TABLE = "ISIC-2017_Validation_Part3_GroundTruth.csv"
THUMBNAIL = "thumbnails/ISIC_0000100_thumbnail.jpg"
LESION = np.zeros((240, 320), bool)
LESION[20:100, 30:140] = True  # off centre, so that every turn and mirroring moves it


def encode_image(image, file_format="JPEG", **options):
    image.save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


@cache
def make_original(number):
    """Return a JPEG of a dark lesion. Like ISIC's, it has no EXIF data."""
    noise = np.random.default_rng(number).integers(0, 60, LESION.shape)
    image = Image.fromarray((np.where(LESION, 20, 190) + noise).astype("u1")).convert("RGB")
    return encode_image(image, quality=98, comment=b"xxxx")


def make_archive(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@cache
def make_official_files():
    served, mask = {}, encode_image(Image.fromarray(LESION).convert("L"), "PNG")
    for split, numbers in SPLITS.items():
        name, ids = f"ISIC-2017_{split}", {f"ISIC_{n:07}": n for n in numbers}
        rows = [f"{i},{n % 3 == 0:.1f},{n % 3 == 1:.1f}\r\n" for i, n in ids.items()]
        table = "image_id,melanoma,seborrheic_keratosis\r\n" + "".join(rows)
        served[f"{CHALLENGE}{split}_Part3_GroundTruth.csv"] = table.encode()
        served[f"{CHALLENGE}{split}_Part1_GroundTruth.zip"] = make_archive(
            {f"{name}_Part1_GroundTruth/{i}_segmentation.png": mask for i in ids}
        )
        ages = "image_id,age_approximate,sex\n" + "".join(f"{i},50,female\n" for i in ids)
        served[f"{CHALLENGE}{split}_Data.zip"] = make_archive(
            {f"{name}_Data/": "", f"{name}_Data/{name}_Data_metadata.csv": ages}
            | {f"{name}_Data/{i}_superpixels.png": "x" for i in ids}
            | {f"{name}_Data/{i}.jpg": make_original(n) for i, n in ids.items()},
            zipfile.ZIP_STORED if split == "Validation" else zipfile.ZIP_DEFLATED,
        )
        for image_id, number in ids.items():  # as the ISIC Archive makes its copies
            copy = Image.open(io.BytesIO(make_original(number)))
            served[f"images/{image_id}.jpg"] = encode_image(copy)
            copy.thumbnail((256, 256))
            served[f"thumbnails/{image_id}_thumbnail.jpg"] = encode_image(copy)
    return served


@pytest.fixture
def server(http_server):
    http_server.files = dict(make_official_files())
    return http_server


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SKINNB_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def fetch(server, directory):
    url = f"http://127.0.0.1:{server.server_port}/challenges/2017/"

    def fetch(variant):
        sample, small = variant == "sample", variant == "small"
        return fetch_isic2017(directory, sample=sample, small=small, base_url=url, progress=False)

    return fetch


def assert_complete(variant):
    dataset = find_isic2017()
    assert len(dataset) == (60 if variant == "sample" else 69)
    assert dataset.labels_without_images == ()
    for case in dataset:
        number, image = int(case.image_id[5:]), read_image(case.path)
        assert case.label == ("melanoma", "seborrheic_keratosis", "nevus")[number % 3]
        assert max(image.shape) == (256 if variant == "small" else 320)
        assert np.mean(read_mask(case) != (image[..., 0] < 128)) < 0.01
        assert (case.path.read_bytes() == make_original(number)) == (variant == "full")
    return dataset


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("variant", ["sample", "small", "full"])
def test_masks_are_aligned_and_nothing_is_fetched_twice(fetch, server, directory, variant):
    assert fetch(variant) == directory / "isic2017"
    assert not (directory / ".isic2017-download").exists()
    assert (server.sent[ORIGINALS] < len(make_original(100)) / 2) == (variant != "full")
    assert len(list(directory.rglob("*_metadata.csv"))) == 3
    server.files.clear()
    fetch(variant)
    fetch("sample")
    assert_complete(variant)


@pytest.mark.slow
def test_copy_with_another_aspect_ratio_is_made_from_the_original(fetch, server):
    copy = Image.open(io.BytesIO(server.files[THUMBNAIL]))
    server.files[THUMBNAIL] = encode_image(copy.rotate(90, expand=True))
    fetch("small")
    assert_complete("small")


@pytest.mark.slow
def test_sample_is_balanced_and_grows_around_the_users_files(fetch):
    target = fetch("sample")
    assert Counter((case.split, case.label) for case in find_isic2017()) == {
        (split, label): count
        for split, count in {"training": 10, "validation": 4, "test": 6}.items()
        for label in ISIC_CLASSES
    }
    mine = [target / "notes.txt", target / "ISIC-2017_Training_Data" / ".hidden"]
    for path in mine:
        path.write_text("mine")
    for variant in ("small", "full"):
        fetch(variant)
        assert_complete(variant)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


@pytest.mark.parametrize("name", [IMAGE, MASK, TABLE])
@pytest.mark.slow
def test_a_changed_file_is_never_replaced(fetch, server, name):
    target = fetch("sample")
    (target / name).write_text("my correction")
    before = read_files(target)
    with pytest.raises(InputError, match=f"{Path(name).name}"):
        fetch("small")
    assert read_files(target) == before

    (target / name).unlink()
    server.sent.clear()
    fetch("small")
    assert server.sent[THUMBNAIL] == 0
    assert_complete("small")


@pytest.mark.parametrize("name", ["mine.jpg", "FETCHED.txt"])
def test_users_own_directory_is_left_alone(fetch, directory, name):
    (directory / "isic2017").mkdir(parents=True)
    (directory / "isic2017" / name).touch()
    with pytest.raises(InputError, match="isic2017 holds files"):
        fetch("sample")


@pytest.mark.slow
def test_an_interrupted_download_is_invisible_and_resumes(fetch, server):
    server.drops[THUMBNAIL] = 5
    with pytest.raises(InputError, match=THUMBNAIL):
        fetch("small")
    assert find_isic2017() is None
    server.sent.clear()
    server.drops[ORIGINALS] = 2
    fetch("small")
    assert server.sent["thumbnails/ISIC_0000000_thumbnail.jpg"] == 0
    assert_complete("small")


@pytest.mark.parametrize(
    ("variant", "name", "corrupt", "message"),
    [
        ("small", THUMBNAIL, lambda _: b"<html>Log in</html>", "image"),
        ("small", THUMBNAIL, lambda content: content[:-500], "image"),
        ("full", f"challenges/2017/{TABLE}", lambda _: b"<html>", "is not ISIC-2017's table"),
        (
            "full",
            f"challenges/2017/{TABLE}",
            lambda content: content + b"../x,0.0,0.0",
            "is not ISIC",
        ),
        ("full", ORIGINALS, lambda content: content.replace(b"xxxx", b"yyyy"), "Bad CRC"),
        ("full", ORIGINALS, lambda _: make_archive({"a.txt": "x"}), "it lacks"),
        ("sample", ORIGINALS, lambda _: b"<html>", "archive"),
    ],
)
@pytest.mark.slow
def test_wrong_file_is_not_kept(fetch, server, variant, name, corrupt, message):
    server.files[name] = corrupt(content := server.files[name])
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        fetch(variant)
    assert find_isic2017() is None
    server.files[name] = content
    fetch(variant)
    assert_complete(variant)


@pytest.mark.parametrize("fault", ["drops", "outages"])
@pytest.mark.parametrize("byte_range", [None, range(10, 5000)])
def test_a_truncated_body_or_a_server_error_is_retried(server, fault, byte_range):
    url = f"http://127.0.0.1:{server.server_port}/{ORIGINALS}"
    expected = server.files[ORIGINALS][10:5000] if byte_range else server.files[ORIGINALS]
    with requests.Session() as session:
        getattr(server, fault)[ORIGINALS] = 2
        assert download(session, url, byte_range).content == expected
        getattr(server, fault)[ORIGINALS] = 3
        with pytest.raises(InputError, match=ORIGINALS):
            download(session, url, byte_range)


def test_a_download_by_release_0_3_0_counts_as_finished(fetch, server, directory):
    (directory / "isic2017").mkdir(parents=True)
    (directory / "isic2017/FETCHED.txt").write_text(f"small\n{'0' * 64}  {TABLE}\n")
    fetch("sample")
    fetch("small")
    with pytest.raises(InputError, match="isic2017 holds files"):
        fetch("full")
    assert not server.sent


@pytest.mark.slow
def test_a_partial_file_of_a_killed_run_is_not_published(fetch, directory):
    (staging := directory / ".isic2017-download/sample").mkdir(parents=True)
    (staging / ".0123456789ab.jpg").touch()
    assert not list(fetch("sample").glob(".*.jpg"))


def test_missing_file_is_named(fetch, server):
    del server.files[THUMBNAIL]
    with pytest.raises(InputError, match=f"{THUMBNAIL} returned 404"):
        fetch("small")


def test_server_without_ranges(fetch, server):
    server.ranges = False
    with pytest.raises(InputError, match="range requests"):
        fetch("sample")


def test_full_disk(fetch, monkeypatch):
    def write_to_full_disk(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", write_to_full_disk)
        fetch("sample")
    assert find_isic2017() is None


def test_second_download_at_once_is_refused(fetch, directory):
    directory.mkdir()
    with (
        filelock.FileLock(directory / ".isic2017.lock"),
        pytest.raises(InputError, match="running"),
    ):
        fetch("sample")


@pytest.mark.parametrize(
    ("options", "typed", "expected_status", "asks"),
    [
        ([], "", 1, True),
        ([], "\n", 1, True),
        ([], "no\n", 1, True),
        ([], "Y\n", 0, True),
        (["--yes"], "", 0, False),
        (["--small"], "", 0, False),
    ],
)
def test_the_command_asks_before_12_gb(
    directory, monkeypatch, capsys, options, typed, expected_status, asks
):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    with mock.patch("skinnb.data.fetch.fetch_isic2017") as download_mock:
        assert main(["fetch", "isic2017", *options]) == expected_status
    assert download_mock.called == (expected_status == 0)
    assert ("Download 12 GB?" in capsys.readouterr().out) == asks


@pytest.mark.slow
def test_the_command_does_not_ask_again_after_the_download(fetch):
    fetch("full")
    assert main(["fetch", "isic2017"]) == 0


def test_ph2_instructions_name_the_form_and_the_path(tmp_path):
    text = format_ph2_instructions(tmp_path)
    assert "https://www.fc.up.pt/addi/" in text and str(tmp_path / "PH2Dataset") in text
