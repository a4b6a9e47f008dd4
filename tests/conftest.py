import os
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image
from urllib3 import Retry

from skinnb.data.synthetic import Lesion, render, sample

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Tests never read or fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKINNB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKINNB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def lesion():
    """A synthetic image and its true mask."""
    return render(Lesion(seed=1))


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Six synthetic images in each of PH2's three classes, a folder for each. Do not change it."""
    folder = tmp_path_factory.mktemp("study")
    for offset, label in enumerate(("common_nevus", "atypical_nevus", "melanoma")):
        (folder / label).mkdir()
        for seed in range(10 * offset, 10 * offset + 6):
            image, mask = render(sample(label, seed), size=(288, 384))
            Image.fromarray(image).save(folder / label / f"case{seed:02}.png", compress_level=1)
            Image.fromarray(mask).save(folder / label / f"case{seed:02}_mask.png")
    return folder


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.lstrip("/")
        if name not in server.files:
            return self.send_error(404)
        if server.outages[name] > 0:
            server.outages[name] -= 1
            return self.send_error(503)
        body, byte_range = server.files[name], self.headers["Range"] if server.ranges else None
        self.send_response(206 if byte_range else 200)
        if byte_range:
            start, end = map(int, byte_range.removeprefix("bytes=").split("-"))
            self.send_header("Content-Range", f"bytes {start}-{end}/{len(body)}")
            body = body[start : end + 1]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if server.drops[name] > 0:
            server.drops[name] -= 1
            body = body[: len(body) // 2]
        server.sent[name] += len(body)
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def http_server(monkeypatch):
    """Serve ``files`` on loopback. Per file, ``drops`` counts truncations and ``outages`` 503s."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("skinnb.data.download.RETRY", Retry(total=2))
    with Server(("127.0.0.1", 0), Handler) as server:
        server.files, server.ranges = {}, True
        server.sent, server.drops, server.outages = Counter(), Counter(), Counter()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def shortfall_against_arch():
    """How far our log-likelihood is below arch's, a sample, under the same initial variance."""
    from arch import arch_model

    from skinnb import garch

    def shortfall(series):
        series = (series - series.mean()) / series.std()
        model = arch_model(series, mean="Zero", rescale=False)
        omega, alpha, beta = model.fit(backcast=1.0, disp="off", show_warning=False).params
        # arch's optimiser can end just outside alpha + beta <= 1, which the paper forbids.
        excess = max(1, alpha + beta)
        theirs = garch.Garch(omega, alpha / excess, beta / excess)
        return (theirs.log_likelihood(series) - garch.fit(series).log_likelihood(series)) / len(
            series
        )

    return shortfall
