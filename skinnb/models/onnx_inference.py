"""Inference with an exported graph and its weights, in ONNX Runtime."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.parallel import get_core_count

type Network = Callable[..., list[np.ndarray]]
GRAPH_DIRECTORY = Path(__file__).parent / "graphs"  # exported by `make networks`, without weights


def name_weights(weights: Iterable[Any]) -> dict[str, Any]:
    """Return a Keras model's ``weights``, in its order, under their names in the graph."""
    return {f"{index:03}": weight for index, weight in enumerate(weights)}


@functools.cache
def compute_graph_digest() -> str:
    """Return a hash of the exported graphs, on which cached features depend."""
    return compute_fingerprint(sorted(GRAPH_DIRECTORY.glob("*.onnx")))


def load_network(name: str, weights: Mapping[str, np.ndarray]) -> Network:
    """Return a thread-safe function from the named inputs of graph ``name`` to its outputs.

    A call uses every core, unless it is part of a batch that already has an image on each.
    """
    get_session = functools.cache(functools.partial(_create_session, name, weights))
    session_lock = threading.Lock()

    def run_network(**inputs: np.ndarray) -> list[np.ndarray]:
        with session_lock:
            session = get_session(get_core_count())
        return session.run(None, inputs)

    return run_network


def _create_session(name: str, weights: Mapping[str, np.ndarray], thread_count: int) -> Any:
    # Read once, at import. Otherwise the library sends telemetry.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Spinning threads would take the cores from other networks and images.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    arrays = [np.ascontiguousarray(array, np.float32) for array in weights.values()]
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
    options.add_external_initializers(list(weights), values)
    graph = (GRAPH_DIRECTORY / f"{name}.onnx").read_bytes()
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
