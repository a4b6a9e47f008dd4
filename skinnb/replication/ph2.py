"""Paper A's experiment on PH2: both stages, every feature family, and the cascade end to end."""

from dataclasses import asdict, dataclass
from functools import partial
from itertools import product

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from skinnb import metrics
from skinnb._runtime.parallel import map_parallel
from skinnb.classifiers import Cascade
from skinnb.data.dataset import PH2_CLASSES, Dataset
from skinnb.errors import InputError
from skinnb.evaluation.claims import RULE
from skinnb.evaluation.cross_validation import cross_validate
from skinnb.evaluation.results import describe_run
from skinnb.metrics import Predictions, majority_baseline
from skinnb.models.extraction import FeatureTable, build_feature_tables
from skinnb.models.methods import Method
from skinnb.replication import paper_a
from skinnb.replication.overlap import summarise_overlaps
from skinnb.replication.ph2_methods import METHODS, OPTIONS
from skinnb.replication.ph2_results import CascadeMetrics, PH2Options, PH2Results, StageMetrics
from skinnb.replication.stages import select_stage


@dataclass(frozen=True)
class Protocol:
    """Stratified cross-validation, repeated with the seeds ``seed``, ``seed + 1`` and so on."""

    folds: int = 10
    repeats: int = 5
    seed: int = 0

    def cross_validate_stage(
        self, method: Method, table: FeatureTable, stage: str, groups: str | None = None
    ) -> Predictions:
        """Cross-validate ``method`` on its ``table``'s rows for ``stage``."""
        X, y = select_stage(table.whole(), table.dataset.labels, stage)
        return cross_validate(method.estimator, X, y, groups=groups, **asdict(self))


def replicate(dataset: Dataset, protocol: Protocol, *, progress: bool = False) -> PH2Results:
    """Run paper A's experiment on a ``dataset`` with PH2's three classes."""
    if set(dataset.labels) != set(PH2_CLASSES):
        raise InputError(
            f"Paper A needs images of the classes {', '.join(PH2_CLASSES)}, and no others. "
            f"{dataset.name} has {', '.join(sorted(filter(None, set(dataset.labels)))) or 'none'}."
        )
    tables = build_feature_tables(dataset, METHODS, progress=progress)
    predictions: dict[str, Predictions] = {}
    stages: dict[str, dict[str, StageMetrics]] = {stage: {} for stage in paper_a.STAGES}
    jobs = list(product(paper_a.STAGES, METHODS))
    results = map_parallel(
        partial(_cross_validate_job, protocol),
        [(METHODS[name], tables[name], stage) for stage, name in jobs],
        title="Cross-validation",
        progress=progress,
        allow_processes=True,  # scikit-learn holds the GIL for a third of a small fit.
        item_cost=protocol.folds * protocol.repeats,
    )
    for (stage, name), p in zip(jobs, results, strict=True):
        predictions[f"{stage}_{name}"] = p
        stages[stage][name] = _measure_stage(p, with_curves=name in paper_a.HEADLINE_MODELS)

    pipeline = clone(METHODS["top2"].estimator)
    cascade = cross_validate(
        Cascade(pipeline, order=PH2_CLASSES),
        tables["top2"].features,
        dataset.labels,
        **asdict(protocol),
    )
    mlp_params = pipeline[-1].get_params()
    seeds = {
        "folds": list(range(protocol.seed, protocol.seed + protocol.repeats)),
        "kmeans": 0,
        "mlp": mlp_params["random_state"],
        "bootstrap": 0,
    }
    return PH2Results(
        **describe_run("ph2", dataset, seeds=seeds),
        command="skinnb replicate ph2 DATA --out DIR",
        rule=RULE,
        claims=paper_a.evaluate_claims(predictions, cascade),
        options=PH2Options(features=asdict(OPTIONS), mlp=mlp_params, **asdict(protocol)),
        arithmetic=paper_a.check_arithmetic(),
        segmentation=summarise_overlaps(dataset),
        stages=stages,
        cascade=_measure_cascade(cascade),
    )


def _cross_validate_job(protocol: Protocol, job: tuple[Method, FeatureTable, str]) -> Predictions:
    # The features are finite, and the hyperparameters are constants.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return protocol.cross_validate_stage(*job)


def _measure_stage(p: Predictions, *, with_curves: bool) -> StageMetrics:
    return StageMetrics(
        accuracy=metrics.accuracy(p),
        majority=metrics.accuracy(majority_baseline(p)).value,
        **metrics.class_summary(p),
        confusion=metrics.confusion(p),
        curves=metrics.curves(p).round(3).to_dict("list") if with_curves else None,
    )


def _measure_cascade(p: Predictions) -> CascadeMetrics:
    order = [p.position(name) for name in PH2_CLASSES]
    melanoma = p.position("melanoma")
    is_false_negative = p.predicted[:, p.truth == melanoma] != melanoma
    return CascadeMetrics(
        classes=list(PH2_CLASSES),
        confusion=metrics.confusion(p)[np.ix_(order, order)],
        accuracy=metrics.accuracy(p),
        majority=metrics.accuracy(majority_baseline(p)).value,
        sensitivity=metrics.sensitivity(p, "melanoma"),
        specificity=metrics.specificity(p, "melanoma"),
        melanomas=is_false_negative.shape[1],
        missed_in_each_repeat=is_false_negative.sum(axis=1).tolist(),
    )
