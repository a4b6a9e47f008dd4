"""VGG16's 13 convolutions with ImageNet weights, under paper B's classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from skinnb.cnn import BACKEND
from skinnb.data.pretrained import IMAGENET_MEAN, IMAGENET_STD, read_vgg16_weights
from skinnb.errors import InputError

if BACKEND == "tensorflow":
    from skinnb.cnn.winograd import Conv3x3
else:
    from keras.layers import Conv2D as Conv3x3  # type: ignore[no-redef]

BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # filters, convolutions
_BATCH_SIZE = 8  # for inference


def build_convolutional_base(
    size: tuple[int, int] = (192, 256),
    *,
    weights: str | Path = "imagenet",
    standardise: bool = True,
    seed: int = 0,
) -> keras.Model:
    """Build the five blocks, from (n, height, width, 3) RGB in 0..255 to maps 32 times smaller.

    ``weights`` is ``"imagenet"``, ``"random"`` for He initialisation, or a directory that holds a
    ``model.safetensors`` of the same layout. With ``standardise=False`` the convolutions get plain
    [0, 1] pixels, which is the paper's literal wording.
    """
    images = keras.Input((*size, 3))
    x = keras.layers.Rescaling(1 / 255)(images)
    if standardise:
        x = keras.layers.Normalization(mean=IMAGENET_MEAN, variance=np.square(IMAGENET_STD))(x)
    for block, (filters, convolutions) in enumerate(BLOCKS, start=1):
        for number in range(1, convolutions + 1):
            he_normal = keras.initializers.HeNormal(seed=100 * seed + 10 * block + number)
            x = Conv3x3(
                filters,
                3,
                padding="same",
                activation="relu",
                kernel_initializer=he_normal if weights == "random" else "zeros",
                name=f"block{block}_conv{number}",
            )(x)
        x = keras.layers.MaxPooling2D(name=f"block{block}_pool")(x)
    base = keras.Model(images, x)
    if weights != "random":
        base.set_weights(read_vgg16_weights(weights))
    return base


def build_model(
    size: tuple[int, int] = (192, 256),
    *,
    frozen_blocks: int = 3,
    dense_widths: Sequence[int] = (256, 128, 64),
    classes: int = 3,
    weights: str | Path = "imagenet",
    standardise: bool = True,
    seed: int = 0,
) -> keras.Model:
    """Build paper B's network, from RGB in 0..255 to class probabilities.

    The first ``frozen_blocks`` of the five blocks keep their weights. See
    :func:`build_convolutional_base` for ``weights`` and ``standardise``.
    """
    if frozen_blocks not in range(len(BLOCKS) + 1):
        raise InputError(f"`frozen_blocks` must be from 0 to 5, got {frozen_blocks}.")
    base = build_convolutional_base(size, weights=weights, standardise=standardise, seed=seed)
    for layer in base.layers:
        if isinstance(layer, Conv3x3):
            layer.trainable = int(layer.name[len("block")]) > frozen_blocks
    x = keras.layers.GlobalAveragePooling2D(name="pooled")(base.output)
    for number, width in enumerate([*dense_widths, classes], start=1):
        is_output = number > len(dense_widths)
        x = keras.layers.Dense(
            width,
            activation=None if is_output else "relu",
            kernel_initializer=keras.initializers.GlorotUniform(seed=100 * seed + number),
            name="logits" if is_output else f"dense{number}",
        )(x)
    return keras.Model(base.input, keras.layers.Softmax()(x))


def build_pooling_model(model: keras.Model) -> keras.Model:
    """Return a model that gives the channel means after block 3, and the probabilities."""
    pooled = keras.layers.GlobalAveragePooling2D()(model.get_layer("block3_pool").output)
    return keras.Model(model.input, [pooled, model.output])


def predict(model: keras.Model, images: np.ndarray) -> Any:
    """Return ``model``'s output, or list of outputs, for (n, height, width, 3) uint8 ``images``."""
    batches = (images[i : i + _BATCH_SIZE] for i in range(0, len(images), _BATCH_SIZE))
    outputs = [model.predict_on_batch(batch.astype(np.float32)) for batch in batches]
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *outputs)
