import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import f1_score, roc_auc_score

import skinnb as sk
from skinnb._runtime.outputs import write_csv
from skinnb.cli import main
from skinnb.evaluation.study import build_score_columns
from skinnb.metrics import intervals

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "scripts" / "record_challenge_scores.py")
LABELS = "image,label\na,melanoma\nb,nevus\nc,nevus\nd,melanoma\n"
CLEAN = "image,melanoma,nevus\na,0.9,0.1\nb,0.2,0.8\nc,0.7,0.3\nd,0.6,0.4\n"
SINGLE_COLUMN = "a,0.9\nb,0.2\nc,0.7\nd,0.6"
KAGGLE = "image_name,target,oof,fold\na,1,0.9,0\nb,0,0.2,1\nc,0,0.7,0\nd,1,0.6,1"
INDICES = "image,pred\na,0\nb,1\nc,0\nd,0"
WITH_CLASSES = (
    "image,pred_class,{}\na,melanoma,.9,.1\nb,nevus,.2,.8\nc,melanoma,.7,.3\nd,melanoma,.6,.4"
)
TOP_ONE = "image,{}\na,melanoma,.9\nb,nevus,.8\nc,melanoma,.7\nd,melanoma,.6"
EXPECTED = np.array([[0.9, 0.1], [0.2, 0.8], [0.7, 0.3], [0.6, 0.4]])


@pytest.fixture
def run_score(tmp_path, monkeypatch):
    """Return a function that scores predictions, given as text or a DataFrame, as "mine"."""
    monkeypatch.setattr(intervals, "RESAMPLES", 200)

    def run(predictions, labels=LABELS, **options):
        (tmp_path / "labels.csv").write_text(labels)
        if isinstance(predictions, str):
            (tmp_path / "mine.csv").write_text(predictions, "utf-8")
            predictions = tmp_path / "mine.csv"
        return sk.score({"mine": predictions}, tmp_path / "labels.csv", **options)

    return run


def simulate_predictions(rng, classes, count=120):
    """Return the true class indices, their table as text, and probabilities with many ties."""
    truth = np.arange(count) % len(classes)
    ids = pd.Index([f"i{n:03}" for n in range(count)], name="image")
    scores = 0.3 * np.eye(len(classes))[truth] + 0.6 * rng.random((count, len(classes))) + 0.06
    labels = pd.Series(np.array(classes)[truth], ids, name="label").to_csv()
    return truth, labels, pd.DataFrame(scores.round(1).clip(max=0.9), ids, classes)


def test_metrics_equal_the_challenge_scorer(tmp_path, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 200)
    SCRIPT["write_inputs"](tmp_path)
    expected = json.loads(SCRIPT["RECORD"].read_text())
    results = sk.score(tmp_path / "submission.csv", tmp_path / "truth.csv").results()
    challenge = results.challenge["submission"]
    assert challenge.balanced_accuracy.value == pytest.approx(expected["balanced_accuracy"])
    names = {"dice": "f1", "ppv": "precision", "npv": "negative_predictive_value"}
    names |= {"auc_sens_80": "auc_above_80", "ap": "average_precision"}
    for name, values in expected["classes"].items():
        actual = results.methods["submission"].classes[name] | challenge.classes[name]
        assert {key: actual[names.get(key, key)].value for key in values} == pytest.approx(values)


def test_isic2017_metric_omits_the_nevus(run_score, rng):
    truth, labels, scores = simulate_predictions(rng, ["melanoma", "nevus", "seborrheic_keratosis"])
    challenge = run_score(scores, labels).context.challenge["mine"]
    expected = np.mean([roc_auc_score(truth == n, scores.iloc[:, n]) for n in (0, 2)])
    assert challenge.isic2017_auc.value == pytest.approx(expected)
    assert challenge.isic2024_partial_auc is None and challenge.milk10k_macro_f1 is None


@pytest.mark.parametrize("count", [46, 120])
def test_isic2024_metric_is_the_partial_auc(run_score, rng, count):
    truth, labels, scores = simulate_predictions(rng, ["0", "1"], count)
    standardised = roc_auc_score(1 - truth, -scores["1"], max_fpr=0.2)
    expected = 0.02 + 0.18 * (2 * standardised - 1)  # This inverts McClish's standardisation.
    actual = run_score(scores, labels).context.challenge["mine"].isic2024_partial_auc
    assert actual.value == pytest.approx(expected)
    assert 0 <= actual.low < actual.value < actual.high <= 0.2


def test_milk10k_metric_is_macro_f1_at_one_half(run_score, rng):
    truth, labels, scores = simulate_predictions(rng, ["BCC", "MEL", "NV"])
    expected = f1_score(np.eye(3)[truth], scores > 0.5, average="macro")
    actual = run_score(scores, labels).context.challenge["mine"].milk10k_macro_f1
    assert actual.value == pytest.approx(expected)


def test_logits_are_ranked_but_not_thresholded(run_score, rng):
    truth, labels, scores = simulate_predictions(rng, ["MEL", "NV"])
    study = run_score(logit(scores), labels)
    challenge = study.context.challenge["mine"]
    assert challenge.classes == {} and challenge.milk10k_macro_f1 is None
    auc = sk.metrics.auc(study.predictions["mine"], "MEL")
    assert auc.value == pytest.approx(roc_auc_score(truth == 0, scores["MEL"]))


@pytest.mark.parametrize(
    "text, options",
    [
        (CLEAN, {}),
        (
            "\ufeffMy model\n\nNEVUS;Image_ID;Melanoma\n"
            "0,4;D.JPG;0,6\n;;\n0,1;a.jpg;0,9\n0,8;b.jpg;0,2\n0,3;c.jpg;0,7",
            {},
        ),
        (SINGLE_COLUMN, {"positive": "melanoma"}),  # ISIC 2016
        ("image_name,target\n" + SINGLE_COLUMN, {"positive": "melanoma"}),  # ISIC 2020
        ("Run,2024\nid,P(melanoma)\n" + SINGLE_COLUMN, {}),
        ("Bild,melanoma score\n" + SINGLE_COLUMN, {}),
        ("image,prob_nevus\na,0.1\nb,0.8\nc,0.3\nd,0.4", {}),
        ("image,prob_nevus\na,0.1\nb,0.8\nc,0.3\nd,0.4", {"positive": "melanoma"}),
        ("image,nevus_probs\na,0.1\nb,0.8\nc,0.3\nd,0.4", {"positive": "melanoma"}),
        ("image,probNevus\na,0.1\nb,0.8\nc,0.3\nd,0.4", {"positive": "melanoma"}),
        (WITH_CLASSES.format("probs_melanoma,probs_nevus"), {}),
        (WITH_CLASSES.format("softmax_melanoma,softmax_nevus"), {}),
        (WITH_CLASSES.format("probMelanoma,probNevus"), {}),
        (WITH_CLASSES.format("p_0,p_1"), {"score_column": "p_0", "positive": "melanoma"}),
        ("image,logit_prob\n" + SINGLE_COLUMN, {"positive": "melanoma"}),
        (KAGGLE, {"score_column": "oof", "positive": "melanoma"}),
        (KAGGLE.replace("oof", "pred"), {"positive": "melanoma"}),
        ("image,melanoma,nevus\na,90,10\nb,20,80\nc,70,30\nd,60,40", {}),
        ("image,melanoma (%)\na,90\nb,20\nc,70\nd,60", {}),
        ("image,melanoma\na,90%\nb,20%\nc,70 %\nd,60%", {}),
        ("id,logit_melanoma\na,{}\nb,{}\nc,{}\nd,{}".format(*logit(EXPECTED[:, 0])), {}),
        ("file,melanoma\nmelanoma\\a.jpg,.9\nnevus\\b.jpg,.2\nnevus\\c.jpg,.7\nx\\d.jpg,.6", {}),
        (
            ",image,melanoma,fold\n0,x/a.png,.9,1\n1,x/b.png,.2,1\n2,x/c.png,.7,2\n3,x/d.png,.6,2",
            {},
        ),
        (
            "image_id,true_label,pred_class,confidence,prob_melanoma,prob_nevus\n"
            "a,melanoma,melanoma,0.9,0.9,0.1\nb,nevus,nevus,0.8,0.2,0.8\n"
            "c,nevus,melanoma,0.7,0.7,0.3\nd,melanoma,melanoma,0.6,0.6,0.4",
            {},
        ),
    ],
)
def test_file_variants_give_the_same_scores(run_score, text, options):
    study = run_score(text, **options)
    p = study.predictions["mine"]
    assert p.classes.tolist() == ["melanoma", "nevus"] and not study.label_only
    order = np.argsort([image_id[-1].lower() for image_id in p.ids])
    assert p.truth[order].tolist() == [0, 1, 1, 0]
    assert p.scores[0, order] == pytest.approx(EXPECTED)
    assert study.context.challenge["mine"].classes["melanoma"]["specificity"].value == 0.5


@pytest.mark.parametrize(
    "positive, negative, heading",
    [("BRAF+", "BRAF-", "braf+"), ("<1mm", ">1mm", "<1 MM"), ("-1", "1", "prob_-1")],
)
def test_heading_selects_between_classes_that_differ_in_sign(
    run_score, positive, negative, heading
):
    labels = LABELS.replace("melanoma", positive).replace("nevus", negative)
    study = run_score(f"image,{heading}\n{SINGLE_COLUMN}", labels, positive=positive.lower())
    assert study.context.options.positive == positive
    assert sk.metrics.auc(study.predictions["mine"], positive).value == 0.75


def test_class_without_a_column_gets_the_remainder(run_score):
    header = "image_id,melanoma,seborrheic_keratosis\n"
    labels = header + "a,1.0,0.0\nb,0.0,0.0\nc,0.0,1.0\n"
    p = run_score(header + "a,0.8,0.5\nb,0.1,0.2\nc,0.3,0.6", labels).predictions["mine"]
    assert p.predicted[0].tolist() == p.truth.tolist() == [0, 1, 2]
    p = run_score("id,melanoma\na,0.8\nb,0.1\nc,0.9", labels).predictions["mine"]
    assert p.classes.tolist() == ["melanoma", "not melanoma"]
    assert p.truth.tolist() == [0, 1, 1]


@pytest.mark.parametrize("ids", [("lesion_id", "IL_1", "IL_2"), ("image_id", "ISIC_1", "ISIC_2")])
def test_labels_by_lesion_join_predictions_by_lesion_or_image(run_score, tmp_path, ids):
    (tmp_path / "metadata.csv").write_text(
        "lesion_id,isic_id,image_type\n"
        "IL_1,ISIC_1,dermoscopic\nIL_2,ISIC_2,dermoscopic\nIL_2,ISIC_3,clinical: close-up"
    )
    predictions = "{},MEL,NV\n{},0.7,0.4\n{},0.2,0.9".format(*ids)
    study = run_score(predictions, "lesion_id,MEL,NV\nIL_2,0,1\nIL_1,1,0")
    assert study.predictions["mine"].truth.tolist() == [0, 1]


@pytest.mark.parametrize(
    "text, options",
    [
        ("image,true_label,prediction\na,x,Melanoma\nb,x,nevus\nc,x,melanoma\nd,x,melanoma", {}),
        ("image,class\na,melanoma\nb,nevus\nc,\nd,melanoma", {}),
        (INDICES.replace("pred", "nevus"), {}),
        (INDICES, {"score_column": "pred", "positive": "nevus"}),
    ],
)
def test_predicted_classes_get_no_auc_or_threshold(run_score, text, options):
    results = run_score(text, **options).results()
    method = results.methods["mine"]
    assert method.accuracy.value == 0.75
    assert np.isnan(method.auc.value) and method.operating_point is None
    assert results.challenge["mine"].isic2024_partial_auc is None


@pytest.mark.parametrize(
    "text",
    [
        "id,melanoma,nevus,wart\na,.3,.1,.6\nb,0,1,0\nc,0,1,0\nd,1,0,0",
        "id,melanoma,nevus,bcc,age\na,.3,.1,.9,50\nb,0,1,0,50\nc,0,1,0,50\nd,1,0,0,50",
        "id,p_melanoma,p_nevus,p_wart,fold\na,.3,.1,.6,1\nb,0,1,0,2\nc,0,1,0,2\nd,1,0,0,2",
    ],
)
def test_class_that_no_image_has_can_be_predicted(run_score, text):
    assert run_score(text).context.challenge["mine"].balanced_accuracy.value == 0.75


@pytest.mark.parametrize("classes", [["MEL", "NV"], ["BCC", "MEL", "NV"]])
@pytest.mark.parametrize("marker", ["unfamiliar", "empty"])
def test_abstaining_on_errors_raises_no_metric(run_score, rng, classes, marker):
    truth, labels, scores = simulate_predictions(rng, classes)
    is_wrong = pd.Series(scores.to_numpy().argmax(axis=1) != truth, scores.index)
    flagged = scores.assign(unfamiliar=is_wrong.astype(int))
    study = run_score(flagged if marker == "unfamiliar" else scores.mask(is_wrong, axis=0), labels)
    honest = run_score(scores, labels)
    assert study.context.coverage["mine"] == pytest.approx(1 - is_wrong.mean())
    assert len(study.dataset) == len(truth)
    before, after = (sk.metrics.summary(each.predictions["mine"]) for each in (honest, study))
    assert after["accuracy"].value == before["accuracy"].value
    assert after["auc"].value < before["auc"].value
    for name, rates in study.context.challenge["mine"].classes.items():
        for metric, estimate in rates.items():
            assert estimate.value <= honest.context.challenge["mine"].classes[name][metric].value


def test_excluding_training_images_requires_subset(run_score):
    text = "image_id,melanoma,in_training\na,0.9,0\nb,0.2,0\nc,0.7,1\nd,0.6,0"
    with pytest.raises(sk.InputError, match="`in_training`.*`subset`"):
        run_score(text)
    study = run_score(text, subset=True)
    assert study.predictions["mine"].ids.tolist() == ["a", "b", "d"]
    assert study.context.coverage == {"mine": 0.75}


def test_test_split_is_scored_and_validation_split_sets_the_threshold(run_score):
    labels = "image,label,split\na,melanoma,val\nb,nevus,train\nc,nevus,test\nd,melanoma,test"
    study = run_score(CLEAN, labels)
    point = study.results().methods["mine"].operating_point
    assert len(study.dataset) == 2 and point.threshold == 0.9 and point.sensitivity.value == 0


def test_training_split_is_scored_only_on_request(run_score):
    labels = "image,label,split\na,melanoma,train\nb,nevus,train\nc,nevus,val\nd,melanoma,val"
    assert run_score(CLEAN, labels).predictions["mine"].ids.tolist() == ["c", "d"]
    text = "image,melanoma\na,0.9\nb,0.2"
    with pytest.raises(sk.InputError, match="`split_column`"):
        run_score(text, labels)
    assert len(run_score(text, labels, split_column="none", subset=True).dataset) == 2
    assert len(run_score(CLEAN, labels.replace("val", "train")).dataset) == 4


def test_only_the_predicted_split_must_be_complete(run_score):
    labels = "image,label,set,score_weight\na,nevus,train,1\nb,nevus,test,0\n"
    labels += "c,nevus,test,1\nd,melanoma,test,1\n"
    text = "image,melanoma\nc,0.7\nd,0.6"
    assert run_score(text, labels).predictions["mine"].ids.tolist() == ["c", "d"]
    labels += "e,nevus,test,1"
    with pytest.raises(sk.InputError, match=r"\(e\).*`subset`"):
        run_score(text, labels)
    assert len(run_score(text, labels, subset=True).dataset) == 2


def test_scores_csv_of_a_study_gives_a_submission_for_each_method(run_score, tmp_path):
    labels = LABELS.replace("melanoma", "-1").replace("nevus", "1")
    study = run_score(CLEAN.replace("melanoma,nevus", "-1,1"), labels)
    p = study.predictions["mine"]
    methods = {"majority": sk.metrics.majority_baseline(p), "paper_a": p, "modern": p}
    columns = build_score_columns(study.dataset, methods, fold=[0, 1, 0, 1])
    write_csv(path := tmp_path / "scores.csv", list(columns), zip(*columns.values(), strict=True))
    rescored = sk.score(path, path)
    assert list(rescored.predictions) == ["modern", "paper_a"]
    assert rescored.predictions["paper_a"].scores[0] == pytest.approx(EXPECTED)
    assert rescored.dataset.labels.tolist() == ["-1", "1", "1", "-1"]


@pytest.mark.parametrize(
    "text, options, message",
    [
        (CLEAN.replace("c,0.7,0.3\n", ""), {}, r"\(c\).*`subset`"),
        (CLEAN.replace("c,", "c_pred,"), {}, r"\(c_pred\).*: c\."),
        ("image,melanoma\nx1,0.5\nx2,0.5", {}, "'x1', 'x2'.*'a', 'b', 'c'"),
        (CLEAN + "B.jpg,0.5,0.5", {}, "more than one row for b"),
        (CLEAN.replace("0.7", "high"), {}, "row 4.*'melanoma'.*'high'"),
        (CLEAN.replace("0.7", "inf"), {}, "row 4.*'inf'"),
        (CLEAN.replace("melanoma,nevus", "p0,p1"), {}, "`score_column`"),
        (CLEAN.replace("nevus", "logit_melanoma"), {}, "`score_column`"),
        (CLEAN.replace("nevus", "nv"), {}, "no column for nevus"),
        (KAGGLE, {"positive": "melanoma"}, "`score_column`"),
        (KAGGLE.replace("target,oof", "melanoma,pred"), {}, "`score_column`"),
        (KAGGLE.replace("target", "melanoma"), {}, "`score_column`.*'oof'"),
        (KAGGLE.replace("fold", "pred"), {}, "`score_column`"),
        (WITH_CLASSES.format("prob_mel,prob_nv"), {}, "`score_column`.*'prob_mel'"),
        (WITH_CLASSES.format("prob_0,prob_1"), {}, "`score_column`.*'prob_0'"),
        (WITH_CLASSES.format("mel,nv"), {"score_column": "mel,nv"}, "'mel', 'nv'.*`positive`"),
        (TOP_ONE.format("label,score"), {"positive": "melanoma"}, "`score_column`"),
        (TOP_ONE.format("top1,probability"), {"positive": "melanoma"}, "`score_column`"),
        ("image,prob_0\n" + SINGLE_COLUMN, {"positive": "melanoma"}, "`score_column`"),
        ("image,oofNevus\n" + SINGLE_COLUMN, {"positive": "melanoma"}, "`score_column`"),
        (INDICES.replace("d,0", "d,2"), {}, "indices.*melanoma, nevus"),
        (SINGLE_COLUMN, {}, "`positive`"),
        (INDICES, {}, "`positive`"),
        (INDICES, {"positive": "melanoma"}, "`score_column`"),
        ("image,prob_benign\n" + SINGLE_COLUMN, {"positive": "melanoma"}, "`score_column`"),
        ("image,pred\na,mel\nb,nevus\nc,nevus\nd,mel", {}, "got mel"),
        ("image,melanoma\na,2\nb,-1\nc,0\nd,1", {}, "must be probabilities"),
        ("image,melanoma\n", {}, "needs rows"),
    ],
)
def test_invalid_or_ambiguous_predictions_raise(run_score, text, options, message):
    with pytest.raises(sk.InputError, match=message):
        run_score(text, **options)


@pytest.mark.slow
def test_command_pairs_files_by_id_and_replaces_stale_outputs(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 200)
    monkeypatch.chdir(tmp_path)
    ids, truth = [f"img{n}" for n in range(80)], np.arange(80) % 2
    labels = {"label": np.where(truth, "黑色素瘤", "_other & 5%"), "sex": [*"mmff"] * 20}
    pd.DataFrame(labels, ids).rename_axis("image").to_csv("labels.csv")
    scores = {name: (lift * truth + rng.random(80)) / 2 for name, lift in [("a", 0.9), ("b", 0.1)]}
    for name, values in scores.items():
        table = pd.DataFrame({"id": ids, "oof": values})
        table.sample(frac=1, random_state=rng).to_csv(f"{name}.csv")
    command = ["score", "a.csv", "b.csv", "--labels", "labels.csv", "--out", "out"]
    command += ["--score-column", "oof", "--positive", "黑色素瘤"]
    assert main([*command, "--by", "Sex"]) == 0
    difference = json.loads(Path("out/results.json").read_text("utf-8"))["leads"][0]["auc"]
    expected = roc_auc_score(truth, scores["a"]) - roc_auc_score(truth, scores["b"])
    assert difference["value"] == pytest.approx(expected, abs=1e-5) and difference["low"] > 0

    Path("out/tables/mine.tex").write_text("my changes")
    assert list(Path("out/tables").glob("*sex*")) and main(command) == 0
    assert not list(Path("out/tables").glob("*sex*"))
    assert Path("out/tables/mine.tex").read_text() == "my changes"


def test_a_label_map_merges_and_excludes_the_true_classes(run_score):
    labels = "image,label\na,scar\nb,melanoma\nc,bcc\nd,nevus\ne,nevus"
    label_map = {"scar": None, "bcc": "melanoma"}
    text = "image,melanoma\ne,0.1\nd,0.7\nc,0.6\nb,0.9\na,0"
    study = run_score(text, labels, label_map=label_map)
    assert sk.metrics.auc(study.predictions["mine"], "melanoma").value == 0.75
    assert study.context.cohort.label_map == label_map
    text = "image,melanoma,bcc,nevus\n" + "\n".join(f"{each},0.2,0.3,0.5" for each in "abcde")
    with pytest.raises(sk.InputError, match="predicts 'bcc'.*renames to 'melanoma'"):
        run_score(text, labels, label_map=label_map)
