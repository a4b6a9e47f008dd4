"""The real ``skinnb lab``, and an explorer of the book, seen through headless Chromium."""

import io
import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import numpy as np
import psutil
import pytest
import requests
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image
from playwright.sync_api import expect

from skinnb.teaching import explorers
from skinnb.teaching.course import start
from skinnb.teaching.snapshot import RUN_HINT

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
# Only ends a hang: nothing here is a test of speed.
TIMEOUT_SECONDS = 180
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
# A traceback or warning from the kernel, or a widget that the browser could not draw.
ERRORS = "[data-mime-type$=stderr], .jupyter-widgets-error-widget"
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
SKINNB_LAB = ["skinnb", "lab", "course"]
PLAIN_LAB = [
    "jupyterlab",
    "course",
    "--ip=127.0.0.1",
    "--allow-root",
    "--ServerApp.kernel_spec_manager_class=skinnb.teaching.launch.OwnKernelSpecManager",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@dataclass(frozen=True)
class Lab:
    process: psutil.Process
    url: str
    token: str

    def get(self, path, token=None):
        with requests.Session() as session:
            session.trust_env = False  # No proxy between us and loopback.
            headers = {} if token is None else {"Authorization": f"token {token}"}
            return session.get(self.url + path, headers=headers, timeout=TIMEOUT_SECONDS)


@contextmanager
def serve_lab(home, command=SKINNB_LAB):
    # Many readers have a kernel called python3 from some other environment.
    foreign_kernelspec = home / "other" / "kernels" / "python3" / "kernel.json"
    foreign_kernelspec.parent.mkdir(parents=True, exist_ok=True)
    foreign_kernelspec.write_text(
        json.dumps({"argv": ["false"], "display_name": "x", "language": "python"})
    )
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JUPYTER")} | {
        "PATH": os.defpath,
        "SKINNB_DATA": str(home / "no-data"),
        "JUPYTER_PATH": str(home / "other"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "jupyter"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    command = [sys.executable, "-m", *command, "--no-browser", "--port", "0"]
    log = home / "log"
    with log.open("w") as stream:
        server = psutil.Popen(command, cwd=home, env=environment, stdout=stream, stderr=stream)
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        info_path = home / f"runtime/jpserver-{server.pid}.json"
        # The server can log its address before it has written that file.
        while not (
            "is running at" in log.read_text() and info_path.exists() and info_path.stat().st_size
        ):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        info = json.loads(info_path.read_text())
        yield Lab(server, info["url"], info["token"])
    finally:
        server.terminate()
        server.wait(TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with serve_lab(tmp_path_factory.mktemp("home")) as lab:
        yield lab


@contextmanager
def open_notebook(browser, lab, notebook, requested_urls=None):
    # JupyterLab draws only the cells in view, so the window holds the whole lesson.
    page = browser.new_page(
        viewport={"width": 1300, "height": 1200 if requested_urls is None else 7000}
    )
    page.set_default_timeout(TIMEOUT_SECONDS * 1000)
    if requested_urls is not None:
        page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(f"{lab.url}lab/tree/notebooks/{notebook}?token={lab.token}&reset")
    wait_until_idle(page)
    yield page
    page.close()


def wait_until_idle(page):
    # The toolbar's circle shows idle even before there is a kernel. The status bar does not.
    page.locator("#jp-main-statusbar").get_by_text("(ipykernel) | Idle").wait_for()


def click_menu_item(page, menu, command):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(f".lm-Menu [data-command='{command}']").click()


def run_all(page):
    click_menu_item(page, "Run", "runmenu:run-all")
    page.locator(f"img.widget-image:visible, {ERRORS}").first.wait_for()
    expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)
    assert page.locator(ERRORS).all_inner_texts() == []


@pytest.fixture(scope="module")
def lesson_page(browser, lab):
    """Lesson 3 after Run All, and the address of everything that the page has asked for."""
    requested_urls = []
    with open_notebook(browser, lab, "03_moments.ipynb", requested_urls) as page:
        run_all(page)
        yield page, requested_urls


@pytest.fixture
def page(lesson_page):
    return lesson_page[0]


def read_pixels(page, selector="img.widget-image"):
    """What the explorer's picture shows, as the browser has decoded it."""
    return page.locator(selector).first.evaluate(
        """async image => {
            await image.decode();
            const canvas = document.createElement("canvas");
            [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
            canvas.getContext("2d").drawImage(image, 0, 0);
            return canvas.toDataURL();
        }"""
    )


def test_the_server_needs_its_token(lab):
    assert len(lab.token) >= 32
    assert lab.get("api/contents", lab.token).status_code == 200
    assert lab.get("api/contents").status_code == 403
    assert lab.get("api/contents", "wrong").status_code == 403


def test_the_only_kernel_is_skinnbs_python(lab):
    kernels = lab.get("api/kernelspecs", lab.token).json()["kernelspecs"]
    assert [Path(kernel["spec"]["argv"][0]) for kernel in kernels.values()] == [
        Path(sys.executable)
    ]


def test_every_cell_runs_and_the_equations_are_typeset(page):
    prompts = page.locator(".jp-CodeCell .jp-InputPrompt").all_text_contents()
    assert prompts and prompts == [f"[{number + 1}]:" for number in range(len(prompts))]
    expect(page.locator("mjx-container").first).to_be_visible()


def test_a_slider_changes_the_picture_and_reset_brings_it_back(page):
    page.locator(".skinnb-code-toggle summary").first.click()
    code = page.locator(".widget-html code").first
    before, default_code = read_pixels(page), code.inner_text()
    page.locator(".noUi-handle").first.press("ArrowRight")
    expect(code).not_to_have_text(default_code)
    assert read_pixels(page) != before

    page.get_by_role("button", name="Reset").first.click()
    expect(code).to_have_text(default_code)
    assert read_pixels(page) == before


def test_an_uploaded_photograph_is_drawn(page, lesion, tmp_path):
    photograph = tmp_path / "my mole.bmp"
    Image.fromarray(np.kron(lesion[0], np.ones((4, 4, 1), np.uint8))).save(photograph)
    assert photograph.stat().st_size > 10 * 2**20, "must exceed Jupyter's default limit"
    caption = page.locator(".skinnb-result .widget-html-content").first
    before, caption_text = read_pixels(page), caption.text_content()
    menu = page.get_by_label("image", exact=True).first
    shown = []
    # The second time is the very same file, after another image was chosen.
    for _ in range(2):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Your image").first.click()
        chooser.value.set_files(photograph)
        expect(menu).to_have_value("yours: my mole.bmp")
        expect(page.locator(".skinnb-code").first).to_contain_text("my mole.bmp")
        shown.append(read_pixels(page))
        menu.select_option(index=0)
        expect(caption).to_have_text(caption_text)
    assert shown[0] == shown[1] != before


def test_keys_typed_in_a_control_leave_the_cells_alone(page):
    def cells():
        return page.locator(".jp-CodeCell").count(), page.locator(".jp-Cell").count()

    before = cells()
    for control in ("select", ".noUi-handle", "button"):
        for keys in ("r", "m", "dd", "x", "a", "b"):
            page.locator(f".skinnb-explorer {control}").first.focus()
            page.keyboard.type(keys)
            assert cells() == before, (control, keys)
    # The same key still works on the cell itself.
    page.locator(".jp-CodeCell .jp-InputPrompt").last.click()
    page.keyboard.type("b")
    expect(page.locator(".jp-Cell")).to_have_count(before[1] + 1)


# Its redraw for an upload waits until the test creates the file "continue".
EXPLORER_SOURCE = """
import pathlib, time
from skinnb.errors import InputError
from skinnb.teaching import canvas, explorer, start

def draw(sample, rate, count, scale):
    while sample.label is None and not pathlib.Path("continue").exists():
        time.sleep(0.05)
    if count > 7:
        raise (InputError if count == 8 else ValueError)(f"count is {count}")
    summary = f"{sample.name}: {rate} {count} {scale:g}."
    return explorer.Drawing(canvas.get_canvas("p")[0], summary, f"count = {count}")

explorer.Explorer(
    start(), draw, "", is_slow=True,
    rate=explorer.make_selection_slider(0.2, [0.002, 0.01, 0.2, 100]),
    count=explorer.make_slider(1, 1, 9),
    scale=explorer.make_slider(0.5, 0, 1, 0.05),
)"""


@pytest.fixture(scope="module")
def explorer_page(browser, lab):
    path = Path(lab.process.cwd(), "course/notebooks/controls.ipynb")
    nbformat.write(new_notebook(cells=[new_code_cell(EXPLORER_SOURCE)], metadata=KERNEL), path)
    with open_notebook(browser, lab, path.name) as page:
        run_all(page)
        yield page
        click_menu_item(page, "Kernel", "kernelmenu:shutdown")


@pytest.fixture
def live(explorer_page):
    """The explorer of ``EXPLORER_SOURCE``, at its first settings."""
    explorer_page.get_by_role("button", name="Reset").click()
    locator = explorer_page.locator(".skinnb-explorer")
    expect(locator).to_contain_text(": 0.2 1 0.5.")
    return locator


def type_value(box, text, key="Enter"):
    box.click()
    box.press("ControlOrMeta+a")
    box.press_sequentially(text)
    box.press(key)


def test_the_results_follow_a_typed_value(live):
    rate_box = live.get_by_role("textbox").and_(live.locator("input"))
    for typed, key, shown in [
        ("0.01", "Enter", "0.01"),
        ("90", "Tab", "100"),
        ("b", "Enter", "100"),
    ]:
        type_value(rate_box, typed, key)
        expect(live).to_contain_text(f": {shown} 1 0.5.")
        expect(rate_box).to_have_value(shown)
    count_box, scale_box = live.locator(".widget-readout:visible").all()
    type_value(count_box, "5")
    type_value(scale_box, "0.25")
    expect(live).to_contain_text(": 100 5 0.25.")


@pytest.mark.parametrize("target", [".noUi-base", ".noUi-handle"])
def test_a_clicked_slider_has_the_keyboard(explorer_page, live, target):
    explorer_page.locator(".jp-InputPrompt").click()
    live.locator(target).nth(1).click()
    count = 5 if target == ".noUi-base" else 1
    expect(live).to_contain_text(f": 0.2 {count} 0.5.")
    expect(live.locator(".noUi-handle").nth(1)).to_be_focused()
    expect(live.locator(".noUi-state-tap")).to_have_count(0)
    explorer_page.keyboard.type("b")
    explorer_page.keyboard.press("ArrowRight")
    expect(live).to_contain_text(f": 0.2 {count + 1} 0.5.")
    assert explorer_page.locator(".jp-Cell").count() == 1


@pytest.mark.parametrize(("count", "message"), [(8, "count is 8"), (9, "ValueError: count is 9")])
def test_an_error_replaces_the_result_right_below_the_controls(live, count, message):
    image_top = live.locator("img").bounding_box()["y"]
    type_value(live.locator(".widget-readout:visible").first, str(count))
    expect(live.get_by_role("alert")).to_have_text(message)
    expect(live.locator("img")).to_be_hidden()
    assert live.get_by_role("alert").bounding_box()["y"] < image_top + 20


def test_the_code_is_folded_and_stays_open_over_a_redraw(live):
    expect(live.locator("code")).to_be_hidden()
    live.get_by_text("Code", exact=True).click()
    live.locator(".noUi-handle").nth(1).press("ArrowRight")
    expect(live.get_by_text("count = 2")).to_be_visible()


def test_an_upload_shows_a_busy_sign_and_no_old_result(lab, explorer_page, live, lesion, tmp_path):
    def upload_file(name):
        with explorer_page.expect_file_chooser() as chooser:
            live.get_by_role("button", name="Your image").click()
        chooser.value.set_files(tmp_path / name)

    Image.fromarray(lesion[0]).save(tmp_path / "mole.jpg")
    expect(live.get_by_text("Computing")).to_be_hidden()
    upload_file("mole.jpg")
    expect(live.locator("select")).to_have_value("yours: mole.jpg")
    assert live.locator("img").is_hidden() and "0.2 1 0.5" not in live.inner_text()
    expect(live.get_by_text("Computing")).to_be_visible()
    Path(lab.process.cwd(), "course/notebooks/continue").touch()
    expect(live).to_contain_text("mole.jpg: 0.2 1 0.5.")
    expect(live.locator("img")).to_be_visible()
    expect(live.get_by_text("Computing")).to_be_hidden()

    (tmp_path / "notes.jpg").write_text("text")
    upload_file("notes.jpg")
    expect(live.get_by_role("alert")).to_contain_text("notes.jpg is not an image")
    expect(live.get_by_role("alert")).to_be_in_viewport()


def test_a_predictions_result_is_folded_until_it_is_opened_or_run(browser, lab):
    fold_prediction = runpy.run_path(ROOT / "scripts/refresh_notebooks.py")["fold_prediction"]
    cells = [
        new_code_cell(
            "print('sum', 6 * 7)",
            outputs=[new_output("stream", text="sum 42")],
            metadata={"tags": ["predict"]},
        )
        for _ in range(2)
    ]
    for cell in cells:
        fold_prediction(cell)
    path = Path(lab.process.cwd(), "course/notebooks/predict.ipynb")
    nbformat.write(new_notebook(cells=cells, metadata=KERNEL), path)
    with open_notebook(browser, lab, path.name) as page:
        opened, executed = page.locator(".jp-CodeCell").first, page.locator(".jp-CodeCell").nth(1)
        for cell in (opened, executed):
            expect(cell).to_contain_text("make your prediction", use_inner_text=True)
            assert "42" not in cell.inner_text()
        opened.get_by_text("make your prediction").click()
        expect(opened.get_by_text("sum 42")).to_be_visible()
        executed.locator(".cm-content").press("Control+Enter")
        expect(executed.get_by_text("sum 42")).to_be_visible()
        click_menu_item(page, "Kernel", "kernelmenu:shutdown")


def test_a_saved_notebook_shows_the_snapshot_without_a_kernel(browser, tmp_path):
    """Run, save, stop, reopen; then lose the kernel in each way that it can be lost."""
    file = tmp_path / "course/notebooks/mine.ipynb"
    file.parent.mkdir(parents=True)
    setup = "from skinnb.teaching import course, explorers\ncourse = course.start()"
    cells = [new_code_cell(setup), new_code_cell("explorers.histograms(course)")]
    nbformat.write(new_notebook(cells=cells, metadata=KERNEL), file)
    image_selector = ".jp-OutputArea img:visible"

    def assert_shows_snapshot(page, image, caption_text):
        output = page.locator(".jp-OutputArea").last
        expect(output).to_contain_text(RUN_HINT, use_inner_text=True)
        text = output.inner_text()
        assert caption_text in output.locator("details:visible").text_content()
        assert caption_text not in text and "widget" not in text and "{" not in text
        assert (
            page.locator(image_selector).count() == 1 and read_pixels(page, image_selector) == image
        )
        assert page.locator(".noUi-handle:visible, .jp-OutputArea select:visible").count() == 0

    with serve_lab(tmp_path) as lab, open_notebook(browser, lab, file.name) as page:
        run_all(page)
        first = read_pixels(page), page.locator(".widget-html code").text_content()
        page.locator(".noUi-handle").press("ArrowRight")
        expect(page.locator("code", has_text="window=3")).to_have_count(2)
        moved = read_pixels(page), "window=3"
        assert page.locator(image_selector).count() == 1
        assert RUN_HINT not in page.locator(".jp-OutputArea").last.inner_text()
        with page.expect_response(lambda r: r.request.method == "PUT" and file.name in r.url):
            page.locator(".noUi-handle").press("ControlOrMeta+s")
        # While the kernel lives, so do the controls.
        page.reload()
        expect(page.locator(".noUi-handle")).to_be_visible()
    saved = file.read_text("utf-8")

    # A changed notebook is no longer trusted.
    file.with_name("untrusted.ipynb").write_text(saved.replace("start()", "start( )"), "utf-8")
    with serve_lab(tmp_path, PLAIN_LAB) as lab:
        for name in (file.name, "untrusted.ipynb"):
            with open_notebook(browser, lab, name) as page:
                assert_shows_snapshot(page, *moved)

    with serve_lab(tmp_path) as lab, open_notebook(browser, lab, file.name) as page:
        assert_shows_snapshot(page, *moved)
        assert page.locator(".lm-Panel.jp-OutputArea-output").count() == 0, "no dead widget"

        run_all(page)
        click_menu_item(page, "Kernel", "kernelmenu:restart")
        page.locator(".jp-Dialog .jp-mod-accept").click()
        assert_shows_snapshot(page, *first)

        wait_until_idle(page)
        run_all(page)
        (kernel,) = [c for c in lab.process.children() if "ipykernel_launcher" in c.cmdline()]
        kernel.kill()
        page.locator(".jp-Dialog .jp-mod-accept").click()
        assert_shows_snapshot(page, *first)

        wait_until_idle(page)
        run_all(page)
        click_menu_item(page, "Kernel", "kernelmenu:shutdown")
        assert_shows_snapshot(page, *first)


def test_an_explorer_saved_by_release_0_2_0_shows_its_picture_and_numbers(lab):
    data = {WIDGET_MIME_TYPE: {"model_id": "gone"}, "image/png": "AAAA", "text/plain": "Dice 0.93."}
    cell = new_code_cell(outputs=[new_output("execute_result", data, execution_count=1)])
    nbformat.write(new_notebook(cells=[cell]), Path(lab.process.cwd(), "course/old.ipynb"))
    served = lab.get("api/contents/old.ipynb", lab.token).json()["content"]
    image, caption_text = (output["data"] for output in served["cells"][0]["outputs"])
    assert image["image/png"] == "AAAA" and WIDGET_MIME_TYPE not in image
    assert "Dice 0.93." in caption_text["text/plain"] and RUN_HINT in caption_text["text/plain"]


def test_the_server_and_its_kernel_listen_on_loopback_only(lab, page):
    processes = [lab.process, *lab.process.children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    listening = [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]
    assert urlsplit(lab.url).port in {address.port for address in listening}
    assert {address.ip for address in listening} == {"127.0.0.1"}


def test_the_kernel_can_call_skinnb_though_no_environment_was_activated(lab, page):
    kernel = next(each for each in lab.process.children() if "ipykernel_launcher" in each.cmdline())
    assert shutil.which("skinnb", path=kernel.environ()["PATH"])


def test_the_docs_open_rendered(lab, page):
    other = page.context.browser.new_page()
    other.goto(f"{lab.url}lab/workspaces/docs/tree/docs/data.md?token={lab.token}")
    expect(other.locator(".jp-MarkdownViewer h1")).to_be_visible()
    other.close()


def test_a_key_terms_link_opens_its_glossary_entry(browser, lab):
    terms = {"specificity": "specificity", "ROC curve": "roc-curve"}
    links = ", ".join(f"[{term}](../docs/glossary.md#{anchor})" for term, anchor in terms.items())
    path = Path(lab.process.cwd(), "course/notebooks/terms.ipynb")
    nbformat.write(new_notebook(cells=[new_markdown_cell(links)], metadata=KERNEL), path)
    with open_notebook(browser, lab, path.name) as page:
        for term in terms:
            page.get_by_role("tab", name=path.name).click()
            page.get_by_role("link", name=term, exact=True).click()
            heading = page.locator(".jp-MarkdownViewer h3", has_text=term)
            expect(heading).to_be_in_viewport()
            page.locator(".jp-MarkdownViewer h1").scroll_into_view_if_needed()
        page.get_by_role("tab", name=path.name).click()
        click_menu_item(page, "Kernel", "kernelmenu:shutdown")


def test_no_request_leaves_loopback(lab, lesson_page):
    page, requested_urls = lesson_page
    assert all(url.startswith((lab.url, "blob:", "data:")) for url in requested_urls)
    # The server would fetch news and updates on the page's behalf, and search for extensions.
    assert not [url for url in requested_urls if "lab/api/news" in url or "lab/api/update" in url]
    config = json.loads(page.locator("#jupyter-config-data").text_content())
    assert config["news"]["disabled"] and not config["extensionManager"]["can_install"]


def test_the_books_explorer_works_on_a_phone_with_no_kernel(browser, tmp_path, monkeypatch):
    lesson = ROOT / "notebooks/03_moments.ipynb"
    subprocess.run([sys.executable, ROOT / "book/frames.py", lesson, tmp_path / "f"], check=True)
    controls = (tmp_path / "f/histograms/controls.txt").read_text("utf-8")
    file = shutil.copytree(ROOT / "book/static", tmp_path / "static") / "page.html"
    file.write_text(
        '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        '<link rel="stylesheet" href="book.css"><script defer src="book.js"></script>'
        f'<article class="cell_output">{controls}<div class="text_html">short</div>'
        f'<div class="text_html"><table><td>{"long" * 50}</td></table></div></article>',
        "utf-8",
    )
    page = browser.new_page(viewport={"width": 390, "height": 760}, is_mobile=True, has_touch=True)
    requested_urls = set()
    page.on("request", lambda request: requested_urls.add(request.url))
    page.goto(file.as_uri())
    assert len([url for url in requested_urls if url.endswith(".webp")]) == 1
    monkeypatch.setenv("SKINNB_DATA", str(tmp_path / "none"))
    live = explorers.histograms(start())

    def assert_same_as_live():
        expect(page.locator(".explorer p").first).to_have_text(live.drawing.summary)
        expect(page.locator(".explorer code")).to_have_text(live.code)
        frame = Image.open(file.parent / page.locator(".explorer img").get_attribute("src"))
        expected_image = Image.open(io.BytesIO(live.image.value))
        assert np.abs(np.asarray(frame, float) - expected_image).mean() < 1.5

    assert_same_as_live()
    expect(page.locator(".explorer code")).to_be_hidden()
    page.get_by_text("Code", exact=True).tap()
    live.image_menu.label = page.locator("option").nth(2).inner_text()
    live.controls["region"].label, live.controls["window"].value = "surroundings", 11
    page.get_by_label("image").first.select_option(label=live.image_menu.label)
    page.get_by_label("region").select_option(label="surroundings")
    page.get_by_role("slider").press("ArrowRight")
    assert_same_as_live()
    expect(page.locator(".explorer code")).to_be_visible()
    page.get_by_role("button", name="Reset").tap()
    live.image_menu.index = 0
    live.reset()
    assert_same_as_live()

    expect(page.locator(".cut-off")).to_have_text(["long" * 50])
    page.locator(".explorer img").tap()
    assert page.locator("dialog img").bounding_box()["width"] > 2 * 390
    page.get_by_role("button", name="Close").tap()
    expect(page.locator("dialog img")).to_be_hidden()
    page.close()
