"""Published claims, and the one equivalence test that evaluates them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from skinnb import metrics
from skinnb.errors import InputError, require_choice
from skinnb.evaluation.claimed_metrics import ClaimedMetric
from skinnb.evaluation.results import Record, Results
from skinnb.metrics import Estimate, Predictions
from skinnb.metrics.intervals import estimate_mean

# Under half of 0.045, the smallest gap by which either paper ranks one method above another.
MARGIN = 0.02


def describe_rule(margin: float) -> str:
    """Return the rule of the verdicts under the equivalence ``margin``, as a paragraph."""
    return (
        "A claimed value gets an equivalence test. We score the same images as the paper, so we "
        "measure the mean of our runs, with a 95% interval over runs. The claim is reproduced if "
        f"the whole interval lies within {margin:g} of the paper's value, not reproduced if all of "
        f"it lies more than {margin:g} below, and exceeded if all of it lies more than {margin:g} "
        "above. A claimed ranking is about other patients too, so its paired difference gets a 95% "
        "interval over patients. It is reproduced if the whole interval is above 0, and not "
        "reproduced if it is below. Anything else is inconclusive."
    )


RULE = describe_rule(MARGIN)


class ClaimResult(Record):
    """A stated value (``paper``), our measurement with its 95% interval, and the verdict.

    ``kind`` is "figure" for a reported value, "implied" for one that only follows from others,
    "ranking" for a paired difference, where ``paper`` is 0, or "target" for a goal of our own.
    """

    id: str
    statement: str
    kind: str
    paper: float
    measured: float
    low: float
    high: float
    verdict: str

    @classmethod
    def from_estimate(
        cls, id: str, statement: str, kind: str, paper: float, estimate: Estimate, verdict: str
    ) -> Self:
        return cls(
            id=id,
            statement=statement,
            kind=kind,
            paper=paper,
            measured=estimate.value,
            low=estimate.low,
            high=estimate.high,
            verdict=verdict,
        )

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.measured, self.low, self.high)


@dataclass(frozen=True)
class Claim:
    """A paper's claim for :func:`skinnb.check_claims`: a metric's ``value``, or a ranking.

    Parameters
    ----------
    metric : str
        ``"accuracy"`` or ``"balanced_accuracy"``, or one of a class against the rest:
        ``"sensitivity"`` (or ``"recall"``), ``"specificity"``, ``"precision"``, ``"f1"``, ``"auc"``
        and ``"average_precision"``. The predicted class is the one with the highest score.
    value : float, optional
        The paper's value, from 0 to 1.
    method : str, optional
        The name of the method in the study. By default it is the study's main method.
    beats : str or list of str
        In place of ``value``: the claim is that ``method`` is better than each of these methods.
    positive : str, optional
        The class that ``metric`` is of. With two classes, it defaults to the study's.
    average : {"macro", "weighted"}, optional
        In place of ``positive``: the mean over the classes, as in scikit-learn.
    statement : str, optional
        The claim's title in tables.

    Examples
    --------
    >>> value = Claim("sensitivity", 0.97, method="Theirs", positive="melanoma")
    >>> ranking = Claim("accuracy", method="Theirs", beats=["With k-means", "No texture"])
    """

    metric: str
    value: float | None = None
    _: KW_ONLY
    method: str | None = None
    beats: str | Sequence[str] = ()
    positive: Any = None
    average: str | None = None
    statement: str | None = None

    def __post_init__(self) -> None:
        self.get_metric()  # Its constructor validates the three fields.
        if (self.value is None) != bool(self.rivals):
            raise InputError(
                f"A claim needs exactly one of `value` and `beats`, got {self.value!r} and "
                f"{self.beats!r}."
            )
        if self.value is not None and not (isinstance(self.value, Real) and 0 <= self.value <= 1):
            raise InputError(
                f"`value` must be a proportion in [0, 1], such as 0.985 for 98.5%, got "
                f"{self.value!r}."
            )
        if self.method in self.rivals:
            raise InputError(f"`beats` must not contain the claim's own `method`, {self.method!r}.")

    @property
    def rivals(self) -> list[str]:
        return [self.beats] if isinstance(self.beats, str) else list(dict.fromkeys(self.beats))

    def get_metric(self) -> ClaimedMetric:
        return ClaimedMetric(self.metric, self.positive, self.average)

    def get_statement(self) -> str:
        """Return ``statement``, or else one that names the methods and the metric."""
        ranking = f" beats {' and '.join(self.rivals)}" if self.rivals else ""
        return self.statement or f"{self.method}{ranking}: {self.get_metric().title}"


class ArithmeticCheck(Record):
    """Whether some of a paper's reported values are consistent with each other."""

    check: str
    holds: bool
    finding: str


class ExperimentResults(Results):
    """Results with claims. ``command`` produces them, and ``rule`` describes their verdicts."""

    command: str
    rule: str
    claims: list[ClaimResult]


def evaluate_claim(
    id: str, claim: Claim, predictions: Mapping[str, Predictions], *, margin: float = MARGIN
) -> ClaimResult:
    """Evaluate ``claim`` on each method's ``predictions``. Each of their repeats is one run."""
    require_choice("method", claim.method, predictions)
    for name in claim.rivals:
        require_choice("beats", name, predictions)
    p, metric, statement = predictions[str(claim.method)], claim.get_metric(), claim.get_statement()
    if claim.value is not None:
        estimate = estimate_over_runs(metric.measure_repeats(p))
        return evaluate_value_claim(id, statement, float(claim.value), estimate, margin=margin)
    rivals = [predictions[name] for name in claim.rivals]
    difference = metrics.lead(p, *rivals, statistic=metric.build_statistic(p))
    return evaluate_ranking_claim(id, statement, difference)


def estimate_over_runs(values: Sequence[float], *, minimum: float = 0.0) -> Estimate:
    """Estimate the mean of ``values``, with Student's interval clipped to [``minimum``, 1].

    A single run has no interval.
    """
    if len(values) == 1:
        return Estimate(float(values[0]), np.nan, np.nan)
    return Estimate(*np.clip(estimate_mean(values), minimum, 1).tolist())


def estimate_difference_over_runs(differences: Sequence[Estimate]) -> Estimate:
    """Estimate the mean of paired ``differences``, with the variance of both patients and runs."""
    value, low, high = np.mean(differences, axis=0).tolist()
    over_runs = estimate_over_runs([each.value for each in differences], minimum=-1)
    below = np.hypot(value - low, value - over_runs.low)
    above = np.hypot(high - value, over_runs.high - value)
    return Estimate(value, float(value - below), float(value + above))


def evaluate_value_claim(
    id: str, statement: str, paper: float, estimate: Estimate, *, margin: float = MARGIN
) -> ClaimResult:
    """Test ``estimate`` for equivalence with the value ``paper``, where higher is better."""
    if estimate.high < paper - margin:
        verdict = "not reproduced"
    elif estimate.low > paper + margin:
        verdict = "exceeded"
    elif paper - margin <= estimate.low and estimate.high <= paper + margin:
        verdict = "reproduced"
    else:
        verdict = "inconclusive"
    return ClaimResult.from_estimate(id, statement, "figure", paper, estimate, verdict)


def evaluate_ranking_claim(id: str, statement: str, difference: Estimate) -> ClaimResult:
    """Test whether the paired ``difference`` between two methods is positive."""
    if difference.low > 0:
        verdict = "reproduced"
    elif difference.high < 0:
        verdict = "not reproduced"
    else:
        verdict = "inconclusive"
    return ClaimResult.from_estimate(id, statement, "ranking", 0.0, difference, verdict)
