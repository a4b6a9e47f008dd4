"""Checks on real PH2 and ISIC-2017, skipped unless they are in the data directory."""

import shutil

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2lab
from sklearn.cluster import KMeans

from skinnb import metrics, segmentation, wavelets
from skinnb.data.duplicates import find_duplicate_pairs, merge_groups
from skinnb.data.folders import open_ph2
from skinnb.data.images import read_image, read_mask
from skinnb.evaluation.results import summarise_dataset
from skinnb.models.extraction import build_feature_tables
from skinnb.preprocessing import resize_mask, to_grey
from skinnb.replication import experts, isic2017, ledger, paper_a, ph2
from skinnb.replication.overlap import summarise_overlaps
from skinnb.replication.ph2_methods import METHODS

pytestmark = pytest.mark.slow
MISMATCH_MESSAGE = "either skinnb misreads the files, or they are not the copy that was recorded"


def test_ph2_is_read_as_when_it_was_recorded(dataset):
    assert summarise_dataset(dataset) == ledger.recorded("ph2").data, MISMATCH_MESSAGE


def test_isic2017_is_read_as_when_it_was_recorded(isic):
    expected = ledger.recorded("isic2017").data.fingerprint
    assert summarise_dataset(isic).fingerprint == expected, MISMATCH_MESSAGE


@pytest.mark.parametrize("name, count", [("dataset", 200), ("isic", 2150)])
def test_published_masks_are_their_white_pixels(request, name, count):
    masked = [case for case in request.getfixturevalue(name) if case.mask_path]
    assert len(masked) >= count
    for case in masked:
        white = cv2.imread(str(case.mask_path), cv2.IMREAD_GRAYSCALE) > 127
        assert np.array_equal(read_mask(case), white), case.image_id


def test_mean_dice(dataset):
    dice = summarise_overlaps(dataset)["all"]["dice"].value
    assert dice >= 0.77
    assert dice == pytest.approx(ledger.recorded("ph2").segmentation["all"]["dice"].value, abs=1e-3)


@pytest.mark.parametrize("stage", paper_a.STAGES)
def test_recorded_headline_accuracies_are_reproduced(dataset, stage):
    methods = {name: METHODS[name] for name in paper_a.HEADLINE_MODELS}
    for name, table in build_feature_tables(dataset, methods).items():
        p = ph2.Protocol().cross_validate_stage(methods[name], table, stage)
        expected = ledger.recorded("ph2").stages[stage][name].accuracy.value
        # Another processor's rounding may change a prediction or two.
        assert metrics.accuracy(p).value == pytest.approx(expected, abs=0.01), name


def test_no_band_fits_worse_than_in_arch(dataset, shortfall_against_arch):
    for case in dataset.cases[3::10]:
        grey = to_grey(read_image(case.path))
        for mask in (None, read_mask(case)):
            for band in wavelets.decompose(grey, mask, levels=4):
                assert shortfall_against_arch(band.series()) < 1e-6, (case.image_id, band.name)


def compute_full_kmeans_masks(image, seeds):
    """Apply the same rule to scikit-learn's k-means of every pixel, started once for each seed."""
    lab = rgb2lab(ndimage.uniform_filter(image / 255, (21, 21, 1)))
    inside = resize_mask(segmentation.cluster_image(image).labels >= 0, image.shape)
    for seed in seeds:
        labels = np.full(inside.shape, -1)
        labels[inside] = KMeans(3, n_init=1, random_state=seed).fit_predict(lab[inside][:, 1:])
        lesion_clusters = segmentation.lesion_clusters(
            segmentation.Clusters(labels, lab, np.zeros((3, 3)), None)
        )
        yield segmentation.select_central_region(np.isin(labels, lesion_clusters))


def test_masks_agree_with_full_kmeans_as_its_restarts_do(dataset):
    fast_dice, restart_dice = [], []
    for case in dataset.cases[3::10]:
        image = read_image(case.path)
        masks, fast = list(compute_full_kmeans_masks(image, range(3))), segmentation.segment(image)
        fast_dice += [segmentation.dice(fast, mask) for mask in masks]
        restart_dice += [segmentation.dice(masks[i - 1], masks[i]) for i in range(3)]
    fast_mean, restart_mean = np.mean(fast_dice), np.mean(restart_dice)
    print(f"Dice with full k-means {fast_mean:.3f}; among its restarts {restart_mean:.3f}")
    assert fast_mean > restart_mean - 0.005


def test_recorded_isic_run_is_of_these_images(isic):
    recorded = ledger.recorded("isic2017")
    assert isic2017.find_unique_test_images(isic).sum() == recorded.test_without_duplicates.images
    sizes = [np.sum(isic.split("test").labels == name) for name in recorded.classes]
    assert recorded.confusion.sum(axis=1).tolist() == sizes


def test_each_duplicate_in_ph2_is_a_listed_repeat(dataset):
    pairs = find_duplicate_pairs(dataset)
    assert len(pairs) >= 3
    assert merge_groups(dataset, pairs).tolist() == merge_groups(dataset, []).tolist()
    assert merge_groups(dataset, pairs).max() + 1 == 193


def test_known_duplicates_of_isic2017(isic):
    pairs = {(int(pair.first[5:]), int(pair.second[5:])) for pair in find_duplicate_pairs(isic)}
    assert pairs >= {(12175, 15982), (12271, 16018), (12127, 12970), (12221, 16002)}
    assert pairs >= {(12152, 15979), (12216, 16001), (12887, 12989), (12290, 13594)}
    assert pairs >= {(169, 15132), (191, 14907), (220, 15202)}  # reframed, one upside down
    assert len(pairs) < 110


def test_ph2s_annotations_are_the_same_from_either_table(dataset, tmp_path):
    annotations = experts.read_annotations(dataset)
    assert annotations["histology"].sum() == 41
    assert annotations["asymmetric"][dataset.labels == "melanoma"].sum() == 33
    root = dataset.cases[0].path.parents[3]
    for table in root.glob("PH2_dataset.*"):
        (directory := tmp_path / table.suffix[1:]).mkdir()
        shutil.copy(table, directory)
        (directory / "PH2 Dataset images").symlink_to(dataset.cases[0].path.parents[2])
        assert experts.read_annotations(open_ph2(directory)).equals(annotations), table.name
