"""``check_claims`` against scikit-learn's metrics and SciPy's intervals, and its report."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as oracles
from sklearn.neighbors import KNeighborsClassifier

import skinnb as sk
from skinnb.evaluation.results import describe_run, encode_results
from skinnb.evaluation.study_results import StudyContext, StudyOptions
from skinnb.replication import ledger
from skinnb.report import claims as report, tables

CLASSES = np.array(["melanoma", "nevus", "wart"])


def make_study(signals=None, *, class_count=2, repeats=5, positive="melanoma", **fields):
    """Return a study of synthetic scores, in which each method has its ``signals`` entry."""
    rng = np.random.default_rng(0)
    classes, truth = CLASSES[:class_count], np.minimum(np.arange(300) % 5, class_count - 1)
    dataset = sk.Dataset(
        "synthetic", [sk.Case(str(i), Path(), label=str(c)) for i, c in enumerate(classes[truth])]
    )
    shared_noise = rng.normal(size=(300, class_count))
    predictions = {}
    for name, signal in (signals or {"Theirs": 2, "Twin": 2, "Worse": 0.5}).items():
        noise = shared_noise + 0.2 * rng.normal(size=(repeats, 300, class_count))
        scores = special.softmax(signal * np.eye(class_count)[truth] + noise, axis=2)
        predictions[name] = sk.Predictions(classes, truth, scores)
    context = StudyContext(
        **describe_run("score", dataset, seeds={"bootstrap": 0}, fingerprint="0"),
        options=StudyOptions(protocol="given", positive=positive),
    )
    return sk.Study(
        dataset=dataset,
        predictions=predictions,
        main=next(iter(predictions)),
        titles={name: name for name in predictions},
        context=context,
        notes=[],
        **fields,
    )


def score_labels(oracle, **options):
    return lambda truth, scores: oracle(truth, scores.argmax(axis=1), **options)


def score_wart(oracle):
    return lambda truth, scores: oracle(truth == 2, scores[:, 2])


@pytest.mark.parametrize(
    ("metric", "options", "oracle"),
    [
        ("accuracy", {}, score_labels(oracles.accuracy_score)),
        ("balanced_accuracy", {}, score_labels(oracles.balanced_accuracy_score)),
        (
            "recall",
            {"positive": "nevus"},
            score_labels(oracles.recall_score, labels=[1], average="macro"),
        ),
        ("precision", {"average": "macro"}, score_labels(oracles.precision_score, average="macro")),
        ("f1", {"average": "weighted"}, score_labels(oracles.f1_score, average="weighted")),
        ("auc", {"positive": "wart"}, score_wart(oracles.roc_auc_score)),
        ("auc", {"average": "macro"}, partial(oracles.roc_auc_score, multi_class="ovr")),
        ("average_precision", {"positive": "wart"}, score_wart(oracles.average_precision_score)),
        (
            "specificity",
            {"positive": "wart"},
            lambda truth, scores: oracles.recall_score(truth != 2, scores.argmax(axis=1) != 2),
        ),
    ],
)
def test_value_is_the_mean_of_the_runs_with_students_interval(metric, options, oracle):
    study = make_study({"Theirs": 2}, class_count=3)
    p = study.predictions["Theirs"]
    runs = [oracle(p.truth, scores) for scores in p.scores]
    (result,) = sk.check_claims(study, sk.Claim(metric, 0.5, **options)).claims
    interval = stats.t.interval(0.95, len(runs) - 1, np.mean(runs), stats.sem(runs))
    assert result.estimate == pytest.approx((np.mean(runs), *interval))


def test_margin_sets_the_verdict_and_the_rule():
    study = make_study()
    claim = sk.Claim("accuracy", sk.metrics.accuracy(study.predictions["Theirs"]).value + 0.05)
    assert sk.check_claims(study, [claim]).claims[0].verdict == "not reproduced"
    checked = sk.check_claims(study, [claim], margin=0.1)
    assert checked.claims[0].verdict == "reproduced"
    assert "within 0.1 of" in checked.rule


@pytest.mark.parametrize("metric", ["accuracy", "auc", "specificity"])
def test_ranking_must_hold_against_every_rival(metric):
    claims = [
        sk.Claim(metric, beats="Worse"),
        sk.Claim(metric, beats=["Worse", "Twin"]),
        sk.Claim(metric, method="Worse", beats="Twin"),
    ]
    verdicts = [result.verdict for result in sk.check_claims(make_study(), claims).claims]
    assert verdicts == ["reproduced", "inconclusive", "not reproduced"]


def test_ablation_has_paired_intervals_from_the_first_claims_method():
    study = make_study()
    checked = sk.check_claims(study, [sk.Claim("accuracy", 0.9, method="Twin")])
    assert list(checked.ablation["accuracy"]) == ["Twin", "Theirs", "Worse"]
    hits = {name: np.mean(p.predicted == p.truth, axis=0) for name, p in study.predictions.items()}
    for name in ("Theirs", "Worse"):
        entry, paired = (
            checked.ablation["accuracy"][name],
            stats.ttest_rel(hits[name], hits["Twin"]),
        )
        assert entry.value == pytest.approx(hits[name].mean())
        assert entry.difference.value == pytest.approx(hits[name].mean() - hits["Twin"].mean())
        assert entry.difference[1:] == pytest.approx(tuple(paired.confidence_interval()), abs=0.02)


def test_one_run_is_inconclusive_and_names_the_remedy():
    checked = sk.check_claims(make_study(repeats=1), [sk.Claim("accuracy", 0.1)])
    assert "Theirs: accuracy: inconclusive" in repr(checked)
    assert "`repeats`" in repr(checked)


def test_undefined_metric_is_inconclusive():
    study = make_study()
    p = study.predictions["Theirs"]
    study.predictions["Theirs"] = replace(p, scores=p.scores * [0, 1])
    checked = sk.check_claims(study, [sk.Claim("precision", 0.9)])
    assert [str(cell) for cell in tables.claims(checked).iloc[0, 1:]] == [
        "undefined",
        "? inconclusive",
    ]
    assert "nan" not in report.build_ablation_table(checked).to_string()


def test_method_without_scores_has_no_auc():
    study = make_study(label_only=["Twin"])
    assert np.isnan(
        sk.check_claims(study, [sk.Claim("auc", 0.9)]).ablation["AUC for melanoma"]["Twin"].value
    )
    with pytest.raises(sk.InputError, match="no scores"):
        sk.check_claims(study, [sk.Claim("auc", beats="Twin")])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"metric": "dice", "value": 0.9}, "`metric`"),
        ({"metric": "accuracy"}, "exactly one"),
        ({"metric": "accuracy", "value": 0.9, "beats": "Twin"}, "exactly one"),
        ({"metric": "accuracy", "value": 98.5}, "proportion"),
        ({"metric": "accuracy", "value": "98.5%"}, "proportion"),
        ({"metric": "accuracy", "value": np.nan}, "proportion"),
        ({"metric": "accuracy", "value": 0.9, "positive": "nevus"}, "all classes"),
        ({"metric": "accuracy", "value": 0.9, "method": "Ours"}, "`method` must be one of"),
        ({"metric": "accuracy", "beats": "Ours"}, "`beats` must be one of"),
        ({"metric": "accuracy", "beats": "Theirs"}, "own `method`"),
        ({"metric": "auc", "value": 0.9}, "`positive` to name one"),
        ({"metric": "f1", "value": 0.9, "positive": "mole"}, "`positive` must be one of"),
        ({"metric": "f1", "value": 0.9, "average": "micro"}, "`average`"),
        ({"metric": "f1", "value": 0.9, "average": "macro", "positive": "wart"}, "only one"),
    ],
)
def test_invalid_or_ambiguous_claim_is_refused(arguments, cause):
    with pytest.raises(sk.InputError, match=cause):
        sk.check_claims(make_study(class_count=3), [sk.Claim(**arguments)])


def test_invalid_arguments_are_refused():
    study = make_study(positive=None)
    for arguments, cause in [
        ((study, [sk.Claim("accuracy", 0.9), sk.Claim("accuracy", 0.8)]), "`statement`"),
        ((study, [sk.Claim("sensitivity", 0.9)]), "`positive`"),
        ((study, [("accuracy", 0.9)]), "`Claim`"),
        ((study.predictions, []), "`study`"),
    ]:
        with pytest.raises(sk.InputError, match=cause):
            sk.check_claims(*arguments)
    with pytest.raises(sk.InputError, match="`margin`"):
        sk.check_claims(study, margin=2)


@pytest.mark.slow
def test_report_keeps_names_as_text_and_its_results_open(tmp_path):
    name = "=<script>$x_$"
    claims = [sk.Claim("accuracy", 0.2), sk.Claim("auc", beats="Worse")]
    checked = sk.check_claims(make_study({name: 2, "Worse": 0.5}), claims)
    page = sk.write_report(checked, tmp_path).read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "↑ exceeded" in page and "✓ reproduced" in page
    assert "over runs; differences over patients" in page and "Ablation study" in page
    assert encode_results(ledger.load(tmp_path / "results.json")) == encode_results(checked)
    assert all(file.read_text("utf-8").isascii() for file in tmp_path.rglob("*.tex"))

    page = sk.write_report(sk.check_claims(make_study()), tmp_path).read_text("utf-8")
    assert "Ablation study" in page and "Verdict" not in page


@pytest.mark.slow
def test_report_of_a_review(rng, tmp_path):
    features, labels = rng.normal(size=(40, 3)), np.arange(40) % 2 == 1
    review = sk.review(
        KNeighborsClassifier(1), features, labels, reported=0.99, groups="independent", folds=2
    )
    page = sk.write_report(review, tmp_path).read_text("utf-8")
    assert review.verdict in page and "Scoring on the training images" in page
    saved = ledger.load(tmp_path / "results.json")
    assert saved.accuracies == pytest.approx(review.accuracies, abs=1e-5)
    assert saved.data.classes == {"False": 20, "True": 20}
