import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import skinnb as sk
from skinnb.cli import main
from skinnb.data.folders import open_dataset
from skinnb.errors import InputError
from skinnb.evaluation.comparison import DEFAULT_METHODS, compare
from skinnb.replication import ledger

pytestmark = pytest.mark.slow

ODD_LABEL = "=<script>$x^$</script>"


@pytest.fixture(scope="module")
def evaluated(study, tmp_path_factory):
    """The study under a table with patients and an odd label, plus a copy and a broken file."""
    root = tmp_path_factory.mktemp("evaluated")
    images = shutil.copytree(study, root / "images")
    shutil.copy(images / "melanoma" / "case25.png", images / "melanoma" / "again.png")
    (images / "melanoma" / "broken.png").write_bytes(b"\x89PNG")
    rows = [
        (case.image_id, ODD_LABEL if case.label == "melanoma" else case.label, case.image_id)
        for case in open_dataset(images)
    ]
    table = pd.DataFrame(rows, columns=["image_id", "label", "patient_id"])
    table["patient_id"] = table["patient_id"].replace({"case01": "case00", "case10": "case00"})
    table.to_csv(root / "table.csv", index=False)
    arguments = [
        "evaluate",
        images,
        "--labels",
        root / "table.csv",
        "--out",
        root / "out",
        "--folds",
        3,
    ]
    return main(list(map(str, arguments))), root / "out"


def test_bad_file_is_listed_and_the_rest_is_scored(evaluated):
    status, out = evaluated
    results = ledger.load(out / "results.json")
    assert status == 1 and [f["image_id"] for f in results["failures"]] == ["broken"]
    assert (
        list(results["methods"]) == ["majority", *DEFAULT_METHODS] and results["main"] == "modern"
    )
    assert results["methods"]["majority"]["accuracy"].value == pytest.approx(7 / 19)


def test_patients_and_duplicates_share_a_fold(evaluated):
    fold = pd.read_csv(evaluated[1] / "scores.csv", index_col="image_id")["fold"]
    assert fold["case00"] == fold["case01"] == fold["case10"] and fold["again"] == fold["case25"]
    assert ledger.load(evaluated[1] / "results.json")["notes"][0].startswith(
        "The 19 images form 16"
    )


def test_results_follow_from_the_written_scores(evaluated):
    scores = pd.read_csv(evaluated[1] / "scores.csv")
    reported = ledger.load(evaluated[1] / "results.json")["methods"]["frozen_cnn"]
    accuracy = np.mean(scores["frozen_cnn_answer"] == scores["label"])
    auc = roc_auc_score(scores["label"] == "common_nevus", scores["frozen_cnn_score_common_nevus"])
    assert reported["accuracy"].value == pytest.approx(accuracy, abs=1e-5)
    assert reported["classes"]["common_nevus"]["auc"].value == pytest.approx(auc, abs=1e-5)


def test_labels_stay_text(evaluated):
    page = (evaluated[1] / "report.html").read_text()
    assert "<script>" not in page and "=&lt;script&gt;" in page
    assert f"'{ODD_LABEL}" in set(pd.read_csv(evaluated[1] / "scores.csv")["label"])


def test_reference_masks_are_used_only_on_request_and_then_for_every_image(study):
    def score_areas(dataset, **options):
        extra = {"area": sk.Method(lambda image, mask: [mask.mean()])}
        return (
            compare(dataset, methods=[], extra=extra, folds=2, **options).predictions["area"].scores
        )

    dataset = open_dataset(study)
    unmasked = replace_cases(dataset, lambda case: {"mask_path": None})
    assert np.array_equal(score_areas(dataset), score_areas(unmasked))
    assert not np.allclose(score_areas(dataset), score_areas(dataset, masks="reference"))
    with pytest.raises(InputError, match="`masks`"):
        score_areas(replace(dataset, cases=[unmasked[0], *dataset.cases[1:]]), masks="reference")


def test_too_few_images_or_classes_are_refused(study):
    with pytest.raises(InputError, match="'atypical_nevus' has 6 .* too few for 10 folds"):
        compare(open_dataset(study))
    with pytest.raises(InputError, match="needs 2 to"):
        compare(open_dataset(study / "melanoma"))


def test_the_report_opens_with_its_conclusion_and_has_parts_for_a_thesis(evaluated):
    out = evaluated[1]
    page = (out / "report.html").read_text()
    assert page.index("Conclusion") < page.index("<table") and "Paper A is Thamizhamuthu" in page
    assert "3-fold cross-validation (seed 0)" in page and "scikit-learn 1." in page
    kinds = [len(list(out.glob(f"*/*.{kind}"))) for kind in ("svg", "pdf", "csv", "tex")]
    assert kinds == [page.count("<figure")] * 2 + [page.count("<table")] * 2
    table = pd.read_csv(out / "tables" / "01-metrics-by-method.csv", index_col=0)
    found = ledger.load(out / "results.json")["methods"]["modern"]["auc"]
    assert table.filter(like="Macro AUC").iloc[-1].tolist() == pytest.approx(found, abs=1e-3)


def replace_cases(dataset, change):
    return replace(dataset, cases=[replace(case, **change(case)) for case in dataset])


def brightness(image, mask):
    return {"brightness": image[mask].mean()}


def make_nearest_neighbour():
    return {"nearest": sk.Method(brightness, KNeighborsClassifier(1))}


def test_a_split_is_honoured_and_its_patients_leave_the_training_side(study):
    def change(case):
        split = "test" if case.image_id[-1] in "45" else "training"
        return {
            "split": split,
            "groups": ("patient_id=1",) * (case.image_id in ("case03", "case04")),
        }

    data = replace_cases(open_dataset(study), change)
    found = compare(data, methods=[], extra=make_nearest_neighbour(), folds=2)
    assert [case.split for case in found.dataset] == ["test"] * 6 and found.fold_of is None
    assert "case03" not in found.tuning["nearest"].ids and len(found.tuning["nearest"].ids) == 11
    assert found.results()["training"]["images"] == 11 and "1 (case03)" in " ".join(found.notes)

    # No test label reaches a score or the threshold.
    swap = {"melanoma": "common_nevus", "common_nevus": "melanoma"}
    other = replace_cases(
        data, lambda c: {"label": swap.get(c.label, c.label)} if c.split == "test" else {}
    )
    again = compare(other, methods=[], extra=make_nearest_neighbour(), folds=2)
    assert np.array_equal(again.predictions["nearest"].scores, found.predictions["nearest"].scores)
    points = [each.results()["methods"]["nearest"]["operating_point"] for each in (found, again)]
    assert points[0]["threshold"] == points[1]["threshold"]
    assert (
        len(compare(data, methods=[], extra=make_nearest_neighbour(), folds=2, pool=True).dataset)
        == 18
    )


def test_a_test_class_that_training_lacks_is_never_scored_as_another(study):
    def split(case):
        return {"split": "test" if case.image_id[-1] in "45" else "training"}

    data, extra = replace_cases(open_dataset(study), split), make_nearest_neighbour()
    rare = replace_cases(data, lambda case: {"label": "wart"} if case.image_id == "case04" else {})
    results = compare(rare, methods=[], extra=extra, folds=2).results()
    assert results.excluded_test_classes == {"wart": 1}
    one_patient = replace_cases(
        data, lambda case: {"groups": ("patient_id=1",) * (case.label == "atypical_nevus")}
    )
    with pytest.raises(InputError, match="'atypical_nevus'"):
        compare(one_patient, methods=[], extra=extra, folds=2)


def test_the_group_column_links_patients_across_two_data_sets(study, tmp_path, capsys):
    for name, digits in {"a": "0123", "b": "45"}.items():
        cases = [case for case in open_dataset(study) if case.image_id[-1] in digits]
        (tmp_path / name).mkdir()
        for case in cases:
            shutil.copy(case.path, tmp_path / name)
        rows = [(c.image_id, c.label, c.image_id.replace("04", "03")) for c in cases]
        table = pd.DataFrame(rows, columns=["image_id", "label", "chart"])
        table.to_csv(tmp_path / name / "labels.csv", index=False)
    options = ["--test", tmp_path / "b", "--folds", 3, "--methods", "paper_a_logistic"]
    command = [*map(str, ["evaluate", tmp_path / "a", "--out", tmp_path / "out", *options])]
    assert main([*command, "--shared-ids"]) == 1 and "--group-column" in capsys.readouterr().err
    assert main([*command, "--shared-ids", "--group-column", "chart"]) == 0
    assert "1 (case03)" in capsys.readouterr().out


def test_another_clinic_is_searched_for_copies_and_matched_by_class(study, tmp_path, capsys):
    for name, label in {
        "MELANOMA": "melanoma",
        "Common nevus": "common_nevus",
        "wart": "melanoma",
    }.items():
        (folder := tmp_path / "clinic" / name).mkdir(parents=True)
        for seed in range(100 + len(name), 102 + len(name)):
            image = sk.synthetic.render(sk.synthetic.sample(label, seed), size=(288, 384))[0]
            Image.fromarray(image).save(folder / f"{seed}.jpg")
    copy = Image.open(study / "melanoma" / "case21.png").rotate(180)
    copy.save(tmp_path / "clinic" / "MELANOMA" / "case00.jpg")
    options = ["--test", tmp_path / "clinic", "--folds", 2, "--methods", "paper_a"]
    assert main([*map(str, ["evaluate", study, "--out", tmp_path / "out", *options])]) == 0
    output, results = capsys.readouterr().out, ledger.load(tmp_path / "out" / "results.json")
    assert "no such class: wart 2" in output and "1 (case21)" in output
    assert results["data"]["classes"] == {"common_nevus": 2, "melanoma": 3}
    assert results["training"]["images"] == 17 and np.isfinite(
        results["methods"]["paper_a"]["auc"][0]
    )


def test_own_features_get_the_same_folds_and_a_selector_cannot_drop_them_unseen(study):
    def useless(image, mask):
        return [1.0, 2.0]

    extra = {
        "with mine": sk.Method(["paper_a", useless], sk.paper_a_pipeline()),
        "same": sk.paper_a_pipeline(),
        "mine alone": sk.Method(brightness),
    }
    found = compare(open_dataset(study), methods=["paper_a"], extra=extra, folds=3)
    assert np.array_equal(found.predictions["same"].scores, found.predictions["paper_a"].scores)
    assert (
        sum(found.selected["with mine"].values()) == 3 * 16 and "mine alone" not in found.selected
    )
    assert "with mine never selected any of your own features (useless_0" in " ".join(found.notes)
    leads = {(lead["of"], lead["over"]): lead["accuracy"] for lead in found.results()["leads"]}
    pair = (found.predictions[name] for name in ("mine alone", "paper_a"))
    assert leads["mine alone", "paper_a"] == pytest.approx(sk.metrics.lead(*pair))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"positive": "wart"}, "`positive`"),
        ({"by": "sex"}, "no column 'sex'"),
        ({"sensitivity": 95}, "`sensitivity`"),
        ({"methods": ["resnet"]}, "`methods`"),
        ({"masks": "mine"}, "`masks`"),
        ({"epochs": 3}, "`epochs`"),
        ({"extra": {"mine": brightness}}, r"Method\(function\)"),
    ],
)
def test_bad_options_are_refused_before_any_image_is_read(study, options, cause):
    gone = replace_cases(open_dataset(study), lambda case: {"path": study / "gone.png"})
    with pytest.raises(InputError, match=cause):
        compare(gone, folds=2, **options)


def test_each_repeat_equals_a_study_with_its_seed_and_labels_are_mapped(study):
    options = {
        "methods": [],
        "extra": {"mine": sk.Method(brightness)},
        "label_map": {"common_nevus": "nevus", "Atypical nevus": "nevus"},
        "folds": 3,
    }
    repeated = compare(open_dataset(study), repeats=2, **options)
    singles = [compare(open_dataset(study), seed=seed, **options) for seed in (0, 1)]
    assert repeated.get_predictions().classes.tolist() == ["melanoma", "nevus"]
    expected_scores = [each.get_predictions("mine").scores[0] for each in singles]
    assert np.array_equal(repeated.get_predictions("mine").scores, expected_scores)

    def get_values(each):
        method = each.results().methods["mine"]
        point = method.operating_point
        return [method.auc.value, method.calibration.brier.value, point.specificity.value]

    assert get_values(repeated) == pytest.approx(np.mean([*map(get_values, singles)], axis=0))
    with pytest.raises(InputError, match="`method`.*'mine'"):
        repeated.get_predictions("other")
