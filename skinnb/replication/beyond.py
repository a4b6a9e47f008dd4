"""The shipped segmenter and classifier, evaluated on images that they did not train on."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skinnb import metrics
from skinnb._runtime.hashing import compute_fingerprint
from skinnb.classifiers import make_regularised_logistic_regression
from skinnb.data.dataset import ISIC_CLASSES, Case, Dataset
from skinnb.data.duplicates import find_groups, merge_groups
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.data.folders import open_ph2
from skinnb.data.images import read_case_image
from skinnb.errors import InputError, format_option
from skinnb.evaluation.claims import ClaimResult
from skinnb.evaluation.results import describe_run
from skinnb.metrics import Estimate
from skinnb.models import model_files
from skinnb.models.extraction import build_feature_tables
from skinnb.models.model import Model, load_model
from skinnb.models.segmenters import SEGMENTER_TITLES, get_segmenter
from skinnb.models.sources import CANCERS, open_sources, select_close_ups, select_development_set
from skinnb.models.training import METHOD
from skinnb.models.tuning import extract_rows
from skinnb.recipe import TuningRecipe
from skinnb.replication import ablation, clinics, invariance, paper_a, ph2, ph2_methods
from skinnb.replication.beyond_results import (
    BeyondResults,
    ClinicMetrics,
    CloseUpCounts,
    DevelopmentSummary,
)
from skinnb.replication.overlap import summarise_overlaps
from skinnb.replication.tuning_ablation import run_tuning_ablation

RULE = (
    "A published value is met if the measured one reaches it, and missed if not. Where the 95% "
    "interval holds it, other patients could reverse that."
)
# Each published result's statement and value, and the path of our estimate in the results.
PUBLISHED = {
    "test_auc": ("ISIC-2017, mean AUC, challenge winner", 0.911, "clinics.test.mean_auc"),
    "test_auc_record": ("ISIC-2017, mean AUC, MB-DCNN", 0.938, "clinics.test.mean_auc"),
    "test_jaccard": (
        "ISIC-2017, Jaccard, challenge winner",
        0.765,
        "segmentation.test.learned.all.jaccard",
    ),
    "ph2_auc": ("PH2, melanoma AUC, MB-DCNN", 0.977, "clinics.ph2.melanoma_auc"),
    "ph2_jaccard": ("PH2, Jaccard, MB-DCNN", 0.894, "segmentation.ph2.learned.all.jaccard"),
}
INVARIANCE_IMAGES = 8  # from each test set
# Paper A's method, and its features and the modern ones under the same linear classifier.
_LINEAR = make_regularised_logistic_regression()
STAGE_METHODS = {
    "paper": ph2_methods.METHODS["top2"],
    "paper_logistic": replace(ph2_methods.METHODS["top2"], estimator=_LINEAR),
    "modern": replace(ablation.MODERN, estimator=_LINEAR),
}


def replicate(
    sources: Dataset,
    ph2_directory: Path | None = None,
    *,
    model: Path = model_files.SHIPPED,
    checkpoints: Path | None = None,
    progress: bool = False,
) -> BeyondResults:
    """Evaluate the ``model`` directory on the test split of ``sources``, and optionally on PH2.

    With a ``checkpoints`` directory, it also runs the ablation study of the fine-tuning.
    """
    trained = load_model(model)
    if trained.method not in (METHOD, "modern") or not set(ISIC_CLASSES) <= set(trained.classes):
        raise InputError(
            f"{format_option('model')} must be a directory from `skinnb train`, got {model}. To "
            "evaluate another model, run `skinnb score` on its predictions."
        )
    groups, source_names = find_groups(sources, progress=progress), sources.column("source")
    development, development_groups = select_development_set(sources, groups)
    is_test = np.array([case.split == "test" for case in sources])
    test_sets, test_groups = {}, {}
    for source in dict.fromkeys(source_names.tolist()):
        name, rows = "test" if source == "isic2017" else source, is_test & (source_names == source)
        test_sets[name], test_groups[name] = sources.subset(rows), groups[rows]
    if ph2_directory:
        test_sets["ph2"] = open_sources({"ph2": ph2_directory})
        test_groups["ph2"] = merge_groups(test_sets["ph2"], [])

    validation = sources.subset(case.split == "validation" for case in sources)
    # The acral images have two classes only, so the frozen networks' ablation study omits them.
    rows = development.column("source") != "acral"
    steps, transfer = ablation.run_ablation(
        development.subset(rows), development_groups[rows], progress=progress
    )
    tuning = None
    if checkpoints:
        recipe = TuningRecipe(**trained.options.get("recipe", {}))
        tuning = run_tuning_ablation(
            development, development_groups, recipe, checkpoints, progress=progress
        )
    sample = [case for dataset in test_sets.values() for case in _sample_balanced(dataset)]
    options = {"weights": compute_weights_fingerprint(model), "folds": ablation.FOLDS}
    results = BeyondResults(
        **describe_run("beyond", sources, "onnxruntime", seeds={"folds": 0, "bootstrap": 0}),
        command="skinnb replicate beyond DATA --ham10000 DIR --milk10k DIR --acral DIR --ph2 DIR "
        f"--out DIR{' --ablation' if checkpoints else ''}",
        rule=RULE,
        claims=[],
        options=options | trained.options | {"cancer_threshold": get_cancer_threshold(trained)},
        development=DevelopmentSummary(
            images=len(development),
            sources=dict(Counter(development.column("source").tolist())),
            left_out=int(np.sum(~is_test)) - len(development),
            shared_lesions=int(np.sum(pd.Series(source_names).groupby(groups).nunique() > 1)),
        ),
        segmentation=_measure_segmenters(model, {"validation": validation} | test_sets),
        ladder=steps,
        transfer=transfer,
        tuning=tuning,
        clinics={
            name: _evaluate_model(trained, dataset, test_groups[name], progress)
            for name, dataset in test_sets.items()
        },
        close_ups=_count_flagged_close_ups(trained, sources),
        steadiness=invariance.measure_invariance(trained, sample, progress=progress),
        stages=_compare_stage_methods(open_ph2(ph2_directory), progress) if ph2_directory else None,
    )
    return replace(results, claims=list(_compare_with_published(results)))


def compute_weights_fingerprint(model: Path = model_files.SHIPPED) -> str:
    """Hash the weight files in the directory ``model``."""
    return compute_fingerprint(sorted(model.glob("*.safetensors")))


def get_cancer_threshold(model: Model) -> float | None:
    """Return ``model``'s threshold, or None unless its positive classes are exactly its cancers."""
    threshold, cancers = model.threshold, set(CANCERS) & set(model.classes)
    return threshold.value if threshold and set(threshold.positive) == cancers else None


def _measure_segmenters(
    model: Path, datasets: Mapping[str, Dataset]
) -> dict[str, dict[str, dict[str, dict[str, Estimate]]]]:
    """Return each segmenter's overlaps on each of ``datasets`` that has reference masks."""
    segmenters = {method: get_segmenter(method) for method in SEGMENTER_TITLES}
    segmenters["learned"] = get_segmenter("learned", model=model)
    return {
        name: {method: summarise_overlaps(dataset, each) for method, each in segmenters.items()}
        for name, dataset in datasets.items()
        if any(case.mask_path for case in dataset)
    }


def _evaluate_model(
    model: Model, dataset: Dataset, groups: np.ndarray, progress: bool
) -> ClinicMetrics:
    """Evaluate ``skinnb predict``. An image that it does not score counts, with uniform scores."""
    scores = model.score_rows(extract_rows(model.definition, dataset, progress))
    probabilities = np.array([[*score.probabilities.values()] for score in scores])
    is_unfamiliar = np.array([score.unfamiliar for score in scores])
    probabilities[is_unfamiliar] = 1 / len(model.classes)
    matches = map_cases(lambda case: model.is_training_image(read_case_image(case)), dataset.cases)
    return clinics.measure_test_set(
        clinics.make_predictions(dataset, model.classes, probabilities, groups),
        dataset,
        get_cancer_threshold(model),
        unfamiliar=int(is_unfamiliar.sum()),
        in_training=int(sum(raise_on_failure(matches))),
    )


def _count_flagged_close_ups(model: Model, sources: Dataset) -> CloseUpCounts:
    """Count the test lesions' clinical photographs that ``model`` does not score."""
    cases = select_close_ups(sources, "test")
    flags = map_cases(lambda case: model.predict(read_case_image(case)).unfamiliar, cases)
    return CloseUpCounts(images=len(cases), unfamiliar=sum(raise_on_failure(flags)))


def _sample_balanced(dataset: Dataset) -> list[Case]:
    """Return the first melanomas in ``dataset``, and as many other lesions."""
    is_melanoma, count = dataset.labels == "melanoma", INVARIANCE_IMAGES // 2
    return [*dataset.subset(is_melanoma).cases[:count], *dataset.subset(~is_melanoma).cases[:count]]


def _compare_stage_methods(
    dataset: Dataset, progress: bool
) -> dict[str, dict[str, dict[str, Estimate]]]:
    """Cross-validate ``STAGE_METHODS`` on paper A's two stages, all with the same folds."""
    tables = build_feature_tables(dataset, STAGE_METHODS, harmonise=False, progress=progress)
    protocol, macro_auc = ph2.Protocol(), metrics.macro(metrics.aucs)
    results = {}
    for stage in paper_a.STAGES:
        predictions = {
            name: protocol.cross_validate_stage(method, tables[name], stage)
            for name, method in STAGE_METHODS.items()
        }
        results[stage] = {
            name: metrics.summary(p)
            | {"modern_leads_by": metrics.lead(predictions["modern"], p, statistic=macro_auc)}
            for name, p in predictions.items()
        }
    return results


def _compare_with_published(results: BeyondResults) -> Iterator[ClaimResult]:
    """Yield a claim for each of ``PUBLISHED`` whose data set was given."""
    for id, (statement, target, path) in PUBLISHED.items():
        entry: Any = results
        for key in path.split("."):
            entry = entry.get(key, {})
        if entry:
            verdict = "met" if entry.value >= target else "missed"
            yield ClaimResult.from_estimate(id, statement, "target", target, entry, verdict)
