"""A paper's claims evaluated on a study, with the ablation of the claimed method."""

from collections.abc import Iterable
from dataclasses import replace
from typing import get_type_hints

import numpy as np

from skinnb import metrics
from skinnb.errors import InputError
from skinnb.evaluation.claimed_metrics import ClaimedMetric
from skinnb.evaluation.claims import MARGIN, Claim, ExperimentResults, describe_rule, evaluate_claim
from skinnb.evaluation.results import Record, Results
from skinnb.evaluation.study import Study
from skinnb.evaluation.study_results import StudyOptions
from skinnb.metrics import Estimate
from skinnb.metrics.estimates import UNDEFINED


class AblationEntry(Record):
    """A method's metric, and that minus the reference method's, with its interval over patients."""

    value: float
    difference: Estimate | None = None


class CheckedClaims(ExperimentResults):
    """What :func:`skinnb.check_claims` returns.

    Attributes
    ----------
    claims : list
        Each has a ``statement``, the ``paper``'s value, our ``estimate`` and the ``verdict``.
    reference : str
        The method from which the ablation's differences are measured.
    ablation : dict of dict
        By metric and method: its ``value``, and its paired ``difference`` from ``reference``.
    runs : int
        The number of runs of ``reference``.
    majority : float
        The accuracy of always predicting the most frequent class.
    """

    options: StudyOptions
    margin: float
    runs: int
    majority: float
    reference: str
    ablation: dict[str, dict[str, AblationEntry]]
    notes: list[str]

    def __repr__(self) -> str:
        lines = [f"- {claim.statement}: {claim.verdict}" for claim in self.claims]
        return "\n".join([f"Claims checked on {self.data.images} images", *lines, *self.notes])


def check_claims(
    study: Study, claims: Claim | Iterable[Claim] = (), *, margin: float = MARGIN
) -> CheckedClaims:
    """Give each of a paper's claims a verdict, by the rule that our two papers get.

    A claimed value gets an equivalence test on its mean over runs. That needs the paper's own
    images, and a study with ``repeats`` of 2 or more: one run is always inconclusive. A claimed
    ranking is tested by its paired difference, with an interval over patients.

    The result also has an ablation: each other method's paired difference from that of the first
    claim, in every claimed metric. So give the study variants that each change one step.
    ``sk.report.tables.claims`` and ``sk.report.claims.build_ablation_table`` tabulate the result,
    and :func:`skinnb.write_report` writes its page.

    Parameters
    ----------
    study : Study
        From :func:`skinnb.compare` or :func:`skinnb.score`.
    claims : list of Claim
        Without any, the ablation is of the main method's accuracy.
    margin : float
        The largest difference from a claimed value that counts as equivalent. Choose it before
        you see the results.

    Examples
    --------
    >>> import skinnb as sk
    >>> study = sk.compare(sk.synthetic.ph2_like(), methods=["paper_a_logistic"])
    >>> checked = check_claims(study, [Claim("accuracy", beats="majority")])
    >>> checked.claims[0].verdict
    'reproduced'
    """
    if not isinstance(study, Study):
        raise InputError(f"`study` must be from `compare` or `score`, got {type(study).__name__}.")
    if not 0 < margin < 1:
        raise InputError(f"`margin` must be in (0, 1), such as {MARGIN}, got {margin}.")
    by_statement: dict[str, Claim] = {}
    for given in [claims] if isinstance(claims, Claim) else claims:
        claim = _complete_claim(given, study)
        if (statement := claim.get_statement()) in by_statement:
            raise InputError(f"`claims` has {statement!r} twice. Give each its own `statement`.")
        by_statement[statement] = claim
    results = [
        evaluate_claim(statement, claim, study.predictions, margin=margin)
        for statement, claim in by_statement.items()
    ]
    reference = next((str(claim.method) for claim in by_statement.values()), study.main)
    claimed_metrics = dict.fromkeys(claim.get_metric() for claim in by_statement.values())
    p = study.predictions[reference]
    notes = [failure.message for failure in study.failures]
    if len(p.scores) == 1 and any(result.kind != "ranking" for result in results):
        notes.append(
            "One run has no interval over runs, so each claimed value is inconclusive. "
            "Cross-validate with `repeats` of 2 or more; a test set has only one run."
        )
    provenance = {name: getattr(study.context, name) for name in get_type_hints(Results)}
    provenance["experiment"] = "claims"
    return CheckedClaims(
        **provenance,
        command="skinnb.check_claims(study, claims)",
        rule=describe_rule(margin),
        claims=results,
        options=study.context.options,
        margin=margin,
        runs=len(p.scores),
        majority=metrics.accuracy(metrics.majority_baseline(p)).value,
        reference=reference,
        ablation={
            metric.title: _measure_ablation(study, reference, metric)
            for metric in claimed_metrics or [ClaimedMetric("accuracy")]
        },
        notes=notes,
    )


def _complete_claim(claim: Claim, study: Study) -> Claim:
    """Return ``claim`` with the ``study``'s defaults for its ``method`` and ``positive``."""
    if not isinstance(claim, Claim):
        raise InputError(f"`claims` must hold only `Claim` objects, got {claim!r}.")
    claim = replace(claim, method=claim.method or study.main)
    metric, classes = claim.get_metric(), study.predictions[study.main].classes.tolist()
    for name in (claim.method, *claim.rivals):
        if metric.needs_scores and name in study.label_only:
            raise InputError(
                f"{name!r} gave class names but no scores, so it has no {metric.title}."
            )
    if not metric.needs_class:
        return claim
    # Both classes have the same AUC.
    positive = study.context.options.positive or (classes[0] if metric.name == "auc" else None)
    if len(classes) > 2 or positive is None:
        raise InputError(
            f"Each of the classes {classes} has its own {metric.title}. Give the claim "
            "`positive` to name one, or `average`."
        )
    return replace(claim, positive=positive)


def _measure_ablation(
    study: Study, reference: str, metric: ClaimedMetric
) -> dict[str, AblationEntry]:
    """Return the entry of ``reference``, then that of each other method but the baseline."""
    unscored = set(study.label_only) if metric.needs_scores else set()
    reference_predictions = study.predictions[reference]
    statistic = metric.build_statistic(reference_predictions)

    def measure_method(name: str) -> AblationEntry:
        p = study.predictions[name]
        value = np.nan if name in unscored else float(np.mean(metric.measure_repeats(p)))
        if name == reference:
            return AblationEntry(value=value)
        if unscored & {name, reference}:
            return AblationEntry(value=value, difference=UNDEFINED)
        difference = metrics.lead(p, reference_predictions, statistic=statistic)
        return AblationEntry(value=value, difference=difference)

    others = [name for name in study.predictions if name not in (reference, study.baseline)]
    return {name: measure_method(name) for name in (reference, *others)}
