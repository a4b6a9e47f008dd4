"""Added value, hyperparameters, external validation and its report, on synthetic tables."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import skinnb as sk
from skinnb.cli import main
from skinnb.replication import ledger
from skinnb.report import cohorts, comparison, words
from skinnb.report.rendering import format_cells
from tests.report.methods_text import join_methods_section

LABEL_MAP = {"MEL": "melanoma", "NV": "nevus", "mole": "nevus", "wart": None}


def write_clinic(directory, labels, seed):
    """Write images of noise, and a table in which only the age is related to the class."""
    rng = np.random.default_rng(seed)
    directory.mkdir()
    ids = [f"{directory.name}{index:03}" for index in range(len(labels))]
    for image_id in ids:
        pixels = rng.integers(256, size=(48, 64, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(directory / f"{image_id}.png")
    ages = np.round(rng.normal(45, 10, len(ids)) + 25 * np.isin(labels, ["MEL", "melanoma"]))
    ages[1] = np.nan
    sexes = rng.choice(["female", "male"], len(ids))
    table = pd.DataFrame({"image_id": ids, "label": labels, "age": ages, "sex": sexes})
    table.to_csv(directory / "labels.csv", index=False)
    return table.set_index("image_id")


@pytest.fixture(scope="module")
def clinics(tmp_path_factory):
    root = tmp_path_factory.mktemp("clinics")
    training = write_clinic(root / "a", ["melanoma", "nevus", "mole"] * 20 + ["wart", ""], 0)
    test = write_clinic(root / "b", ["MEL", "NV"] * 15 + ["BCC"] * 3, 1)
    (root / "a" / "a000.png").write_bytes(b"\x89PNG")
    ids = [*training.index, *test.index]
    noise = pd.DataFrame({"noise": np.random.default_rng(2).normal(size=len(ids))}, ids)
    return root, training, test, noise


@pytest.fixture(scope="module")
def external(clinics):
    root, _, _, noise = clinics
    age = sk.MetadataFeatures(["age"])
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 9]}, cv=3)
    by_index = make_pipeline(make_column_transformer(("passthrough", [0])), GaussianNB())
    extra = {
        "Both": sk.Method([noise, age]),
        "Noise": sk.Method(noise),
        "Tuned": sk.Method(age, search),
        "By index": sk.Method([age, noise], by_index),
    }
    training, test = sk.open_dataset(root / "a"), sk.open_dataset(root / "b")
    options = {"label_map": LABEL_MAP, "folds": 3, "added_value": True, "learning_curve": True}
    return sk.compare(training, test=test, methods=[], extra=extra, **options)


def compute_auc(p):
    index = p.position("melanoma")
    return np.mean([roc_auc_score(p.truth == index, scores[:, index]) for scores in p.scores])


@pytest.mark.slow
def test_added_value_is_the_difference_from_the_method_without_the_block(external):
    results = external.results()
    for methods, internal in ((results.methods, False), (results.internal, True)):
        both, noise = (external.get_predictions(n, internal=internal) for n in ("Both", "Noise"))
        added = methods["Both"].added_value
        assert methods["Both"].auc.value == pytest.approx(compute_auc(both))
        assert added["metadata"].auc_without.value == pytest.approx(compute_auc(noise))
        expected = compute_auc(both) - compute_auc(noise)
        assert added["metadata"].difference.value == pytest.approx(expected)
        assert added["metadata"].difference.low > 0
        assert added["table"].difference.low < 0 < added["table"].difference.high
    assert results.methods["Noise"].added_value is results.methods["By index"].added_value is None
    assert "By index cannot be fitted without" in " ".join(external.notes)
    change = results.methods["Both"].auc.value - results.internal["Both"].auc.value
    assert results.methods["Both"].auc_change.value == pytest.approx(change)


@pytest.mark.slow
def test_flow_and_cohort_account_for_every_image(external, clinics):
    results, test = external.results(), clinics[2].iloc[:30]
    assert format_cells(cohorts.build_flow_table(results)).T.to_dict("list") == {
        "Found": ["62", "33"],
        "Excluded: class excluded by the label map": ["1", "0"],
        "Excluded: no label": ["1", "0"],
        "Excluded: class not in training": ["0", "3"],
        "Included": ["60", "30"],
    }
    age = results.cohort.characteristics["Age"]
    assert age.missing == 1 and age.quartiles == np.nanpercentile(test.age, [25, 50, 75]).tolist()
    assert results.cohort.characteristics["Sex"].counts == test.sex.value_counts().to_dict()
    assert results.cohort.label_map == {"MEL": "melanoma", "NV": "nevus"}
    assert results.training_cohort.label_map == {"mole": "nevus", "wart": None}


@pytest.mark.slow
def test_predictive_values_match_the_confusion_matrix(external):
    point, p = external.results().methods["Both"].operating_point, external.get_predictions()
    is_predicted = p.scores[0, :, 0] >= point.threshold
    (tn, fp), (fn, tp) = confusion_matrix(p.truth == 0, is_predicted)
    assert point.sample_precision.value == pytest.approx(tp / (tp + fp))
    assert point.sample_negative_predictive_value.value == pytest.approx(tn / (tn + fn))
    true_negatives, false_negatives = 0.99 * tn / (tn + fp), 0.01 * fn / (tp + fn)
    expected = true_negatives / (true_negatives + false_negatives)
    assert point.negative_predictive_value.value == pytest.approx(expected)


@pytest.mark.slow
def test_report_of_two_classes_has_each_part_once(external, tmp_path):
    page = sk.write_report(external, tmp_path).read_text("utf-8")
    names = {path.stem[3:] for path in tmp_path.glob("*/*") if path.parent.name[0] != "."}
    assert names >= {
        *("added-value", "internal-and-external-auc", "cohort", "flow-of-images", "label-map"),
        *("decision-curves", "learning-curves", "hyperparameters", "roc-curves"),
    }
    text = "".join(part.partition('"')[2] for part in page.split('src="data:')[1:])
    assert "macro" not in text.lower() and "0x" not in text
    assert text.count("Paired difference<") == 1 and text.count("[Author to complete") == 15

    results = ledger.load(tmp_path / "results.json")
    assert results.methods["Tuned"].hyperparameters == [{"n_neighbors": 9}]
    assert "chose the hyperparameters n_neighbors" in join_methods_section(results)
    assert list(comparison.build_class_table(results, "Both").index) == ["melanoma"]
    (ax,) = (figure := comparison.plot_roc_curves(results).figure).axes
    assert f"AUC {results.methods['Both'].auc:.3f}" in figure.legends[0].get_texts()[0].get_text()
    assert len(ax.collections) == 1
    conclusion = " ".join(words.conclusion(results))
    method = results.methods["Both"]
    differences = [method.auc_change, method.accuracy_above_majority, results.leads[0].auc]
    for difference in [*differences, method.added_value["metadata"].difference]:
        assert f"{difference:+.3f}" in conclusion


@pytest.mark.slow
def test_command_stacks_columns_and_writes_every_repeat(clinics, tmp_path, capsys):
    root, _, _, noise = clinics
    noise.rename_axis("image_id").to_csv(tmp_path / "noise.csv")
    (tmp_path / "map.csv").write_text("from,to\nmole,nevus\nwart,\n")
    command = ["evaluate", root / "a", "--out", tmp_path / "out", "--methods", "paper_a_logistic"]
    command += ["--masks", "otsu", "--label-map", tmp_path / "map.csv"]
    command += ["--folds", 3, "--repeats", 2]
    command += ["--metadata-column", "age", "--feature-table", tmp_path / "noise.csv"]
    assert main(list(map(str, command))) == 1  # One image is unreadable.
    assert "block “metadata” raises its AUC" in capsys.readouterr().out
    results = ledger.load(tmp_path / "out" / "results.json")
    assert (results.main, results.classes) == ("paper_a + metadata + table", ["melanoma", "nevus"])
    assert results.cohort.exclusions["not usable"] == 1
    aucs = [
        roc_auc_score(rows["label"] == "melanoma", rows[f"{results.main}_score_melanoma"])
        for _, rows in pd.read_csv(tmp_path / "out" / "repeats.csv").groupby("repeat")
    ]
    assert len(set(aucs)) == 2
    assert results.methods[results.main].auc.value == pytest.approx(np.mean(aucs), abs=1e-5)


def test_net_benefit_matches_counts(rng):
    probabilities = expit(rng.normal(size=300))
    truth = (rng.uniform(size=300) < probabilities).astype(int)
    p = sk.Predictions([0, 1], truth, np.c_[1 - probabilities, probabilities][None])
    for threshold, row in sk.metrics.compute_decision_curve(p, thresholds=[0.2, 0.6]).iterrows():
        (_, fp), (_, tp) = confusion_matrix(truth, probabilities >= threshold)
        odds = threshold / (1 - threshold)
        assert row.net_benefit == pytest.approx((tp - fp * odds) / 300)
        assert row.treat_all == pytest.approx(truth.mean() - (1 - truth.mean()) * odds)
        assert row.low < row.net_benefit < row.high
    with pytest.raises(sk.InputError, match="`thresholds`"):
        sk.metrics.compute_decision_curve(p, thresholds=[10])
    with pytest.raises(sk.InputError, match="probabilities"):
        sk.metrics.compute_decision_curve(sk.Predictions([0, 1], truth, p.scores - 0.5))


def test_learning_curve_fits_whole_groups_and_ends_at_cross_validation(rng):
    groups, fitted_groups = np.arange(160) // 2, []
    y = groups % 2
    X = np.c_[groups / 1000, y + rng.normal(size=160)]

    class RecordingClassifier(LogisticRegression):
        def fit(self, X, y):
            fitted_groups.append(np.unique(X[:, 0], return_counts=True)[1])
            return super().fit(X, y)

    options = {"folds": 4, "groups": groups}
    curve = sk.compute_learning_curve(
        RecordingClassifier(), X, y, proportions=[1, 0.5, 0.1], **options
    )
    assert list(curve) == [60, 120]
    assert [counts.tolist() for counts in fitted_groups] == [[2] * 30] * 4 + [[2] * 60] * 4
    expected = sk.cross_validate(LogisticRegression(), X, y, **options)
    assert np.allclose(curve[120].scores, expected.scores)
