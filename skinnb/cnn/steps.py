"""Training on batches that depend only on their step, so that a run is reproducible."""

from collections.abc import Callable, Sequence

import keras
from tqdm import tqdm


def fit_steps(
    model: keras.Model,
    make_batch: Callable[[int], tuple],
    steps: Sequence[int],
    bar: tqdm,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> None:
    """Train for one epoch of ``make_batch(step)`` for each of ``steps``, and advance ``bar``."""
    progress = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: bar.update())
    batches = _StepBatches(make_batch, steps)
    model.fit(batches, shuffle=False, verbose=0, callbacks=[*callbacks, progress])


def make_cosine_schedule(
    peak_rate: float, step_count: int, *, final_proportion: float = 0.0
) -> keras.optimizers.schedules.CosineDecay:
    """Warm up to ``peak_rate`` in 5% of the steps, then decay to ``final_proportion`` of it."""
    warmup_steps = step_count // 20
    return keras.optimizers.schedules.CosineDecay(
        0.0,
        step_count - warmup_steps,
        alpha=final_proportion,
        warmup_target=peak_rate,
        warmup_steps=warmup_steps,
    )


class _StepBatches(keras.utils.PyDataset):
    def __init__(self, make_batch: Callable[[int], tuple], steps: Sequence[int]) -> None:
        super().__init__()
        self._make_batch, self._steps = make_batch, steps

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> tuple:
        return self._make_batch(self._steps[index])
