import io
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.parallel import Parallel, delayed

import skinnb as sk
from skinnb.classifiers import logistic_regression, paper_a_pipeline
from skinnb.data.folds import assign_folds
from skinnb.data.synthetic import render, sample
from skinnb.errors import InputError
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.models.paper_a_features import select_family
from skinnb.replication.deviations import shortcut_views
from skinnb.replication.overlap import overlaps


def test_scores_equal_scikit_learn(rng):
    X, y = rng.normal(size=(60, 4)), np.array(["b", "c", "a"] * 20)
    predictions = cross_validate(
        logistic_regression(), X, y, repeats=2, seed=5, groups="independent"
    )
    for repeat, scores in enumerate(predictions.scores):
        folds = StratifiedKFold(10, shuffle=True, random_state=5 + repeat)
        assert np.allclose(
            scores, cross_val_predict(logistic_regression(), X, y, cv=folds, method="predict_proba")
        )
    assert np.array_equal(predictions.classes[predictions.truth], y)


@pytest.mark.slow
def test_noise_scores_chance_through_the_whole_pipeline(rng):
    y = np.arange(120) % 2
    runs = [
        cross_validate(paper_a_pipeline(), rng.normal(size=(120, 800)), y, groups="independent")
        for _ in range(4)
    ]
    assert 0.4 < np.mean([predictions.predicted == y for predictions in runs]) < 0.6


def test_an_estimator_that_clears_the_warning_filters_leaves_no_trace(rng):
    class Clearing(GaussianNB):
        def fit(self, X, y):
            warnings.resetwarnings()
            Parallel()([delayed(abs)(1)])
            warnings.warn("The estimator's own warning", stacklevel=1)
            return super().fit(X, y)

    with warnings.catch_warnings(record=True) as shown:
        filters = list(warnings.filters)
        cross_validate(Clearing(), rng.normal(size=(20, 2)), [0, 1] * 10, groups="independent")
        assert warnings.filters == filters
    assert {str(each.message) for each in shown} == {"The estimator's own warning"}


def test_groups_stay_whole_and_classes_even(rng):
    groups = rng.integers(80, size=200)
    fold_of = assign_folds(groups % 2, folds=5, groups=groups)
    assert all(len(set(fold_of[groups == group])) == 1 for group in groups)
    proportions = [np.mean(groups[fold_of == fold] % 2) for fold in range(5)]
    assert np.ptp(proportions) < 0.15


def test_small_class_is_named_and_counted_in_patients():
    labels, groups = ["common"] * 20 + ["rare"] * 12, np.r_[:20, [20, 21, 22] * 4]
    with pytest.raises(InputError, match="'rare' has 3 independent images, too few for 10 folds"):
        assign_folds(labels, groups=groups)


@pytest.fixture(scope="module", params=["named in the table", "found from the pixels"])
def twins(request, tmp_path_factory):
    """Sixteen lesions with arbitrary labels, each beside its mirror image."""
    folder, rows = tmp_path_factory.mktemp("twins"), ["image_id,label,lesion_id"]
    for n in range(16):
        image = render(sample("melanoma", n), size=(192, 256))[0]
        for name, pixels in {f"a{n}": image, f"b{n}": image[:, ::-1]}.items():
            Image.fromarray(pixels).save(folder / f"{name}.png")
            rows.append(f"{name},{'xy'[n % 2]},{n if 'table' in request.param else ''}")
    (folder / "labels.csv").write_text("\n".join(rows))
    dataset = sk.open_dataset(folder)
    return dataset, sk.feature_table(dataset).whole()


CHANGES = {
    "as it is": lambda X: X,
    "some columns": lambda X: X.filter(like="moments"),
    "joined": lambda X: X.join(pd.DataFrame({"mine": 1.0}, list(X.index)[::-1])),
    "assigned": lambda X: X.assign(mine=1.0),
    "merged by id": lambda X: X.merge(X.iloc[:, :1], left_index=True, right_index=True),
    "with a Series": lambda X: pd.concat([X, pd.Series(1.0, X.index)], axis=1),
    "scaled": lambda X: X / (1 + X.abs().max()),
    "shuffled": lambda X: X.sample(frac=1, random_state=0),
    "oversampled": lambda X: pd.concat([X, X]),
    "pickled": lambda X: pickle.loads(pickle.dumps(X)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_groups_travel_with_the_features(twins, change):
    dataset, features = twins
    labels = pd.Series(dataset.labels, [case.image_id for case in dataset])
    nearest = paper_a_pipeline(percent=100, classifier=KNeighborsClassifier(1))
    predictions = cross_validate(nearest, change(features), labels, folds=4)
    lesions = [int(image_id[1:]) for image_id in predictions.ids]
    assert predictions.groups.tolist() == pd.factorize(np.array(lesions))[0].tolist()
    assert predictions.classes[predictions.truth].tolist() == ["xy"[n % 2] for n in lesions]
    by_image = cross_validate(
        nearest, features.to_numpy()[:, :12], dataset.labels, folds=16, groups="independent"
    )
    assert sk.metrics.accuracy(predictions).value < 0.75 < 0.9 < sk.metrics.accuracy(by_image).value


LOSSES = {
    "reset index": lambda X: X.reset_index(drop=True),
    "array": lambda X: X.to_numpy(),
    "merged on a column": lambda X: X.reset_index().merge(X.index.to_frame(False)).iloc[:, 1:],
    "read from CSV": lambda X: pd.read_csv(io.StringIO(X.to_csv()), index_col="image_id"),
    "rebuilt": lambda X: pd.DataFrame(X.to_numpy(), X.index),
    "renamed": lambda X: X.rename(str.upper),
}


@pytest.mark.parametrize("lose_groups", LOSSES.values(), ids=LOSSES)
def test_lost_groups_are_an_error_whose_remedies_work(twins, lose_groups):
    dataset, features = twins
    nearest = paper_a_pipeline(percent=100, classifier=KNeighborsClassifier(1))
    X = lose_groups(features)
    with pytest.raises(InputError, match='(?s)groups=dataset.groups.*groups="independent"'):
        cross_validate(nearest, X, dataset.labels, folds=4)
    expected = cross_validate(nearest, features, dataset.labels, folds=4)
    grouped = cross_validate(nearest, X, dataset.labels, folds=4, groups=dataset.groups)
    assert np.array_equal(grouped.scores, expected.scores)
    assert cross_validate(nearest, X, dataset.labels, folds=4, groups="independent").groups is None


def test_tables_with_different_groups_do_not_share_them(twins):
    dataset, features = twins
    other = sk.feature_table(dataset.subset(dataset.labels == "x")).whole()
    with pytest.raises(InputError, match="`groups`"):
        cross_validate(GaussianNB(), pd.concat([features, other]), np.arange(48) % 2)


def test_an_image_without_a_label_is_no_class_and_no_negative(twins):
    partly = replace(twins[0], cases=[replace(twins[0][0], label=None), *twins[0].cases[1:]])
    features = sk.feature_table(partly).whole()
    for labels in (partly.labels, partly.labels == "x"):
        with pytest.raises(InputError, match="no label|no value for row 0"):
            cross_validate(GaussianNB(), features, labels)


def test_labels_and_groups_are_matched_by_id_or_are_refused(rng):
    ids = [f"case{n}" for n in range(40)]
    y, groups = pd.Series(np.arange(40) % 2, ids), pd.Series(np.arange(40) % 20, ids)
    X = pd.DataFrame(rng.normal(size=(40, 2)) + y.to_numpy()[:, None], ids)
    expected = cross_validate(GaussianNB(), X.to_numpy(), y.to_numpy(), groups=groups.to_numpy())
    predictions = cross_validate(
        GaussianNB(), X, y.sample(frac=1, random_state=0), groups=groups[::-1]
    )
    assert np.array_equal(predictions.scores, expected.scores)
    assert assign_folds(y, groups=groups.sample(frac=1, random_state=0)).tolist() == (
        assign_folds(y.to_numpy(), groups=groups.to_numpy()).tolist()
    )
    for labels in (y[1:], y.reset_index(drop=True), y.mask(y.index == "case3"), [0, 1]):
        with pytest.raises(InputError, match="labels"):
            cross_validate(GaussianNB(), X, labels)


def test_a_rare_class_need_not_be_in_every_fold():
    fold_of = assign_folds(["common"] * 20 + ["rare"] * 6)
    assert len(set(fold_of)) == 10 and len(set(fold_of[20:])) == 6


@pytest.mark.parametrize(
    "ask",
    [
        lambda data, X: data.split("train"),
        lambda data, X: select_family(list(X), "lbp"),
        lambda data, X: select_family(list(X), "garch", levels=4),
        lambda data, X: select_family(list(X)[:12], "drlbp"),
        lambda data, X: shortcut_views(data),
        lambda data, X: overlaps(data),
    ],
)
def test_asking_for_what_is_not_there_is_an_error(twins, ask):
    with pytest.raises(InputError):
        ask(*twins)
