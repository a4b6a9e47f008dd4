import math
from dataclasses import replace

import numpy as np
import pytest

from skinnb.evaluation.study_results import ChallengeMetrics
from skinnb.metrics import Estimate
from skinnb.report import comparison, words
from skinnb.report.rendering import format_cells
from skinnb.report.writing import summarise_study
from tests.report.methods_text import join_methods_section

IS_MELANOMA = np.arange(40) % 2 == 0
CLAIMS = ("above", "higher than", "its sensitivity", "guessing")


def test_file_confounder_opens_the_conclusion_and_removes_every_claim(make_study):
    results = make_study().results()
    assert all(claim in " ".join(words.conclusion(results)) for claim in CLAIMS)

    confounders = {"jpeg_quality": Estimate(0.99, 0.95, 1), "size": Estimate(0.8, 0.7, 0.9)}
    confounded = replace(results, file_confounders=confounders)
    paragraphs = words.conclusion(confounded)
    first_sentence = paragraphs[0].split(". ")[0]
    assert all(part in first_sentence for part in ("JPEG quality", "0.99", "size", "0.80"))
    assert not any(claim in " ".join(paragraphs) for claim in CLAIMS)
    assert "JPEG quality" in join_methods_section(confounded)


def test_exclusions_and_coverage_are_in_the_conclusion_and_the_methods(make_study):
    study = make_study(
        excluded_test_classes={"carcinoma": 12}, coverage={"good": 0.99996, "poor": 1.0}
    )
    results = study.results()
    for text in (" ".join(words.conclusion(results)), join_methods_section(results)):
        assert "52 test images" in text and "carcinoma 12" in text
        assert text.count("coverage") == 1 and "“good” is 99.9%" in text


@pytest.mark.parametrize(
    ("masks", "harmonisation", "expected"),
    [
        (None, {"detail": 256, "jpeg_quality": 75}, ["own segmenter", "256 pixels", "quality 75"]),
        ("reference", {"detail": None, "jpeg_quality": None}, ["reference", "not re-encoded"]),
    ],
)
def test_methods_paragraph_gives_masks_and_harmonisation(
    make_study, masks, harmonisation, expected
):
    protocol = {"protocol": "cross-validation", "folds": 5, "seed": 0}
    study = make_study(options=protocol | {"masks": masks, "harmonisation": harmonisation})
    paragraph = join_methods_section(study.results())
    assert all(part in paragraph for part in expected)


def test_class_names_alone_get_no_metric_that_needs_scores(make_study, rng):
    scores = {"names": 1.0 * IS_MELANOMA, "a": rng.uniform(size=40), "b": rng.uniform(size=40)}
    results = make_study(scores, label_only=["names"]).results()
    method = results.methods["names"]
    assert method.accuracy.value == 1
    aucs = [method.auc, *(each["auc"] for each in method.classes.values())]
    assert np.isnan(aucs).all()
    assert method.roc is method.operating_point is method.calibration is None
    assert len(results.leads) == 6
    for difference in results.leads:
        assert math.isnan(difference.auc.value) == ("names" in (difference.of, difference.over))
    conclusion = " ".join(words.conclusion(results))
    assert "no AUC" in conclusion and "Its accuracy is higher" in conclusion
    assert "Its AUC" not in conclusion and "undefined" not in conclusion


def test_each_ranking_metric_is_under_its_challenges_name(make_study):
    metrics = ChallengeMetrics(
        balanced_accuracy=Estimate(0.7, 0.6, 0.8),
        classes={},
        isic2017_auc=Estimate(0.911, 0.9, 0.92),
        isic2024_partial_auc=Estimate(0.15, 0.1, 0.17),
    )
    study = make_study(challenge={"good": metrics})
    cells = format_cells(comparison.build_ranking_table(study.results()))["good"]
    assert {title.split(":")[0]: cell.split()[0] for title, cell in cells.items()} == {
        "ISIC 2017": "0.911",
        "ISIC 2018 and 2019": "0.700",
        "ISIC 2024": "0.150",
    }
    assert "ISIC 2017" in summarise_study(study)


def test_only_the_built_in_majority_class_is_a_baseline(make_study, rng):
    scores = {"model": rng.uniform(size=40), "majority": np.ones(40)}
    compared = make_study(scores, options={"protocol": "cross-validation"}).results()
    assert compared.methods["majority"].accuracy_above_majority == (0, 0, 0)
    assert compared.methods["majority"].auc == (0.5, 0.5, 0.5)
    assert not compared.leads
    scored_files = make_study(scores).results()
    assert scored_files.methods["majority"].roc and len(scored_files.leads) == 2


def test_threshold_that_calls_every_image_positive_is_stated(make_study):
    results = make_study({"constant": np.full(40, 0.5), "perfect": 1.0 * IS_MELANOMA}).results()
    assert "calls every image positive" in " ".join(words.conclusion(results))
    (sentence,) = words.describe_useless_thresholds(results)
    assert "“constant” calls every image positive" in sentence
