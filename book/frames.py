"""Draw a lesson's explorers at each of their main settings, for the book, which has no kernel.

Usage: python book/frames.py NOTEBOOK DIRECTORY

For each explorer, DIRECTORY/NAME/ gets numbered images, and in ``controls.txt`` the HTML that
``book.js`` makes interactive.
"""

import ast
import io
import itertools
import json
import os
import re
import sys
import tempfile
from html import escape
from pathlib import Path

import ipywidgets as widgets
from IPython.core.inputtransformer2 import TransformerManager
from PIL import Image

# The values to draw, in every combination. A control's first setting is always among them, and
# one that is not named here stays there. ALL is every option of a menu or switch.
ALL = None
SETTINGS = {
    "browser": {"image": ALL, "outline": ALL, "close_up": [64, 320]},
    "smoothing": {"window": [1, 5, 11, 31, 41, 61], "inpaint_hair": ALL},
    "lesion_builder": dict.fromkeys(["asymmetry", "border", "colours", "hair", "skin_tone"], [1]),
    "clustering": {"image": ALL, "k": [2, 5], "space": ALL, "skip_corners": ALL},
    "histograms": {"region": ALL, "window": [11, 21, 41]},
    "subbands": {"wavelet": ["haar"], "level": [1, 2, 4], "band": ALL},
    "volatility": {"alpha": [0.15, 0.3], "beta": [0.4, 0.65], "scan": ALL, "show_best_fit": ALL},
    "neighbourhood": {"row": [8, 24], "column": [8, 24], "quarter_turns": [1, 2, 3]},
    "rotation": {"angle": [0, 15, 30, 45, 180], "add_stripes": ALL, "radius": [3]},
    "selection": {"data": ALL, "percent": [0.5, 10, 100], "select": ALL},
    "mlp": {"data": ALL, "depth": [6], "learning_rate": [0.003, 0.3], "momentum": [0.0]},
    "freezing": {"frozen_blocks": range(6)},
    "augmentations": {"rotation": [0, 180], "shift": [0.4], "zoom": [0.6]},
    "inside": {"block": range(1, 6), "evidence_for": ALL},
    "threshold": {
        "threshold": [1e-6, 1e-4, 0.01, 0.1, 0.9, 0.999],
        "prevalence": [0.002, 0.01, 0.05],
    },
    "equivalence_test": {"claim": ALL, "margin": [0.01, 0.05], "runs": [3]},
    "whole_pipeline": {"mask": ALL, "evidence_for": ALL},
    "resolution": {"detail": ALL},
    "regularisation": {"alpha": ALL, "features": ALL},
    "domain_shift": {"red_gain": [0.6, 0.8], "green_gain": [0.8], "recalibrate": ALL},
    "copying": {"copies": [1, 2, 6], "split_by": ALL, "neighbours": [27]},
}
# Only the statements that set an explorer's arguments are run. One that changes an argument in
# place is not seen, and must be named here.
RUN_FIRST = {"inside": "fine_tune(model)"}
EXPLORER_CALL = re.compile(r"(?:explorers|network)\.(\w+)\(.*\)")


def slice_statements(statements: list[ast.stmt], targets: list[ast.stmt]) -> list[ast.stmt]:
    """Return ``targets`` and, transitively, the ``statements`` that bind a name which they read."""
    required, unresolved = [], set()
    for statement in reversed(statements):
        nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            bound = {statement.name}
        else:
            bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            bound |= {n.asname or n.name.split(".")[0] for n in nodes if isinstance(n, ast.alias)}
        if statement in targets or bound & unresolved:
            required.insert(0, statement)
            unresolved = unresolved - bound | {
                name.id for name in names if isinstance(name.ctx, ast.Load)
            }
    return required


def build_explorers(lesson: Path):
    """Yield each explorer's name and widget, running only the code of ``lesson`` that it needs."""
    cells = json.loads(lesson.read_bytes())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    python = map(TransformerManager().transform_cell, sources)
    statements = [statement for source in python for statement in ast.parse(source).body]
    calls = {s: match[1] for s in statements if (match := EXPLORER_CALL.fullmatch(ast.unparse(s)))}
    targets = list(calls)
    for call, name in calls.items():
        index = statements.index(call)
        statements[index:index] = first = ast.parse(RUN_FIRST.get(name, "")).body
        targets += first
    namespace: dict = {}
    for statement in slice_statements(statements, targets):
        if statement in calls:
            yield calls[statement], eval(ast.unparse(statement), namespace)
        else:
            exec(ast.unparse(statement), namespace)


def label_values(control: widgets.ValueWidget, requested) -> dict:
    """Return the label of each ``requested`` value, in ``control``'s own order."""
    if isinstance(control, widgets.Checkbox):
        return {False: "off", True: "on"}
    if not hasattr(control, "options"):
        return {value: f"{value:g}" for value in sorted({control.value, *requested})}
    options = (each if isinstance(each, tuple) else (str(each), each) for each in control.options)
    return {
        v: label for label, v in options if requested is ALL or v in (control.value, *requested)
    }


def format_control(name: str, control: widgets.ValueWidget, values: dict) -> str:
    """Return a form field whose value is an index into ``values``."""
    labels, first = list(values.values()), list(values).index(control.value)
    if isinstance(control, widgets.Checkbox):
        field = f'<input type="checkbox"{" checked" * first}>'
    elif isinstance(control, widgets.Dropdown):
        options = (
            f'<option value="{index}"{" selected" * (index == first)}>{escape(label)}</option>'
            for index, label in enumerate(labels)
        )
        field = f"<select>{''.join(options)}</select>"
    else:
        field = (
            f'<input type="range" max="{len(labels) - 1}" value="{first}" '
            f'data-labels="{escape(json.dumps(labels))}"><output>{labels[first]}</output>'
        )
    return f"<label><span>{name.replace('_', ' ')}</span>{field}</label>"


def draw_frames(explorer, settings: dict, directory: Path) -> str:
    """Write the frames, numbered with the last control counting fastest, and return the HTML."""
    controls = {"image": explorer.image_menu, **explorer.controls}
    # One image of each class, unless the settings ask for all.
    examples = [*reversed(explorer.course.examples), explorer.image_menu.value]
    if explorer.has_image:
        settings = {"image": {case.label: case for case in examples}.values(), **settings}
    grid = {name: label_values(controls[name], requested) for name, requested in settings.items()}
    fields = "".join(format_control(name, controls[name], values) for name, values in grid.items())
    combinations = list(itertools.product(*grid.values()))
    first = combinations.index(tuple(controls[name].value for name in grid))

    directory.mkdir(parents=True, exist_ok=True)
    frames = []
    for index, combination in enumerate(combinations):
        with explorer.defer_redraw():
            for name, value in zip(grid, combination, strict=True):
                controls[name].value = value
        if explorer.error:
            frames.append({"caption": explorer.caption.value})
            continue
        snapshot = explorer.snapshot
        Image.open(io.BytesIO(snapshot.png)).save(directory / f"{index}.webp", quality=88, method=1)
        source = f"../{directory.parent.name}/{directory.name}/{index}.webp"
        frames.append({"src": source, "alt": snapshot.alt, "caption": snapshot.html})
    start = frames[first]
    return (
        f'<div class="explorer" data-frames="{escape(json.dumps(frames))}">'
        f'<form autocomplete="off">{fields}'
        f'<button type="reset">{explorer.reset_button.description}</button></form>'
        f'<img src="{start["src"]}" alt="{escape(start["alt"])}">'
        f'<div aria-live="polite">{start["caption"]}</div>'
        "<p><em>These images were drawn in advance. JupyterLab offers every setting"
        f"{', and takes your own image' * explorer.has_upload}.</em></p></div>"
    )


if __name__ == "__main__":
    lesson, frames_directory = map(Path, sys.argv[1:])
    # Real images must never reach the book.
    with tempfile.TemporaryDirectory() as empty_directory:
        os.environ["SKINNB_DATA"] = empty_directory
        for name, explorer in build_explorers(lesson):
            html = draw_frames(explorer, SETTINGS[name], frames_directory / name)
            (frames_directory / name / "controls.txt").write_text(html, "utf-8")
