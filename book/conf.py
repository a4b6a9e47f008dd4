"""Sphinx's settings for ``make book``. The source directory is the repository's root."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup
from sphinx.util import logging

from skinnb import __version__

project = html_title = "skinnb"
copyright = "the skinnb authors"
release = __version__
extensions = ["myst_nb", "sphinx-mathjax-offline"]

root_doc = "book/index"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "book/*.md",
    "data/README.md",
    "docs/*.md",
    "notebooks/*.ipynb",
]
exclude_patterns = [".*", "**/.*", "data/*/**", "build/book"]

nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath", "html_image"]
myst_dmath_double_inline = True
myst_heading_anchors = 6

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_js_files = [("book.js", {"defer": "defer"})]
html_extra_path = ["index.html"]
html_copy_source = False

# What a page may load before a control is touched. The rest of 3 MB is for the equations' fonts.
MAX_PAGE_BYTES = 2_700_000
PREDICT_PROMPTS = {
    "code_prompt_show": "Make your prediction, then show the result",
    "code_prompt_hide": "Hide the result",
}


def draw_frames(app):
    """Draw the explorers' frames, each lesson in its own process."""

    def draw_lesson(lesson):
        command = [sys.executable, app.confdir / "frames.py", lesson, app.outdir / "_frames"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            logging.getLogger("book").warning(f"{lesson} has no frames:\n{result.stderr}")

    # The last lessons are the slowest, so they start first.
    lessons = sorted(app.srcdir.glob(f"notebooks/{app.config.frames_of}*.ipynb"), reverse=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(draw_lesson, lessons))


def rewrite_outputs(app, docname, source):
    """Give an explorer its controls and an image its alt text, and fold a prediction's result."""
    if not docname.startswith("notebooks/"):
        return
    notebook = json.loads(source[0])
    for cell in notebook["cells"]:
        call = re.search(r"^(?:explorers|network)\.(\w+)\(", "".join(cell["source"]), re.M)
        if call and (controls := app.outdir / "_frames" / call[1] / "controls.txt").exists():
            data = {"text/html": controls.read_text("utf-8")}
            cell["outputs"] = [{"output_type": "display_data", "data": data, "metadata": {}}]
        if "predict" in cell["metadata"].get("tags", []):
            cell["metadata"]["tags"].append("hide-output")
            cell["metadata"]["mystnb"] = PREDICT_PROMPTS
            # The summary of the folded outputs takes the place of JupyterLab's prompt.
            outputs = cell["outputs"]
            cell["outputs"] = [o for o in outputs if "is_prompt" not in o.get("metadata", {})]
        for output in cell.get("outputs", []):
            for kind in {"image/png", "image/jpeg"} & set(output.get("data", {})):
                image, alt = "".join(output["data"][kind]), output["metadata"][kind]["alt"]
                html = f'<img src="data:{kind};base64,{image}" alt="{escape(alt)}">'
                output["data"] = {"text/html": html}
    source[0] = json.dumps(notebook)


def check_pages(app, error):
    """Check the finished pages: Sphinx looks neither into raw HTML nor at what a page loads."""
    if error:
        return
    files = Path(app.outdir).resolve().rglob("*.html")
    pages = {file: BeautifulSoup(file.read_text("utf-8"), "html.parser") for file in files}
    anchors = {file: {tag["id"] for tag in page.find_all(id=True)} for file, page in pages.items()}
    warn = logging.getLogger("book").warning
    for file, page in pages.items():
        loaded = {file}
        for tag in page.find_all(["a", "img", "link", "script"]):
            url = urlsplit(tag.get("href") or tag.get("src") or "")
            target = (file.parent / unquote(url.path)).resolve() if url.path else file
            if url.netloc and tag.name != "a":
                warn(f"{file} loads {url.geturl()} from the network")
            elif not url.scheme and (
                not target.exists()
                or (url.fragment and unquote(url.fragment) not in anchors.get(target, ()))
            ):
                warn(f"{file} has a broken link to {url.geturl()}")
            elif (
                not url.scheme
                and tag.name != "a"
                and tag.get("rel", ["stylesheet"]) == ["stylesheet"]
            ):
                loaded.add(target)
        if (size := sum(each.stat().st_size for each in loaded)) > MAX_PAGE_BYTES:
            warn(f"{file} loads {size:,} bytes")


def setup(app):
    # For a quick build, `-D frames_of=03` draws only lesson 3's frames.
    app.add_config_value("frames_of", "", "env")
    app.connect("builder-inited", draw_frames)
    app.connect("source-read", rewrite_outputs)
    app.connect("build-finished", check_pages, priority=900)
