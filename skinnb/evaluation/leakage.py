"""Measure how much each usual kind of data leakage inflates a classifier's accuracy."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skinnb import metrics
from skinnb._runtime.hashing import compute_fingerprint
from skinnb.data.dataset import Case, Dataset
from skinnb.data.groups import align_values, resolve_groups
from skinnb.errors import InputError
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.evaluation.leakage_results import MISTAKES, Review, ReviewOptions
from skinnb.evaluation.results import Results, describe_run
from skinnb.metrics import Estimate

REPEAT_COUNT = 10
COPY_COUNT = 4


def review(
    estimator: BaseEstimator,
    features: Any,
    labels: Any,
    *,
    reported: float | None = None,
    groups: Any = None,
    augmented: Sequence[Any] = (),
    folds: int = 10,
    seed: int = 0,
) -> Review:
    """Cross-validate a classifier correctly, and again with each usual kind of data leakage.

    Print the result, or pass it to :func:`skinnb.write_report`.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline
        The paper's method, as you reimplemented it.
    features, labels, groups : as for :func:`skinnb.cross_validate`
    reported : float, optional
        The paper's accuracy, from 0 to 1.
    augmented : list of (n, d) arrays
        The features of augmented copies of the same images, such as rotated ones.
    folds, seed : int
        Of the cross-validation, which is repeated ten times.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> noise = np.random.default_rng(0).normal(size=(60, 5))
    >>> result = review(KNeighborsClassifier(1), noise, np.arange(60) % 2, groups="independent")
    >>> result.honest.value < 0.7, result.accuracies["training"]
    (True, 1.0)
    """
    if reported is not None and not 0 <= reported <= 1:
        raise InputError(f"`reported` must be a proportion in [0, 1], got {reported}.")
    X, y = np.asarray(features), align_values("labels", labels, features)
    for table in augmented:
        if np.shape(table) != X.shape:
            raise InputError(
                f"Each table in `augmented` must have shape {X.shape}, got {np.shape(table)}."
            )
    groups = resolve_groups(features, groups)
    split = partial(cross_validate, folds=folds, seed=seed)
    split_by_group = partial(
        split, groups="independent" if groups is None else groups, repeats=REPEAT_COUNT
    )

    def score_by_image(X: np.ndarray, y: np.ndarray, repeats: int = 1) -> float:
        return metrics.accuracy(split(estimator, X, y, groups="independent", repeats=repeats)).value

    held_out = split_by_group(estimator, features, labels)
    honest = metrics.accuracy(held_out)
    accuracies = {"none": honest.value}
    if step_count := _count_selection_steps(estimator):
        selected = clone(estimator[:step_count]).fit_transform(X, y)
        leaky = split_by_group(estimator[step_count:], selected, y)
        accuracies["selection"] = metrics.accuracy(leaky).value
    accuracies["seeds"] = float((held_out.predicted == held_out.truth).mean(axis=1).max())
    if groups is not None and len(set(groups)) < len(y):
        accuracies["patients"] = score_by_image(X, y, REPEAT_COUNT)
    rows = _oversample_rows(y)
    if len(rows) > len(y):
        accuracies["oversampling"] = score_by_image(X[rows], y[rows])
    accuracies["copies"] = score_by_image(np.tile(X, (COPY_COUNT, 1)), np.tile(y, COPY_COUNT))
    if len(augmented):
        tables = [X, *augmented]
        accuracies["augmentation"] = score_by_image(np.vstack(tables), np.tile(y, len(tables)))
    accuracies["training"] = float(np.mean(clone(estimator).fit(X, y).predict(X) == y))
    description = " ".join(repr(estimator).split())
    return Review(
        **_describe_review(X, y, seed),
        options=ReviewOptions(estimator=description, folds=folds, reported=reported),
        honest=honest,
        accuracies=accuracies,
        verdict=_format_verdict(honest, accuracies, reported),
    )


def _describe_review(X: np.ndarray, y: np.ndarray, seed: int) -> Results:
    """Return the provenance of a review, whose data are the rows of ``X`` and not image files."""
    labels = y.astype(str)
    cases = [Case(str(index), Path(), label=label) for index, label in enumerate(labels.tolist())]
    # An array of objects holds only their addresses.
    fingerprint = compute_fingerprint([X.astype(str) if X.dtype == object else X, labels])
    dataset = Dataset("a feature table", cases)
    return describe_run("review", dataset, seeds={"folds": seed}, fingerprint=fingerprint)


def _count_selection_steps(estimator: BaseEstimator) -> int:
    """Return the number of a pipeline's steps up to its last feature selector, or 0."""
    steps = estimator.steps if isinstance(estimator, Pipeline) else []
    counts = (count for count, (_, step) in enumerate(steps, 1) if hasattr(step, "get_support"))
    return max(counts, default=0)


def _oversample_rows(y: np.ndarray) -> np.ndarray:
    """Return row indices that repeat each class of ``y`` up to the size of the largest."""
    class_rows = [np.flatnonzero(y == label) for label in np.unique(y)]
    largest_size = max(map(len, class_rows))
    return np.concatenate([np.resize(rows, largest_size) for rows in class_rows])


def _format_verdict(honest: Estimate, accuracies: dict[str, float], reported: float | None) -> str:
    opening = f"With no mistake, the accuracy is {honest}, with a 95% interval over patients."
    mistakes = {MISTAKES[key].lower(): value for key, value in accuracies.items() if key != "none"}
    highest = max(mistakes.values())
    if reported is None:
        return f"{opening} The worst mistake would report {highest:.3f}."
    if reported <= honest.high:
        return f"{opening} The reported {reported:.3f} needs no mistake to explain it."
    # Compare the values as they are printed.
    reaching = [title for title, value in mistakes.items() if round(value, 3) >= round(reported, 3)]
    if not reaching:
        return (
            f"{opening} Neither that nor any of these mistakes reaches the reported "
            f"{reported:.3f}; the highest gives {highest:.3f}. The paper's method or data may "
            "differ from yours."
        )
    return (
        f"{opening} The reported {reported:.3f} lies above that interval. These mistakes would "
        f"reach it: {'; '.join(reaching)}. That shows what could give the value, and not what "
        "the authors did."
    )
