"""An ablation study from paper A's features to the frozen networks, and transfer between sources.

No test image is used. Each score is of a development image, by a model that did not train on it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from skinnb import metrics
from skinnb.classifiers import make_regularised_logistic_regression
from skinnb.data.dataset import Dataset
from skinnb.data.failures import raise_on_failure
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.features import FeatureOptions
from skinnb.metrics import Predictions
from skinnb.models.estimators import get_fit_params
from skinnb.models.extraction import extract_features
from skinnb.models.kernel_ridge import KernelRidgeClassifier
from skinnb.models.methods import Method
from skinnb.models.registry import REGISTRY
from skinnb.models.sources import NEWEST_COLLECTION
from skinnb.models.views import STANDARD_SIZE
from skinnb.replication import clinics
from skinnb.replication.beyond_results import AblationStep
from skinnb.replication.ph2_methods import PAPER_A

FOLDS = 5
MODERN = REGISTRY["modern"].method
# Each source is scored within one collection. Across them, recognising the camera would earn AUC.
SCORED_COLLECTIONS = {
    "isic2017": NEWEST_COLLECTION,
    "ham10000": "ham10000",
    "milk10k": "milk10k",
    "acral": "acral",
}


def _select_views(count: int) -> Method:
    """Return the modern method on the first ``count`` views of its embedding."""
    widths = clone(MODERN.estimator).widths[:count]
    columns = MODERN.extractors[0].get_names()[: sum(widths)]
    return replace(MODERN, columns=columns).set_params(widths=widths)


# Where k-means finds no lesion, paper A's features are imputed.
_LINEAR = make_pipeline(SimpleImputer(), make_regularised_logistic_regression())
STEPS = {
    "paper": replace(
        PAPER_A, features=FeatureOptions(detail=max(STANDARD_SIZE)), estimator=_LINEAR
    ),
    "convnext": replace(_select_views(1), estimator=_LINEAR),
    "kernel": _select_views(1),
    "lesion": _select_views(2),
    "dinov2": MODERN,
}


def run_ablation(
    dataset: Dataset, groups: np.ndarray, *, progress: bool = False
) -> tuple[dict[str, AblationStep], dict[str, AblationStep]]:
    """Return the results of ``STEPS``, and those of training on more and more sources."""
    embeddings = extract_features([MODERN], dataset, progress=progress)
    list(raise_on_failure(embeddings.failures))
    scored_rows = select_scored_rows(dataset)
    steps = {}
    for name, method in STEPS.items():
        if method.blocks == MODERN.blocks:
            X, _ = embeddings.select(method)
        else:
            X = _extract_or_nan(method, dataset, progress)
        p = _predict_held_out(method, X, dataset, groups)
        steps[name] = {source: p.subset(rows) for source, rows in scored_rows.items()}
    if len(scored_rows) < 2:
        return compare_steps(steps), {}
    transfer = _predict_unseen_sources(embeddings.select(MODERN)[0], dataset, groups, scored_rows)
    return compare_steps(steps), compare_steps(transfer | {"all": steps["dinov2"]})


def select_scored_rows(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return a row mask for each source in ``dataset``, which marks the collection to score."""
    collections = dataset.column("collection")
    return {
        source: collections == collection
        for source, collection in SCORED_COLLECTIONS.items()
        if collection in collections
    }


def _extract_or_nan(method: Method, dataset: Dataset, progress: bool) -> np.ndarray:
    """Return ``method``'s features, with a row of NaN for each image that fails."""
    features = extract_features([method], dataset, progress=progress)
    rows, names = features.select(method)
    X = np.full((len(dataset), len(names)), np.nan)
    X[features.succeeded] = rows
    return X


def _fit_kernel_ridge(
    method: Method, X: np.ndarray, dataset: Dataset, groups: np.ndarray
) -> BaseEstimator:
    params = get_fit_params(method.estimator, dataset, groups, source_column="collection")
    return clone(method.estimator).fit(X, dataset.labels, **params)


def _predict_held_out(
    method: Method, X: np.ndarray, dataset: Dataset, groups: np.ndarray
) -> Predictions:
    """Cross-validate ``method``. Kernel ridge regression leaves out each group in closed form."""
    if isinstance(method.estimator, KernelRidgeClassifier):
        fitted = _fit_kernel_ridge(method, X, dataset, groups)
        return clinics.make_predictions(dataset, fitted.classes_, fitted.held_out_, groups)
    p = cross_validate(method.estimator, X, dataset.labels, folds=FOLDS, groups=groups)
    return clinics.make_predictions(dataset, p.classes.tolist(), p.scores[0], groups)


def _predict_unseen_sources(
    X: np.ndarray, dataset: Dataset, groups: np.ndarray, scored_rows: Mapping[str, np.ndarray]
) -> dict[str, dict[str, Predictions]]:
    """Score each source after training on ISIC-2017 alone, and on all the other sources."""
    sources = dataset.column("source")

    def predict_source(source: str, is_candidate: np.ndarray) -> Predictions:
        train = is_candidate & ~np.isin(groups, groups[sources == source])
        test = scored_rows[source]
        fitted = _fit_kernel_ridge(MODERN, X[train], dataset.subset(train), groups[train])
        scores = fitted.predict_proba(X[test])
        return clinics.make_predictions(dataset.subset(test), fitted.classes_, scores, groups[test])

    external = [source for source in scored_rows if source != "isic2017"]
    return {
        "isic2017": {source: predict_source(source, sources == "isic2017") for source in external},
        "others": {source: predict_source(source, sources != source) for source in scored_rows},
    }


def compare_steps(steps: Mapping[str, Mapping[str, Predictions]]) -> dict[str, AblationStep]:
    """Return each step's AUC by source, and its paired difference from the previous step."""
    results = {}
    previous_tasks: Mapping[str, tuple[metrics.Statistic, Predictions]] = {}
    for name, by_source in steps.items():
        tasks = {
            # The acral images have no keratosis.
            source: (
                clinics.MELANOMA_AUC if source == "acral" else clinics.MEAN_AUC,
                clinics.restrict_to_challenge(p),
            )
            for source, p in by_source.items()
        }
        if "milk10k" in by_source:
            cancer = clinics.merge_cancers(by_source["milk10k"])
            tasks["milk10k_cancer"] = (clinics.CANCER_AUC, cancer)
        results[name] = AblationStep(
            auc={task: metrics.bootstrap(statistic, p) for task, (statistic, p) in tasks.items()},
            gain={
                task: metrics.lead(tasks[task][1], previous, statistic=statistic)
                for task, (statistic, previous) in previous_tasks.items()
            },
        )
        previous_tasks = tasks
    return results
