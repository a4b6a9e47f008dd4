"""The cells of tables, and their conversion to text, HTML, Markdown, LaTeX and CSV.

A table is a DataFrame of text and :class:`Number` cells. Each number carries its own format, so a
table can be sliced, transposed and concatenated before it is rendered.
"""

import re
from dataclasses import dataclass
from html import escape

import pandas as pd

from skinnb.metrics import Estimate

_format_plain_float = "{:.2f}".format
# A caption is otherwise as narrow as its table.
_CAPTION_STYLE = "caption-side: top; text-align: left; min-width: 24em"
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[<&|~$]")
# pandas escapes every other special character.
_LATEX_SIGNS = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"✓": r"$\surd$", "✗": r"$\times$", "↑": r"$\uparrow$"}
)
# Unlike pandas's default rules, these need no package.
_LATEX_RULES = [{"selector": f"{name}rule", "props": ":hline"} for name in ("top", "mid", "bottom")]


@dataclass(frozen=True)
class Number:
    """A table's numeric cell: a ``value``, its format ``spec``, and any text that follows it.

    Examples
    --------
    >>> str(Number(Estimate(0.1, -0.05, 0.25), "+.2f"))
    '+0.10 (-0.05 to +0.25)'
    """

    value: float | Estimate
    spec: str = ".3f"
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.value:{self.spec}}{self.suffix}"


def format_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with each Number as text."""
    return table.map(lambda cell: str(cell) if isinstance(cell, Number) else cell)


def render_text(table: pd.DataFrame, *, index_names: bool = False) -> str:
    """Render ``table`` as aligned plain text, with its index's name if ``index_names``."""
    return format_cells(table).to_string(float_format=_format_plain_float, index_names=index_names)


def render_html(table: pd.DataFrame, caption: str) -> str:
    """Render ``table`` for a notebook, with ``caption`` and every cell escaped."""
    # pandas gives the index's name a header row of its own, and the columns' name the corner cell.
    cells = format_cells(table).rename_axis(index=[None] * table.index.nlevels)
    cells = cells.rename_axis(columns=[*[None] * (table.columns.nlevels - 1), table.index.name])
    html = cells.to_html(float_format=_format_plain_float, border=0)
    element = f'<caption style="{_CAPTION_STYLE}">{escape(caption)}</caption>'
    return html.replace("<thead>", f"{element}<thead>", 1) if caption else html


def render_markdown(table: pd.DataFrame) -> str:
    """Render ``table`` as a pipe table in which no cell can be read as markup."""

    def escape_markdown(text: str) -> str:
        return _MARKDOWN_SIGNS.sub(r"\\\g<0>", text)

    cells = _flatten(table).map(escape_markdown).rename(columns=escape_markdown)
    return cells.to_markdown(index=False, tablefmt="github", stralign=None, disable_numparse=True)


def render_latex(table: pd.DataFrame) -> str:
    """Render ``table`` as a ``tabular`` that needs no package, with every cell escaped."""
    styler = _flatten(table).style.hide().set_table_styles(_LATEX_RULES)
    styler.format(_finish_latex_escape, escape="latex")
    styler.format_index(_finish_latex_escape, escape="latex", axis="columns")
    return styler.to_latex()


def build_csv_rows(table: pd.DataFrame) -> tuple[list[str], list[tuple]]:
    """Return a header and rows of unformatted values. A column of estimates becomes three."""
    header, columns = [str(table.index.name)], [list(table.index)]
    for title, cells in table.items():
        values = [cell.value if isinstance(cell, Number) else cell for cell in cells]
        if any(isinstance(value, Estimate) for value in values):
            triples = [each if isinstance(each, Estimate) else (each, "", "") for each in values]
            header += [f"{title}", f"{title}, low", f"{title}, high"]
            columns += map(list, zip(*triples, strict=True))
        else:
            header.append(f"{title}")
            columns.append(values)
    rows = zip(*columns, strict=True)
    return header, [tuple("" if pd.isna(value) else value for value in row) for row in rows]


def _flatten(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with its index as the first column, and every cell as one line of text."""

    def join_lines(cell: object) -> str:
        return " ".join(str(cell).split())

    cells = format_cells(table).reset_index(names=[table.index.name or ""], allow_duplicates=True)
    return cells.map(join_lines).rename(columns=join_lines)


def _finish_latex_escape(text: str) -> str:
    # After a line break, LaTeX would read "[" or "*" as its option.
    prefix = "{}" if text.startswith(("[", "*")) else ""
    return prefix + text.translate(_LATEX_SIGNS)
