"""Paper A's results as tables, plots and sentences. Its page is ``templates/ph2.html``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skinnb.replication import experts
from skinnb.replication.deviations import DEVIATIONS, SEGMENTERS, SHORTCUTS
from skinnb.replication.mistakes import MISTAKES
from skinnb.replication.paper_a import HEADLINE_MODELS, MODELS, QUESTIONS, STAGES, STATED
from skinnb.replication.ph2_results import PH2Results, Selection, SweepResults
from skinnb.replication.stages import STAGE_CLASSES
from skinnb.replication.sweep import IMAGE_CHOICES
from skinnb.report import plots
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import (
    METRIC_TITLES,
    OVER_PATIENTS,
    SIGNED,
    Rows,
    build_table,
    require_field,
    scores,
    select_cells,
)
from skinnb.report.templating import render_sentence

STAGE_HEADINGS = {stage: f"{title}: {QUESTIONS[stage]}" for stage, title in STAGES.items()}
_ACCURACY_TITLE = f"Accuracy ({OVER_PATIENTS})"
_OPTION_TITLES = {
    "gate: gaussian": "gate: K > 0",
    "gate: excess_3": "gate: K > 3",
    **{f"circle: [{p}, {r}]": f"circle: P = {p}, R = {r}" for p, r in IMAGE_CHOICES["circle"]},
}


def build_stage_table(results: PH2Results, stage: str) -> pd.DataFrame:
    """Tabulate every model's metrics in one ``stage``, beside the paper's accuracy."""
    rows: Rows = {}
    for model, title in MODELS.items():
        stated = _get_stated_accuracy(stage, model) or "not in its text"
        measured = select_cells(results.stages[stage][model], METRIC_TITLES)
        rows[title] = {"Paper's accuracy": stated, **measured}
    return build_table(f"Metrics ({OVER_PATIENTS})", rows)


def accuracy_table(results: PH2Results, models: Sequence[str] = tuple(MODELS)) -> pd.DataFrame:
    """Tabulate the accuracy of ``models`` in both stages, and then the majority class's."""
    rows: Rows = {MODELS[model]: {} for model in models} | {"Majority class": {}}
    for stage, title in STAGES.items():
        for model in models:
            metrics = results.stages[stage][model]
            rows[MODELS[model]][f"{title}: paper"] = _get_stated_accuracy(stage, model)
            rows[MODELS[model]][f"{title}: measured"] = metrics.accuracy
            rows["Majority class"][f"{title}: measured"] = metrics.majority
    return build_table(_ACCURACY_TITLE, rows)


def control_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate the MLP's accuracy beside logistic regression's, on the same features and folds."""
    rows = {
        MODELS[model]: {
            f"{title}: {classifier}": results.stages[stage][model + suffix].accuracy
            for stage, title in STAGES.items()
            for classifier, suffix in (("MLP", ""), ("logistic", "_logistic"))
        }
        for model in HEADLINE_MODELS
    }
    return build_table(_ACCURACY_TITLE, rows)


def segmentation_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate the overlap of k-means with the reference masks, for each class."""
    rows = {
        label.replace("_", " "): {"Dice": overlap["dice"], "Jaccard": overlap["jaccard"]}
        for label, overlap in results.segmentation.items()
    }
    return build_table(f"Overlap ({OVER_PATIENTS})", rows)


def segmenter_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate the Dice coefficient of each variant of the segmenter."""
    dice = require_field(results.segmenters, "segmenters")
    rows = {SEGMENTERS[name][0]: {f"Dice ({OVER_PATIENTS})": dice[name]} for name in dice}
    return build_table("Segmenter", rows)


def deviation_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate the paired difference in accuracy that each deviation from the default makes."""
    rows = {
        DEVIATIONS[name]: {
            title: Number(by_stage[stage].lead, SIGNED) for stage, title in STAGES.items()
        }
        for name, by_stage in require_field(results.deviations, "deviations").items()
    }
    return build_table(f"Paired difference in top-2% accuracy ({OVER_PATIENTS})", rows)


def mistake_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate the accuracy that each kind of data leakage would report."""
    mistakes = require_field(results.mistakes, "mistakes")
    rows = {
        description: {
            f"{title}, {network} MLP": accuracies[mistake]
            for stage, title in STAGES.items()
            for network, accuracies in mistakes[stage].items()
        }
        for mistake, description in MISTAKES.items()
    }
    return build_table("Accuracy that would be reported", rows)


def sweep_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate the sweep's range of accuracies, with a column for each stage."""
    sweep = require_field(results.sweep, "sweep")
    columns: Rows = {}
    for stage, title in STAGES.items():
        selection: Selection = sweep[stage]
        best = (f"{name} {values[selection.best]}" for name, values in sweep.combinations.items())
        columns[title] = {
            "Combinations": len(selection.accuracies),
            "Worst": min(selection.accuracies),
            "Median": float(np.median(selection.accuracies)),
            "Best, selected without nesting": selection.naive,
            "Best, selected by nested cross-validation": selection.nested,
            "Paper": _get_stated_accuracy(stage, "top2"),
            "Majority class": results.stages[stage]["top2"].majority,
            "The best combination": ", ".join(best),
        }
    return build_table("", columns).T.rename_axis(_ACCURACY_TITLE)


def null_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate each stage's permutation test."""
    rows: Rows = {
        STAGES[stage]: {
            "True labels": test.true,
            "Permutations": len(test.shuffled),
            "Null mean": float(np.mean(test.shuffled)),
            "Null maximum": max(test.shuffled),
            "p-value": Number(test.p, ".2f"),
        }
        for stage, test in require_field(results.null, "null").items()
    }
    return build_table("Top-2% accuracy, one split", rows)


def shortcut_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate how well each shortcut detects melanoma."""
    shortcuts = require_field(results.shortcuts, "shortcuts")
    rows = {SHORTCUTS[name]: metrics for name, metrics in shortcuts.views.items()}
    return scores(f"Melanoma or not, {shortcuts.images} images ({OVER_PATIENTS})", rows)


def expert_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate the dermatologist's signs as tests for melanoma, beside paper A's cascade."""
    rules = require_field(results.experts, "experts").rules
    titles = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
    rows = {experts.RULES[name]: select_cells(rates, titles) for name, rates in rules.items()}
    rows["Paper A's method, as we reimplemented it"] = select_cells(results.cascade, titles)
    return build_table(f"Test for melanoma ({OVER_PATIENTS})", rows)


def sign_table(results: PH2Results) -> pd.DataFrame:
    """Tabulate how well each family of features predicts each of the dermatologist's signs."""
    titles = {name: sign[0] for name, sign in experts.SIGNS.items()}
    rows: Rows = {
        titles.get(name, "Three or more colours"): {
            "Images (melanomas)": Number(sign.images, "d", f" ({sign.melanomas})"),
            **{experts.FAMILIES[family]: Number(auc, ".2f") for family, auc in sign.auc.items()},
        }
        for name, sign in require_field(results.experts, "experts").signs.items()
    }
    return build_table(f"AUC for the sign ({OVER_PATIENTS})", rows)


def label_sentence(results: PH2Results) -> str:
    """Return how many of each class's labels have a histological diagnosis."""
    histology = require_field(results.experts, "experts").histology
    return render_sentence("ph2.txt", "labels", histology, results.data.classes)


def cascade_sentence(results: PH2Results) -> str:
    """Return the cascade's false negatives and three-class accuracy."""
    return render_sentence("ph2.txt", "cascade", results.cascade)


def accuracy_picture(results: PH2Results, models: Sequence[str] = tuple(MODELS)) -> Plot:
    """Plot the accuracy of ``models`` in both stages, beside the paper's."""
    figure, axes = plots.create_panels(2, height=1.3 + 0.26 * len(models), sharex=True, sharey=True)
    for ax, (stage, heading) in zip(axes, STAGE_HEADINGS.items(), strict=True):
        metrics, stated = results.stages[stage], STATED[stage]
        plots.draw_estimates(
            ax,
            {MODELS[model]: metrics[model].accuracy for model in models},
            label=_ACCURACY_TITLE,
            paper={MODELS[model]: stated[model]["accuracy"] for model in models if model in stated},
            majority=metrics["top2"].majority,
        )
        ax.set_title(heading)
    plots.add_legend_below(figure)
    alt = "Measured accuracies with intervals over patients, the paper's, and the majority class's."
    return Plot(figure, alt)


def plot_confusions(results: PH2Results, stage: str) -> Plot:
    """Plot the confusion matrix of each headline model in one ``stage``."""
    figure, axes = plots.create_panels(len(HEADLINE_MODELS), height=2.4, width=10)
    for ax, model in zip(axes, HEADLINE_MODELS, strict=True):
        counts = results.stages[stage][model].confusion
        plots.draw_confusion(ax, counts, STAGE_CLASSES[stage], MODELS[model])
    return Plot(figure, f"{STAGES[stage]} confusion matrices: mean counts over the splits.")


def plot_cascade_confusion(results: PH2Results) -> Plot:
    """Plot the three-class confusion matrix of both stages in sequence."""
    figure, (ax,) = plots.create_panels(width=4)
    plots.draw_confusion(ax, results.cascade.confusion, results.cascade.classes)
    return Plot(figure, "The cascade's confusion matrix: mean counts over the splits.")


def plot_curves(results: PH2Results, stage: str) -> Plot:
    """Plot the ROC and precision-recall curves of the headline models in one ``stage``."""
    curves = {MODELS[model]: results.stages[stage][model].curves for model in HEADLINE_MODELS}
    alt = f"{STAGES[stage]} ROC and precision-recall curves, from held-out scores."
    return Plot(plots.plot_curves(curves), alt)


def specification_picture(results: PH2Results) -> Plot:
    """Plot the sweep's combinations in order of accuracy, above the options that each uses."""
    sweep = require_field(results.sweep, "sweep")
    figure, axes = plots.create_panels(
        2, rows=2, height=8.6, sharex=True, sharey="row", height_ratios=[1, 2.3]
    )
    for top, bottom, (stage, heading) in zip(
        axes[:2], axes[2:], STAGE_HEADINGS.items(), strict=True
    ):
        selection: Selection = sweep[stage]
        majority = results.stages[stage]["top2"].majority
        top.plot(np.sort(selection.accuracies), ".", markersize=3, label="Combination")
        top.axhline(STATED[stage]["top2"]["accuracy"], color=plots.RED, label="Paper")
        top.axhline(selection.nested.value, color=plots.GREEN, linestyle="-.", label="Best, nested")
        top.axhline(majority, color=plots.GREY, linestyle="--", label="Majority class")
        top.set_title(heading)
        _draw_option_usage(bottom, sweep, np.argsort(selection.accuracies, kind="stable"))
    axes[0].set_ylabel("Accuracy")
    plots.add_legend_below(figure)
    alt = "Specification curves: each combination's accuracy, above the options that it uses."
    return Plot(figure, alt)


def _draw_option_usage(ax: Axes, sweep: SweepResults, order: np.ndarray) -> None:
    """Draw a row for each hyperparameter's value, marking the ranks of its combinations."""
    titles, ranks, colours = [], [], []
    for index, (name, values) in enumerate(sweep.combinations.items()):
        ranked_values = np.array([str(value) for value in values])[order]
        for value in sorted(set(ranked_values), key=lambda text: (len(text), text)):
            title = f"{name}: {value}"
            titles.append(_OPTION_TITLES.get(title, title))
            ranks.append(np.flatnonzero(ranked_values == value))
            colours.append(plots.GREY if index % 2 else plots.BLUE)
    ax.eventplot(ranks, colors=colours, linelengths=0.7, linewidths=0.8)
    ax.set_yticks(range(len(titles)), titles, fontsize=8)
    ax.set(xlabel="Combinations, from worst to best", ylim=(len(titles) - 0.3, -0.7))


def _get_stated_accuracy(stage: str, model: str) -> float | None:
    return STATED[stage].get(model, {}).get("accuracy")
