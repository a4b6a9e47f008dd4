from unittest import mock

import pytest

from skinnb._runtime.parallel import map_parallel
from skinnb.models import onnx_inference


@pytest.mark.parametrize("callers", [("batch", "main"), ("main", "batch")])
def test_the_thread_count_depends_on_the_caller_and_not_on_the_first_call(monkeypatch, callers):
    def create_session(_name, _weights, thread_count):
        return mock.Mock(run=lambda *_: thread_count)

    factory = mock.Mock(wraps=create_session)
    monkeypatch.setattr(onnx_inference, "_create_session", factory)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    network = onnx_inference.load_network("unet", {})
    for caller in 2 * callers:
        thread_counts = map_parallel(lambda _: network(), range({"main": 1, "batch": 2}[caller]))
        assert list(thread_counts) == {"main": [8], "batch": [1, 1]}[caller]
    assert factory.call_count == 2
