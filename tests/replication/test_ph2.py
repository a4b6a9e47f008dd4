import re

import numpy as np
import pandas as pd
import pytest

from skinnb.cli import main
from skinnb.data.folders import open_dataset
from skinnb.data.groups import FeatureFrame, ImageInfo
from skinnb.errors import InputError
from skinnb.evaluation import leakage
from skinnb.evaluation.results import encode_results, save_results
from skinnb.models.registry import REGISTRY
from skinnb.replication import deviations, ledger, mistakes, paper_a, paper_b, ph2, ph2_full, sweep
from skinnb.replication.ph2_methods import METHODS
from skinnb.replication.ph2_results import SweepSize
from skinnb.replication.stages import select_stage


def test_select_stage_on_three_rows():
    labels = np.array(["melanoma", "common_nevus", "atypical_nevus"])
    features = pd.DataFrame({"x": [1, 2, 3]})
    assert select_stage(features, labels, "stage1")[1].tolist() == [1, 0, 1]
    X, y = select_stage(features, labels, "stage2")
    assert (X["x"].tolist(), y.tolist()) == ([1, 3], [1, 0])


@pytest.mark.parametrize(
    ("name", "column_count", "percent"),
    [("moments", 12, 100), ("drlbp", 768, 100), ("garch1", 9, 100), ("garch4", 36, 100)],
)
def test_each_family_keeps_all_its_columns(name, column_count, percent):
    assert len(METHODS[name].columns) == column_count
    assert METHODS[name].estimator["ttestselector"].percent == percent


def test_top_2_percent_is_the_registered_method():
    registered, top2 = REGISTRY["paper_a"].method, METHODS["top2"]
    assert top2.columns == registered.extractors[0].get_names()
    assert top2.mask_sources == registered.mask_sources
    for (_, step), (_, expected) in zip(
        top2.estimator.steps, registered.estimator.steps, strict=True
    ):
        assert (type(step), step.get_params()) == (type(expected), expected.get_params())


def test_each_deviation_has_a_method():
    assert list(deviations.METHODS) == list(deviations.DEVIATIONS)


@pytest.mark.parametrize(
    ("paper", "expected"),
    [(paper_a, ["69.44 of 80", "71/80", "6 of the 7"]), (paper_b, ["(117, 393, 90)", "0.651"])],
)
def test_arithmetic_checks_find_the_known_inconsistencies(paper, expected):
    findings = [check.finding for check in paper.check_arithmetic() if not check.holds]
    assert all(text in finding for text, finding in zip(expected, findings, strict=True))


def test_missing_class_is_refused(study):
    dataset = open_dataset(study)
    with pytest.raises(InputError, match="melanoma"):
        ph2.replicate(dataset.subset(dataset.labels != "melanoma"), ph2.Protocol())


@pytest.mark.slow
def test_command_writes_results_and_a_self_contained_report(study, tmp_path):
    data, output_directory = tmp_path / "PH2Dataset", tmp_path / "out"
    table = ["|| Name || Histological Diagnosis || Clinical Diagnosis || Asymmetry ||"]
    for index, case in enumerate(open_dataset(study)):
        name = f"IMD{index:03}"
        directory = data / "PH2 Dataset images" / name / f"{name}_Dermoscopic_Image"
        directory.mkdir(parents=True)
        (directory / f"{name}.png").write_bytes(case.path.read_bytes())
        table.append(f"|| {name} || || {index // 6} || 0 ||")
    (data / "PH2_dataset.txt").write_text("\n".join(table))
    options = ["--out", str(output_directory), "--folds", "3", "--repeats", "1"]
    assert main(["replicate", "ph2", str(data), *options]) == 0

    results, recorded = ledger.load(output_directory / "results.json"), ledger.recorded("ph2")
    assert [claim.id for claim in results.claims] == [claim.id for claim in recorded.claims]
    top2 = results.stages["stage2"]["top2"]
    assert top2.confusion.sum(axis=1).tolist() == [6, 6]
    assert top2.accuracy.value == pytest.approx(np.trace(top2.confusion) / 12, abs=1e-5)
    html = (output_directory / "report.html").read_text()
    assert "Recorded run" in html
    assert set(re.findall(r'(?:src|href)="(\w+)', html)) == {"data"}


@pytest.mark.slow
def test_full_run_has_every_recorded_field(study, tmp_path, monkeypatch):
    monkeypatch.setattr(leakage, "REPEAT_COUNT", 2)
    monkeypatch.setattr(deviations, "SEGMENTERS", dict([*deviations.SEGMENTERS.items()][:2]))
    size, protocol = SweepSize(image_settings=2, models=2), ph2.Protocol(folds=3, repeats=1)
    computed = ph2_full.replicate(open_dataset(study), protocol, size=size, permutations=3)
    save_results(computed, tmp_path / "results.json")
    results, recorded = ledger.load(tmp_path / "results.json"), ledger.recorded("ph2")
    assert set(recorded) - set(results) == {"experts"}  # This data set has no annotations.
    assert list(results.deviations) == list(recorded.deviations)
    assert list(results.stages["stage1"]) == list(recorded.stages["stage1"])
    assert len(results.sweep.stage1.accuracies) == 4


def test_sweep_samples_the_recorded_combinations():
    recorded, rng = ledger.recorded("ph2").sweep, np.random.default_rng(0)
    settings = sweep.sample_combinations(sweep.IMAGE_CHOICES, 30, rng)
    combinations = [
        setting | model
        for setting in settings
        for model in sweep.sample_combinations(sweep.MODEL_CHOICES, 8, rng)
    ]
    for name, expected in recorded.combinations.items():
        assert encode_results([each[name] for each in combinations]) == expected
    assert not pd.DataFrame(settings).duplicated().any()
    assert set(pd.DataFrame(settings)["wavelet"].value_counts()) == {6}


def test_nested_selection_ignores_the_fold_that_scores_it():
    is_correct = np.array([[1, 1, 1, 0], [0, 0, 1, 1]])
    inner_accuracies = np.array([[0.5, 0.9], [0.9, 0.5]])
    selection = sweep.select_best(is_correct, inner_accuracies, np.array([0, 0, 1, 1]), None)
    assert (selection.naive.value, selection.nested.value) == (0.75, 0.25)


def test_permutation_test_detects_a_planted_signal(rng):
    y, features = np.arange(40) % 2, FeatureFrame(rng.normal(size=(40, 20)))
    features[0] += 4 * y
    features.image_info = ImageInfo({row: row for row in range(40)}, frozenset())
    null = mistakes.run_permutation_test(features, y, permutations=9, folds=4)
    assert null.p == 0.1
    assert np.mean(null.shuffled) < 0.65 < null.true
