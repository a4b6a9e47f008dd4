"""Display plots, tables and computed sentences in a notebook."""

import base64
from html import escape
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from skinnb.replication import ledger
from skinnb.report import plots
from skinnb.report.lettering import escape_mathtext
from skinnb.report.page import Plot
from skinnb.report.rendering import render_html, render_text

_MIN_PHOTOGRAPH_HEIGHT = 50  # pixels, which no confusion matrix reaches


def show(item: Plot | pd.DataFrame | str, *, source: str = "", caption: str = "") -> None:
    """Display a plot with its alt text, a table or a sentence, and name the data's ``source``.

    ``caption`` is a sentence that says what a table holds.
    """
    if isinstance(item, Plot):
        _display_plot(item, source)
    elif isinstance(item, pd.DataFrame):
        caption = f"{caption} Source: {source}.".strip() if source else caption
        _display_text(render_html(item, caption), render_text(item, index_names=True))
    else:
        text = f"{item} ({source})" if source else item
        _display_text(f"<p>{escape(text)}</p>", text)


def show_recorded(
    item: Plot | pd.DataFrame | str, experiment: str = "ph2", *, caption: str = ""
) -> None:
    """Display ``item`` as :func:`show` does, with the recorded ``experiment``'s data as source."""
    if experiment == "beyond":
        source = "images (ISIC-2017 as 256x192 copies)"
    else:
        data = ledger.recorded(experiment)["data"]
        is_reduced = data.get("median_size") == "256x192"
        source = f"{data['name']} (256x192 copies)" if is_reduced else data["name"]
    show(item, source=f"recorded on real {source}", caption=caption)


def annotate_source(figure: Figure, source: str) -> None:
    """Write ``source`` in a corner of ``figure``, so that every copy of it names its data."""
    if not source:
        return
    engine: Any = figure.get_layout_engine()
    if engine and not figure.legends:
        margin = 0.16 / figure.get_figheight()
        engine.set(rect=(0, margin, 1, 1 - margin))
    figure.text(
        0.997, 0.006, escape_mathtext(source), ha="right", va="bottom", size=8, color="#555555"
    )


def _display_plot(plot: Plot, source: str) -> None:
    annotate_source(plot.figure, source)
    images = (image for ax in plot.figure.axes for image in ax.images)
    if any(image.get_size()[0] > _MIN_PHOTOGRAPH_HEIGHT for image in images):
        # A photograph is ten times as large as a PNG.
        mime_type = "image/jpeg"
        content = plots.encode_figure(plot.figure, "jpeg", quality=90, subsampling=0)
    else:
        mime_type = "image/png"
        content = plots.encode_figure(plot.figure)
    bundle = {mime_type: base64.b64encode(content).decode(), "text/plain": plot.alt}
    display(bundle, metadata={mime_type: {"alt": plot.alt}}, raw=True)


def _display_text(html: str, text: str) -> None:
    display({"text/html": html, "text/plain": text}, raw=True)
