"""The widget of every explorer: controls, an image, its values and the code that computes them."""

import functools
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from IPython.display import display
from matplotlib.figure import Figure

from skinnb.data.dataset import Case
from skinnb.errors import InputError
from skinnb.report import plots
from skinnb.teaching.canvas import WIDTH_INCHES, Canvas, use_canvas_cache
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.display import annotate_source
from skinnb.teaching.outcomes import format_error
from skinnb.teaching.snapshot import WIDGET_MIME_TYPE, WidgetSnapshot

_CODE_STYLE = 'style="display: block; white-space: pre-wrap; line-height: 1.4"'
_TOGGLE_AND_STYLES = Path(__file__).with_suffix(".html").read_text("utf-8")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Drawing:
    """The result of some settings. ``summary`` states the values behind ``figure``.

    ``code`` computes them, and calls the chosen image ``chosen``.
    ``source`` names the data, where that is not the chosen image's data set.
    """

    figure: Figure
    summary: str
    code: str
    source: str | None = None


class Explorer(widgets.VBox):
    """Calls ``draw(sample, **settings)`` whenever a control or the image changes.

    Set ``is_slow`` where a redraw trains a model or runs a network: sliders then act on release.
    The menu offers the course's examples, and any ``extra_cases``. ``has_upload=False`` omits the
    upload button. ``has_image=False`` omits the menu too, and calls ``draw(**settings)``.
    """

    def __init__(
        self,
        course: Course,
        draw: Callable[..., Drawing],
        alt: str,
        *,
        is_slow: bool = False,
        has_image: bool = True,
        has_upload: bool = True,
        extra_cases: Sequence[Case] = (),
        **controls: widgets.ValueWidget,
    ) -> None:
        self.course, self.draw, self.alt = course, draw, alt
        self.is_slow, self.controls = is_slow, controls
        self.has_image, self.has_upload = has_image, has_image and has_upload
        self.defaults = {name: control.value for name, control in controls.items()}
        self.drawing: Drawing | None = None
        self.error = self.code = ""
        self._read_sample = functools.cache(Sample.of)
        self._canvases: dict[str, Canvas] = {}
        self._is_deferred = self._is_displayed = False

        cases = dict.fromkeys([*course.examples, *extra_cases])
        options = [(f"{case.image_id}: {case.label}".replace("_", " "), case) for case in cases]
        self.image_menu = widgets.Dropdown(
            options=options, description="image", **_make_layout(420)
        )
        self.upload = widgets.FileUpload(description="Your image", accept="image/*")
        self.reset_button = widgets.Button(description="Reset", icon="undo")
        # Swapping an image's bytes does not flicker, as clearing an output area would.
        self.image = widgets.Image(
            layout={"width": f"{WIDTH_INCHES * 96:.0f}px", "max_width": "100%"}
        )
        self.caption, self.code_box = widgets.HTML(), widgets.HTML().add_class("skinnb-code")
        super().__init__(self._build_children())
        self.add_class("skinnb-explorer").add_class(f"skinnb-live-{self.model_id}")

        for name, control in controls.items():
            control.description = name.replace("_", " ")
            if control.has_trait("continuous_update"):
                control.continuous_update = not is_slow
        for control in (self.image_menu, *controls.values()):
            control.observe(self.redraw, "value")
        self.upload.observe(self._read_uploads, "value")
        self.reset_button.on_click(self.reset)
        self.redraw()

    def _build_children(self) -> list[widgets.Widget]:
        controls = [
            _add_text_box(control) if isinstance(control, widgets.SelectionSlider) else control
            for control in self.controls.values()
        ]
        if self.has_image:
            uploads = [self.upload] if self.has_upload else []
            rows = [[self.image_menu, *uploads, self.reset_button], controls]
        else:
            rows = [[*controls, self.reset_button]]
        busy_indicator = widgets.HTML(
            '<strong role="status">Computing\N{HORIZONTAL ELLIPSIS}</strong>'
        )
        results = [self.image, self.caption, widgets.HTML(_TOGGLE_AND_STYLES), self.code_box]
        return [
            *(widgets.Box(row, layout={"flex_flow": "row wrap"}) for row in rows),
            busy_indicator.add_class("skinnb-busy-sign"),
            *(widget.add_class("skinnb-result") for widget in results),
        ]

    @property
    def sample(self) -> Sample:
        selection = self.image_menu.value
        return self._read_sample(selection) if isinstance(selection, Case) else selection

    def redraw(self, _: object = None) -> None:
        if self._is_deferred:
            return
        is_upload = not isinstance(self.image_menu.value, Case)
        settings = {name: control.value for name, control in self.controls.items()}
        with self._report_progress(), use_canvas_cache(self._canvases):
            samples = [self.sample] if self.has_image else []
            self._show_drawing(self.draw(*samples, **settings), is_upload)
        if self.drawing is None and not is_upload:
            self._store_snapshot(b"", self.alt, self.error, self.caption.value)

    @contextmanager
    def _report_progress(self) -> Iterator[None]:
        """Show the busy indicator during the block, and any error in place of the result."""
        self.add_class("skinnb-busy")
        try:
            yield
        except InputError as error:
            self._clear_result(str(error))
        except Exception as error:  # JupyterLab sends a callback's traceback only to its log.
            self._clear_result(format_error(error))
            raise
        finally:
            self.remove_class("skinnb-busy")

    def _show_drawing(self, drawing: Drawing, is_upload: bool) -> None:
        default_source = "your image" if is_upload else self.course.source
        annotate_source(
            drawing.figure, default_source if drawing.source is None else drawing.source
        )
        self.drawing, self.error = drawing, ""
        self.image.value = png = plots.encode_figure(drawing.figure, fast=True)
        self.image.layout.visibility, self.image.layout.display = "visible", None
        self.code = (
            f"{self._format_sample_code()}\n{drawing.code}"
            if "chosen" in drawing.code
            else drawing.code
        )
        self.code_box.value = f"<code {_CODE_STYLE}>{escape(self.code)}</code>"
        summary = escape(drawing.summary)
        # The image widget has no alt text, so screen readers get it from the caption.
        self.caption.value = (
            f'<span style="position: absolute; clip-path: inset(50%)">{escape(self.alt)}</span>'
            f"{summary}"
        )
        # A notebook may be submitted, so an uploaded image is never saved in it.
        if not is_upload:
            self._store_snapshot(
                png,
                f"{self.alt} {drawing.summary}",
                f"{drawing.summary}\n{self.code}",
                f"<p>{summary}</p><details><summary>Code</summary>{self.code_box.value}</details>",
            )

    def _format_sample_code(self) -> str:
        selection = self.image_menu.value
        if not isinstance(selection, Case):
            return f"chosen = course.open({selection.name!r})  # the path of your file"
        index = self.course.get_cases(selection.label or "").index(selection)
        return f"chosen = course.sample({selection.label!r}, {index})"

    @contextmanager
    def defer_redraw(self) -> Iterator[None]:
        """Redraw once after the block, however many controls it changes."""
        self._is_deferred = True
        try:
            yield
        finally:
            self._is_deferred = False
        self.redraw()

    def reset(self, _: object = None) -> None:
        with self.defer_redraw():
            for name, control in self.controls.items():
                control.value = self.defaults[name]

    def _read_uploads(self, _: object) -> None:
        # Clear the value, so that uploading the same file again counts as a change.
        files = self.upload.value
        self.upload.set_trait("value", type(files)())
        if isinstance(files, dict):  # The format of ipywidgets 7, on Colab.
            files = [file | {"name": name} for name, file in files.items()]
        for file in files:
            stream = io.BytesIO(file["content"])
            stream.name = file["name"]
            self._clear_result()
            with self._report_progress():
                sample = Sample.read(stream, file["name"])
                options = dict(self.image_menu.options) | {f"yours: {sample.name}": sample}
                with self.defer_redraw():
                    self.image_menu.options = list(options.items())
                    self.image_menu.value = sample

    def _clear_result(self, error: str = "") -> None:
        """Hide the result of earlier settings, and show any ``error`` right below the controls."""
        self.error, self.code_box.value = error, ""
        self.image.layout.visibility = "hidden"
        self.image.layout.display = "none" if error else None
        self.caption.value = f'<strong role="alert">{escape(error)}</strong>'

    def _store_snapshot(self, png: bytes, alt: str, text: str, html: str) -> None:
        image_name = self.image_menu.label if self.has_image else ""
        self.snapshot = WidgetSnapshot(png, alt, text, html, image_name)
        if self._is_displayed:
            self.snapshot.update_outputs(self.model_id)

    def _ipython_display_(self) -> None:
        display({WIDGET_MIME_TYPE: self.get_view_spec()}, raw=True)
        self.snapshot.display_outputs(self.model_id)
        self._is_displayed = True


def make_slider(value: float, low: float, high: float, step: float = 1) -> widgets.ValueWidget:
    slider_class = widgets.IntSlider if isinstance(step, int) else widgets.FloatSlider
    return slider_class(value=value, min=low, max=high, step=step, **_make_layout())


def make_selection_slider(value: Any, options: Sequence[Any]) -> widgets.ValueWidget:
    """Return a slider over unevenly spaced ``options``."""
    return widgets.SelectionSlider(value=value, options=options, **_make_layout())


def make_dropdown(*options: Any) -> widgets.ValueWidget:
    """Return a menu that starts at the first of ``options``. An option may be (label, value)."""
    return widgets.Dropdown(options=options, **_make_layout())


def make_checkbox(value: bool) -> widgets.ValueWidget:
    return widgets.Checkbox(value=value, **_make_layout())


def _add_text_box(slider: widgets.SelectionSlider) -> widgets.Widget:
    """Return ``slider`` beside a box in which typing a number selects the nearest option."""
    labels = [each[0] if isinstance(each, tuple) else str(each) for each in slider.options]
    text_box = widgets.Text(labels[slider.index], continuous_update=False)

    def show_label(_: object) -> None:
        text_box.value = labels[slider.index]

    def select_typed(change: Any) -> None:
        label = _find_nearest_label(change.new.strip(), labels) or labels[slider.index]
        if label == change.new:
            slider.index = labels.index(label)
        else:
            text_box.value = label

    slider.observe(show_label, "value")
    text_box.observe(select_typed, "value")
    slider.layout.width = "auto"
    return widgets.Box([slider, text_box], layout={"width": "320px"}).add_class(
        "skinnb-typed-slider"
    )


def _find_nearest_label(text: str, labels: Sequence[str]) -> str | None:
    """Return ``text`` if it is among ``labels``, or else the label with the nearest number."""
    if text in labels:
        return text
    if not (typed := _NUMBER.search(text)):
        return None
    numbers = {label: float(match[0]) for label in labels if (match := _NUMBER.search(label))}
    return min(numbers, key=lambda label: abs(numbers[label] - float(typed[0])), default=None)


def _make_layout(width: int = 280) -> dict[str, dict[str, str]]:
    return {"layout": {"width": f"{width}px"}, "style": {"description_width": "90px"}}
