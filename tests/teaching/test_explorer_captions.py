"""Explorers' captions agree with their plots, and name the data that the results come from."""

import re

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import skinnb as sk
from skinnb.data.dataset import PH2_CLASSES
from skinnb.teaching import explorers
from skinnb.teaching.course import Course, Sample

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def course():
    return Course(sk.synthetic.ph2_like(), PH2_CLASSES)


def select_upload(explorer, image):
    sample = Sample("mine.jpg", image)
    explorer.image_menu.options = [*explorer.image_menu.options, (sample.name, sample)]
    explorer.image_menu.value = sample
    assert not explorer.error


def get_source(explorer):
    return explorer.drawing.figure.texts[-1].get_text()


def test_threshold_caption_and_matrix_agree_with_scikit_learn_at_every_prevalence(course):
    explorer, y = explorers.threshold(course), course.labels == "melanoma"
    model = sk.paper_a_pipeline(percent=100, classifier=sk.logistic_regression())
    scores = sk.cross_validate(model, course.features, y).scores[0, :, 1]
    rates = confusion_matrix(y, scores >= 0.5, normalize="true")
    for prevalence in (0.002, 0.005, 0.01, 0.5):
        explorer.controls["prevalence"].value = prevalence
        cells = [int(text.get_text()) for text in explorer.drawing.figure.axes[2].texts]
        expected = rates * [[10_000 * (1 - prevalence)], [10_000 * prevalence]]
        np.testing.assert_allclose(cells, expected.ravel(), atol=0.5001)
        tn, fp, fn, tp = cells
        caption = re.findall(r"\d+", explorer.drawing.summary.replace(",", ""))
        assert list(map(int, caption)) == [tp + fn, tn + fp, fn, fp]


def test_each_threshold_label_is_exact_and_fits_the_readout(course):
    for label, value in explorers.threshold(course).controls["threshold"].options:
        assert float(label) == value and len(label) <= 6


@pytest.mark.parametrize("name", ["selection", "mlp", "threshold"])
def test_results_of_the_data_set_are_not_attributed_to_an_upload(name, course, lesion):
    explorer = getattr(explorers, name)(course)
    select_upload(explorer, lesion[0])
    assert get_source(explorer) == course.source


def test_copying_offers_no_upload(course):
    explorer = explorers.copying(course)
    assert not explorer.has_upload and get_source(explorer) == course.source


def test_freezing_attributes_only_its_image_to_an_upload(course, lesion):
    from skinnb.cnn import vgg

    explorer = explorers.network.freezing(course, vgg.build_model((32, 32), weights="random"))
    select_upload(explorer, lesion[0])
    assert get_source(explorer) == "middle panel: your image"
