import numpy as np
import pytest
from mlscorecheck.check.binary import check_1_dataset_known_folds_mos, check_1_testset_no_kfold
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier

import skinnb as sk
from skinnb.cli import main
from skinnb.evaluation.consistency import FORMULAS

ORACLE_NAMES = dict(
    zip(FORMULAS, ("acc", "sens", "spec", "bacc", "ppv", "npv", "f1p"), strict=True)
)
SIZE_ARGUMENTS = ["--positives", "40", "--negatives", "80"]


def convert_to_oracle(values, unit):
    """Return mlscorecheck's scores and tolerance for the range [-unit / 2, +unit)."""
    scores = {ORACLE_NAMES[name]: float(text) + unit * 0.24 for name, text in values.items()}
    return scores, unit * 0.741


def simulate_folds(rng, p, n, fold_count):
    """Return the true and predicted labels of each stratified fold."""
    truth = np.repeat([1, 0], [p, n])
    predicted = truth ^ (rng.random(p + n) < rng.uniform(0.05, 0.35))
    splits = StratifiedKFold(fold_count).split(truth, truth)
    return [(truth[rows], predicted[rows]) for _, rows in splits]


def compute_fold_means(folds, names):
    counts = [(sum(y & z), sum(1 - (y | z)), sum(y), sum(1 - y)) for y, z in folds]
    return {name: np.mean([FORMULAS[name](*each) for each in counts]) for name in names}


def test_matrix_counts_equal_mlscorecheck(rng):
    verdicts = []
    for _ in range(40):
        p, n = rng.integers(10, 60, 2).tolist()
        counts = rng.integers(2, p), rng.integers(2, n), p, n
        names = rng.choice(list(FORMULAS), 3, replace=False).tolist()
        errors = rng.choice([0, 0, 0, -0.012], 3)
        values = {k: f"{FORMULAS[k](*counts) + e:.3f}" for k, e in zip(names, errors, strict=True)}
        expected = check_1_testset_no_kfold(
            {"p": p, "n": n}, *convert_to_oracle(values, 1e-3), prefilter_by_pairs=False
        )
        result = sk.check_figures(p, n, folds=1, average="binary", **values)
        assert result.matrices == expected["n_valid_tptn_pairs"]
        verdicts.append(result.possible)
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_fold_verdicts_equal_mlscorecheck(rng):
    verdicts = []
    for _ in range(30):
        p, n = rng.integers(11, 40, 2).tolist()
        fold_count = int(rng.choice([3, 5, 10]))
        folds = simulate_folds(rng, p, n, fold_count)
        means = compute_fold_means(folds, ["accuracy", "sensitivity", "specificity"])
        values = {k: f"{mean - rng.choice([0, 0, 0.004]):.3f}" for k, mean in means.items()}
        folding = {"n_folds": fold_count, "n_repeats": 1, "strategy": "stratified_sklearn"}
        expected = check_1_dataset_known_folds_mos(
            {"p": p, "n": n}, folding, *convert_to_oracle(values, 1e-3), verbosity=0
        )
        verdicts.append(
            sk.check_figures(p, n, folds=fold_count, average="binary", **values).possible
        )
        assert verdicts[-1] != expected["inconsistency"]
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.slow
def test_true_means_over_ten_folds_are_possible(rng):
    for _ in range(100):
        folds = simulate_folds(rng, 117, 483, 10)
        means = compute_fold_means(folds, ["accuracy", "sensitivity", "specificity"])
        result = sk.check_figures(117, 483, **{name: f"{mean:.2%}" for name, mean in means.items()})
        assert ("binary", 10) in result.readings


@pytest.mark.slow
@pytest.mark.parametrize("fold_count", [1, 10])
@pytest.mark.parametrize("average", ["binary", "macro", "weighted"])
def test_scikit_learns_averages_are_possible(rng, average, fold_count):
    folds = simulate_folds(rng, 117, 483, 10)
    folds = folds if fold_count > 1 else [np.hstack(folds)]
    rows = [metrics.precision_recall_fscore_support(*fold, average=average)[:3] for fold in folds]
    texts = [f"{mean:.4f}" for mean in np.mean(rows, axis=0)]
    values = dict(zip(("precision", "recall", "f1"), texts, strict=True))
    assert (average, fold_count) in sk.check_figures(117, 483, **values).readings


def test_macro_averages_identify_their_matrix():
    result = sk.check_figures(117, 483, accuracy=0.788, precision=0.684, recall=0.726, f1=0.699)
    assert result.readings[0] == ("macro", 1) and result.example == (73, 400)


@pytest.mark.parametrize(
    ("positives", "sensitivity", "expected"),
    [
        (7, 0.9, True),
        (8, 0.9, True),
        (3, "66.6%", True),
        (3, "0,667", True),
        (40, "92%", True),
        (40, "93%", True),
        (40, "92.6%", False),
        (40, "92.4%", False),
    ],
)
def test_tolerance_is_that_of_rounding_or_truncation(positives, sensitivity, expected):
    assert (
        sk.check_figures(positives, 100, sensitivity=sensitivity, average="binary").possible
        == expected
    )


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_specificity_npv_and_sensitivity_may_be_averaged(average):
    truth, predicted = np.repeat([1, 0], [117, 483]), np.repeat([1, 0, 0, 1], [73, 44, 400, 83])
    (tn, fp), (fn, tp) = metrics.multilabel_confusion_matrix(truth, predicted).transpose(1, 2, 0)
    rates = {"sensitivity": tp / (tp + fn), "specificity": tn / (tn + fp), "npv": tn / (tn + fn)}
    weights = tp + fn if average == "weighted" else None
    values = {name: f"{np.average(each, weights=weights):.4f}" for name, each in rates.items()}
    result = sk.check_figures(117, 483, folds=1, accuracy="0.788", **values)
    assert result.readings == ((average, 1),) and result.example == (73, 400)


def test_averaged_f1_may_accompany_the_positive_class_rates():
    result = sk.check_figures(117, 483, folds=1, sensitivity=0.624, specificity=0.828, f1=0.699)
    assert result.readings == (("macro", 1),) and result.example == (73, 400)


def test_bounded_readings_alone_are_not_called_possible():
    result = sk.check_figures(40, 80, sensitivity="90.0%", specificity="90.0%", precision="87.0%")
    assert result.verdict.startswith("Not ruled out") and result.matrices == 0


def test_clashing_values_and_the_nearest_matrix_are_reported():
    result = sk.check_figures(30, 70, accuracy="84%", sensitivity="90%", specificity="80%")
    assert not result.possible and result.nearest == (27, 56)
    assert result.conflicts == ("accuracy", "sensitivity", "specificity")
    values = {"accuracy": "90.0%", "sensitivity": "92.5%", "precision": "20.0%"}
    result = sk.check_figures(40, 80, average="binary", **values)
    assert result.conflicts == ("sensitivity", "precision") and result.nearest == (37, 71)


@pytest.mark.slow
def test_nonlinear_means_over_large_folds_are_bounded(rng):
    folds = simulate_folds(rng, 1841, 12542, 10)
    means = compute_fold_means(folds, ["sensitivity", "specificity", "precision", "f1"])
    values = {name: f"{mean:.4f}" for name, mean in means.items()}
    assert sk.check_figures(1841, 12542, folds=10, average="binary", **values).possible
    values["f1"] = "0.1000"
    assert not sk.check_figures(1841, 12542, folds=10, average="binary", **values).possible


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"accuracy": 92.5}, "accuracy"),
        ({"accuracy": "high"}, "accuracy"),
        ({"auc": 0.9}, "auc"),
        ({}, "figures"),
        ({"recall": 0.9, "Sensitivity": 0.9}, "sensitivity"),
        ({"f1": 0.9, "folds": 41}, "folds"),
        ({"f1": 0.9, "average": "mean"}, "average"),
    ],
)
def test_invalid_arguments_are_refused(arguments, parameter):
    with pytest.raises(sk.InputError, match=f"`{parameter}`"):
        sk.check_figures(40, 80, **arguments)


def test_command_names_the_impossible_value(capsys):
    assert (
        main(["review", "accuracy=90%", "specificity=86.8%", "--average=binary", *SIZE_ARGUMENTS])
        == 0
    )
    first_line = capsys.readouterr().out.splitlines()[0]
    assert "specificity=86.8%" in first_line and "accuracy" not in first_line


def test_command_refuses_a_repeated_metric(capsys):
    assert main(["review", "accuracy=90%", "accuracy=80%", *SIZE_ARGUMENTS]) != 0
    assert "`accuracy`" in capsys.readouterr().err


@pytest.mark.slow
def test_each_mistake_inflates_accuracy_on_noise(rng):
    patients = np.repeat(np.arange(45), 2)
    X = rng.normal(size=(45, 400))[patients] + rng.normal(0, 0.01, (90, 400))
    y = patients % 3 == 0
    nearest = sk.paper_a_pipeline(percent=5, classifier=KNeighborsClassifier(1))
    result = sk.review(nearest, X, y, groups=patients, augmented=[X + 0.01], folds=5, reported=0.99)
    accuracies = result.accuracies
    assert accuracies["none"] < 0.67 and accuracies["none"] < accuracies["seeds"]
    for mistake in ("selection", "patients", "oversampling"):
        assert accuracies[mistake] > accuracies["none"] + 0.15
    assert min(accuracies[mistake] for mistake in ("copies", "augmentation", "training")) > 0.95
    assert "scoring on the training images" in result.verdict
    assert "best of 10" not in result.verdict


@pytest.mark.slow
def test_only_a_mistake_that_scores_the_reported_value_reaches_it(rng):
    y = np.arange(200) % 2
    X = rng.normal(size=(200, 1)) + 1.7 * y[:, None]

    def run_review(reported):
        model = KNeighborsClassifier(2)
        return sk.review(model, X, y, groups="independent", folds=2, reported=reported)

    result = run_review(0.7)
    assert "needs no mistake" in result.verdict
    assert set(result.accuracies) == {"none", "seeds", "copies", "training"}
    highest = max(result.accuracies.values())
    assert "would reach it" in run_review(highest).verdict
    assert "would reach it" not in run_review(highest + 0.005).verdict
