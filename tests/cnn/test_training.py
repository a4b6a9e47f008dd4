import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from skinnb.cnn import training, vgg
from skinnb.cnn.checkpoints import Checkpoint, compute_run_id
from skinnb.recipe import Recipe

pytestmark = pytest.mark.slow

# Version 0.2.0 ran this recipe for 8 epochs, and also left a checkpoint halfway through the fifth.
STORED = Path(__file__).parents[1] / "stored"
RELEASED = json.loads((STORED / "networks.json").read_text())["fine_tune"]
RECIPE = Recipe(
    frozen_blocks=5,
    dense_widths=(),
    learning_rate=0.02,
    batch_size=4,
    plateau_patience=2,
    plateau_factor=0.5,
)


def make_patterns():
    """Return red, green and blue patterns. Two validation labels are wrong, for a plateau."""
    n, y, x, c = np.indices((20, 32, 32, 3))
    levels = (n * n * 37 + y * y // 7 + x * (c + 2) + x * y // 5 * (n % 5)) % 156
    images, labels = (levels + 100 * (c == n % 3)).astype(np.uint8), np.arange(20) % 3
    return (images[:14], labels[:14]), (images[14:], labels[[14, 15, 16, 17, 19, 18]])


DATA = make_patterns()


@pytest.fixture
def checkpoint_directory(tmp_path):
    return shutil.copytree(STORED / "checkpoints", tmp_path / "checkpoints")


@pytest.fixture
def steps(monkeypatch):
    """Record the (epoch, step) of each batch that is made."""
    requested, original = set(), training.make_training_batch
    monkeypatch.setattr(
        training, "make_training_batch", lambda *a: requested.add(a[2:]) or original(*a)
    )
    return requested


def assert_as_released(run, epochs):
    expected = pd.DataFrame(RELEASED["history"])[:epochs]
    assert list(run.history) == list(expected)
    assert run.history.to_numpy() == pytest.approx(expected.to_numpy(), rel=0.02, abs=1e-3)
    assert run.history["learning_rate"].tolist() == expected["learning_rate"].tolist()
    assert run.best_epoch == expected["validation_auc"].argmax() + 1
    assert np.allclose(vgg.predict(run.model, DATA[1][0]), run.validation_scores, atol=1e-5)


def test_an_epoch_shows_each_image_once_with_its_label():
    unaugmented = replace(RECIPE, augmentation=None)
    batches = [training.make_training_batch(DATA[0], unaugmented, 0, step) for step in range(4)]
    images, labels = (np.concatenate(part) for part in zip(*batches, strict=True))
    assert len(np.unique(images, axis=0)) == len(images) == 14
    assert np.array_equal(images.mean(axis=(1, 2)).argmax(axis=1), labels)


def test_a_released_checkpoint_resumes_from_the_middle_of_its_epoch(checkpoint_directory, steps):
    run = training.fine_tune(*DATA, RECIPE, epochs=8, checkpoints=checkpoint_directory)
    assert min(steps) == (4, 2)
    assert_as_released(run, 8)
    assert np.allclose(run.validation_scores, RELEASED["validation_scores"], atol=1e-5)


def test_a_checkpoint_of_release_0_3_0_resumes(tmp_path, steps):
    directory = shutil.copytree(STORED / "0.3.0" / "checkpoints", tmp_path / "checkpoints")
    assert_as_released(training.fine_tune(*DATA, RECIPE, epochs=3, checkpoints=directory), 3)
    assert min(steps) == (2, 0)


def test_fewer_epochs_use_a_separate_checkpoint(checkpoint_directory, steps):
    (longer,) = checkpoint_directory.iterdir()
    before = longer.read_bytes()
    for batch_count in (4, 0):
        assert_as_released(
            training.fine_tune(*DATA, RECIPE, epochs=1, checkpoints=str(checkpoint_directory)), 1
        )
        assert len(steps) == batch_count and longer.read_bytes() == before
        steps.clear()


def test_an_interrupted_run_equals_an_uninterrupted_one(tmp_path, monkeypatch, steps):
    save = Checkpoint.save

    def save_and_interrupt(checkpoint, path):
        save(checkpoint, path)
        if (len(checkpoint.epochs), len(checkpoint.batch_losses)) == (3, 3):
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        training.fine_tune(*DATA, RECIPE, epochs=6, checkpoints=tmp_path)
    steps.clear()
    assert_as_released(training.fine_tune(*DATA, RECIPE, epochs=6, checkpoints=tmp_path), 6)
    assert min(steps) == (3, 3)


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b[:-100] + bytes(100)])
def test_a_damaged_checkpoint_is_not_used(checkpoint_directory, damage):
    (file,) = checkpoint_directory.iterdir()
    Checkpoint.load(file).save(file)
    assert len(Checkpoint.load(file).epochs) == 4
    file.write_bytes(damage(file.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert Checkpoint.load(file) == Checkpoint()


def test_run_id_depends_on_the_weights_the_recipe_and_the_images(tmp_path):
    custom_recipe, run_ids = replace(RECIPE, weights=tmp_path), set()
    for count in (1, 2):
        safetensors.numpy.save_file({"a": np.ones(count)}, tmp_path / "model.safetensors")
        run_ids.add(compute_run_id(*DATA, custom_recipe))
    run_ids |= {compute_run_id(*DATA, r) for r in (RECIPE, replace(RECIPE, seed=1))}
    assert len(run_ids | {compute_run_id(DATA[0], DATA[0], RECIPE)}) == 5
