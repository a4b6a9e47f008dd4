import io

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from skinnb.metrics import Estimate
from skinnb.report import rendering
from skinnb.report.rendering import Number
from skinnb.report.tables import build_table
from skinnb.teaching import display

MARKUP = r"<b>*a*</b> | _b_ `c` [d](e) &amp; \* ~~f~~"


@pytest.fixture
def table():
    return build_table(
        "Method",
        {
            "a": {
                "AUC": Estimate(0.912345, 0.8, 0.95),
                "Difference": Number(Estimate(0.05, -0.01, 0.1), "+.2f"),
                "Images": np.int64(1200),
                "Note": "0.5 (0.4 to 0.6)",
            },
            "b": {"AUC": Estimate(np.nan, np.nan, np.nan), "Difference": None, "Images": 7},
        },
    )


def test_cells_keep_their_formats_when_sliced_and_transposed(table):
    assert rendering.format_cells(table.iloc[:, :3].T).to_dict("list") == {
        "a": ["0.912 (0.800 to 0.950)", "+0.05 (-0.01 to +0.10)", "1200"],
        "b": ["undefined", "", "7"],
    }
    assert "0.912 (0.800 to 0.950)" in repr(table[["AUC"]])


def test_csv_has_unrounded_values_and_parses_no_text(table):
    header, rows = rendering.build_csv_rows(table)
    assert header[:5] == ["Method", "AUC", "AUC, low", "AUC, high", "Difference"]
    assert rows == [
        ("a", 0.912345, 0.8, 0.95, 0.05, -0.01, 0.1, 1200, "0.5 (0.4 to 0.6)"),
        ("b", "", "", "", "", "", "", 7, ""),
    ]


def test_markdown_parser_reads_markup_back_as_text():
    table = build_table(MARKUP, {MARKUP: {MARKUP: MARKUP, "Number": "1.50"}})
    tokens = MarkdownIt("js-default", {"html": True}).parse(rendering.render_markdown(table))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [[(each.type, each.content) for each in cell] for cell in cells] == [
        [("text", text)] for text in (MARKUP, MARKUP, "Number", MARKUP, MARKUP, "1.50")
    ]


def test_latex_escapes_every_special_character():
    table = build_table("x^2", {"[a]\\{b}#": {"AUC_1": "<5% &\n\n~$|>"}})
    assert rendering.render_latex(table).splitlines() == [
        r"\begin{tabular}{ll}",
        r"\hline",
        r"x\textasciicircum 2 & AUC\_1 \\",
        r"\hline",
        r"{}[a]\textbackslash \{b\}\# & "
        r"\textless{}5\% \& \textasciitilde \$\textbar{}\textgreater{} \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_show_renders_numbers_and_escapes_text(table, monkeypatch):
    bundles = []
    monkeypatch.setattr(display, "display", lambda bundle, raw: bundles.append(bundle))
    display.show(table.rename(index={"b": "<i>"}), source="<u>")
    display.show(pd.DataFrame({"Mean": [0.12345]}))
    for text in bundles[0].values():
        assert "0.912 (0.800 to 0.950)" in text
    assert "<i>" not in bundles[0]["text/html"] and "<u>" not in bundles[0]["text/html"]
    assert pd.read_csv(io.StringIO(bundles[1]["text/plain"]), sep=r"\s+")["Mean"].item() == 0.12
