"""The sources of public weights, and the errors when none is available."""

import hashlib
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from skinnb.cli import main
from skinnb.data import pretrained
from skinnb.errors import WeightsError

NAME, REVISION = "some/net", "a" * 40
URL_PATH = f"{NAME}/resolve/{REVISION}/{pretrained.FILE}"
USED = {"a.weight": np.arange(6.0).reshape(2, 3), "a.bias": np.ones(2), "c.bias": np.arange(9.0)}
TENSORS = USED | {"b.weight": np.zeros(10_000)}  # in the file, it lies between the used ones
CONTENT = safetensors.numpy.save(TENSORS)
OTHER = safetensors.numpy.save(TENSORS | {"a.weight": USED["a.weight"] + 1})


def compute_subset_sha256():
    header, byte_ranges = pretrained._select_tensors(
        lambda span: CONTENT[span.start : span.stop], "a|c"
    )
    return hashlib.sha256(
        header + b"".join(CONTENT[s.start : s.stop] for s in byte_ranges)
    ).hexdigest()


@pytest.fixture
def server(http_server, tmp_path, monkeypatch):
    """A hub on loopback with one model, and empty caches."""
    sha256 = hashlib.sha256(CONTENT).hexdigest()
    pinned = pretrained.PinnedModel(REVISION, "a|c", sha256, compute_subset_sha256())
    monkeypatch.setattr(pretrained, "PINNED", {NAME: pinned})
    monkeypatch.delenv("SKINNB_MODELS", raising=False)
    url = (
        f"http://127.0.0.1:{http_server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    )
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    http_server.files[URL_PATH] = CONTENT
    return http_server


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_only_the_used_tensors_are_downloaded_and_only_once(server):
    stored = safetensors.numpy.load_file(pretrained.Weights(NAME).path)
    np.testing.assert_equal(stored, USED)
    assert 0 < server.sent[URL_PATH] < len(CONTENT) / 50
    server.files.clear()
    assert pretrained.Weights(NAME).read_layer("a")[0].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_a_whole_file_in_the_hub_cache_needs_no_download(server, tmp_path):
    write_file(tmp_path / "hub/models--some--net/snapshots" / REVISION / pretrained.FILE, CONTENT)
    assert pretrained.Weights(NAME)["b.weight"].shape == (10_000,)
    assert not server.sent


def test_a_directory_is_hashed_once_and_again_when_it_changes(server, tmp_path, monkeypatch):
    file = write_file(tmp_path / NAME / pretrained.FILE, CONTENT)
    monkeypatch.setenv("SKINNB_MODELS", str(tmp_path))
    with mock.patch("hashlib.file_digest", wraps=hashlib.file_digest) as digest:
        for _ in range(2):
            assert pretrained.Weights(NAME)["a.weight"][0, 0] == 0
    assert digest.call_count == 1
    file.write_bytes(OTHER)
    with pytest.raises(WeightsError, match="another version"):
        pretrained.Weights(NAME)
    assert pretrained.Weights(NAME, file.parent)["a.weight"][0, 0] == 1, (
        "weights= is the user's choice"
    )
    file.unlink()
    with pytest.raises(WeightsError, match="some/net.*SKINNB_MODELS"):
        pretrained.Weights(NAME)


@pytest.mark.parametrize(
    ("content", "cause"), [(OTHER, "SHA-256"), (b"<html>Log in</html>", "not a safetensors")]
)
def test_a_wrong_download_is_not_kept(server, tmp_path, content, cause):
    server.files[URL_PATH] = content
    with pytest.raises(WeightsError, match=f"{cause}.*SKINNB_MODELS"):
        pretrained.Weights(NAME)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_nothing_is_requested_in_offline_mode(server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(WeightsError, match="HF_HUB_OFFLINE"):
        pretrained.Weights(NAME)
    assert not server.sent


@pytest.mark.parametrize("is_cached", [False, True])
def test_fetch_models_prepares_a_directory_for_offline_use(
    server, tmp_path, monkeypatch, is_cached
):
    if is_cached:
        assert main(["fetch", "models"]) == 0
        server.files.clear()
    assert main(["fetch", "models", "--out", str(tmp_path / "models")]) == 0
    server.files.clear()
    monkeypatch.setenv("SKINNB_MODELS", str(tmp_path / "models"))
    assert pretrained.Weights(NAME).path == tmp_path / "models" / NAME / pretrained.FILE
    assert main(["fetch", "models"]) == 0


def test_fetch_models_never_replaces_a_file(server, tmp_path):
    file = write_file(tmp_path / NAME / pretrained.FILE, OTHER)
    assert main(["fetch", "models", "--out", str(tmp_path)]) == 1
    assert file.read_bytes() == OTHER


@pytest.mark.slow
def test_only_training_needs_tensorflow_and_the_runtime_reports_to_no_one():
    code = """
import os, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import pytest, skinnb as sk
from skinnb.errors import WeightsError
from skinnb.models.frozen_vgg import compute_channel_means

image, mask = sk.synthetic.render(sk.synthetic.Lesion(seed=1), size=(192, 256))
assert sk.segmentation.dice(sk.segment(image), mask) > 0.85
assert sum(sk.predict(image).probabilities.values()) == pytest.approx(1)
assert compute_channel_means(image).shape == (1280,)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
with pytest.raises(WeightsError, match="need TensorFlow.*pip install"):
    import skinnb.cnn
"""
    subprocess.run([sys.executable, "-c", code], check=True)
