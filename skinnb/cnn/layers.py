"""The operations that ConvNeXt and DINOv2 share. ``weights`` holds PyTorch's tensors by name."""

from collections.abc import Mapping
from typing import Any

from keras import ops

Tensors = Mapping[str, Any]


def apply_dense(x: Any, weights: Tensors, name: str) -> Any:
    return x @ ops.transpose(weights[f"{name}.weight"]) + weights[f"{name}.bias"]


def embed_patches(x: Any, weights: Tensors, name: str) -> Any:
    """Apply a convolution whose stride equals its kernel size."""
    kernel = ops.transpose(weights[f"{name}.weight"], (2, 3, 1, 0))
    return ops.conv(x, kernel, strides=kernel.shape[0]) + weights[f"{name}.bias"]


def apply_mlp(x: Any, weights: Tensors, name: str) -> Any:
    x = apply_dense(x, weights, f"{name}.fc1")
    gelu = x * (ops.erf(x / 2**0.5) + 1) * 0.5
    return apply_dense(ops.cast(gelu, x.dtype), weights, f"{name}.fc2")


def apply_layer_norm(x: Any, weights: Tensors, name: str) -> Any:
    """Normalise the channels. Like the GELU above, this has the form that ONNX Runtime fuses."""
    centred = x - ops.mean(x, axis=-1, keepdims=True)
    standard_deviation = ops.sqrt(ops.mean(ops.power(centred, 2.0), axis=-1, keepdims=True) + 1e-6)
    # The casts undo the constants' promotion to float32 under mixed precision.
    standardised = ops.cast(centred / standard_deviation, x.dtype)
    return standardised * weights[f"{name}.weight"] + weights[f"{name}.bias"]
