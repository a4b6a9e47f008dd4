"""A study's conclusion and methods section. The sentences are in ``templates/study.txt``."""

from typing import NamedTuple

from skinnb.evaluation.diagnostics import THRESHOLD_FOLDS
from skinnb.evaluation.results import Results
from skinnb.evaluation.shortcuts import SHORTCUT_FEATURES
from skinnb.evaluation.study_results import StudyResults
from skinnb.report.templating import render_paragraphs, render_sentence

# The conclusion names each shortcut whose AUC's whole interval is above this.
MIN_SHORTCUT_AUC = 0.6
# Items 5 to 19 of TRIPOD+AI: each heading, its macro, and what only the author knows.
_TRIPOD_ITEMS = [
    (
        "Data",
        "data",
        "where the images came from, why they were chosen, and the dates of collection",
    ),
    (
        "Participants",
        "participants",
        "the setting, the number of centres, and the eligibility criteria",
    ),
    ("Data preparation", "preparation", "any cleaning or quality control before this analysis"),
    ("Outcome", "outcome", "the reference standard, who applied it, and whether they were blinded"),
    ("Predictors", "predictors", "the imaging devices, and how any other predictor was measured"),
    ("Sample size", "sample_size", "how this size was arrived at, and why it is sufficient"),
    ("Missing data", "missing_data", "the reasons for any missing images, labels or values"),
    (
        "Analytical methods",
        "analysis",
        "whether any method was chosen or changed after seeing results on these images",
    ),
    ("Class imbalance", "imbalance", "any resampling or class weights in your own data or methods"),
    ("Fairness", "fairness", "which groups the model must serve, and any that the data lack"),
    ("Model output", "output", "the intended use, and the reason for any threshold"),
    (
        "Training versus evaluation",
        "differences",
        "any differences in setting, eligibility, devices or reference standard",
    ),
    ("Ethical approval", None, "the ethics committee, and the participants' consent or its waiver"),
    (
        "Open science",
        "software",
        "funding, conflicts of interest, protocol, registration, and access to data and code",
    ),
    ("Patient and public involvement", None, "any involvement, or that there was none"),
]


class Section(NamedTuple):
    """Part of a methods section: what the results state, and the ``gap`` for the author to fill."""

    heading: str
    text: str
    gap: str


def conclusion(results: StudyResults) -> list[str]:
    """Return the findings on the main method, as a few short paragraphs."""
    shortcut_aucs = {
        SHORTCUT_FEATURES[name][0]: auc
        for name, auc in (results.shortcuts or {}).items()
        if auc.low > MIN_SHORTCUT_AUC
    }
    return render_paragraphs("study.txt", "conclusion", results, shortcut_aucs)


def write_methods_section(results: StudyResults) -> list[Section]:
    """Return a methods section under the headings of TRIPOD+AI, for the author to complete."""
    descriptions = {
        method.title: describe_method(results, name)
        for name, method in results.scored_methods.items()
        if results.experiment == "evaluate"
    }
    facts = {
        "descriptions": descriptions,
        "threshold": describe_threshold(results),
        "software": describe_software(results),
    }
    return [
        Section(heading, render_sentence("tripod.txt", macro, results, facts) if macro else "", gap)
        for heading, macro, gap in _TRIPOD_ITEMS
    ]


def describe_threshold(results: StudyResults) -> str:
    """Return the sentence that says which images the threshold was set on."""
    return render_sentence("study.txt", "threshold", results.options, THRESHOLD_FOLDS)


def describe_useless_thresholds(results: StudyResults) -> list[str]:
    """Return a sentence for each method whose threshold calls all or nearly all images positive."""
    return render_paragraphs("study.txt", "useless_thresholds", results)


def describe_intervals(results: StudyResults) -> str:
    """Return the sentence that names the kind of the study's confidence intervals."""
    return render_sentence("study.txt", "intervals", results.options)


def describe_band(results: StudyResults, curve_name: str) -> str:
    """Return the sentence on the main method's band, or "" if it lacks the field ``curve_name``."""
    main = results.methods[results.main]
    return render_sentence("study.txt", "band", main) if curve_name in main else ""


def describe_method(results: StudyResults, name: str) -> str:
    """Return what the built-in or custom method ``name`` is."""
    if custom := (results.options.extra or {}).get(name):
        return render_sentence("study.txt", "custom_method", custom)
    from skinnb.models.registry import REGISTRY  # slow to import, and `score` does not need it

    return REGISTRY[name].description


def describe_software(results: Results) -> str:
    """Return the sentence that lists the libraries' versions."""
    return render_sentence("common.txt", "software", results.versions)
