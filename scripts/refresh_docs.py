"""Fill the docs' generated blocks, and redraw their plots.

A block opens with ``<!-- results: name -->`` or ``<!-- reference: name -->``.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import matplotlib.style
import pandas as pd

from scripts.references import render_command_reference, render_python_reference
from skinnb.cli import build_parser
from skinnb.evaluation.claims import RULE
from skinnb.replication.ledger import recorded, recorded_seeds
from skinnb.report import beyond, isic2017, ph2, plots, tables
from skinnb.report.rendering import render_markdown
from skinnb.report.templating import render_sentence

ROOT = Path(__file__).parents[1]
EXPERIMENTS = ("ph2", "isic2017", "beyond")
BLOCK_PATTERN = re.compile(r"(<!-- \w+: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK_PATTERN.search(path.read_text("utf-8"))
]
_PAPER_B_HEADLINES = "^macro_auc|^recall$|^melanoma_recall"


@cache
def build_blocks() -> dict[str, pd.DataFrame | str]:
    """Return each block's table or text by name, from the code and the recorded results."""
    paper_a, paper_b, shipped = map(recorded, EXPERIMENTS)
    runs = recorded_seeds("isic2017")

    def join_papers(build: Callable[..., pd.DataFrame], paper_a_pattern: str) -> pd.DataFrame:
        first = build(paper_a, only=paper_a_pattern).rename("A. {}".format)
        second = build(paper_b, only=_PAPER_B_HEADLINES).rename("B. {}".format)
        return pd.concat([first, second])

    return {
        "commands": render_command_reference(build_parser()),
        "python": render_python_reference(),
        "headlines": join_papers(tables.claims, "top2_accuracy|^cascade"),
        "baselines": render_sentence("common.txt", "baselines", paper_a, paper_b),
        "rule": RULE,
        "margins": join_papers(tables.build_margin_table, "top2_accuracy"),
        "a_labels": ph2.label_sentence(paper_a),
        "a_experts": ph2.expert_table(paper_a),
        "a_signs": ph2.sign_table(paper_a),
        "a_verdicts": tables.verdicts(paper_a),
        "a_claims": tables.claims(paper_a),
        "a_accuracies": ph2.accuracy_table(paper_a),
        "a_control": ph2.control_table(paper_a),
        "a_cascade": ph2.cascade_sentence(paper_a),
        "a_segmentation": ph2.segmentation_table(paper_a),
        "a_segmenters": ph2.segmenter_table(paper_a),
        "a_sweep": ph2.sweep_table(paper_a),
        "a_mistakes": ph2.mistake_table(paper_a),
        "a_null": ph2.null_table(paper_a),
        "a_shortcuts": ph2.shortcut_table(paper_a),
        "a_deviations": ph2.deviation_table(paper_a),
        "a_arithmetic": tables.arithmetic(paper_a),
        "b_data": isic2017.describe_data(paper_b),
        "b_verdicts": tables.verdicts(paper_b),
        "b_claims": tables.claims(paper_b),
        "b_seeds": isic2017.seed_table(runs),
        "b_spread": isic2017.describe_seeds(runs),
        "b_scores": isic2017.score_table(paper_b),
        "b_classes": isic2017.build_class_table(paper_b),
        "b_trials": isic2017.trial_table(paper_b),
        "b_training": isic2017.training_sentence(paper_b),
        "b_arithmetic": tables.arithmetic(paper_b),
        "published": beyond.target_table(shipped).drop(columns="Verdict"),
        "left_out": beyond.build_left_out_table(shipped),
        "recalibration": beyond.build_recalibration_table(shipped),
        "threshold": beyond.describe_threshold(shipped),
        "flags": beyond.describe_flags(shipped),
        "steadiness": beyond.build_invariance_table(shipped),
        "training_data": beyond.describe_data(shipped),
        "masks": beyond.segmentation_table(shipped),
        "clinics": beyond.clinic_table(shipped),
        "decisions": beyond.decision_table(shipped),
    }


def fill_blocks(page: str) -> str:
    """Return the Markdown ``page`` with the content of every block replaced."""

    def render_block(match: re.Match) -> str:
        opening, name, closing = match.groups()
        block = build_blocks()[name]
        text = block if isinstance(block, str) else render_markdown(block)
        return f"{opening}\n{text}\n\n{closing}"

    return BLOCK_PATTERN.sub(render_block, page)


def write_plots() -> None:
    """Redraw the docs' plots of the recorded results."""
    paper_a, paper_b, shipped = map(recorded, EXPERIMENTS)
    with matplotlib.style.context(plots.STYLE):
        plots_by_stem = {
            "specification-curve": ph2.specification_picture(paper_a),
            "isic-training": isic2017.history_picture(paper_b),
            "isic-confusion": isic2017.confusion_picture(*recorded_seeds("isic2017")),
            "isic-curves": isic2017.plot_curves(paper_b),
            "reliability": beyond.plot_calibration(shipped),
        }
        for stem, plot in plots_by_stem.items():
            (ROOT / "docs" / "images" / f"{stem}.png").write_bytes(plots.encode_figure(plot.figure))


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(fill_blocks(path.read_text("utf-8")), "utf-8")
    write_plots()
