"""The explorer of the equivalence test, on paper B's recorded runs."""

import numpy as np

from skinnb.data.dataset import ISIC_CLASSES
from skinnb.evaluation.claims import MARGIN, evaluate_value_claim
from skinnb.metrics import Estimate
from skinnb.replication import paper_b
from skinnb.report import plots
from skinnb.report.tables import format_verdict
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course
from skinnb.teaching.explorer import (
    Drawing,
    Explorer,
    make_dropdown,
    make_selection_slider,
    make_slider,
)
from skinnb.teaching.snippets import make_snippet_runner

_MARGINS = [0.005, 0.01, MARGIN, 0.03, 0.05, 0.1]
# Each claim's expression for one recorded ``run``, and its value in the paper.
_CLAIMS = {
    "macro AUC": ("run.test.macro_auc", paper_b.SCORES["macro_auc"][1]),
    "weighted recall": ("run.test.recall", paper_b.SCORES["recall"][1]),
    **{
        f"{name.split('_')[-1]} recall": (f"run.classes[{name!r}]['sensitivity']", recall)
        for name, recall in zip(ISIC_CLASSES, paper_b.CLASS_RECALLS, strict=True)
    },
}


def equivalence_test(course: Course) -> Explorer:
    """Explore how a claim's verdict depends on the margin and on the number of runs."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(claim: str, margin: float, runs: int) -> Drawing:
        expression, paper_value = _CLAIMS[claim]
        snippet = run_snippet(
            None,
            "from scipy import stats",
            "seed_runs = sk.recorded_seeds('isic2017')",
            f"values = [{expression}.value for run in seed_runs[:{runs}]]",
            "limits = stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values))",
            f"{paper_value}, np.mean(values), max(limits[0], 0), min(limits[1], 1)",
        )
        paper, estimate = snippet.value[0], Estimate(*snippet.value[1:])
        values = snippet.variables["values"]
        verdict = evaluate_value_claim(claim, claim, paper, estimate, margin=margin).verdict

        figure, (ax,) = get_canvas("p")
        ax.axvspan(paper - margin, paper + margin, color=plots.GREEN, alpha=0.15, label="Margin")
        ax.axvline(paper, color=plots.GREY, linestyle="--", label="Paper")
        ax.plot(values, np.ones(runs), "kx", label="One run")
        ax.hlines(0, estimate.low, estimate.high, color=plots.BLUE)
        ax.plot(estimate.value, 0, "o", color=plots.BLUE, label="Mean, 95% interval over runs")
        ax.text(0.01, 0.92, format_verdict(verdict), transform=ax.transAxes, weight="bold")
        distances = np.abs(np.subtract([*values, *estimate], paper))
        half_width = 1.1 * max(*distances, _MARGINS[-1])
        ax.set(xlabel=claim, xlim=(paper - half_width, paper + half_width), ylim=(-1, 2), yticks=[])
        plots.add_legend_above(ax)
        summary = f"The paper has {paper:.3f}, and our runs {estimate}: {verdict}."
        return Drawing(figure, summary, snippet.code, "recorded on real ISIC-2017")

    return Explorer(
        course,
        draw_frame,
        "Each run's value, and their mean's interval beside the margin around the paper's value.",
        has_image=False,
        claim=make_dropdown(*_CLAIMS),
        margin=make_selection_slider(MARGIN, _MARGINS),
        runs=make_slider(6, 2, 6),
    )
