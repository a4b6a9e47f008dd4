"""Functions, side by side with the baseline in one process."""

import io
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import baseline
from benchmarks.timing import Row, format_seconds, run_python, time_call
from skinnb import drlbp, garch, wavelets
from skinnb.data.images import read_image
from skinnb.data.synthetic import Lesion, render
from skinnb.features import extract
from skinnb.preprocessing import WORKING_SIDE, to_grey


def time_alternately(inputs, *functions):
    """Each function's mean time, alternating so that a slow moment hits them alike."""
    for function in functions:
        function(inputs[0])
    return np.mean([[time_call(f, item) for f in functions] for item in inputs], axis=0)


def time_kernels(inputs):
    greys = [to_grey(read_image(case.path)) for case in inputs.ph2.cases[7::13]]
    bands = [band.series() for grey in greys for band in wavelets.decompose(grey)]
    interpolate_codes = partial(drlbp.codes, sampling="bilinear")
    comparisons = {
        "GARCH(1,1), a band of levels 1 to 3": (bands, garch.fit, baseline.garch),
        "DRLBP, P=8, R=1, a channel": (greys, drlbp.codes, baseline.lbp),
        "The same, interpolating as scikit-image does": (greys, interpolate_codes, baseline.lbp),
    }
    for work, arguments in comparisons.items():
        with threadpool_limits(1):
            ours, theirs = time_alternately(*arguments)
        comparison = f"library stack: {format_seconds(theirs)} ({theirs / ours:.0f}x)"
        yield Row(work, format_seconds(ours), comparison)


def time_large_file(inputs):
    if inputs.large:
        content, name = inputs.large.read_bytes(), "real"
    else:
        Image.fromarray(render(Lesion(), size=(3000, 4000))[0]).save(
            stream := io.BytesIO(), "JPEG", quality=95
        )
        content, name = stream.getvalue(), "synthetic"
    (seconds,) = time_alternately(
        [content] * 5, lambda c: extract(read_image(io.BytesIO(c), at_least=WORKING_SIDE))
    )
    megapixels = np.prod(Image.open(io.BytesIO(content)).size) / 1e6
    yield Row(
        f"A {name} {megapixels:.0f}-megapixel JPEG, file to features",
        format_seconds(seconds),
    )


def time_first_call(inputs):
    code = "import skinnb.features as f, skinnb.data.synthetic as s\n"
    code += "f.extract(s.render(s.Lesion())[0])"
    with tempfile.TemporaryDirectory() as compiled:
        first, later = (run_python("-c", code, NUMBA_CACHE_DIR=compiled)[0] for _ in range(2))
    yield Row(
        "Start Python, draw an image and take its features",
        f"{later:.1f} s; {first:.1f} s the first time, to compile",
    )


def time_training(inputs):
    from skinnb.cnn import checkpoints, training
    from skinnb.recipe import Recipe
    from skinnb.replication.isic2017 import read_arrays
    from skinnb.teaching.course import sample_balanced

    recipe, data = (
        Recipe(frozen_blocks=4),
        read_arrays(sample_balanced(inputs.isic.split("training"), 64)),
    )
    stamps, record_loss = [], training.RecordHistory.on_train_batch_end

    def record_time(callback, batch, logs=None):
        record_loss(callback, batch, logs)
        stamps.append(time.perf_counter())

    # The gaps between the stamps are whole steps of the real run.
    patch = mock.patch.object(training.RecordHistory, "on_train_batch_end", record_time)
    with patch, tempfile.TemporaryDirectory() as directory:
        tiny = read_arrays(sample_balanced(inputs.isic.split("validation"), 1))
        model = training.fine_tune(data, tiny, recipe, epochs=1, checkpoints=directory).model
        (path,) = Path(directory).iterdir()
        saving = time_call(checkpoints.Checkpoint.load(path).save, path)
    loop = np.mean(np.diff(stamps)[1:]) * (1 + saving / training.CHECKPOINT_SECONDS)
    ready = [training.make_training_batch(data, recipe, 0, step) for step in range(len(stamps))]
    model.train_on_batch(*ready[0])  # traces the step
    bare = np.mean([time_call(model.train_on_batch, *batch) for batch in ready])
    text = f"{loop / bare - 1:+.0%}: {loop:.2f} s a batch against {bare:.2f} s"
    yield Row(
        "VGG training with augmentation and checkpoints, against ready batches",
        text,
    )
