"""Diagnostics beyond the AUC: an operating point, calibration and subgroup analysis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from skinnb import metrics
from skinnb.data.dataset import Dataset
from skinnb.data.names import normalise_heading
from skinnb.data.positive_classes import find_positive_classes
from skinnb.errors import InputError, format_option
from skinnb.evaluation.results import Record
from skinnb.metrics import Estimate, Predictions
from skinnb.metrics.intervals import bootstrap_by_class, estimate_mean, estimate_proportion
from skinnb.metrics.thresholds import apply_threshold, binarise, find_threshold

THRESHOLD_FOLDS = 5
MAX_SUBGROUPS = 20
MAX_UNBINNED_NUMBERS = 12
_OTHER, _MISSING = "(any other)", "(not given)"


@dataclass(frozen=True, kw_only=True)
class DiagnosticOptions:
    """The positive class, its target sensitivity and prevalence, and the subgroups' columns."""

    positive: str | None = None
    sensitivity: float = 0.95
    prevalence: float = 0.01
    by: Sequence[str] = ()

    def validate(self, dataset: Dataset, scored: Dataset | None = None) -> Self:
        """Return the options with ``positive`` as ``dataset`` spells it, melanoma by default.

        The columns in ``by`` must be in ``scored``, which is ``dataset`` by default.
        """
        for name in ("sensitivity", "prevalence"):
            if not 0 < (value := getattr(self, name)) < 1:
                raise InputError(f"{format_option(name)} must be in (0, 1), got {value}.")
        by = (self.by,) if isinstance(self.by, str) else tuple(self.by)
        for column in by:
            _read_column(dataset if scored is None else scored, column)
        classes = sorted(set(dataset.labels.tolist()) - {""})
        positive = None if self.positive is None else str(self.positive)
        matches = find_positive_classes(classes, positive)
        return replace(self, by=by, positive=matches[0] if matches else None)


class OperatingPoint(Record):
    """A decision threshold's rates.

    ``precision`` (the PPV) and ``negative_predictive_value`` are at the prevalence in the options.
    The ``sample_`` values are counted in the scored images.
    """

    threshold: float | None
    precision: Estimate
    sensitivity: Estimate
    specificity: Estimate
    negative_predictive_value: Estimate | None = None
    sample_precision: Estimate | None = None
    sample_negative_predictive_value: Estimate | None = None


class DecisionCurve(Record):
    """The net benefit of a method, and of treating every case, at each threshold probability."""

    thresholds: list[float]
    net_benefit: list[Estimate]
    treat_all: list[float]


class Calibration(Record):
    """The Brier score, the mean probability and true proportion (``share``), and their curve."""

    brier: Estimate
    mean: float
    share: Estimate
    predicted: list[float]
    observed: list[Estimate]


class SubgroupMetrics(Record):
    """The metrics of one subgroup. The optional ones need a positive class."""

    images: int
    accuracy: Estimate
    positives: int | None = None
    auc: Estimate | None = None
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None


def find_operating_point(
    p: Predictions, tuning: Predictions | None, positive: str, target: float, prevalence: float
) -> tuple[OperatingPoint, Predictions]:
    """Return an operating point and its decisions. No case's label sets its own threshold.

    The threshold for the ``target`` sensitivity is set on ``tuning``, which holds held-out scores
    of other images. Without it, each fifth of the patients gets the threshold that the others
    give. The one reported is then from all of them, for use on new images. Each repeat has its own
    thresholds, of which the median is reported.
    """
    binary = binarise(p, positive)
    scores, is_positive = binary.scores[..., 1], binary.truth == 1
    source = binary if tuning is None else binarise(tuning, positive)

    def find_thresholds(positive_scores: np.ndarray) -> np.ndarray:
        return np.array([[find_threshold(repeat, target)] for repeat in positive_scores])

    threshold = float(np.median(find_thresholds(source.scores[:, source.truth == 1, 1])))
    thresholds = np.full(scores.shape, threshold)
    if tuning is None:
        patients = np.arange(len(p.truth)) if p.groups is None else pd.factorize(p.groups)[0]
        folds = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % THRESHOLD_FOLDS
        for fold in range(THRESHOLD_FOLDS):
            thresholds[:, folds == fold] = find_thresholds(scores[:, is_positive & (folds != fold)])
    decisions = apply_threshold(binary, thresholds)
    sensitivity, specificity = metrics.sensitivity(decisions), metrics.specificity(decisions)
    rates = list(zip(sensitivity, specificity, strict=True))
    # The NPV is the PPV of the negative class.
    negative_values = [metrics.predictive_value(tnr, tpr, 1 - prevalence) for tpr, tnr in rates]
    sample_npv, sample_ppv = bootstrap_by_class(metrics.precisions, decisions)
    point = OperatingPoint(
        threshold=threshold if np.isfinite(threshold) else None,
        precision=Estimate(*(metrics.predictive_value(*pair, prevalence) for pair in rates)),
        sensitivity=sensitivity,
        specificity=specificity,
        negative_predictive_value=Estimate(*negative_values),
        sample_precision=sample_ppv,
        sample_negative_predictive_value=sample_npv,
    )
    return point, decisions


def measure_decision_curve(p: Predictions, positive: str | None) -> DecisionCurve | None:
    """Return the decision curve of ``positive``, or None without that class or probabilities."""
    if positive not in p.present or not _has_probabilities(p):
        return None
    curve = metrics.compute_decision_curve(p, positive)
    limits = curve[["net_benefit", "low", "high"]].to_numpy(copy=True)
    limits[np.isinf(limits)] = np.nan  # A single patient gives no interval.
    return DecisionCurve(
        thresholds=curve.index.tolist(),
        net_benefit=[Estimate(*row) for row in limits.tolist()],
        treat_all=curve["treat_all"].tolist(),
    )


def measure_calibration(
    p: Predictions, positive: str | int | None, *, bin_count: int | None = None
) -> Calibration | None:
    """Measure the calibration of ``positive``, or else of each predicted class.

    The curve has ``bin_count`` quantile bins: by default one for every 30 cases, from 2 to 10.
    Return None if the scores are not probabilities.
    """
    if not _has_probabilities(p):
        return None
    bin_count = bin_count or int(np.clip(len(p.truth) // 30, 2, 10))
    p = _pool_repeats(p)
    index = p.predicted[0] if positive is None else p.position(positive)
    probabilities, outcomes = p.scores[0, np.arange(len(p.truth)), index], p.truth == index
    edges = np.percentile(probabilities, 100 * np.linspace(0, 1, bin_count + 1)[1:-1])
    bin_indices = np.searchsorted(edges, probabilities)
    bins = [bin_indices == each for each in np.unique(bin_indices)]
    brier = estimate_mean((probabilities - outcomes) ** 2, p.groups)
    return Calibration(
        brier=Estimate(*np.clip(brier, 0, 1).tolist()),
        mean=float(probabilities.mean()),
        share=estimate_proportion(outcomes, p.groups),
        predicted=[float(probabilities[rows].mean()) for rows in bins],
        observed=[estimate_proportion(outcomes[rows], p.subset(rows).groups) for rows in bins],
    )


def measure_subgroup(
    p: Predictions, decisions: Predictions | None, positive: str | None, rows: np.ndarray
) -> SubgroupMetrics:
    """Return the metrics of these ``rows``, with the rates of any thresholded ``decisions``."""
    subgroup = p.subset(rows)
    result = SubgroupMetrics(images=int(rows.sum()), accuracy=metrics.accuracy(subgroup))
    if decisions is None:
        return result
    decisions = decisions.subset(rows)
    return replace(
        result,
        positives=int(decisions.truth.sum()),
        auc=metrics.auc(binarise(subgroup, positive)),
        sensitivity=metrics.sensitivity(decisions),
        specificity=metrics.specificity(decisions),
    )


def split_subgroups(
    dataset: Dataset, column: str, categorise: Callable[[pd.Series], pd.Categorical] | None = None
) -> dict[str, np.ndarray]:
    """Return a row mask for each category of ``column`` that has any rows.

    ``categorise`` maps the column's text to categories, with NaN for a row in no subgroup. By
    default, more than 12 distinct numbers are binned into quartiles, and rare names are merged.
    """
    values = pd.Series(_read_column(dataset, column))
    categories = (categorise or _categorise_values)(values).remove_unused_categories()
    return {str(name): np.asarray(categories == name) for name in categories.categories}


def _has_probabilities(p: Predictions) -> bool:
    return bool(p.scores.min() >= 0 and p.scores.max() <= 1)


def _pool_repeats(p: Predictions) -> Predictions:
    """Return one repeat with a row for each repeat of each case. They share the case's group."""
    repeat_count, case_count, class_count = p.scores.shape
    groups = np.arange(case_count) if p.groups is None else p.groups
    truth, groups = np.tile(p.truth, repeat_count), np.tile(groups, repeat_count)
    return Predictions(p.classes, truth, p.scores.reshape(1, -1, class_count), groups)


def _categorise_values(values: pd.Series) -> pd.Categorical:
    known = values[values != ""]
    numbers = pd.to_numeric(known.str.replace(",", "."), errors="coerce")
    is_numeric = numbers.notna().all()
    if is_numeric and numbers.nunique() > MAX_UNBINNED_NUMBERS:
        quartiles = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
        lows, highs = (quartiles.transform(bound).map("{:g}".format) for bound in ("min", "max"))
        names = lows + " to " + highs
    else:
        is_common = known.isin(known.value_counts().index[:MAX_SUBGROUPS])
        names = known.where(is_common, _OTHER)
    sorted_names = names[(numbers if is_numeric else known).sort_values().index]
    order = dict.fromkeys([*sorted_names[sorted_names != _OTHER], _OTHER, _MISSING])
    return pd.Categorical(names.reindex(values.index, fill_value=_MISSING), list(order))


def _read_column(dataset: Dataset, column: str) -> np.ndarray:
    if normalise_heading(column) == "split" and dataset.splits:
        return np.array([case.split or "" for case in dataset])
    return dataset.column(column)
