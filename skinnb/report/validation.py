"""How a study's fitted methods vary: by test set, feature block, hyperparameter and data size."""

from collections import Counter

import numpy as np
import pandas as pd

from skinnb.evaluation.study_results import MethodResults, StudyResults
from skinnb.report import plots
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import SIGNED, Cell, Rows, build_table, require_field
from skinnb.report.words import describe_band

_MAX_LISTED_VALUES = 6


def get_validation_titles(results: StudyResults) -> tuple[str, str]:
    """Return the titles of the cross-validated results and of those on the test set."""
    if results.options.protocol == "other clinic":
        return "Internal", "External"
    return "Cross-validation", results.options.protocol.capitalize()


def build_validation_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate each method's cross-validated AUC beside its AUC on the test set."""
    internal_title, external_title = get_validation_titles(results)
    rows: Rows = {}
    for name, internal in require_field(results.internal, "internal").items():
        external = results.methods[name]
        rows[external.title] = {internal_title: internal.auc, external_title: external.auc}
        if external.auc_change:
            rows[external.title]["Change"] = Number(external.auc_change, SIGNED)
    return build_table("Method", rows)


def build_metric_validation_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the main method's cross-validated metrics beside those on the test set."""
    sides = require_field(results.internal, "internal")[results.main], results.methods[results.main]
    columns = {
        title: _select_metrics(results, method)
        for title, method in zip(get_validation_titles(results), sides, strict=True)
    }
    return build_table("", columns).T.rename_axis("Metric")


def build_added_value_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the paired difference in AUC that each feature block makes to its method."""
    internal_title, external_title = get_validation_titles(results)
    suffix = f": {external_title.lower()}" if results.internal else ""
    rows: Rows = {}
    for name, method in results.methods.items():
        internal = (results.internal or {}).get(name)
        for block, added in (method.added_value or {}).items():
            row = rows[f"{method.title}: {block}"] = {}
            if internal and internal.added_value:
                difference = Number(internal.added_value[block].difference, SIGNED)
                row[f"Added value: {internal_title.lower()}"] = difference
            row[f"Added value{suffix}"] = Number(added.difference, SIGNED)
            row[f"{results.auc_title} without it{suffix}"] = added.auc_without
    return build_table("Method: block", rows)


def build_hyperparameter_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the values that each method's search chose, with the number of fits for each."""
    rows: Rows = {}
    for method in results.methods.values():
        fits = method.hyperparameters or []
        for name in dict.fromkeys(name for fit in fits for name in fit):
            counts = Counter(_format_value(fit[name]) for fit in fits if name in fit)
            listed = [
                f"{value} ({count} of {len(fits)} fits)" if len(fits) > 1 else value
                for value, count in counts.most_common(_MAX_LISTED_VALUES)
            ]
            more = ["others"] if len(counts) > _MAX_LISTED_VALUES else []
            rows[f"{method.title}: {name}"] = {"Chosen value": ", ".join(listed + more)}
    return build_table("Method: hyperparameter", rows)


def build_learning_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate each method's cross-validated AUC for each number of training images."""
    rows = {
        method.title: {f"{point.images:,} images": point.auc for point in method.learning_curve}
        for method in results.methods.values()
        if method.learning_curve
    }
    return build_table("Method", rows)


def plot_learning_curves(results: StudyResults) -> Plot:
    """Plot :func:`build_learning_table`, with a band for the main method."""
    figure, (ax,) = plots.create_panels(width=7, height=4.2)
    for index, (name, method) in enumerate(results.scored_methods.items()):
        if curve := method.learning_curve:
            sizes, aucs = [each.images for each in curve], np.array([each.auc for each in curve]).T
            plots.draw_band(ax, sizes, aucs, index, method.title, "o", fill=name == results.main)
    ax.set(xlabel="Training images in each fold", ylabel=results.auc_title, xlim=(0, None))
    ax.grid(axis="y")
    plots.add_legend_below(figure)
    return Plot(figure, f"Learning curves. {describe_band(results, 'learning_curve')}")


def _select_metrics(results: StudyResults, method: MethodResults) -> dict[str, Cell]:
    cells: dict[str, Cell] = {
        results.auc_title: method.auc,
        "Accuracy": method.accuracy,
        "Accuracy of the majority class": method.majority,
        "Balanced accuracy": method.balanced_accuracy,
    }
    if not results.is_binary:
        cells |= {f"AUC of {label}": each["auc"] for label, each in method.classes.items()}
    if point := method.operating_point:
        cells["Sensitivity at the threshold"] = point.sensitivity
        cells["Specificity at the threshold"] = point.specificity
        cells["PPV at the threshold"] = point.sample_precision
        cells["NPV at the threshold"] = point.sample_negative_predictive_value
    if method.calibration:
        cells["Brier score"] = method.calibration.brier
    return cells


def _format_value(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
