"""VGG16 as a fixed feature extractor, which ``skinnb.models.frozen_vgg`` runs in ONNX Runtime."""

from functools import partial

import keras
import tensorflow as tf

from skinnb.cnn import vgg, winograd
from skinnb.recipe import VGG_SIZE


def build_model() -> keras.Model:
    """Build a model from RGB in 0..255 to the mean of each channel after blocks 3, 4 and 5."""
    base = vgg.build_convolutional_base(VGG_SIZE)
    maps = [base.get_layer(f"block{block}_pool").output for block in (3, 4, 5)]
    pooled = [keras.layers.GlobalAveragePooling2D()(each) for each in maps]
    return keras.Model(base.input, keras.layers.Concatenate()(pooled))


def select_convolutions(model: keras.Model) -> keras.Model:
    """Give ``model``'s layers the forms of convolution that are fastest in ONNX Runtime."""
    for layer in model.layers:
        if layer.name.startswith("block1_conv"):  # Its tiles would far exceed the CPU's cache.
            layer.convolution_op = partial(keras.layers.Conv2D.convolution_op, layer)
        elif layer.name.startswith(("block4_conv", "block5_conv")):
            layer.convolution_op = partial(winograd.convolve, multiply=_multiply_transposed)
    return model


def _multiply_transposed(tiles, kernels):
    """Return ``tiles @ kernels``. The runtime copies the right operand, so it is the smaller."""
    transpose = partial(tf.transpose, perm=(0, 2, 1))
    return transpose(transpose(kernels) @ transpose(tiles))
