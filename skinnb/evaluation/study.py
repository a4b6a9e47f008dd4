"""A study: several methods' predictions for the same images, and the metrics that follow."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from skinnb import metrics
from skinnb.data.dataset import Dataset
from skinnb.data.failures import Failure
from skinnb.errors import InputError, require_choice
from skinnb.evaluation import diagnostics
from skinnb.evaluation.diagnostics import OperatingPoint, SubgroupMetrics
from skinnb.evaluation.exact_threshold import shorten_threshold
from skinnb.evaluation.study_results import (
    AddedValue,
    ExcludedImage,
    LearningCurvePoint,
    MethodResults,
    PairedDifference,
    StudyContext,
    StudyResults,
)
from skinnb.metrics import Estimate, Predictions, intervals, majority_baseline, statistics
from skinnb.metrics.estimates import UNDEFINED
from skinnb.metrics.scores import summarise_classes

MAX_PLOTTED_CLASSES = 12


@dataclass(frozen=True, kw_only=True)
class FitDetails:
    """What fitting a method gave, besides its scores.

    Attributes
    ----------
    hyperparameters : list of dict
        What a search chose in each fit.
    without_block, internal_without_block : dict of Predictions
        The method's scores after refitting it without each feature block: for the scored images,
        and by cross-validation on the training images.
    learning_curve : dict of Predictions
        The cross-validated scores for each number of training images.
    """

    hyperparameters: Sequence[dict[str, Any]] = ()
    without_block: Mapping[str, Predictions] = field(default_factory=dict)
    internal_without_block: Mapping[str, Predictions] = field(default_factory=dict)
    learning_curve: Mapping[int, Predictions] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, repr=False)
class Study:
    """What :func:`skinnb.compare` and :func:`skinnb.score` return.

    Attributes
    ----------
    dataset : Dataset
        The images that were scored.
    predictions : dict of Predictions
        Each method's scores for them, for the functions of :mod:`skinnb.metrics`. See
        :meth:`get_predictions`.
    main : str
        The method that the conclusion is about. It is not chosen by its metrics.
    fold_of : (n,) array of int, or None
        Each image's fold in the first repeat, if they were scored by cross-validation.
    selected : dict of dict
        For each method that selects features, in how many of its fits it kept each one.
    fits : dict of FitDetails
        Each method's chosen hyperparameters, and its scores with fewer blocks or images.
    failures, notes : list
        The inputs that could not be used, and how the rest were interpreted.
    label_only : collection of str
        The methods that gave class names but no scores. Their AUCs are undefined, and they have
        no ROC curve, threshold or calibration.
    """

    dataset: Dataset
    predictions: dict[str, Predictions]
    main: str
    titles: Mapping[str, str]
    context: StudyContext
    notes: Sequence[str]
    tuning: Mapping[str, Predictions] = field(default_factory=dict)
    fold_of: np.ndarray | None = None
    selected: Mapping[str, dict[str, int]] = field(default_factory=dict)
    fits: Mapping[str, FitDetails] = field(default_factory=dict)
    failures: Sequence[Failure] = ()
    has_images: bool = True
    label_only: Collection[str] = ()

    def __repr__(self) -> str:
        return f"<Study of {len(self.dataset)} images: {', '.join(self.predictions)}>"

    @property
    def baseline(self) -> str | None:
        """The name of the majority-class method, which only :func:`skinnb.compare` adds."""
        return self.context.options.baseline

    def get_predictions(self, method: str | None = None, *, internal: bool = False) -> Predictions:
        """Return a method's held-out scores, for the functions of :mod:`skinnb.metrics`.

        Their ``scores`` have shape (repeats, images, classes), and a test set has one repeat. All
        methods share the images, groups and folds, so :func:`skinnb.metrics.lead` pairs them.

        Parameters
        ----------
        method : str, optional
            A name from ``methods`` or ``extra``. By default the main method.
        internal : bool
            In a study with a test set, return the cross-validated scores of the training images.

        Examples
        --------
        >>> import skinnb as sk
        >>> study = sk.compare(sk.synthetic.ph2_like(), methods=["paper_a_logistic"], repeats=2)
        >>> study.get_predictions("paper_a_logistic").scores.shape
        (2, 100, 3)
        """
        if internal and self.baseline is None:
            raise InputError(
                "`internal` needs a study from `compare`, but this one is from `score`."
            )
        predictions = self.tuning if internal and self.tuning else self.predictions
        name = self.main if method is None else method
        require_choice("method", name, predictions)
        return predictions[name]

    def results(self) -> StudyResults:
        """Return all metrics with their intervals, as ``results.json`` holds them."""
        return self._results

    def build_columns(self) -> dict[str, list]:
        """Return the columns of ``scores.csv``, which has the first repeat."""
        folds = {} if self.fold_of is None else {"fold": self.fold_of.tolist()}
        return build_score_columns(self.dataset, self.predictions, **folds)

    def build_repeat_columns(self) -> dict[str, list]:
        """Return the columns of ``repeats.csv``, with a row for each repeat of each image."""
        columns: dict[str, list] = defaultdict(list)
        methods = {name: p for name, p in self.predictions.items() if name != self.baseline}
        for index in range(len(self.get_predictions().scores)):
            repeat = {name: replace(p, scores=p.scores[[index]]) for name, p in methods.items()}
            table = build_score_columns(self.dataset, repeat, repeat=[index] * len(self.dataset))
            for heading, cells in table.items():
                columns[heading] += cells
        return columns

    @cached_property
    def _results(self) -> StudyResults:
        internal_names = self.tuning if self.context.training else ()
        internal = {name: self._evaluate_internally(name) for name in internal_names}
        methods = {name: self._evaluate_method(name) for name in self.predictions}
        for name, own in internal.items():
            if own.classes.keys() == methods[name].classes.keys():
                change = _subtract_independent(methods[name].auc, own.auc)
                methods[name] = replace(methods[name], auc_change=change)
        return StudyResults(
            **self.context,
            classes=self.predictions[self.main].classes.tolist(),
            main=self.main,
            methods=methods,
            internal=internal or None,
            leads=self._compare_methods(),
            notes=list(self.notes),
            failures=[ExcludedImage(**asdict(failure)) for failure in self.failures],
        )

    def _compare_methods(self) -> list[PairedDifference]:
        methods = {name: p for name, p in self.predictions.items() if name != self.baseline}
        scored = {name: p for name, p in methods.items() if name not in self.label_only}
        aucs = _estimate_differences(scored, self._select_auc(self.predictions[self.main]))
        accuracies = _estimate_differences(methods, metrics.accuracies)
        return [
            PairedDifference(of=of, over=over, auc=aucs.get((of, over), UNDEFINED), accuracy=each)
            for (of, over), each in accuracies.items()
        ]

    def _evaluate_method(self, name: str) -> MethodResults:
        p, options = self.predictions[name], self.context.options
        results = self._measure_classification(name, p)
        if name == self.baseline:  # These metrics of a constant prediction have no variance.
            return replace(
                results,
                balanced_accuracy=_make_exact(results.balanced_accuracy),
                auc=_make_exact(results.auc),
                accuracy_above_majority=_make_exact(results.accuracy_above_majority),
            )
        if name in self.label_only:
            return replace(results, by=self._measure_subgroups(p, None))
        point, decisions = self._find_operating_point(p, self.tuning.get(name))
        fits = self.fits.get(name, FitDetails())
        learning_curve = [
            LearningCurvePoint(images=count, auc=metrics.bootstrap(self._select_auc(each), each))
            for count, each in fits.learning_curve.items()
        ]
        return replace(
            results,
            selected=self.selected.get(name),
            roc=_estimate_roc_bands(p) if len(p.classes) <= MAX_PLOTTED_CLASSES else None,
            calibration=diagnostics.measure_calibration(p, options.positive),
            operating_point=point,
            by=self._measure_subgroups(p, decisions),
            decision_curve=diagnostics.measure_decision_curve(p, options.positive),
            hyperparameters=list(fits.hyperparameters) if any(fits.hyperparameters) else None,
            added_value=self._measure_added_value(p, fits.without_block),
            learning_curve=learning_curve or None,
        )

    def _evaluate_internally(self, name: str) -> MethodResults:
        p, fits = self.tuning[name], self.fits.get(name, FitDetails())
        return replace(
            self._measure_classification(name, p),
            calibration=diagnostics.measure_calibration(p, self.context.options.positive),
            operating_point=self._find_operating_point(p, None)[0],
            added_value=self._measure_added_value(p, fits.internal_without_block),
        )

    def _measure_classification(self, name: str, p: Predictions) -> MethodResults:
        undefined = {"auc": UNDEFINED} if name in self.label_only else {}
        summary = (
            metrics.summary(p) | {"auc": metrics.bootstrap(self._select_auc(p), p)} | undefined
        )
        class_metrics = summarise_classes(p)
        return MethodResults(
            title=self.titles[name],
            accuracy=summary["accuracy"],
            majority=summary["majority"],
            balanced_accuracy=summary["balanced_accuracy"],
            auc=summary["auc"],
            accuracy_above_majority=metrics.lead(p, majority_baseline(p)),
            classes={label: class_metrics[p.position(label)] | undefined for label in p.present},
            confusion=metrics.confusion(p),
        )

    def _select_auc(self, p: Predictions) -> statistics.Statistic:
        """Return the mean AUC of the classes that have cases, or the positive one's of two."""
        if len(p.classes) == 2:
            return metrics.macro(metrics.aucs, self.context.options.positive or p.present[0])
        return metrics.macro(metrics.aucs, *p.present)

    def _measure_added_value(
        self, p: Predictions, without_block: Mapping[str, Predictions]
    ) -> dict[str, AddedValue] | None:
        auc = self._select_auc(p)
        added_value = {
            block: AddedValue(
                auc_without=metrics.bootstrap(auc, reduced),
                difference=metrics.lead(p, reduced, statistic=auc),
            )
            for block, reduced in without_block.items()
        }
        return added_value or None

    def _find_operating_point(
        self, p: Predictions, tuning: Predictions | None
    ) -> tuple[OperatingPoint | None, Predictions | None]:
        options = self.context.options
        if options.positive is None or options.positive not in p.present:
            return None, None
        point, decisions = diagnostics.find_operating_point(
            p, tuning, options.positive, options.sensitivity, options.prevalence
        )
        if point.threshold is not None:
            sources = [p] if tuning is None else [p, tuning]
            scores = [each.scores[..., each.position(options.positive)].ravel() for each in sources]
            threshold = shorten_threshold(point.threshold, np.concatenate(scores))
            point = replace(point, threshold=threshold)
        return point, decisions

    def _measure_subgroups(
        self, p: Predictions, decisions: Predictions | None
    ) -> dict[str, dict[str, SubgroupMetrics]]:
        options = self.context.options
        return {
            column: {
                value: diagnostics.measure_subgroup(p, decisions, options.positive, rows)
                for value, rows in diagnostics.split_subgroups(self.dataset, column).items()
            }
            for column in options.by
        }


def build_score_columns(
    dataset: Dataset, methods: Mapping[str, Predictions], **extra_columns: list
) -> dict[str, list]:
    """Return each image's id, label and ``extra_columns``, then each method's class and scores."""
    ids = [case.image_id for case in dataset]
    columns = {"image_id": ids, "label": dataset.labels.tolist()} | extra_columns
    for method, p in methods.items():
        columns[f"{method}_answer"] = p.classes[p.predicted[0]].tolist()
        for label, scores in zip(p.classes, p.scores[0].T, strict=True):
            columns[f"{method}_score_{label}"] = scores.tolist()
    return columns


def _make_exact(estimate: Estimate) -> Estimate:
    return Estimate(estimate.value, estimate.value, estimate.value)


def _subtract_independent(first: Estimate, second: Estimate) -> Estimate:
    """Return ``first`` - ``second``, which are of different patients, with MOVER's interval."""
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, float(value - below), float(value + above))


def _estimate_differences(
    methods: Mapping[str, Predictions], statistic: statistics.Statistic
) -> dict[tuple[str, str], Estimate]:
    return intervals.estimate_paired_differences(methods, statistic) if len(methods) > 1 else {}


def _estimate_roc_bands(p: Predictions) -> dict[str, list[list[float]]]:
    bands = intervals.bootstrap_band(statistics.rocs, p).round(4)
    return {label: bands[:, p.position(label)].tolist() for label in p.present}
