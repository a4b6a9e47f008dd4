"""Paper B's results as tables, plots and sentences. Its page is ``templates/isic2017.html``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skinnb.data.dataset import ISIC_CLASSES
from skinnb.replication import paper_b
from skinnb.replication.isic2017_results import ISIC2017Results
from skinnb.report import plots
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import (
    METRIC_TITLES,
    OVER_PATIENTS,
    SIGNED,
    Rows,
    build_table,
    select_cells,
)
from skinnb.report.templating import render_sentence

_CONTROL_TITLES = {
    "no_augmentation": "No augmentation",
    "random_weights": "Random weights, all trained",
    "unstandardised": "Plain [0, 1] input, as the paper words it",
}


def describe_data(results: ISIC2017Results) -> str:
    """Return the sizes of the splits, and whether the images were reduced copies."""
    return render_sentence("isic2017.txt", "data", results.data)


def describe_single_run() -> str:
    """Return why one run has no verdicts."""
    return render_sentence("isic2017.txt", "single_run")


def describe_seeds(runs: Sequence[ISIC2017Results]) -> str:
    """Return the range of the macro AUC over ``runs``."""
    aucs = [run.test.macro_auc.value for run in runs]
    return render_sentence("isic2017.txt", "seeds", aucs, paper_b.SCORES["macro_auc"][1])


def training_sentence(results: ISIC2017Results) -> str:
    """Return how long the network trained, and which epoch was selected."""
    return render_sentence("isic2017.txt", "training", results)


def score_table(results: ISIC2017Results) -> pd.DataFrame:
    """Tabulate the test metrics, with and without the images that are duplicates."""
    titles = {name: metric[0] for name, metric in paper_b.SCORES.items()}
    titles |= {"accuracy": "Accuracy", "majority": "Majority class"}
    unique = results.test_without_duplicates
    columns = {
        f"All {results.confusion.sum():g} test images": select_cells(results.test, titles),
        f"The {unique.images} that are not duplicates": select_cells(unique, titles),
    }
    return build_table("", columns).T.rename_axis(f"Metric of one run ({OVER_PATIENTS})")


def build_class_table(results: ISIC2017Results) -> pd.DataFrame:
    """Tabulate each class's test metrics against the rest."""
    counts = results.confusion.sum(axis=1)
    rows = {
        label.replace("_", " "): select_cells(metrics, METRIC_TITLES) | {"Images": round(count)}
        for (label, metrics), count in zip(results.classes.items(), counts, strict=True)
    }
    return build_table(f"Class, one run ({OVER_PATIENTS})", rows)


def trial_table(results: ISIC2017Results) -> pd.DataFrame:
    """Tabulate the short trials of each number of frozen blocks, and of each control."""
    title = "Validation macro AUC"
    rows: Rows = {f"{depth} blocks frozen": {title: auc} for depth, auc in results.depths.items()}
    for name, control in results.controls.items():
        rows[_CONTROL_TITLES[name]] = {
            title: control.auc,
            "Paired difference, selected depth minus control": Number(
                control.default_leads_by, SIGNED
            ),
        }
    return build_table(f"After {results.options.trial_steps} batches ({OVER_PATIENTS})", rows)


def seed_table(runs: Sequence[ISIC2017Results]) -> pd.DataFrame:
    """Tabulate the selected depth and epoch, and the main metrics, of each of ``runs``."""
    rows = {
        f"Seed {run.seeds['training']}": {
            "Trained with": "JAX" if "jax" in run.versions else "TensorFlow",
            "Blocks frozen": run.options.recipe["frozen_blocks"],
            "Epoch": run.best_epoch,
            "Validation AUC": max(run.history["validation_auc"]),
            "Test macro AUC": run.test.macro_auc.value,
            "Melanoma recall": run.classes["melanoma"]["sensitivity"].value,
        }
        for run in runs
    }
    return build_table("Run", rows)


def history_picture(results: ISIC2017Results) -> Plot:
    """Plot the losses and the validation AUC of each epoch."""
    history = results.history
    epochs = np.arange(1, len(history["training_loss"]) + 1)
    ticks = epochs[:: 1 + len(epochs) // 15]
    figure, (left, right) = plots.create_panels(2, height=2.9)
    left.plot(epochs, history["training_loss"], "o-", label="Training")
    left.plot(epochs, history["validation_loss"], "s--", label="Validation")
    left.set(xlabel="Epoch", ylabel="Loss (cross-entropy)", xticks=ticks)
    plots.add_legend_above(left)
    right.plot(epochs, history["validation_auc"], "s--", color=plots.ORANGE)
    right.axvline(results.best_epoch, color=plots.GREY, linewidth=1, label="Selected")
    right.set(xlabel="Epoch", ylabel="Validation macro AUC", xticks=ticks)
    plots.add_legend_above(right)
    return Plot(figure, "Loss and validation AUC by epoch, with the selected epoch marked.")


def confusion_picture(*runs: ISIC2017Results) -> Plot:
    """Plot the mean confusion matrix of ``runs``, beside the paper's."""
    source = f"mean of {len(runs)} seeds" if len(runs) > 1 else f"seed {runs[0].seeds['training']}"
    counts = np.mean([run.confusion for run in runs], axis=0)
    figure, (left, right) = plots.create_panels(2, width=8)
    plots.draw_confusion(left, counts, ISIC_CLASSES, f"Measured, {source}")
    plots.draw_confusion(right, paper_b.CONFUSION, ISIC_CLASSES, "Paper")
    return Plot(figure, "Confusion matrices on the test images: ours and the paper's.")


def plot_curves(results: ISIC2017Results) -> Plot:
    """Plot each class's ROC and precision-recall curves."""
    alt = "ROC and precision-recall curves of each class against the rest."
    return Plot(plots.plot_curves(results.curves), alt)
