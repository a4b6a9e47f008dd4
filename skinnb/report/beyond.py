"""The shipped models' tables, plots and sentences. Their page is ``templates/beyond.html``."""

import math
from collections.abc import Mapping

import pandas as pd

from skinnb.metrics import Estimate
from skinnb.models.segmenters import SEGMENTER_TITLES
from skinnb.replication.beyond_results import AblationStep, BeyondResults, CohortMetrics
from skinnb.report import plots
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import SIGNED, Cell, Rows, build_table, claims, require_field
from skinnb.report.templating import render_sentence

_DATASET_TITLES = {
    "development": "Cross-validation",
    "validation": "ISIC-2017 validation",
    "test": "ISIC-2017 test",
    "isic2017": "ISIC-2017",
    "ham10000": "HAM10000",
    "milk10k": "MILK10k",
    "milk10k_cancer": "MILK10k, any cancer",
    "acral": "Acral",
    "ph2": "PH2",
}
_ABLATION_TITLES = {
    "paper": "Paper A's features",
    "convnext": "Frozen ConvNeXt",
    "kernel": "Kernel ridge regression",
    "lesion": "With a crop of the lesion",
    "dinov2": "With DINOv2",
    "linear_probe": "Linear probe",
    "fine_tuned": "Fine-tuned",
    "cropped": "With a crop",
    "distilled": "With distillation",
    "isic2017": "ISIC-2017 alone",
    "ham10000": "With HAM10000",
    "milk10k": "With MILK10k",
    "acral": "With acral images",
}
_AUC_TITLES = {"milk10k_cancer": "AUC", "acral": "Melanoma AUC"}
_TRAINING_SET_TITLES = {
    "isic2017": "ISIC-2017 alone",
    "others": "The other sources",
    "all": "All sources",
}
_SUBGROUP_TITLES = {
    "no_duplicate": "no duplicate in training",
    "age_under_45": "under 45",
    "age_45_to_64": "45 to 64",
    "age_from_65": "65 and over",
}
_COUNTS_TITLE = "Lesions of each class"
_COHORT_METRIC_TITLES = {
    "melanoma_auc": "Melanoma AUC",
    "keratosis_auc": "Keratosis AUC",
    "mean_auc": "Mean AUC",
    "cancer_auc": "AUC for any cancer",
    "cancers_found": "Sensitivity for any cancer",
    "melanomas_found": "Sensitivity for melanoma",
    "benign_cleared": "Specificity",
    "accuracy": "Top-1 accuracy",
    "majority": "Majority class",
    "melanoma_sensitivity": "Top-1 sensitivity for melanoma",
}
_TRANSFORM_TITLES = {
    "turns": "Two quarter turns and a mirror image",
    "recompression": "Saved again as JPEGs of quality 90 and 70",
    "both": "All five of those",
    "tilts": "Turned by 30 degrees",
}
_METHOD_TITLES = {
    "paper": "Paper A's top 2%, deep MLP",
    "paper_logistic": "All of paper A's, logistic",
    "modern": "Modern features, logistic",
}


def describe_data(results: BeyondResults) -> str:
    """Return the number of training images from each source."""
    return render_sentence("beyond.txt", "data", results.development, _DATASET_TITLES)


def describe_threshold(results: BeyondResults) -> str:
    """Return the model's decision rule for any cancer."""
    return render_sentence("beyond.txt", "threshold", results.options.get("cancer_threshold"))


def describe_flags(results: BeyondResults) -> str:
    """Return how many images were flagged, and not scored."""
    close_ups = require_field(results.close_ups, "close_ups")
    return render_sentence("beyond.txt", "flags", results.clinics.values(), close_ups)


def target_table(results: BeyondResults, recorded: BeyondResults | None = None) -> pd.DataFrame:
    """Tabulate our metrics beside published ones, beside any ``recorded`` run's."""
    table = claims(results, recorded=recorded)
    return table.rename(columns={"Paper": "Published"}).rename_axis("Shipped models")


def segmentation_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate each segmenter's overlap with each data set's reference masks."""
    rows = {
        f"{_DATASET_TITLES[dataset]}: {title}": {
            "Dice": overlaps[segmenter]["all"]["dice"],
            "Jaccard": overlaps[segmenter]["all"]["jaccard"],
            "Dice on melanomas": overlaps[segmenter].get("melanoma", {}).get("dice"),
        }
        for dataset, overlaps in results.segmentation.items()
        for segmenter, title in SEGMENTER_TITLES.items()
    }
    return build_table("Segmenter", rows)


def build_ablation_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate the AUC of each step of the ablation study on each data set."""
    rows = {
        _get_step_title(name): _build_dataset_cells(step.auc)
        for name, step in results.ladder.items()
    }
    return build_table("AUC", rows)


def gain_table(results: BeyondResults, *steps: str) -> pd.DataFrame:
    """Tabulate the paired difference of each of ``steps``, by default all, from the one before."""
    tuning = results.tuning
    all_steps = results.ladder | ({} if tuning is None else tuning.steps | tuning.added_sources)
    rows = {
        _get_step_title(name): _build_dataset_cells(step.gain, SIGNED)
        for name, step in all_steps.items()
        if step.gain and (name in steps or not steps)
    }
    return build_table("Paired difference in AUC", rows)


def transfer_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate the AUC on each data set after training on each choice of sources."""
    transfer = require_field(results.transfer, "transfer")
    rows = {
        _TRAINING_SET_TITLES[name]: _build_dataset_cells(each.auc)
        for name, each in transfer.items()
    }
    return build_table("Trained on", rows)[list(rows[_TRAINING_SET_TITLES["all"]])]


def build_left_out_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate the AUC on each source, of classifiers that were trained without that source."""
    tuned = require_field(results.tuning, "tuning").left_out
    frozen = require_field(results.transfer, "transfer")["others"]
    rows = {
        "Fine-tuned": _build_dataset_cells(tuned.auc),
        "Frozen networks": _build_dataset_cells(frozen.auc),
    }
    return build_table("AUC at an unseen source", rows)


def build_recalibration_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate the metrics for any cancer at an unseen source, by the number of local images."""
    rows: Rows = {
        f"{_DATASET_TITLES[source]}: {size}": {
            "Sensitivity": Number(each.sensitivity, ".2f"),
            "Its 5th percentile": Number(each.lowest_sensitivity, ".2f"),
            "Specificity": Number(each.specificity, ".2f"),
            "Log loss": Number(each.log_loss, ".2f"),
        }
        for source, sizes in require_field(results.tuning, "tuning").recalibration.items()
        for size, each in sizes.items()
    }
    return build_table("Local images", rows)


def ladder_picture(results: BeyondResults) -> Plot:
    """Plot the frozen networks' ablation study, with a panel for each data set."""
    return plot_ablation(results.ladder)


def plot_ablation(steps: Mapping[str, AblationStep]) -> Plot:
    """Plot the AUC of each of ``steps``, with a panel for each data set."""
    datasets = list(next(iter(steps.values())).auc)
    figure, axes = plots.create_panels(
        len(datasets), height=2.6, width=10, sharex=True, sharey=True
    )
    for ax, dataset in zip(axes, datasets, strict=True):
        aucs = {_get_step_title(name): step.auc[dataset] for name, step in steps.items()}
        plots.draw_estimates(ax, aucs, label=_AUC_TITLES.get(dataset, "Mean AUC"))
        ax.set_title(_DATASET_TITLES[dataset])
    return Plot(figure, "Each ablation step's AUC by source, with intervals over patients.")


def decision_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate the classifier's metrics, with a column for each test set."""
    cohorts = {_DATASET_TITLES[name]: clinic for name, clinic in results.clinics.items()}
    return _build_cohort_table(cohorts, ".3f").T.rename_axis("Test lesions")


def clinic_table(results: BeyondResults, only: str = "") -> pd.DataFrame:
    """Tabulate the metrics of each test set's subgroups whose ids start with ``only``."""
    cohorts = {
        f"{_DATASET_TITLES[dataset]}: {_SUBGROUP_TITLES.get(name, name.replace('_', ' '))}": each
        for dataset, clinic in results.clinics.items()
        for name, each in clinic.subgroups.items()
        if name.startswith(only)
    }
    return _build_cohort_table(cohorts, ".2f").rename_axis("Patients")


def build_invariance_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate how far each kind of transform moves melanoma's probability."""
    invariance = require_field(results.steadiness, "steadiness")
    column = f"Range of melanoma's probability, mean of {invariance.images} images"
    rows = {title: {column: invariance[name]} for name, title in _TRANSFORM_TITLES.items()}
    return build_table("The image and its copies", rows)


def plot_calibration(results: BeyondResults) -> Plot:
    """Plot the calibration curve for any cancer on each test set."""
    figure, (ax,) = plots.create_panels(width=5.2, height=4.2)
    plots.draw_diagonal(ax)
    styles = ("o-", "s--", "^:", "d-.", "v-")
    for style, (dataset, clinic) in zip(styles, results.clinics.items(), strict=False):
        curve = require_field(clinic.cancer_reliability, "cancer_reliability")
        ax.plot(curve.predicted, curve.observed, style, label=_DATASET_TITLES[dataset])
    ax.set(xlabel="Predicted probability of cancer", ylabel="Proportion that were cancer", aspect=1)
    ax.legend(loc="lower right")
    return Plot(figure, "The probability of cancer against its true proportion, in six bins.")


def stage_table(results: BeyondResults) -> pd.DataFrame:
    """Tabulate the modern features beside paper A's, in its two stages on PH2."""
    rows: Rows = {}
    for stage, methods in require_field(results.stages, "stages").items():
        for name, metrics in methods.items():
            difference = None if name == "modern" else Number(metrics["modern_leads_by"], SIGNED)
            rows[f"Stage {stage[-1]}: {_METHOD_TITLES[name]}"] = {
                "Accuracy": metrics["accuracy"],
                "AUC": metrics["auc"],
                "Modern features' paired difference in AUC": difference,
            }
    return build_table("PH2, cross-validated", rows)


def _get_step_title(name: str) -> str:
    return _ABLATION_TITLES.get(name, name)  # Files of 0.2.0 have other steps.


def _build_dataset_cells(by_dataset: Mapping[str, Estimate], spec: str = ".3f") -> dict[str, Cell]:
    return {_DATASET_TITLES[name]: Number(each, spec) for name, each in by_dataset.items()}


def _build_cohort_table(cohorts: Mapping[str, CohortMetrics], spec: str) -> pd.DataFrame:
    """Tabulate the class counts of ``cohorts``, and the metrics that any of them defines."""
    rows: Rows = {}
    for name, cohort in cohorts.items():
        rows[name] = {_COUNTS_TITLE: ", ".join(map(str, cohort.counts))}
        for key, title in _COHORT_METRIC_TITLES.items():
            if key in cohort and not math.isnan(cohort[key].value):
                rows[name][title] = Number(cohort[key], spec)
    return build_table("", rows).filter([_COUNTS_TITLE, *_COHORT_METRIC_TITLES.values()])
