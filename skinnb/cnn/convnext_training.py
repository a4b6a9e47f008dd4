"""Fine-tuning ConvNeXt-tiny with a linear head, by Keras's ``fit`` with an exact resume."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from tqdm import tqdm

from skinnb._runtime.tensor_files import Arrays
from skinnb.cnn.checkpoints import Checkpoint, SaveCheckpoint
from skinnb.cnn.convnext import BLOCKS, compute_stage_maps
from skinnb.cnn.steps import fit_steps, make_cosine_schedule
from skinnb.recipe import HEAD, TuningRecipe

CHECKPOINT_SECONDS = 600
# Each part's learning rate, as a multiple of the recipe's. The stem and first stage are frozen.
_RATE_FACTORS = {HEAD: 5.0, "stages.3": 1.0, "stages.2": 0.5, "stages.1": 0.25}


class TunedConvNeXt(keras.Model):
    """A network whose every weight is its ``initial`` value plus a scaled, trainable difference.

    Under Adam, the scale acts as that weight's own learning rate, and weight decay pulls towards
    the initial value. ``initial[HEAD]`` maps the channel means of the last three stages to logits.
    """

    def __init__(self, initial: Arrays, tuned_stages: int) -> None:
        super().__init__()
        tuned_parts = tuple(_RATE_FACTORS)[: 1 + tuned_stages]
        self._initial, self._differences = {}, {}
        for name, array in initial.items():
            options = {"shape": array.shape, "initializer": "zeros", "autocast": False}
            self._initial[name] = self.add_weight(**options, trainable=False)
            self._initial[name].assign(array)
            if name.startswith(tuned_parts):
                self._differences[name] = self.add_weight(**options)
        self.built = True

    def compute_weights(self) -> dict[str, Any]:
        return {
            name: ops.add(initial, _get_rate_factor(name) * self._differences[name])
            if name in self._differences
            else ops.convert_to_tensor(initial)
            for name, initial in self._initial.items()
        }

    def embed(self, images: Any, branch_scales: Any = None) -> Any:
        """Return the features that ``models.embedding`` computes for an unmasked view."""
        weights = {k: ops.cast(v, self.compute_dtype) for k, v in self.compute_weights().items()}
        stages = compute_stage_maps(weights, ops.cast(images, "float32"), branch_scales)
        standardised = (_standardise_channels(ops.cast(maps, "float32")) for maps in stages[1:])
        return ops.concatenate([ops.mean(maps, axis=(1, 2)) for maps in standardised], axis=1)

    def call(self, inputs: Any) -> Any:
        images, intercepts, branch_scales = inputs
        return self.embed(images, branch_scales) @ self.compute_weights()[HEAD] + intercepts


def fine_tune(
    model: TunedConvNeXt,
    make_batch: Callable[[int], tuple],
    step_count: int,
    recipe: TuningRecipe,
    checkpoint_path: Path,
    *,
    progress: bool = False,
) -> Arrays:
    """Train for ``step_count`` batches, and return the exponential moving average of the weights.

    ``make_batch(step)`` returns ((images, intercepts), target probabilities). An interrupted run
    resumes from ``checkpoint_path``.
    """
    schedule = make_cosine_schedule(recipe.learning_rate, step_count, final_proportion=0.1)
    # The average covers about the last eighth of the run.
    momentum = max(0, 1 - 8 / step_count)
    optimizer = keras.optimizers.AdamW(schedule, 0.05, use_ema=True, ema_momentum=momentum)
    model.compile(optimizer, keras.losses.CategoricalCrossentropy(from_logits=True))
    checkpoint = Checkpoint.load(checkpoint_path)
    checkpoint.restore_training(model)
    steps = range(int(optimizer.iterations.numpy()), step_count)

    def make_inputs(step: int) -> tuple:
        (images, intercepts), targets = make_batch(step)
        keep_rates = 1 - np.linspace(0, recipe.drop_rate, sum(BLOCKS))
        draws = np.random.default_rng([recipe.seed, step, 1]).random((len(images), sum(BLOCKS)))
        return (images, intercepts, np.float32((draws < keep_rates) / keep_rates)), targets

    saver = SaveCheckpoint(checkpoint, checkpoint_path, CHECKPOINT_SECONDS)
    with tqdm(desc="Classifier", total=step_count, initial=steps[0], disable=not progress) as bar:
        fit_steps(model, make_inputs, steps, bar, [saver])
    return {name: ops.convert_to_numpy(each) for name, each in model.compute_weights().items()}


def _get_rate_factor(name: str) -> float:
    return _RATE_FACTORS[".".join(name.split(".")[:2])]


def _standardise_channels(maps: Any) -> Any:
    return (maps - ops.mean(maps, axis=-1, keepdims=True)) / ops.std(maps, axis=-1, keepdims=True)
