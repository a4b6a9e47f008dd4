"""Loading results files, and the recorded runs that ship with skinnb."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from skinnb.errors import InputError, require_choice
from skinnb.evaluation.claims import RULE, ExperimentResults
from skinnb.evaluation.leakage_results import Review
from skinnb.evaluation.mask_scoring import MaskResults
from skinnb.evaluation.results import Results, decode_results, read_document
from skinnb.evaluation.study_claims import CheckedClaims
from skinnb.evaluation.study_results import StudyResults
from skinnb.replication import paper_b
from skinnb.replication.beyond_results import BeyondResults
from skinnb.replication.isic2017_results import ISIC2017Results
from skinnb.replication.ph2_results import PH2Results

RECORDED = Path(__file__).parent / "results"
RESULT_TYPES: dict[str, type[ExperimentResults]] = {
    "ph2": PH2Results,
    "isic2017": ISIC2017Results,
    "beyond": BeyondResults,
}
_STORED_TYPES: dict[str, type[Results]] = {
    **RESULT_TYPES,
    "claims": CheckedClaims,
    "review": Review,
}


def load(file: Path | str) -> Any:
    """Read a results file of this or an earlier release. No code in it can run.

    Parameters
    ----------
    file : path

    Returns
    -------
    Results
        The subclass for the command that wrote ``file``, such as ``PH2Results``.
    """
    document = read_document(file)
    if "masks" in document:
        return decode_results(document, MaskResults)
    return decode_results(
        document, _STORED_TYPES.get(str(document.get("experiment")), StudyResults)
    )


def recorded(experiment: str) -> Any:
    """Load the results of a full run on real data, which ship with skinnb.

    Parameters
    ----------
    experiment : {"ph2", "isic2017", "beyond"}
        Paper A, paper B, or the shipped models. Paper B's ``claims`` are evaluated on all of
        :func:`recorded_seeds`, and its other fields are those of the first run.

    Returns
    -------
    PH2Results, ISIC2017Results or BeyondResults
        Each field is an attribute, and also a key.

    Examples
    --------
    >>> recorded("ph2").data.images, recorded("ph2")["data"]["images"]
    (200, 200)
    """
    runs = recorded_seeds(experiment)
    return judged_together(runs) if experiment == "isic2017" else runs[0]


def recorded_seeds(experiment: str) -> list[Any]:
    """Load each recorded run of an experiment, in the order of their training seeds.

    Parameters
    ----------
    experiment : {"ph2", "isic2017", "beyond"}

    Examples
    --------
    >>> [run.seeds["training"] for run in recorded_seeds("isic2017")]
    [0, 1, 2, 3, 4, 5]
    """
    require_choice("experiment", experiment, RESULT_TYPES)
    repeat_files = sorted(RECORDED.glob(f"{experiment}-seed*.json"))
    return [load(file) for file in (RECORDED / f"{experiment}.json", *repeat_files)]


def judged_together(runs: Sequence[ISIC2017Results]) -> ISIC2017Results:
    """Return the first of paper B's ``runs``, with its claims evaluated on all of them."""
    seeds = [run.seeds["training"] for run in runs]
    if not runs or len(set(seeds)) < len(runs):
        raise InputError(f"`runs` must have distinct training seeds, got {seeds}.")
    # Each run selects its own number of frozen blocks.
    ignored = {"seed": None, "frozen_blocks": None}
    designs = [
        (run.data, replace(run.options, recipe=run.options.recipe | ignored)) for run in runs
    ]
    if designs.count(designs[0]) < len(runs):
        raise InputError(
            "`runs` must differ in their seed alone, but their data or options differ."
        )
    return replace(runs[0], rule=RULE, claims=paper_b.evaluate_claims(runs))
