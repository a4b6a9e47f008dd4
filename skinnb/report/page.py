"""Self-contained HTML pages: a report, and a private page for its plots of patients' images.

A report's template extends ``layout.html``. It calls ``page.add_heading(text)`` to start a
section, and ``page.add(item, name, caption)`` to show a table or a Plot, as ``study.html`` does.
"""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from skinnb.report import plots
from skinnb.report.lettering import add_fonts
from skinnb.report.templating import ENVIRONMENT, call_macro

REPORT_FILENAME = "report.html"
PRIVATE_FILENAME = "private.html"


@dataclass(frozen=True)
class Plot:
    """A figure and its alt text. Set ``private`` if it shows any part of a patient's image."""

    figure: Figure
    alt: str
    private: bool = False

    def __post_init__(self) -> None:
        add_fonts(self.figure)

    def encode_data_url(self) -> str:
        """Return the figure as a PNG in a ``data:`` URL."""
        png = plots.encode_figure(self.figure)
        return f"data:image/png;base64,{base64.b64encode(png).decode()}"


class Exhibit(NamedTuple):
    """A table or plot, the heading of its section, and the name of its exported files."""

    heading: str
    item: Plot | pd.DataFrame
    name: str


@dataclass
class Page:
    """Renders a template's headings, tables and plots, and records each table and plot."""

    heading: str = ""
    exhibits: list[Exhibit] = field(default_factory=list)
    private_exhibits: list[Exhibit] = field(default_factory=list)

    def add_heading(self, text: str) -> str:
        """Start a section, and return its heading as HTML."""
        self.heading = text
        return call_macro("elements.html", "heading", text)

    def add(self, item: Plot | pd.DataFrame, name: str = "", caption: str = "") -> str:
        """Return ``item`` as HTML. A private plot is replaced by a link to the private page.

        ``name`` is for its exported files, and defaults to the heading. A named item shows its
        number, which its files have too. ``caption`` is for a table, since a plot has its own.
        """
        exhibit = Exhibit(self.heading, item, name or self.heading)
        if isinstance(item, Plot) and item.private:
            self.private_exhibits.append(exhibit)
            return call_macro("elements.html", "private_link", item, PRIVATE_FILENAME)
        self.exhibits.append(exhibit)
        is_plot = isinstance(item, Plot)
        number = sum(isinstance(each.item, Plot) == is_plot for each in self.exhibits)
        label = f"{'Figure' if is_plot else 'Table'} {number}." if name else ""
        if is_plot:
            return call_macro("elements.html", "plot", item, label)
        return call_macro("elements.html", "table", item, label, caption)


def write_pages(directory: Path, template_name: str, **context: Any) -> list[Exhibit]:
    """Write the report, and the private page if it needs one. Return the report's exhibits."""
    page = Page()
    _write_html(directory / REPORT_FILENAME, template_name, page=page, **context)
    if page.private_exhibits:
        _write_html(directory / PRIVATE_FILENAME, "private.html", exhibits=page.private_exhibits)
    return page.exhibits


def _write_html(path: Path, template_name: str, **context: Any) -> None:
    html = ENVIRONMENT.get_template(template_name).render(context)
    path.write_text(html, "utf-8", errors="backslashreplace")
