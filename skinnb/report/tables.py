"""The table constructor, and the tables that several kinds of results share."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from skinnb.errors import InputError
from skinnb.evaluation.claims import MARGIN, ClaimResult, ExperimentResults, evaluate_value_claim
from skinnb.evaluation.results import Results, encode_results
from skinnb.metrics import Estimate
from skinnb.replication.isic2017_results import ISIC2017Results
from skinnb.replication.ph2_results import PH2Results
from skinnb.report.rendering import Number
from skinnb.report.templating import render_sentence

type Cell = str | int | float | Estimate | Number | None
type Rows = dict[str, dict[str, Cell]]

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "majority": "Majority class",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "auc": "AUC",
}
SIGNED = "+.3f"  # the format of a difference
OVER_PATIENTS = "95% interval over patients"
_VERDICT_SYMBOLS = {"reproduced": "✓", "exceeded": "↑", "not reproduced": "✗", "inconclusive": "?"}


def build_table(corner: str, rows: Mapping[str, Mapping[str, Cell]]) -> pd.DataFrame:
    """Build a table from each row's cells by column title. ``corner`` names the index.

    A float or an Estimate is rendered to three decimals; wrap it in a Number for another format.
    A cell that is None or absent is empty.
    """
    titles = list(dict.fromkeys(title for row in rows.values() for title in row))
    cells = [[_wrap_cell(row.get(title)) for title in titles] for row in rows.values()]
    return pd.DataFrame(cells, pd.Index(list(rows), name=corner), titles, dtype=object)


def select_cells(values: Mapping[str, Any], titles: Mapping[str, str]) -> dict[str, Cell]:
    """Return those ``values`` whose keys are in ``titles``, by title and in that order."""
    return {title: values[key] for key, title in titles.items() if key in values}


def require_field[Value](value: Value | None, name: str) -> Value:
    """Return ``value``, the optional field ``name`` of some results, unless it is None."""
    if value is None:
        raise InputError(f"`results` has no `{name}`. Use the recorded results, or a full run's.")
    return value


def scores(corner: str, rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """Tabulate the entries of each of ``rows`` that are in ``METRIC_TITLES``."""
    metrics = {name: select_cells(row, METRIC_TITLES) for name, row in rows.items()}
    return build_table(corner, metrics)


def claims(
    results: ExperimentResults, *, recorded: ExperimentResults | None = None, only: str = ""
) -> pd.DataFrame:
    """Tabulate the claims whose ids match the pattern ``only``, beside any ``recorded`` run's."""
    recorded_claims = {claim.id: claim for claim in recorded.claims} if recorded else {}
    selected = _select_claims(results, only)
    interval = _describe_intervals(results, selected)
    measured_title = f"{'This run' if recorded else 'Measured'} ({interval})"
    rows = {}
    for claim in selected:
        row: dict[str, Cell] = {
            "Paper": _build_paper_cell(claim),
            measured_title: _build_measured_cell(claim),
            "Verdict": format_verdict(claim.verdict),
        }
        if other := recorded_claims.get(claim.id):
            row[f"Recorded runs ({interval})"] = _build_measured_cell(other)
            row["Recorded verdict"] = format_verdict(other.verdict)
        rows[claim.statement] = row
    return build_table("Claim", rows)


def format_verdict(verdict: str) -> str:
    """Return ``verdict`` after its symbol, if it has one."""
    return f"{_VERDICT_SYMBOLS.get(verdict, '')} {verdict}".lstrip()


def verdicts(results: ExperimentResults) -> str:
    """Count the verdicts, as in "Of 3 claims: 2 reproduced, 1 inconclusive."."""
    counts = Counter(claim.verdict for claim in results.claims)
    return render_sentence("common.txt", "verdicts", counts)


def build_margin_table(results: ExperimentResults, only: str) -> pd.DataFrame:
    """Tabulate the verdicts on the claims that match ``only``, under three equivalence margins."""
    rows: Rows = {}
    for claim in _select_claims(results, only):
        row = rows[claim.statement] = {}
        for margin in (0.01, MARGIN, 0.05):
            result = evaluate_value_claim(claim.id, "", claim.paper, claim.estimate, margin=margin)
            row[f"Margin {margin}"] = format_verdict(result.verdict)
    return build_table("Claim", rows)


def arithmetic(results: PH2Results | ISIC2017Results) -> pd.DataFrame:
    """Tabulate the consistency checks of a paper's own values."""
    rows = {
        check.check: {"Holds": "yes" if check.holds else "no", "Finding": check.finding}
        for check in results.arithmetic
    }
    return build_table("Check", rows)


def build_provenance_table(results: Results) -> pd.DataFrame:
    """Tabulate a run's data, options, seeds and software, each as JSON."""
    rows = {
        key: {"Value": json.dumps(encode_results(results[key]), ensure_ascii=False)}
        for key in ("data", "options", "seeds", "source", "versions")
    }
    return build_table("Run", rows)


def _wrap_cell(cell: Cell) -> str | Number:
    match cell:
        case None:
            return ""
        case str() | Number():
            return cell
        case float() | Estimate():
            return Number(cell)
    return Number(cell, "d")


def _select_claims(results: ExperimentResults, pattern: str) -> list[ClaimResult]:
    return [claim for claim in results.claims if re.search(pattern, claim.id)]


def _describe_intervals(results: ExperimentResults, selected: list[ClaimResult]) -> str:
    """Name what the intervals of the ``selected`` claims are over."""
    kinds = {claim.kind for claim in selected}
    # Paper B's runs each train on the same split, so their variance is added to the patients'.
    unit = "patients and runs" if isinstance(results, ISIC2017Results) else "patients"
    if kinds.isdisjoint({"figure", "implied"}):
        return f"95% interval over {unit}"
    return "95% interval over runs" + (f"; differences over {unit}" if "ranking" in kinds else "")


def _build_paper_cell(claim: ClaimResult) -> Cell:
    if claim.kind == "ranking":
        return "difference > 0"
    return Number(claim.paper, suffix=" (implied)" if claim.kind == "implied" else "")


def _build_measured_cell(claim: ClaimResult) -> Number:
    spec = SIGNED if claim.kind == "ranking" else ".3f"
    if pd.isna(claim.low) and not pd.isna(claim.measured):
        return Number(claim.measured, spec, " (one run)")
    return Number(claim.estimate, spec)
