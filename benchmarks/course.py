"""Lessons from a fresh kernel, and explorers from a moved control to the new picture's bytes."""

import shutil
import tempfile
from pathlib import Path

import ipywidgets as widgets
import numpy as np

from benchmarks.timing import Row, run_python, time_call

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
_SELECT_OPTION_SCRIPT = """(explorer, number) => new Promise((done, fail) => {
    setTimeout(() => fail("no new picture"), 5000);
    const menu = explorer.querySelector("select"), start = performance.now();
    explorer.querySelector("img.widget-image").onload = () =>
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    menu.selectedIndex = number;
    menu.dispatchEvent(new Event("change", {bubbles: true}));
})"""


def time_lessons(inputs):
    """Time each lesson on synthetic data, with an empty cache, so that it renders its images."""
    run = "import sys, nbformat, nbclient; nbclient.execute(nbformat.read(sys.argv[1], 4))"
    measurements = {}
    for lesson in LESSONS:
        with tempfile.TemporaryDirectory() as no_data:
            measurements[int(lesson.name[:2])] = run_python("-c", run, lesson, SKINNB_DATA=no_data)
    times = ", ".join(f"{duration:.0f}" for duration, _ in measurements.values())
    memory = max(peak for _, peak in measurements.values())
    yield Row(f"Lessons 0 to {max(measurements)}", f"{times} s; up to {memory:.1f} GB")


def time_explorers(inputs):
    from skinnb.teaching import explorers
    from skinnb.teaching.course import start

    def time_redraws(explorer):
        times = []
        for control in (*explorer.controls.values(), explorer.image_menu):
            for value in _sample_other_values(control):
                duration = time_call(setattr, control, "value", value)
                times += [] if explorer.error else [1000 * duration]
            explorer.reset()
        return np.median(times), max(times)

    course = start()
    instances = {name: getattr(explorers, name)(course) for name in explorers.__all__}
    fast = {name: time_redraws(each) for name, each in instances.items() if not each.is_slow}
    medians, slowest = np.transpose(list(fast.values()))
    text = f"medians {min(medians):.0f} to {max(medians):.0f} ms"
    title = f"The {len(fast)} explorers that train nothing"
    yield Row(title, text)
    yield Row("Their slowest redraw", f"{max(slowest):.0f} ms")

    from skinnb.cnn.vgg import build_model
    from skinnb.teaching.explorers import network

    model = build_model((96, 128))
    instances |= {name: getattr(network, name)(course, model) for name in ("freezing", "inside")}
    slow = {name: time_redraws(each)[0] for name, each in instances.items() if name not in fast}
    text = ", ".join(f"`{name}` {median:.0f}" for name, median in slow.items())
    yield Row("The other explorers' medians", f"{text} ms")


def time_painting(inputs):
    """Time a menu's change until the next frame, in JupyterLab under headless Chromium."""
    from playwright.sync_api import sync_playwright

    from tests.test_browser import open_notebook, run_all, serve_lab

    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with serve_lab(Path(home)) as lab, open_notebook(browser, lab, LESSONS[2].name, []) as page:
            run_all(page)
            explorer = page.locator(".skinnb-explorer").first
            times = [
                explorer.evaluate(_SELECT_OPTION_SCRIPT, number % 3) for number in range(1, 16)
            ]
    text = f"{np.median(times):.0f} ms; slowest {max(times):.0f}"
    yield Row("Lesson 2's explorer, to the painted picture in a browser", text)


def _sample_other_values(control):
    if isinstance(control, widgets.Checkbox):
        return [not control.value]
    if hasattr(control, "options"):
        values = [option[1] if isinstance(option, tuple) else option for option in control.options]
    else:
        values = np.arange(control.min, control.max + control.step / 2, control.step).tolist()
    others = [value for value in values if value != control.value]
    return others[:: -(-len(others) // 4)]
