"""The decks, as Chromium shows them with no network."""

import base64
import runpy
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from skinnb.teaching.exercises import load_exercises
from skinnb.teaching.homework.assignment import load_assignment

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "build_slides.py"))
# The number of each slide on which something reaches the footer or passes the right edge.
OVERFLOWING = """slides => slides.flatMap((slide, n) => {
    const limit = slide.querySelector("footer").getBoundingClientRect();
    const boxes = [...slide.querySelectorAll(".content *:not(svg *)")]
        .map(element => element.getBoundingClientRect());
    const outside = box => box.bottom > limit.top + 1 || box.right > limit.right + 2;
    return boxes.some(outside) ? n + 1 : [];
})"""
ZOOMS = "all => all.map(content => Number(content.style.zoom || 1))"


@pytest.fixture
def open_deck(browser, tmp_path):
    page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))

    def build_and_open(file):
        SCRIPT["write_decks"]([load_assignment(int(file.name[:2]), file.parent)], tmp_path / "out")
        page.goto((tmp_path / "out" / f"{file.stem}.html").as_uri())
        page.wait_for_selector("body.ready", state="attached")
        return page

    yield build_and_open
    page.close()
    assert len(requested_urls) == 1


@pytest.mark.parametrize("file", LESSONS, ids=lambda file: file.stem)
def test_deck_is_whole_readable_and_without_solutions(open_deck, file):
    deck = open_deck(file)
    assert deck.locator("section").count() >= 10
    assert deck.eval_on_selector_all("section", OVERFLOWING) == []
    assert min(deck.eval_on_selector_all(".content", ZOOMS)) >= 0.75
    outputs = [o for cell in nbformat.read(file, 4).cells for o in cell.get("outputs", [])]
    images = [o for o in outputs if {"image/png", "image/jpeg"} & set(o.get("data", {}))]
    assert deck.locator("img").count() == len(images)
    text = "\n".join(deck.locator("section").all_text_contents())
    assert "$$" not in text and not deck.locator("[data-mml-node=merror]").count()
    for exercise in load_exercises(int(file.name[:2])):
        assert f"Exercise {exercise.number}" in text and exercise.solution not in text
        assert exercise.why.split("`")[0][:40] not in text or exercise.why.startswith("`")


def test_long_blocks_split_or_shrink_and_a_prediction_precedes_its_output(open_deck, tmp_path):
    rows = "".join(f"| item {n}. | x |\n" for n in range(40))
    printed = new_output("stream", text="".join(f"line {n}.\n" for n in range(60)))
    cells = [
        new_markdown_cell("# Title\n\n**Predict** the sum."),
        new_code_cell("print(1 + 1)", outputs=[printed], metadata={"tags": ["predict"]}),
        new_markdown_cell(f"| a | b |\n|---|---|\n{rows}\n{'word ' * 600}\n\n$${'x+' * 60}x$$"),
        new_markdown_cell("## Exercises"),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "05_long.ipynb")
    deck = open_deck(tmp_path / "05_long.ipynb")
    assert deck.eval_on_selector_all("section", OVERFLOWING) == []
    assert sum(zoom < 1 for zoom in deck.eval_on_selector_all(".content", ZOOMS)) == 2
    text = "".join(deck.locator("section").all_text_contents())
    assert (text.count("line "), text.count("item ")) == (60, 40)
    question = deck.locator("section:visible").inner_text()
    assert "1 + 1" in question and "line 0." not in question
    deck.keyboard.press("ArrowRight")
    assert "line 0." in deck.locator("section:visible").inner_text()


def test_a_teachers_own_lesson_has_its_images_and_exercises(open_deck, tmp_path):
    Image.new("RGB", (300, 100)).save(tmp_path / "my plot.png")
    encoded = base64.b64encode((tmp_path / "my plot.png").read_bytes()).decode()
    cells = [
        new_markdown_cell(
            "# Sets\n\n![Pasted](attachment:a.png)\n\nSee ![Linked](my%20plot.png)",
            attachments={"a.png": {"image/png": encoded}},
        ),
        new_markdown_cell("## Exercises"),
        new_code_cell("answer = 4096"),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "20_sets.ipynb")
    (tmp_path / "20.toml").write_text('[[exercise]]\nprompt = "Count."\nsolution = "answer = 4096"')
    deck = open_deck(tmp_path / "20_sets.ipynb")
    images = deck.eval_on_selector_all("img", "all => all.map(i => [i.alt, i.naturalWidth])")
    assert images == [["Pasted", 300], ["Linked", 300]]
    text = "".join(deck.locator("section").all_text_contents())
    assert "Exercise 20.1" in text and "4096" not in text and "Open question" not in text
