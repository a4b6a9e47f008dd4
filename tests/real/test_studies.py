"""The three studies of docs/study.md, run from that page's own code."""

import os
import re
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import skinnb as sk
from skinnb._runtime.paths import get_data_directory
from skinnb.replication import ledger

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "study.md").read_text("utf-8")
ADDED_VALUE, EXTERNAL_VALIDATION, REPLICATION = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
TABLES = {"HAM10000": "HAM10000_metadata.csv", "MILK10k": "MILK10k_Training_GroundTruth.csv"}


def find_directory(filename):
    for directory, _, filenames in os.walk(get_data_directory(), followlinks=True):
        if filename in filenames:
            return Path(directory).resolve()
    pytest.skip(f"the data directory has no {filename}")


def run_page(directory, data_directories, *scripts):
    """Run ``scripts`` in ``directory``, with a link in data/ to each of ``data_directories``."""
    (directory / "data").mkdir()
    for name, target in data_directories.items():
        (directory / "data" / name).symlink_to(target)
    variables = {"__name__": "__main__"}
    with chdir(directory):
        for script in scripts:
            exec(script, variables)
    return variables


@pytest.fixture(scope="module")
def clinic_studies(tmp_path_factory):
    data_directories = {name: find_directory(filename) for name, filename in TABLES.items()}
    directory = tmp_path_factory.mktemp("studies")
    return directory, run_page(directory, data_directories, ADDED_VALUE, EXTERNAL_VALIDATION)


@pytest.fixture
def variables(clinic_studies, monkeypatch):
    """The page's variables, in its working directory."""
    monkeypatch.chdir(clinic_studies[0])
    return clinic_studies[1]


def test_each_study_is_under_25_lines():
    assert max(each.count("\n") for each in (ADDED_VALUE, EXTERNAL_VALIDATION, REPLICATION)) < 25


def test_each_block_has_an_added_value_and_the_saved_model_repeats_the_study(variables):
    results = ledger.load("out/mine/results.json")
    for methods in (results.internal, results.methods):
        assert list(methods["Mine"].added_value) == ["modern", "metadata", "compute_abcd"]
        assert methods["Mine"].auc.low > 0.5
    assert results.methods["Mine"].added_value["modern"].difference.value > 0

    scores = pd.read_csv("out/mine/scores.csv", index_col="image_id")["Mine_score_malignant"]
    model = sk.load_model("my-model", functions=[variables["compute_abcd"]])
    other = variables["other"]
    age, sex = (other.column(name)[0] for name in ("age_approx", "sex"))
    score = model.predict(sk.read_image(other[0].path), metadata={"age": age, "sex": sex})
    assert score.probabilities["malignant"] == pytest.approx(scores[other[0].image_id], abs=1e-3)


def test_external_validation_follows_from_the_scores_and_the_published_labels(variables):
    results, scores = (
        ledger.load("out/external/results.json"),
        pd.read_csv("out/external/scores.csv"),
    )
    metadata = pd.read_csv("data/MILK10k/MILK10k_Training_Metadata.csv", index_col="isic_id")
    truth = pd.read_csv(f"data/MILK10k/{TABLES['MILK10k']}", index_col="lesion_id")
    rows = truth.loc[metadata.loc[scores["image_id"], "lesion_id"]]
    is_malignant = rows[["MEL", "BCC", "AKIEC", "SCCKA", "MAL_OTH"]].any(axis=1)
    expected = roc_auc_score(is_malignant, scores["modern_score_malignant"])
    assert results.methods["modern"].auc.value == pytest.approx(expected, abs=1e-5)
    assert results.methods["modern"].auc.low > 0.5 and results.internal["modern"].auc.low > 0.5

    image_count = len(list(Path("data/HAM10000").rglob("ISIC_*", recurse_symlinks=True)))
    assert results.training.images + sum(results.training_cohort.exclusions.values()) == image_count
    assert results.data.images == 100 and results.cohort.label_map["SCCKA"] == "malignant"
    assert len(results.methods["modern"].learning_curve) >= 3
    assert sk.load_model("local-model").threshold.positive == ("malignant",)


def test_the_third_papers_claim_is_not_reproduced(dataset, tmp_path):
    directory = os.path.commonpath([case.path.resolve() for case in dataset])
    variables = run_page(tmp_path, {"PH2Dataset": Path(directory).parent}, REPLICATION)
    (claim,) = ledger.load(tmp_path / "out/theirs/results.json").claims
    p = variables["study"].get_predictions("Theirs")
    assert p.scores.shape == (10, 200, 2)
    assert claim.measured == pytest.approx((p.predicted == p.truth).mean(), abs=1e-5)
    assert claim.verdict == "not reproduced" and claim.measured == pytest.approx(0.81, abs=0.02)
    assert "With k-means" in (tmp_path / "out/theirs/report.html").read_text("utf-8")
