"""The state of a fine-tuning run, and the file from which an interrupted run resumes."""

import hashlib
import json
import time
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from skinnb._runtime.tensor_files import Arrays, CorruptFileError, read_tensors, write_tensors
from skinnb.data.pretrained import VGG16, Weights
from skinnb.recipe import Recipe

FORMAT_VERSION = 1

type LabelledImages = tuple[np.ndarray, np.ndarray]  # (n, height, width, 3) uint8, class indices


@dataclass
class Checkpoint:
    """Everything that an exact resume needs.

    ``arrays`` has the current weights and optimiser state as ``live/0``, ``live/1`` and so on, and
    the best epoch's weights as ``best/0`` and so on. ``epochs`` has a row for each finished epoch,
    ``batch_losses`` the losses of the current one, and ``best_scores`` the best one's validation
    probabilities.
    """

    arrays: Arrays = field(default_factory=dict)
    epochs: list[dict[str, float]] = field(default_factory=list)
    batch_losses: list[float] = field(default_factory=list)
    best_scores: list[list[float]] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read ``path``. Return an empty checkpoint if it is missing or corrupt."""
        if path.exists():
            try:
                arrays, metadata = read_tensors(path)
                return cls(arrays, **json.loads(metadata["progress"]))
            except (CorruptFileError, KeyError, ValueError):
                warnings.warn(f"{path} is damaged, so its run starts again.", stacklevel=3)
        return cls()

    def save(self, path: Path) -> None:
        progress = json.dumps({key: each for key, each in vars(self).items() if key != "arrays"})
        write_tensors(path, self.arrays, format_version=str(FORMAT_VERSION), progress=progress)

    def capture_variables(self, prefix: str, variables: list) -> None:
        """Copy the values of Keras ``variables`` into ``arrays``, under ``prefix``."""
        self.arrays |= {f"{prefix}/{index}": each.numpy() for index, each in enumerate(variables)}

    def restore_variables(self, prefix: str, variables: list) -> None:
        """Invert :meth:`capture_variables`."""
        for index, variable in enumerate(variables):
            variable.assign(self.arrays[f"{prefix}/{index}"])

    def restore_training(self, model: keras.Model) -> None:
        """Restore any saved weights and optimiser state of the compiled ``model``."""
        model.optimizer.build(model.trainable_weights)
        if self.arrays:
            self.restore_variables("live", _get_training_variables(model))


class SaveCheckpoint(keras.callbacks.Callback):
    """Save to ``path`` every ``interval_seconds``, except after an epoch's last batch."""

    def __init__(self, checkpoint: Checkpoint, path: Path, interval_seconds: float) -> None:
        super().__init__()
        self._checkpoint, self._path, self._interval_seconds = checkpoint, path, interval_seconds
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        is_due = time.monotonic() - self._saved_at >= self._interval_seconds
        if is_due and batch + 1 < self.params["steps"]:
            self.save()

    def save(self) -> None:
        # Under JAX, reading `self.model` brings its variables up to date.
        self._checkpoint.capture_variables("live", _get_training_variables(self.model))
        self._checkpoint.save(self._path)
        self._saved_at = time.monotonic()


def compute_run_id(training: LabelledImages, validation: LabelledImages, recipe: Recipe) -> str:
    """Hash everything but the number of epochs that determines a run."""
    settings = asdict(recipe)
    if recipe.weights not in ("imagenet", "random"):  # A directory is identified by its content.
        settings["weights"] = Weights(VGG16, recipe.weights).sha256
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, settings]).encode())
    for images, labels in (training, validation):
        digest.update(np.ascontiguousarray(images).data)
        digest.update(labels.astype(np.int64).tobytes())
    return digest.hexdigest()[:16]


def _get_training_variables(model: keras.Model) -> list[keras.Variable]:
    return model.trainable_weights + model.optimizer.variables
