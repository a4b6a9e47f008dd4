"""Plots of claims, and the tables of ``templates/claims.html`` and ``templates/review.html``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skinnb.evaluation.claims import MARGIN, ClaimResult
from skinnb.evaluation.leakage_results import Review
from skinnb.evaluation.study_claims import CheckedClaims
from skinnb.report import plots
from skinnb.report.lettering import format_label
from skinnb.report.page import Plot
from skinnb.report.rendering import Number
from skinnb.report.tables import SIGNED, Rows, build_table, format_verdict

# Each verdict's marker and colour.
_VERDICT_STYLES = {
    "reproduced": ("o", plots.GREEN),
    "exceeded": ("^", plots.BLUE),
    "not reproduced": ("X", plots.RED),
    "inconclusive": ("s", plots.GREY),
}
_LABEL_WIDTH = 45


def plot_equivalence_tests(claims: Sequence[ClaimResult], margin: float = MARGIN) -> Plot:
    """Plot the interval of each claimed value among ``claims``, against the ``margin``."""
    value_claims = [claim for claim in claims if claim.kind != "ranking"]
    figure, (ax,) = plots.create_panels(height=1.1 + 0.32 * len(value_claims))
    ax.axvline(0, color=plots.GREY, linewidth=0.8)
    ax.axvspan(-margin, margin, color=plots.GREEN, alpha=0.15, linewidth=0)
    for row, claim in enumerate(value_claims):
        marker, colour = _VERDICT_STYLES[claim.verdict]
        value, low, high = np.subtract(claim.estimate, claim.paper)
        ax.hlines(row, low, high, color=colour)
        ax.plot(value, row, marker, color=colour)
        verdict = format_verdict(claim.verdict)
        ax.text(1.02, row, verdict, va="center", transform=ax.get_yaxis_transform())
    labels = [format_label(claim.statement, _LABEL_WIDTH) for claim in value_claims]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.set_xlabel("Measured minus the paper's value (95% interval over runs)")
    alt = f"Each claimed value's equivalence test. The band is the margin of ±{margin:g}."
    return Plot(figure, alt)


def build_ablation_table(results: CheckedClaims) -> pd.DataFrame:
    """Tabulate each method's metrics, and its paired differences from the reference method."""
    rows: Rows = {}
    for metric, entries in results.ablation.items():
        for method, entry in entries.items():
            value = "undefined" if np.isnan(entry.value) else entry.value
            difference = Number(entry.difference, SIGNED) if entry.difference else "reference"
            rows.setdefault(method, {}).update(
                {
                    metric[0].upper() + metric[1:]: value,
                    f"Difference in {metric} (95% interval over patients)": difference,
                }
            )
    return build_table("Method", rows)


def build_review_table(results: Review) -> pd.DataFrame:
    """Tabulate the accuracy under each mistake, and its difference from the correct protocol's."""
    rows: Rows = {
        str(title): {"Accuracy": accuracy, "Inflation": Number(inflation, SIGNED)}
        for title, accuracy, inflation in results.table().itertuples()
    }
    return build_table("Protocol", rows)


def plot_review(results: Review) -> Plot:
    """Plot the accuracy under each mistake, beside the correct interval and the paper's value."""
    accuracies = results.table()["Accuracy"]
    figure, (ax,) = plots.create_panels(height=1.3 + 0.3 * len(accuracies))
    label = "No mistake, 95% interval over patients"
    ax.axvspan(results.honest.low, results.honest.high, color=plots.BLUE, alpha=0.15, label=label)
    ax.plot(accuracies, accuracies.index, "o", color=plots.BLUE)
    if results.options.reported is not None:
        ax.axvline(results.options.reported, color=plots.RED, linestyle="--", label="Paper")
    ax.set(xlabel="Accuracy", ylim=(len(accuracies) - 0.5, -0.5))
    plots.add_legend_below(figure)
    return Plot(figure, "The accuracy that each mistake would report.")
