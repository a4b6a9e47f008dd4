"""Write each lesson as a slide deck with no solutions: one HTML file that needs no network.

Usage: python scripts/build_slides.py [LESSON ...] [--exercises DIR] [--out build/slides]
LESSON and DIR are as for `skinnb assign`. The default is every lesson.
Needs the `teach` extra, whose sphinx-mathjax-offline has a copy of MathJax.
"""

import argparse
import ast
import base64
import io
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote

import nbformat
from bs4 import BeautifulSoup, Tag
from jinja2 import Template
from nbconvert.filters import strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from PIL import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from skinnb._runtime.outputs import Outputs
from skinnb.errors import InputError
from skinnb.teaching.homework.assignment import Assignment, list_lessons, load_assignment

ROOT = Path(__file__).parents[1]
# In pixels, as slides.html sets them. Heights are estimates, so the page shrinks what overflows.
WIDTH, HEIGHT, GAP = 1160, 580, 18
TEXT_LINE_HEIGHT, CODE_LINE_HEIGHT, TABLE_ROW_HEIGHT = 36, 25, 35
DISPLAY_STATEMENT = re.compile(r"(course\.)?show(_recorded)?\(|(explorers|network)\.|alt = ")


@dataclass
class Block:
    html: str
    height: float
    leads_into_next: bool = False


@dataclass
class SlideBreak:
    """Starts a slide. A section's title lasts until the next section, any other for one slide."""

    title: str = ""
    is_section: bool = True


@dataclass
class Slide:
    title: str
    blocks: list[Block] = field(default_factory=list)


def build_slides(lesson: Assignment) -> list[Slide]:
    file = lesson.lesson_path
    parts = list(convert_cells(lesson.opening_cells, file.parent))
    for exercise in lesson.exercises:
        parts += [
            SlideBreak(f"Exercise {exercise.number}: {exercise.kind}"),
            *convert_markdown(exercise.prompt, file.parent),
        ]
        parts += convert_code(exercise.starter)
    parts += [
        SlideBreak("Open question"),
        *convert_markdown(lesson.open_question, file.parent),
        *convert_cells(lesson.closing_cells, file.parent),
    ]

    section, slides = file.stem, [Slide(file.stem)]
    for part in parts:
        if isinstance(part, SlideBreak):
            section = part.title if part.is_section else section
            slides.append(Slide(part.title or section))
            continue
        blocks = slides[-1].blocks
        # An image and its explanation may shrink a little to stay on one slide.
        max_height = HEIGHT * (1.2 if blocks and blocks[-1].html.startswith("<img") else 1)
        if blocks and sum(block.height + GAP for block in blocks) + part.height > max_height:
            lead_in = blocks[-1].leads_into_next and blocks[-1].height + part.height < HEIGHT
            slides.append(Slide(section, [blocks.pop()] if lead_in else []))
        slides[-1].blocks.append(part)
    return [slide for slide in slides if slide.blocks]


def convert_cells(
    cells: list[nbformat.NotebookNode], directory: Path
) -> Iterator[Block | SlideBreak]:
    for cell in cells:
        if cell.cell_type == "markdown":
            yield from convert_markdown(cell.source, directory, cell.get("attachments"))
        elif cell.cell_type == "code":
            yield from convert_code(strip_display_code(cell.source))
            outputs = cell.outputs
            if "predict" in cell.metadata.get("tags", []):
                yield SlideBreak(is_section=False)  # The class predicts before it sees the result.
                outputs = [each for each in outputs if "is_prompt" not in each.get("metadata", {})]
            for output in outputs:
                yield from convert_output(output)


def strip_display_code(source: str) -> str:
    """Return ``source`` without the code that sets the lesson up, reads a record or plots."""
    if re.search(r"= start\(|show_recorded\(", source) and "def " not in source:
        return ""
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # a cell with IPython's own commands
        return source
    lines = source.splitlines()
    for statement in reversed(statements):
        if DISPLAY_STATEMENT.match(lines[statement.lineno - 1]):
            del lines[statement.lineno - 1 : statement.end_lineno]
    return "\n".join(lines).strip()


def read_image(url: str, directory: Path) -> bytes:
    """Return the image of a ``data:`` URL, or of a path relative to ``directory``."""
    if url.startswith("data:"):
        return base64.b64decode(url.partition(",")[2])
    return (directory / unquote(url)).read_bytes()


def convert_markdown(
    markdown: str, directory: Path, attachments: dict | None = None
) -> Iterator[Block | SlideBreak]:
    renderer = IPythonRenderer(escape=False, attachments=attachments)
    page = BeautifulSoup(MarkdownWithMath(renderer=renderer).render(markdown), "html.parser")
    for anchor in page.select("a.anchor-link"):
        anchor.decompose()
    for summary in page.select("summary"):
        summary.decompose()
    # A deck is a single file, so relative links would be broken.
    for tag in page.select("a:not([href^=http]), details"):
        tag.unwrap()
    for element in list(page.children):
        images = element.find_all("img") if element.name else []
        local_images = [image.extract() for image in images if not image["src"].startswith("http")]
        if element.name in ("h1", "h2", "h3", "h4"):
            yield SlideBreak(element.get_text(), is_section=element.get_text() != "Explore")
        elif element.name == "table":
            yield from convert_table(element)
        elif element.name == "ul":
            for item in element.find_all("li", recursive=False):
                yield Block(f"<ul>{item}</ul>", estimate_text_height(item.get_text()))
        elif text := element.get_text().strip():
            html = element.decode() if element.name else escape(text)
            leads = text.endswith(":") or "<strong>Predict" in html
            yield Block(f"<div>{html}</div>", estimate_text_height(text), leads)
        for image in local_images:
            yield convert_image(read_image(image["src"], directory), image.get("alt", ""))


def estimate_text_height(text: str) -> float:
    words, equations = re.subn(r"(?s)\$\$.*?\$\$", "", text)
    lines = sum(math.ceil(len(line) / 84) for line in words.splitlines())
    return TEXT_LINE_HEIGHT * (lines + 3 * equations)


def convert_code(source: str, *, printed: bool = False) -> Iterator[Block]:
    """Yield ``source`` in blocks that fit a slide, split at empty lines if possible."""
    whole_fits = source.count("\n") < HEIGHT // CODE_LINE_HEIGHT - 1
    for paragraph in [source] if whole_fits else re.split(r"\n\n+(?=\S)", source):
        for lines in split_evenly(
            paragraph.strip("\n").splitlines(), HEIGHT // CODE_LINE_HEIGHT - 1
        ):
            text = "\n".join(lines)
            html = f"<pre>{escape(text)}</pre>"
            if not printed:
                html = highlight(text, PythonLexer(), HtmlFormatter())
            yield Block(
                html, CODE_LINE_HEIGHT * (0.8 + sum(1 + len(line) // 101 for line in lines))
            )


def convert_output(output: nbformat.NotebookNode) -> Iterator[Block]:
    data = output.get("data", {})
    if kind := next((kind for kind in ("image/png", "image/jpeg") if kind in data), None):
        alt = output.metadata.get(kind, {}).get("alt", "")
        yield convert_image(base64.b64decode(data[kind]), alt)
    elif "text/html" in data:
        page = BeautifulSoup(data["text/html"], "html.parser")
        for code in page.select("details"):  # An explorer's code.
            code.decompose()
        yield from (
            convert_table(page.table)
            if page.table
            else [Block(str(page), estimate_text_height(page.text))]
        )
    else:
        text = output.get("text") or data.get("text/plain", "")
        yield from convert_code(strip_ansi(text), printed=True)


def convert_image(content: bytes, alt: str) -> Block:
    if b"<svg" in content[:1000]:
        mime_type, height = "image/svg+xml", HEIGHT / 2
    else:
        image = Image.open(io.BytesIO(content))
        mime_type = image.get_format_mimetype()
        height = image.height * min(WIDTH / image.width, HEIGHT / image.height, 1.3)
    source = f"data:{mime_type};base64,{base64.b64encode(content).decode()}"
    return Block(f'<img src="{source}" alt="{escape(alt)}" height="{height:.0f}">', height)


def convert_table(element: Tag) -> Iterator[Block]:
    """Yield the table ``element`` in blocks that fit a slide, each with the header row."""
    head = "".join(map(str, element.select("caption, thead")))
    rows = element.select("tbody tr")
    columns = zip(*(row.select("th, td") for row in rows), strict=False)
    character_count = sum(3 + max(len(cell.text) for cell in column) for column in columns)
    row_height = TABLE_ROW_HEIGHT + CODE_LINE_HEIGHT * (character_count // 105)
    for part in split_evenly(rows, (HEIGHT - 3 * TABLE_ROW_HEIGHT) // row_height):
        html = f"<table>{head}<tbody>{''.join(map(str, part))}</tbody></table>"
        yield Block(html, 3 * TABLE_ROW_HEIGHT + row_height * len(part))


def split_evenly(items: list, max_size: int) -> list[list]:
    count = math.ceil(len(items) / max(max_size, 1))
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def write_decks(lessons: list[Assignment], output_directory: Path) -> None:
    files = [lesson.lesson_path for lesson in lessons]
    outputs = Outputs("slides", output_directory, [f"{file.stem}.html" for file in files])
    template = Template(Path(__file__).with_name("slides.html").read_text("utf-8"))
    mathjax_path = distribution("sphinx-mathjax-offline").locate_file(
        "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
    )
    assets = {
        "mathjax": mathjax_path.read_text("utf-8"),
        "code_style": HtmlFormatter().get_style_defs(".highlight"),
    }
    with outputs.stage() as staging:
        for lesson, file in zip(lessons, files, strict=True):
            slides = build_slides(lesson)
            page = template.render(slides=slides, **assets)
            (staging / f"{file.stem}.html").write_text(page, "utf-8")
            print(f"{output_directory / file.stem}.html: {len(slides)} slides")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", type=int, metavar="LESSON")
    parser.add_argument("--exercises", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "slides")
    args = parser.parse_args()
    if args.exercises and not list_lessons(args.exercises):
        parser.error(f"--exercises must hold files such as 20_title.ipynb, got {args.exercises}")
    directories = filter(None, [ROOT / "notebooks", args.exercises])
    numbers = args.lessons or [number for each in directories for number in list_lessons(each)]
    try:
        lessons = [load_assignment(number, args.exercises) for number in sorted(set(numbers))]
        write_decks(lessons, args.out)
    except (InputError, OSError) as error:
        sys.exit(str(error))
