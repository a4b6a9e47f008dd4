"""A study's diagnostics as tables and plots: thresholds, calibration, utility and subgroups."""

import numpy as np
import pandas as pd

from skinnb.evaluation.shortcuts import SHORTCUT_FEATURES
from skinnb.evaluation.study_results import StudyResults
from skinnb.report import plots
from skinnb.report.lettering import format_label
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import METRIC_TITLES, Rows, build_table, select_cells
from skinnb.report.words import describe_band

_SUBGROUP_TITLES = {"images": "Images", "positives": "Positives", "auc": "AUC"} | METRIC_TITLES


def operating_table(results: StudyResults, *, in_sample: bool = False) -> pd.DataFrame:
    """Tabulate each method's threshold, with all of its digits, and the rates that it gives.

    ``in_sample`` adds the predictive values at the scored images' own prevalence.
    """
    prevalence = f"{100 * results.options.prevalence:g}% prevalence"
    rows: Rows = {}
    for method in results.methods.values():
        if not (point := method.operating_point):
            continue
        row = rows[method.title] = {
            "Threshold": None if point.threshold is None else Number(point.threshold, spec=""),
            "Sensitivity": point.sensitivity,
            "Specificity": point.specificity,
        }
        if in_sample:
            row |= {"PPV": point.sample_precision, "NPV": point.sample_negative_predictive_value}
        row[f"PPV at {prevalence}"] = point.precision
        if point.negative_predictive_value:
            row[f"NPV at {prevalence}"] = Number(point.negative_predictive_value, ".4f")
    return build_table("Method", rows)


def build_calibration_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the calibration of each method that gives probabilities."""
    rows: Rows = {
        method.title: {
            "Mean probability": calibration.mean,
            "Observed proportion": calibration.share,
            "Brier score": calibration.brier,
        }
        for method in results.methods.values()
        if (calibration := method.calibration)
    }
    return build_table("Method", rows)


def plot_calibration(results: StudyResults) -> Plot:
    """Plot the calibration curve of each method that gives probabilities."""
    figure, (ax,) = plots.create_panels(width=6, height=4.6)
    plots.draw_diagonal(ax)
    for index, (name, method) in enumerate(results.scored_methods.items()):
        if curve := method.calibration:
            observed, is_main = np.array(curve.observed).T, name == results.main
            plots.draw_band(ax, curve.predicted, observed, index, method.title, "o", fill=is_main)
    positive = results.options.positive
    subject = "the predicted class" if positive is None else format_label(positive, 30, 1)
    ax.set(xlabel=f"Predicted probability of {subject}", ylabel="Observed proportion", aspect=1)
    plots.add_legend_below(figure)
    return Plot(figure, f"Calibration curves. {describe_band(results, 'calibration')}".strip())


def plot_decision_curves(results: StudyResults) -> Plot:
    """Plot the net benefit of each method that gives probabilities, and of treating all or none."""
    figure, (ax,) = plots.create_panels(width=7, height=4.4)
    curves = []
    for index, (name, method) in enumerate(results.scored_methods.items()):
        if curve := method.decision_curve:
            curves.append(curve)
            benefits, is_main = np.array(curve.net_benefit).T, name == results.main
            plots.draw_band(ax, curve.thresholds, benefits, index, method.title, fill=is_main)
    ax.plot(curves[0].thresholds, curves[0].treat_all, color=plots.GREY, label="Treat all")
    ax.axhline(0, color="black", linewidth=1, label="Treat none")
    positive = str(results.options.positive)
    prevalence = results.data.classes[positive] / results.data.images
    ax.set(xlabel=f"Threshold probability of {format_label(positive, 30, 1)}", ylabel="Net benefit")
    ax.set(xlim=(0, curves[0].thresholds[-1]), ylim=(-0.25 * prevalence, 1.25 * prevalence))
    plots.add_legend_below(figure)
    return Plot(figure, f"Decision curves. {describe_band(results, 'decision_curve')}".strip())


def build_subgroup_table(results: StudyResults, column: str) -> pd.DataFrame:
    """Tabulate the main method's metrics for each value of ``column``."""
    subgroups = (results.methods[results.main].by or {})[column]
    rows = {value: select_cells(metrics, _SUBGROUP_TITLES) for value, metrics in subgroups.items()}
    return build_table(column, rows)


def shortcut_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the AUC that each shortcut feature reaches alone."""
    aucs = results.shortcuts or {}
    rows = {SHORTCUT_FEATURES[name][0]: {"AUC": auc} for name, auc in aucs.items()}
    return build_table("A random forest, given only", rows)
