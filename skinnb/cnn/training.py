"""Fine-tuning VGG16 by paper B's recipe, with Keras's ``fit`` and an exact resume."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from tqdm import tqdm

from skinnb._runtime.paths import expand_path
from skinnb.cnn import vgg
from skinnb.cnn.checkpoints import Checkpoint, LabelledImages, SaveCheckpoint, compute_run_id
from skinnb.cnn.steps import fit_steps
from skinnb.errors import InputError, format_option
from skinnb.recipe import Recipe

CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class TrainingRun:
    """The model of the epoch with the best validation macro AUC, and a row for every epoch."""

    model: keras.Model
    history: pd.DataFrame
    best_epoch: int
    validation_scores: np.ndarray


class RecordHistory(keras.callbacks.Callback):
    """Record each batch's loss, each epoch's validation metrics and the best epoch's weights."""

    def __init__(self, checkpoint: Checkpoint, validation: LabelledImages) -> None:
        super().__init__()
        self._checkpoint, self._validation = checkpoint, validation

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._checkpoint.batch_losses.append(logs["loss"])
        self.model.reset_metrics()  # Keras's running mean would not survive a resume.

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        checkpoint, (images, labels) = self._checkpoint, self._validation
        scores = vgg.predict(self.model, images).astype(float)
        truth = np.eye(scores.shape[1])[labels]
        row = {
            "training_loss": float(np.mean(checkpoint.batch_losses)),
            "validation_loss": float(log_loss(truth, scores / scores.sum(axis=1, keepdims=True))),
            "validation_auc": float(roc_auc_score(truth, scores)),
            # Through text, float32's 0.0001 stays 0.0001.
            "learning_rate": float(str(self.model.optimizer.learning_rate.numpy())),
        }
        if all(row["validation_auc"] > earlier["validation_auc"] for earlier in checkpoint.epochs):
            checkpoint.capture_variables("best", self.model.trainable_weights)
            checkpoint.best_scores = scores.tolist()
        checkpoint.epochs.append(row)
        checkpoint.batch_losses.clear()
        logs.update(row)


class ReplayedPlateau(keras.callbacks.ReduceLROnPlateau):
    """``ReduceLROnPlateau``, which rebuilds its state from the ``history`` of finished epochs."""

    def __init__(self, recipe: Recipe, history: list[dict[str, float]]) -> None:
        super().__init__("validation_loss", patience=recipe.plateau_patience, mode="min")
        self.factor = recipe.plateau_factor  # The constructor refuses 1, for a constant rate.
        self._initial_rate, self._history = recipe.learning_rate, history

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        self.best = math.inf
        self.model.optimizer.learning_rate = self._initial_rate
        for epoch, row in enumerate(self._history):
            self.on_epoch_end(epoch, row.copy())


def fine_tune(
    training: LabelledImages,
    validation: LabelledImages,
    recipe: Recipe = Recipe(),
    *,
    epochs: int = 10,
    checkpoints: Path | str | None = None,
    progress: bool = False,
    title: str = "Training",
) -> TrainingRun:
    """Train with Adam on the cross-entropy, and score ``validation`` after each epoch.

    With a ``checkpoints`` directory, the run is saved each minute, and the same call resumes it.
    The result is always that of an uninterrupted run: another ``recipe``, other images or fewer
    ``epochs`` start again in another file. ``title`` is the text of the progress bar.
    """
    if epochs < 1:
        raise InputError(f"{format_option('epochs')} must be at least 1, got {epochs}.")
    step_count = math.ceil(len(training[1]) / recipe.batch_size)
    step_count = min(step_count, recipe.steps_per_epoch or step_count)
    checkpoint, saving = Checkpoint(), []
    if checkpoints:
        run_id = compute_run_id(training, validation, recipe)
        path = expand_path(checkpoints) / f"{run_id}.safetensors"
        checkpoint = Checkpoint.load(path)
        if len(checkpoint.epochs) > epochs:
            path = path.with_stem(f"{run_id}-{epochs}")
            checkpoint = Checkpoint.load(path)
        saver = SaveCheckpoint(checkpoint, path, CHECKPOINT_SECONDS)
        saving = [saver, keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: saver.save())]
    model = _build_compiled_model(training, recipe)
    checkpoint.restore_training(model)

    callbacks = [
        RecordHistory(checkpoint, validation),
        ReplayedPlateau(recipe, checkpoint.epochs),
        *saving,
    ]
    finished_steps = len(checkpoint.epochs) * step_count + len(checkpoint.batch_losses)
    bar = tqdm(desc=title, total=epochs * step_count, initial=finished_steps, disable=not progress)
    with bar:
        # One `fit` for each epoch, since a resumed epoch has fewer steps than the others.
        for epoch in range(len(checkpoint.epochs), epochs):
            make_batch = partial(make_training_batch, training, recipe, epoch)
            steps = range(len(checkpoint.batch_losses), step_count)
            fit_steps(model, make_batch, steps, bar, callbacks)
            bar.set_postfix(epoch=epoch + 1, validation_auc=checkpoint.epochs[-1]["validation_auc"])

    checkpoint.restore_variables("best", model.trainable_weights)
    history = pd.DataFrame(checkpoint.epochs, index=pd.RangeIndex(1, epochs + 1, name="epoch"))
    best_epoch = int(history["validation_auc"].argmax()) + 1
    return TrainingRun(model, history, best_epoch, np.array(checkpoint.best_scores))


def release_memory() -> None:
    """Free the graphs and variables that Keras retains from earlier runs."""
    keras.backend.clear_session(free_memory=True)


def make_training_batch(
    training: LabelledImages, recipe: Recipe, epoch: int, step: int
) -> LabelledImages:
    """Return a shuffled, augmented batch: a function of the seed, ``epoch`` and ``step``."""
    images, labels = training
    order = np.random.default_rng([recipe.seed, epoch]).permutation(len(labels))
    indices = order[step * recipe.batch_size : (step + 1) * recipe.batch_size]
    batch = images[indices]
    if recipe.augmentation:
        rng = np.random.default_rng([recipe.seed, epoch, step + 1])
        batch = np.stack([recipe.augmentation.apply(image, rng) for image in batch])
    return batch.astype(np.float32), labels[indices]


def _build_compiled_model(training: LabelledImages, recipe: Recipe) -> keras.Model:
    images, labels = training
    model = vgg.build_model(
        images.shape[1:3],
        frozen_blocks=recipe.frozen_blocks,
        dense_widths=recipe.dense_widths,
        classes=int(labels.max()) + 1,
        weights=recipe.weights,
        standardise=recipe.standardise,
        seed=recipe.seed,
    )
    model.compile(keras.optimizers.Adam(recipe.learning_rate), "sparse_categorical_crossentropy")
    return model
