"""The networks as defined and trained in Keras. No other part of skinnb imports TensorFlow."""

import importlib
import os

from skinnb.errors import WeightsError

# These are read once, at import.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Off by default on many processors, where it halves the time of a training step.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# Not $KERAS_BACKEND, which a user may have set for other work: the lessons need TensorFlow.
BACKEND = os.environ["KERAS_BACKEND"] = os.environ.get("SKINNB_BACKEND", "tensorflow")

# TensorFlow's native code announces oneDNN on descriptor 2 before any log level applies.
_stderr = os.dup(2)
try:
    with open(os.devnull, "w") as _null_device:  # noqa: PTH123
        os.dup2(_null_device.fileno(), 2)
    if BACKEND == "tensorflow":
        importlib.import_module("tensorflow").get_logger().setLevel("ERROR")
    importlib.import_module("keras")
except ImportError as error:
    raise WeightsError(
        f"Paper B's network and the U-Net's training need "
        f"{'TensorFlow' if BACKEND == 'tensorflow' else BACKEND} and Keras, which could not be "
        f"imported ({error}). Install them with `pip install {BACKEND} keras`. "
        "Paper A's methods and the shipped models work without them."
    ) from error
finally:
    os.dup2(_stderr, 2)
    os.close(_stderr)
