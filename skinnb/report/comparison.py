"""A study's methods side by side, as tables and plots."""

import math
from collections.abc import Collection

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skinnb.evaluation.study_results import StudyResults
from skinnb.metrics import GRID
from skinnb.report import plots
from skinnb.report.lettering import format_label
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import METRIC_TITLES, SIGNED, Rows, build_table, select_cells
from skinnb.report.words import describe_band

_MAX_LISTED_FEATURES = 20
_MAX_ROC_COLUMNS = 4
_RANKING_TITLES = {
    "isic2017_auc": "ISIC 2017: mean AUC of melanoma and keratosis",
    "balanced_accuracy": "ISIC 2018 and 2019: balanced accuracy",
    "isic2024_partial_auc": "ISIC 2024: partial AUC above 80% sensitivity",
    "milk10k_macro_f1": "MILK10k: mean F1 of the classes at a threshold of 0.5",
}
_CHALLENGE_CLASS_TITLES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "PPV",
    "negative_predictive_value": "NPV",
    "f1": "Dice (F1)",
    "auc_above_80": "AUC above 80% sensitivity",
    "average_precision": "Average precision",
}


def method_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate each method's overall metrics."""
    rows: Rows = {
        method.title: {
            "Accuracy": method.accuracy,
            "Balanced accuracy": method.balanced_accuracy,
            results.auc_title: method.auc,
            "Accuracy above majority": Number(method.accuracy_above_majority, SIGNED),
        }
        for method in results.methods.values()
    }
    return build_table("Method", rows)


def method_picture(results: StudyResults) -> Plot:
    """Plot each method's accuracy and AUC, against those of the majority class."""
    methods = results.methods.values()
    figure, (left, right) = plots.create_panels(2, height=1.1 + 0.36 * len(methods), sharey=True)
    accuracies = {method.title: method.accuracy for method in methods}
    aucs = {method.title: method.auc for method in methods}
    plots.draw_estimates(left, accuracies, majority=results.methods[results.main].majority.value)
    plots.draw_estimates(right, aucs, label=results.auc_title, majority=0.5)
    plots.add_legend_below(figure)
    return Plot(
        figure, "Each method's accuracy and AUC, with 95% confidence intervals over patients."
    )


def lead_table(results: StudyResults, of: str | None = None) -> pd.DataFrame:
    """Tabulate the paired differences between the method ``of`` and each other one.

    By default those are the main method's, and each further custom method's from the built-in ones.
    """
    custom = [] if of else list(results.options.extra or ())
    differences = [each for each in results.leads if each.of == (of or results.main)]
    differences += [
        each
        for each in results.leads
        if each.of in custom and each.of != results.main and each.over not in custom
    ]
    rows = {
        f"“{results.methods[each.of].title}” minus “{results.methods[each.over].title}”": {
            results.auc_title: Number(each.auc, SIGNED),
            "Accuracy": Number(each.accuracy, SIGNED),
        }
        for each in differences
    }
    return build_table("Paired difference", rows)


def plot_roc_curves(results: StudyResults) -> Plot:
    """Plot each method's ROC curve and AUC, in a panel for each class. Two classes get one."""
    methods = [method for method in results.scored_methods.values() if method.roc]
    classes = _select_classes(results, methods[0].classes)
    column_count = min(len(classes), _MAX_ROC_COLUMNS)
    row_count = math.ceil(len(classes) / column_count)
    side = 4.0 if len(classes) == 1 else 3.1
    figure, axes = plots.create_panels(
        column_count,
        rows=row_count,
        width=max(7, side * column_count),
        height=side * row_count + 0.3 + 0.2 * len(methods),
    )
    for ax in axes[len(classes) :]:
        ax.remove()
    for ax, label in zip(axes, classes, strict=False):
        _draw_roc_panel(ax, results, label)
    if len(classes) == 1:
        aucs = [method.classes[classes[0]]["auc"] for method in methods]
        plots.add_legend_below(figure, [f": AUC {auc:.3f}" for auc in aucs])
        return Plot(figure, f"ROC curves. {describe_band(results, 'roc')}".strip())
    plots.add_legend_below(figure)
    for ax, label in zip(axes, classes, strict=False):
        labels = [f"AUC {method.classes[label]['auc'].value:.3f}" for method in methods]
        ax.legend(ax.get_legend_handles_labels()[0], labels, loc="lower right", fontsize=8)
    caption = f"Each class's ROC curves against the rest. {describe_band(results, 'roc')}"
    return Plot(figure, caption.strip())


def build_class_table(results: StudyResults, name: str) -> pd.DataFrame:
    """Tabulate the metrics of the method ``name`` for each class against the rest."""
    classes = results.methods[name].classes
    rows = {
        label: {"Images": results.data.classes[label]} | select_cells(classes[label], METRIC_TITLES)
        for label in _select_classes(results, classes)
    }
    return build_table("Class", rows)


def plot_confusion(results: StudyResults, name: str) -> Plot:
    """Plot the confusion matrix of the method ``name``."""
    side = 2.2 + 0.4 * len(results.classes)
    figure, (ax,) = plots.create_panels(width=side + 2, height=side)
    plots.draw_confusion(ax, results.methods[name].confusion, results.classes)
    return Plot(figure, describe_confusion(results, name))


def build_confusion_table(results: StudyResults, name: str) -> pd.DataFrame:
    """Tabulate the confusion matrix of the method ``name``, with a row for each true class."""
    titles = [f"Predicted {label}" for label in results.classes]
    rows = {
        label: {title: Number(round(n, 1), "g") for title, n in zip(titles, counts, strict=True)}
        for label, counts in zip(
            results.classes, results.methods[name].confusion.tolist(), strict=True
        )
    }
    return build_table("True class", rows)


def describe_confusion(results: StudyResults, name: str) -> str:
    """Return the caption of the confusion matrix of the method ``name``."""
    is_averaged = (results.options.repeats or 1) > 1 and not results.training
    suffix = ", averaged over the repeats" if is_averaged else ""
    return f"The confusion matrix of “{results.methods[name].title}”{suffix}."


def build_selection_table(selection_counts: dict[str, int]) -> pd.DataFrame:
    """Tabulate the first 20 features of ``selection_counts``."""
    listed = list(selection_counts.items())[:_MAX_LISTED_FEATURES]
    return build_table("Feature", {name: {"Fits that kept it": count} for name, count in listed})


def build_ranking_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the ranking metric of each challenge that applies, with a column for each method."""
    columns = {
        results.methods[name].title: select_cells(metrics, _RANKING_TITLES)
        for name, metrics in (results.challenge or {}).items()
    }
    return build_table("", columns).T.rename_axis("Challenge")


def build_challenge_table(results: StudyResults, name: str) -> pd.DataFrame:
    """Tabulate the ISIC challenges' metrics of the method ``name`` for each class."""
    classes = (results.challenge or {})[name].classes
    labels = _select_classes(results, classes)
    rows = {label: select_cells(classes[label], _CHALLENGE_CLASS_TITLES) for label in labels}
    return build_table("Class", rows)


def build_failure_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the inputs that could not be used. They are numbered, since ids can repeat."""
    rows = {
        f"{number}. {failure.image_id}": {"Cause": failure.message}
        for number, failure in enumerate(results.failures, 1)
    }
    return build_table("Image", rows)


def _select_classes(results: StudyResults, labels: Collection[str]) -> list[str]:
    """Return ``labels``, or only the positive one of two, since the other's metrics mirror it."""
    if not results.is_binary:
        return list(labels)
    return [label for label in labels if label == results.options.positive] or list(labels)[:1]


def _draw_roc_panel(ax: Axes, results: StudyResults, label: str) -> None:
    plots.draw_diagonal(ax)
    for index, (name, method) in enumerate(results.scored_methods.items()):
        if method.roc:
            curve = np.pad(method.roc[label], [(0, 0), (1, 0)])
            plots.draw_band(ax, [0, *GRID], curve, index, method.title, fill=name == results.main)
    ax.set(title=format_label(label, 28), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], aspect=1)
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity")
