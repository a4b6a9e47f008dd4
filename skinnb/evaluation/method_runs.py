"""Fitting one of a study's methods: cross-validation, the test set, and refits with less input."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from skinnb._runtime import cache
from skinnb.data.partition import Partition
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.evaluation.learning_curves import compute_learning_curve
from skinnb.metrics import Predictions
from skinnb.models.calibrated_classifier import CalibratedClassifier
from skinnb.models.estimators import get_fit_params
from skinnb.models.extraction import ExtractedFeatures
from skinnb.models.grouped_fitting import (
    Hyperparameters,
    fit_estimator,
    get_chosen_hyperparameters,
    list_estimators,
)
from skinnb.models.methods import Method
from skinnb.models.registry import REGISTRY
from skinnb.models.rows import Rows
from skinnb.models.stacking import BlockFits


class MethodRun(NamedTuple):
    """A method's scores for the scored images and for the training images, and its fits' choices.

    Without a test set, the two sets of scores are the same, and the fits are those of the folds.
    """

    predictions: Predictions
    cross_validated: Predictions
    selection_counts: Counter[str]
    hyperparameters: list[Hyperparameters]


@dataclass(frozen=True)
class MethodRunner:
    """The features, images and folds of a study, and the fitted blocks of one of its methods."""

    features: ExtractedFeatures
    partition: Partition
    folds: int
    repeats: int
    seed: int
    block_fits: BlockFits = field(default_factory=BlockFits)

    def run_method(self, method: Method) -> MethodRun:
        """Cross-validate ``method``, and then fit it to all training images for any test set."""
        (X, names), estimator = self.features.select(method), self.features.build_estimator(method)
        labels, options = self.partition.training.labels, self._get_options(estimator)
        # Without one of three or more blocks, the rest are still a stack, and reuse their fits.
        if method.is_stacked and (len(method.blocks) > 2 or self.block_fits):
            estimator.set_params(memory=self.block_fits)
        arguments = estimator, X, names, labels, options
        # The cache can tell when skinnb's code changes, but not a user's.
        if any(method.estimator is entry.method.estimator for entry in REGISTRY.values()):
            key = joblib.hash(arguments, "sha1")
            fits = cache.get_or_compute_json([__name__], [key], lambda: _fit_and_score(*arguments))
        else:
            fits = _fit_and_score(*arguments)
        scores, test_scores, selected_names, hyperparameters = fits

        ids = np.array([case.image_id for case in self.partition.cases])
        classes = np.unique(labels)
        truth = classes.searchsorted([case.label or "" for case in self.partition.cases])

        def build_predictions(scores: list, rows: slice) -> Predictions:
            groups = self.partition.groups[rows]
            return Predictions(classes, truth[rows], np.array(scores), groups, ids[rows])

        predictions = cross_validated = build_predictions(scores, np.s_[: len(labels)])
        if self.partition.test:
            predictions = build_predictions([test_scores], np.s_[len(labels) :])
        selection_counts = Counter(sorted(selected_names))
        return MethodRun(predictions, cross_validated, selection_counts, hyperparameters)

    def run_without_blocks(self, method: Method) -> dict[str, MethodRun]:
        """Run ``method`` without each of its blocks in turn, and return the runs by block name.

        The result is empty if the method has one block, or cannot be fitted without one.
        """
        parts = [] if method.estimator is None else list_estimators(method.estimator)
        # A ColumnTransformer would select other columns by index, without any error.
        if len(method.blocks) < 2 or any(isinstance(part, ColumnTransformer) for part in parts):
            return {}
        try:
            return {
                name: self.run_method(method.drop_block(index))
                for index, name in enumerate(method.block_names)
            }
        except (ValueError, LookupError):
            if method.is_stacked and method.columns is None:
                raise
            return {}

    def run_learning_curve(self, method: Method) -> dict[int, Predictions]:
        """Return :func:`compute_learning_curve` of ``method`` on the training images."""
        training, estimator = self.partition.training, self.features.build_estimator(method)
        X = self.features.select(method)[0][: len(training)]
        return compute_learning_curve(estimator, X, training.labels, **self._get_options(estimator))

    def _get_options(self, estimator: BaseEstimator) -> dict[str, Any]:
        """Return the keyword arguments of :func:`cross_validate` for the training images."""
        groups = self.partition.groups[: len(self.partition.training)]
        return {
            "folds": self.folds,
            "repeats": self.repeats,
            "seed": self.seed,
            "groups": groups,
            "fit_params": get_fit_params(estimator, self.partition.training, groups),
        }


def _fit_and_score(
    estimator: BaseEstimator, X: Rows, names: list[str], labels: np.ndarray, options: dict[str, Any]
) -> tuple[list, list, list[str], list[Hyperparameters]]:
    """Return the cross-validated scores, the test scores, and the fits' features and choices.

    The rows of ``X`` beyond those of ``labels`` are the test set.
    """
    training, test = X[: len(labels)], X[len(labels) :]
    test_scores, selected_names, hyperparameters = [], list[str](), []

    def record_choices(fitted: BaseEstimator) -> None:
        selected_names.extend(_get_selected_names(fitted, names))
        chosen = get_chosen_hyperparameters(fitted)
        # JSON has no infinity, which is a usual value of a regularisation parameter.
        infinite = {name: str(each) for name, each in chosen.items() if each in (np.inf, -np.inf)}
        hyperparameters.append(chosen | infinite)

    on_fit = None if len(test) else record_choices
    scores = cross_validate(estimator, training, labels, on_fit=on_fit, **options).scores
    if len(test):
        fitted = fit_estimator(estimator, training, labels, **options["fit_params"])
        record_choices(fitted)
        test_scores = fitted.predict_proba(test).tolist()
    return scores.tolist(), test_scores, selected_names, hyperparameters


def _get_selected_names(fitted: BaseEstimator, names: list[str]) -> list[str]:
    """Return the features that reach a pipeline's classifier, if a step of it drops any."""
    if isinstance(fitted, CalibratedClassifier):
        fitted = fitted.estimator_
    fitted = getattr(fitted, "best_estimator_", fitted)
    steps = [step for _, step in fitted.steps[:-1]] if isinstance(fitted, Pipeline) else []
    steps = [step for step in steps if step not in (None, "passthrough")]
    drops_any = any(hasattr(step, "get_support") and not step.get_support().all() for step in steps)
    if not drops_any or not all(hasattr(step, "get_feature_names_out") for step in steps):
        return []
    output_names = fitted[:-1].get_feature_names_out(np.array(names, object)).tolist()
    return output_names if set(output_names) <= set(names) else []
