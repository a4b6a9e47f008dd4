"""Training the U-Net from images and their reference masks."""

from typing import Any

import cv2
import keras
import numpy as np
from keras import ops
from tqdm import tqdm

from skinnb.augmentation import jitter_colours, transform
from skinnb.cnn import unet
from skinnb.cnn.steps import fit_steps, make_cosine_schedule

BATCH_SIZE = 16


def train(
    images: np.ndarray, masks: np.ndarray, *, epochs: int, progress: bool = False
) -> keras.Model:
    """Train on (n, height, width, 3) uint8 ``images`` and bool ``masks``, for exactly ``epochs``.

    Each image is augmented at its own size, and then resized to the network's.
    """
    keras.utils.set_random_seed(0)
    batch_indices = _shuffle_into_batches(len(images), epochs)
    step_count = len(batch_indices)
    schedule = make_cosine_schedule(1.5e-3, step_count)
    model = unet.build_model(pretrained=True)
    model.compile(keras.optimizers.AdamW(schedule, weight_decay=0.05), compute_overlap_loss)
    model.optimizer.build(model.trainable_weights)  # or TensorFlow traces the training step twice

    def make_batch(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([1, step])
        pairs = [augment_pair(images[index], masks[index], rng) for index in batch_indices[step]]
        batch = np.stack(pairs).astype(np.float32)
        return batch[..., :3], batch[..., 3] / 255

    with tqdm(desc="Segmenter", total=step_count, disable=not progress) as bar:
        fit_steps(model, make_batch, range(step_count), bar)
    return model


def compute_overlap_loss(masks: Any, logits: Any) -> Any:
    """Return the cross-entropy plus 1 - soft Jaccard, which weights small lesions like large."""
    probabilities = ops.sigmoid(logits)
    intersection = ops.sum(probabilities * masks, axis=(1, 2))
    union = ops.sum(probabilities + masks, axis=(1, 2)) - intersection
    jaccard = (intersection + 1) / (union + 1)
    cross_entropy = ops.binary_crossentropy(masks, logits, from_logits=True)
    return ops.mean(cross_entropy, axis=(1, 2)) + 1 - jaccard


def augment_pair(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Transform ``image`` and ``mask`` together, as four uint8 channels, and jitter the colours."""
    transformed = transform(
        np.dstack([image, mask.astype(np.uint8) * 255]),
        # Half are not rotated, which keeps the frame and a dermoscope's dark corners in position.
        rotation=rng.uniform(-90, 90) * rng.integers(2),
        shift_x=rng.uniform(-0.06, 0.06),
        shift_y=rng.uniform(-0.06, 0.06),
        zoom=np.exp(rng.uniform(-0.1, 0.5)),
        flip_x=rng.random() < 0.5,
        flip_y=rng.random() < 0.5,
    )
    resized = cv2.resize(transformed, unet.SIZE[::-1], interpolation=cv2.INTER_AREA)
    resized[..., :3] = jitter_colours(resized[..., :3], rng)
    return resized


def _shuffle_into_batches(image_count: int, epochs: int) -> np.ndarray:
    """Return each step's image indices as (steps, batch size), without a partial last batch."""
    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(image_count) for _ in range(epochs)])
    batch_size = min(BATCH_SIZE, len(order))
    return order[: len(order) // batch_size * batch_size].reshape(-1, batch_size)
