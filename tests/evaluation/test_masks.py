import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from matplotlib.image import imsave
from PIL import Image, ImageOps
from scipy import ndimage, special
from sklearn.metrics import jaccard_score

import skinnb as sk
from skinnb.cli import main
from skinnb.evaluation.mask_scoring import MaskResults
from skinnb.evaluation.results import decode_results, encode_results, read_document
from skinnb.replication.overlap import summarise_overlaps

ROOT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(ROOT / "scripts" / "record_challenge_scores.py")
ROWS, COLUMNS = np.indices((120, 160))
RADIUS = np.hypot(ROWS - 60, COLUMNS - 80)
DISC = RADIUS < 35
PROBABILITIES = special.expit((38.1 - RADIUS) / 8)


@pytest.fixture
def challenge_directories(tmp_path):
    SCRIPT["write_inputs"](tmp_path)
    return tmp_path / "submission", tmp_path / "truth"


@pytest.fixture
def directories(tmp_path):
    """An empty directory for predictions, and one with ``DISC`` as the reference of image "a"."""
    for name in ("mine", "truth"):
        (tmp_path / name).mkdir()
    Image.fromarray(DISC).save(tmp_path / "truth/a_segmentation.png")
    return tmp_path / "mine", tmp_path / "truth"


def score_one_submission(directories):
    return sk.score_masks(*directories).scores["mine"]


def compute_expected_jaccard(mask):
    return pytest.approx(jaccard_score(DISC.ravel(), mask.ravel()))


@pytest.mark.slow
def test_command_equals_the_challenge_scorer_and_pairs_submissions(challenge_directories, tmp_path):
    submission, truth = challenge_directories
    (exact := tmp_path / "exact").mkdir()
    for file in truth.iterdir():  # as 0 and 1, and without the suffix
        labels = (np.array(Image.open(file)) > 0).astype(np.uint8)
        Image.fromarray(labels).save(exact / f"{file.name[:12]}.png")
    arguments = ["score", exact, submission, "--reference", truth, "--out", tmp_path / "out"]
    assert main(list(map(str, arguments))) == 0
    results = decode_results(read_document(tmp_path / "out/results.json"), MaskResults)
    expected = json.loads(Path(__file__).with_name("challenge_scores.json").read_text())["masks"]
    actual = {name: results.masks["submission"][name].value for name in expected}
    assert actual == pytest.approx(expected, abs=1e-5)
    assert results.leads[0].dice.value == pytest.approx(1 - actual["dice"], abs=1e-5)
    assert "exact is better than submission" in (tmp_path / "out/report.html").read_text()


def test_released_results_open_without_loss():
    document = read_document(ROOT / "tests/stored/0.3.0/results-masks.json")
    assert encode_results(decode_results(document, MaskResults)) == document


def test_boundary_distance_equals_scipys_distance_transform(rng):
    first, second = (ndimage.gaussian_filter(rng.normal(size=(60, 80)), 6) > 0 for _ in range(2))
    a, b = (mask & ~ndimage.binary_erosion(mask) for mask in (first, second))
    distances = ndimage.distance_transform_edt(~a)[b], ndimage.distance_transform_edt(~b)[a]
    expected = max(np.percentile(each, 95) for each in distances)
    assert sk.segmentation.boundary_distance(first, second) == pytest.approx(expected)
    assert sk.segmentation.boundary_distance(first & False, second) == 100


@pytest.mark.slow
def test_a_data_set_as_reference_gives_the_overlap_of_the_replication(study, tmp_path):
    dataset = sk.open_dataset(study)

    def segment(image):
        return image[..., 2] < 100

    for case in dataset:
        Image.fromarray(segment(sk.read_image(case.path))).save(tmp_path / f"{case.image_id}.png")
    metrics = sk.score_masks({"mine": tmp_path}, study).results().masks["mine"]
    expected = summarise_overlaps(dataset, segment)
    assert metrics.dice == expected["all"]["dice"] and 0.3 < metrics.dice.value < 1
    melanoma = metrics.by["Class"]["melanoma"]
    assert (melanoma.images, melanoma.jaccard) == (6, expected["melanoma"]["jaccard"])


@pytest.mark.parametrize(
    "lesion",
    [
        np.hypot(ROWS, COLUMNS - 80) > 10,
        np.hypot(ROWS, COLUMNS) > 30,
        RADIUS > 10,
        DISC & (RADIUS > 32),
        RADIUS >= 0,
    ],
    ids=["notch", "three corners", "hole", "ring", "everything"],
)
@pytest.mark.parametrize(
    ("suffix", "value"), [(".png", 255), (".png", 1), (".jpg", 255), (".bmp", (255, 255, 255))]
)
def test_white_is_the_lesion_in_references_too(directories, lesion, suffix, value):
    mine, truth = directories
    (truth / "a_segmentation.png").unlink()
    Image.fromarray(lesion).save(mine / "a.png")
    pixels = np.multiply.outer(lesion, value).astype(np.uint8)
    Image.fromarray(pixels).save(truth / f"a_segmentation{suffix}", quality=90)
    assert score_one_submission(directories).loc["a", "jaccard"] == 1


@pytest.mark.parametrize("values", [DISC & False, np.roll(DISC, 5), PROBABILITIES])
@pytest.mark.parametrize("colour_map", ["viridis", "gray"])
def test_imsave_gives_the_score_of_its_array(directories, values, colour_map):
    imsave(directories[0] / "a.png", values, cmap=colour_map, vmin=0, vmax=1)
    threshold = 0.5 if colour_map == "viridis" else 129 / 256  # ISIC's scorer cuts above 128.
    actual = score_one_submission(directories).loc["a", "jaccard"]
    assert actual == compute_expected_jaccard(values >= threshold)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_an_empty_mask_from_imsave_is_empty_on_both_sides(directories, suffix):
    imsave(directories[0] / f"a{suffix}", DISC & False)
    assert score_one_submission(directories).loc["a", "sensitivity"] == 0
    Image.fromarray(DISC & False).save(directories[0] / "b.png")
    imsave(directories[1] / f"b_segmentation{suffix}", DISC & False)
    assert score_one_submission(directories).loc["b", "accuracy"] == 1


@pytest.mark.parametrize("colour_map", ["jet", "hot", "magma", "Blues"])
def test_other_colour_maps_are_refused(directories, colour_map):
    imsave(directories[0] / "a.png", PROBABILITIES, cmap=colour_map)
    with pytest.raises(sk.InputError, match="a.png has colours"):
        sk.score_masks(*directories)


@pytest.mark.parametrize("colour", [(255, 0, 0), (0, 90, 0), (0, 0, 0, 255), (255, 255, 255, 255)])
def test_one_colour_on_black_or_transparent_is_the_lesion(directories, colour):
    Image.fromarray(DISC[..., None] * np.uint8(colour)).save(directories[0] / "a.png")
    assert score_one_submission(directories).loc["a", "jaccard"] == 1


@pytest.mark.parametrize(("white", "dtype"), [(255, "u1"), (65535, "u2"), (1, "f4")])
@pytest.mark.parametrize("faint", [0.4 * PROBABILITIES, DISC / 255], ids=["smooth", "two levels"])
def test_a_faint_probability_map_is_empty(directories, white, dtype, faint):
    mine, truth = directories
    shutil.copy(truth / "a_segmentation.png", truth / "b_segmentation.png")
    for name, probabilities in {"a": faint, "b": PROBABILITIES}.items():
        tifffile.imwrite(mine / f"{name}.tif", (probabilities * white).astype(dtype))
    assert score_one_submission(directories)["sensitivity"].tolist() == [0, 1]


def test_several_low_labels_are_refused(directories):
    Image.fromarray(DISC.astype(np.uint8) + (RADIUS < 10)).save(directories[0] / "a.png")
    with pytest.raises(sk.InputError, match="a.png has several levels"):
        sk.score_masks(*directories)


@pytest.mark.parametrize(
    "name", ["a_segmentation_prediction", "a_pred", "A_pred_mask", "7/a_mask", "a_segmentation"]
)
def test_suffixes_are_not_part_of_the_id(directories, name):
    (directories[0] / "7").mkdir()
    Image.fromarray(DISC).save(directories[0] / f"{name}.png")
    assert score_one_submission(directories)["jaccard"].to_dict() == {"a": 1}


@pytest.mark.parametrize(
    ("corrupt", "pattern"),
    [
        (lambda files: files[0].unlink(), r"\(ISIC_0000000\).*ISIC_0000001_segm.*--subset"),
        (lambda files: files[1].rename(files[1].with_name("x.png")), r"x\.png.*ISIC_0000001"),
        (lambda files: shutil.copy(files[0], files[0].with_name("ISIC_0000000.png")), "two masks"),
        (lambda files: Image.new("L", (64, 64)).save(files[0]), "64x64"),
        (lambda files: [ImageOps.invert(Image.open(f)).save(f) for f in files], "--reference"),
    ],
    ids=["missing", "unknown id", "duplicate", "aspect ratio", "inverted"],
)
def test_invalid_submissions_are_refused(challenge_directories, corrupt, pattern):
    corrupt(sorted(challenge_directories[0].iterdir()))
    with pytest.raises(sk.InputError, match=pattern):
        sk.score_masks(*challenge_directories)


@pytest.mark.slow
def test_the_report_escapes_names_and_keeps_the_gallery_private(directories, tmp_path):
    mine, truth = directories
    Image.fromarray(np.roll(DISC, 5)).save(mine / "a.png")
    report = sk.write_report(sk.score_masks({"<b>mine": mine}, truth), tmp_path / "out")
    public, private = report.read_text(), report.with_name("private.html").read_text()
    assert "<b>mine" not in public + private and "&lt;b&gt;mine" in public
    assert (public.count("<img"), private.count("<img")) == (1, 1)
    assert 'alt="The worst masks' in private and 'alt="The worst masks' not in public
