"""A report's tables and plots as separate files, for a thesis or a paper."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from anyascii import anyascii

from skinnb._runtime.outputs import write_csv
from skinnb.report.page import Exhibit, Plot
from skinnb.report.rendering import build_csv_rows, render_latex

SUBDIRECTORIES = ("figures", "tables")
_MAX_SLUG_LENGTH = 50


def export_exhibits(directory: Path, exhibits: Iterable[Exhibit]) -> None:
    """Write each plot as SVG and PDF, and each table as CSV and LaTeX, below ``directory``."""
    counts: Counter[str] = Counter()
    for _, item, name in exhibits:
        subdirectory = "figures" if isinstance(item, Plot) else "tables"
        counts[subdirectory] += 1
        stem = directory / subdirectory / f"{counts[subdirectory]:02}-{_make_slug(name)}"
        stem.parent.mkdir(exist_ok=True)
        if isinstance(item, Plot):
            _export_plot(item, stem)
        else:
            _export_table(item, stem)


def _make_slug(name: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", anyascii(name).lower())
    return slug[:_MAX_SLUG_LENGTH].strip("-")


def _export_plot(plot: Plot, stem: Path) -> None:
    plot.figure.set_layout_engine(None)  # It was laid out when the page was rendered.
    for suffix in (".svg", ".pdf"):
        plot.figure.savefig(stem.with_suffix(suffix), dpi=150)


def _export_table(table: pd.DataFrame, stem: Path) -> None:
    write_csv(stem.with_suffix(".csv"), *build_csv_rows(table))
    stem.with_suffix(".tex").write_text(render_latex(table), "utf-8", errors="backslashreplace")
