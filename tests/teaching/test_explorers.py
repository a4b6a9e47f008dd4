import ast
import dataclasses
import datetime
import io
import re
from pathlib import Path

import ipywidgets as widgets
import nbformat
import numpy as np
import pytest
from PIL import Image

import skinnb as sk
from skinnb.cnn import vgg
from skinnb.errors import InputError
from skinnb.teaching import explorers
from skinnb.teaching.course import start
from skinnb.teaching.explorer import Explorer
from skinnb.teaching.explorers import network

pytestmark = pytest.mark.slow

NAMES = [*explorers.__all__, "freezing", "inside"]
# Settings with no picture, and how the message begins.
EXPECTED_ERRORS = {"volatility": "Equation 6 needs"}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKINNB_DATA", str(tmp_path_factory.mktemp("no_data")))
        return start()


@pytest.fixture(scope="module")
def model():
    return vgg.build_model((64, 96))


@pytest.fixture(scope="module", params=NAMES)
def explorer(request, course, model):
    name = request.param
    instance = (
        getattr(explorers, name)(course)
        if name in explorers.__all__
        else getattr(network, name)(course, model)
    )
    instance.name, instance.expected_error = name, EXPECTED_ERRORS.get(name, "never")
    return instance


def list_test_values(control):
    if isinstance(control, widgets.Checkbox):
        return [not control.value]
    if hasattr(control, "options"):
        return [option[1] if isinstance(option, tuple) else option for option in control.options]
    return [control.min, control.max]


def upload_file(explorer, name, content):
    now = datetime.datetime.now(datetime.UTC)
    file = {
        "name": name,
        "type": "",
        "size": len(content),
        "content": memoryview(content),
        "last_modified": now,
    }
    explorer.upload.value = (file,)


def encode_jpeg(image):
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG")
    return stream.getvalue()


def test_every_control_changes_the_view_and_reset_restores_it(explorer):
    first = explorer.image.value, explorer.caption.value
    for name, control in explorer.controls.items():
        views = set()
        for value in [*list_test_values(control), explorer.defaults[name]]:
            control.value = value
            assert not explorer.error or explorer.error.startswith(explorer.expected_error)
            views.add(explorer.image.value)
        assert len(views) > 1, name
    for end in (0, -1):
        with explorer.defer_redraw():
            for control in explorer.controls.values():
                control.value = list_test_values(control)[end]
        assert not explorer.error or explorer.error.startswith(explorer.expected_error)
    explorer.reset_button.click()
    assert (explorer.image.value, explorer.caption.value) == first


def test_typing_selects_each_option_of_a_selection_slider(explorer):
    boxes = [box for row in explorer.children[:2] for box in getattr(row, "children", ())]
    pairs = [box.children for box in boxes if isinstance(box, widgets.Box)]
    sliders = [c for c in explorer.controls.values() if isinstance(c, widgets.SelectionSlider)]
    assert [slider for slider, _ in pairs] == sliders
    with explorer.defer_redraw():
        for slider, text_box in pairs:
            labels = [each[0] if isinstance(each, tuple) else str(each) for each in slider.options]
            first_index = slider.index
            assert text_box.value == labels[first_index]
            for index, label in enumerate(labels):
                text_box.value = f" {label}"
                assert (slider.index, text_box.value) == (index, label)
            slider.index = first_index
            assert text_box.value == labels[first_index]


def test_reused_axes_give_the_same_image_as_new_axes(explorer):
    for control in (*explorer.controls.values(), explorer.image_menu):
        before = control.value
        control.value = list_test_values(control)[-1]
        on_used_panels = explorer.image.value
        explorer._canvases.clear()
        explorer.redraw()
        assert explorer.image.value == on_used_panels, control.description
        control.value = before


def flatten_numbers(value):
    if dataclasses.is_dataclass(value):
        value = dataclasses.astuple(value)
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in flatten_numbers(part)]
    return [float(value)]


def assert_pasted_code_gives_the_summary(explorer, course, model):
    *statements, last = explorer.code.splitlines()
    names = {"np": np, "sk": sk, "course": course, "model": model}
    exec("\n".join(statements), names)
    computed = flatten_numbers(eval(last, names))
    computed += map(float, re.findall(r"(?<![\w.])\d+(?![\w.])", last + statements[-1]))  # settings
    for number, decimals, percent in re.findall(
        r"(-?\d[\d,]*(\.\d+)?)(%?)", explorer.drawing.summary
    ):
        differences = np.array(computed) * (100 if percent else 1) - float(number.replace(",", ""))
        assert abs(differences).min() <= 0.5001 * 0.1 ** len(decimals[1:]), (number, explorer.code)


def test_pasted_code_gives_the_numbers_shown(explorer, course, model):
    assert_pasted_code_gives_the_summary(explorer, course, model)
    with explorer.defer_redraw():
        explorer.image_menu.index = 7
        for name, control in explorer.controls.items():
            if name not in ("alpha", "learning_rate", "momentum"):
                control.value = list_test_values(control)[-1]
    assert_pasted_code_gives_the_summary(explorer, course, model)
    explorer.reset_button.click()


def test_pasted_code_overwrites_no_variable_that_its_lesson_still_needs(explorer):
    def names(source, use):
        nodes = ast.walk(ast.parse(source))
        return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, use)}

    (later,) = (
        "\n".join(cells[number + 1 :])
        for file in (Path(__file__).parents[2] / "notebooks").glob("*.ipynb")
        for cells in [[c.source for c in nbformat.read(file, 4).cells if c.cell_type == "code"]]
        for number, cell in enumerate(cells)
        if f".{explorer.name}(course" in cell
    )
    needed = names(later, ast.Load) - names(later, ast.Store)
    assert not names(explorer.code, ast.Store) & needed


def test_no_legend_covers_a_plot(explorer):
    for ax in explorer.drawing.figure.axes:
        if legend := ax.get_legend():
            assert not legend.get_window_extent().overlaps(ax.bbox) and not ax.get_title()


def test_the_code_of_an_upload_runs_beside_its_file(course, lesion, tmp_path, monkeypatch):
    explorer, name = explorers.histograms(course), "it's mine.jpg"
    (tmp_path / name).write_bytes(encode_jpeg(lesion[0]))
    monkeypatch.chdir(tmp_path)
    upload_file(explorer, name, encode_jpeg(lesion[0]))
    assert_pasted_code_gives_the_summary(explorer, course, None)


def test_switching_image_and_uploading(explorer, lesion):
    toolbar = explorer.children[0].children
    assert (explorer.image_menu in toolbar) == explorer.has_image
    assert (explorer.upload in toolbar) == explorer.has_upload
    images = {explorer.image.value}
    explorer.image_menu.index = (explorer.image_menu.index + 9) % 15
    images.add(explorer.image.value)
    assert len(images) == 1 + explorer.has_image
    if not explorer.has_upload:
        return
    upload_file(explorer, "<b>$mine^$.jpg", encode_jpeg(lesion[0]))
    images.add(explorer.image.value)
    assert len(images) == 3 and not explorer.error and "<b>" not in explorer.caption.value

    upload_file(explorer, "blank.jpg", encode_jpeg(np.full((200, 300, 3), 255, np.uint8)))
    assert not explorer.error or "No lesion found" in explorer.error
    upload_file(explorer, "<notes>.jpg", b"not a picture")
    assert "&lt;notes&gt;.jpg is not an image" in explorer.caption.value
    explorer.image_menu.index = 0
    assert not explorer.error and explorer.image.layout.visibility == "visible"


def test_uploading_a_name_again_shows_the_latest_file(course, lesion):
    explorer, first = explorers.browser(course), encode_jpeg(lesion[0])
    images = []
    for content in (first, encode_jpeg(lesion[0][::-1]), first):
        explorer.image_menu.index = 0
        upload_file(explorer, "mole.jpg", content)
        assert explorer.image_menu.label == "yours: mole.jpg"
        images.append(explorer.image.value)
    assert images[0] == images[2] != images[1]
    assert len(explorer.image_menu.options) == len(course.examples) + 1


def test_the_snapshot_follows_the_controls_but_never_holds_an_upload(course, lesion):
    explorer = explorers.volatility(course)
    explorer.controls["alpha"].value = 0.5
    last = explorer.image.value
    assert explorer.snapshot.png == last and "alpha=0.5" in explorer.snapshot.text
    explorer.controls["beta"].value = 0.9
    assert explorer.error and explorer.snapshot.png == last
    explorer.controls["beta"].value = 0.05
    upload_file(explorer, "mole.jpg", encode_jpeg(lesion[0]))
    assert explorer.image.value != explorer.snapshot.png == last


def test_an_explorer_that_cannot_draw_saves_the_reason(course):
    def draw(sample):
        raise InputError("No lesion found.")

    assert Explorer(course, draw, "Nothing.").snapshot.text == "No lesion found."


def test_two_explorers_share_no_state(course):
    first, second = explorers.smoothing(course), explorers.smoothing(course)
    before = second.image.value
    first.controls["window"].value = 3
    second.redraw()
    assert second.image.value == before != first.image.value
