"""The static form of an explorer, which a saved notebook keeps.

A widget stops with its kernel. So each is followed by a snapshot of its image and caption, in two
ordinary outputs, which ``snapshot.html`` hides while the widget is connected.
"""

import base64
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import Template

from IPython.display import display, update_display
from nbformat import NotebookNode
from nbformat.v4 import new_output

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
RUN_HINT = "This is a saved image. For the controls, run the cells down to this one in JupyterLab."
_TEMPLATE = Template(Path(__file__).with_suffix(".html").read_text("utf-8"))


@dataclass(frozen=True)
class WidgetSnapshot:
    """An image as ``png``, which may be empty, with its caption as ``text`` and as ``html``."""

    png: bytes
    alt: str
    text: str
    html: str
    image_name: str

    def display_outputs(self, widget_id: str) -> None:
        """Display the plain, deterministic form that lessons store, and then update it."""
        for index, (data, metadata) in enumerate(self._build_outputs()):
            display(data, metadata=metadata, raw=True, display_id=f"{widget_id}-{index}")
        self.update_outputs(widget_id)

    def update_outputs(self, widget_id: str) -> None:
        """Replace the outputs that follow the widget ``widget_id`` by HTML that can be hidden."""
        (image_data, _), (caption_data, _) = outputs = self._build_outputs()
        url = f"data:image/png;base64,{image_data.get('image/png')}"
        heading = f"<p>Image {escape(self.image_name)}</p>" if self.image_name else ""
        contents = (
            f'<img src="{url}" alt="{escape(self.alt)}">' if self.png else "",
            heading + caption_data["text/html"],
        )
        for index, ((data, metadata), content) in enumerate(zip(outputs, contents, strict=True)):
            data["text/html"] = _TEMPLATE.substitute(key=widget_id, content=content)
            update_display(data, metadata=metadata, raw=True, display_id=f"{widget_id}-{index}")

    def _build_outputs(self) -> list[tuple[dict[str, str], dict]]:
        image_data = {"image/png": base64.b64encode(self.png).decode()}
        html = f"{self.html}<p><em>{escape(RUN_HINT)}</em></p>"
        return [
            (image_data if self.png else {"text/plain": ""}, {"image/png": {"alt": self.alt}}),
            ({"text/plain": self.text, "text/html": html}, {}),
        ]


def drop_widgets(notebook: NotebookNode) -> None:
    """Remove from ``notebook``'s outputs the widgets, which cannot render without a kernel."""
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            if not output.get("data", {}).pop(WIDGET_MIME_TYPE, None):
                continue
            if not output.data:
                cell.outputs.remove(output)
            elif "image/png" in output.data:  # In 0.2.0's notebooks, the image hides the caption.
                text = f"{output.data.get('text/plain', '')}\n{RUN_HINT}"
                cell.outputs.append(new_output("display_data", {"text/plain": text}))
