"""The Jinja environment of ``templates/``.

A ``.html`` file is a page, in which every value is escaped. A ``.txt`` file has a macro for each
passage that terminals, notebooks and docs show too. A page gets such a passage through a Python
function that calls :func:`render_paragraphs`. It must never import the macro, whose unescaped
output Jinja would then trust as HTML.
"""

import math
import re
from typing import Any

import jinja2

from skinnb.models.confounding import PROPERTY_TITLES

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("skinnb.report"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
ENVIRONMENT.globals["PROPERTY_TITLES"] = PROPERTY_TITLES
ENVIRONMENT.filters["number"] = lambda value, spec=".3f": format(value, spec)
ENVIRONMENT.filters["percent"] = lambda proportion: f"{100 * proportion:g}%"
ENVIRONMENT.tests["nan"] = math.isnan


def call_macro(template_name: str, macro_name: str, *args: Any, **kwargs: Any) -> str:
    """Return the output of a template's macro for these arguments."""
    return getattr(ENVIRONMENT.get_template(template_name).module, macro_name)(*args, **kwargs)


def render_paragraphs(template_name: str, macro_name: str, *args: Any, **kwargs: Any) -> list[str]:
    """Render a text macro as one line for each paragraph. Blank lines separate paragraphs."""
    text = call_macro(template_name, macro_name, *args, **kwargs)
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text))
    return [paragraph for paragraph in paragraphs if paragraph]


def render_sentence(template_name: str, macro_name: str, *args: Any, **kwargs: Any) -> str:
    """Render a text macro as one line."""
    return " ".join(render_paragraphs(template_name, macro_name, *args, **kwargs))
