"""The first eight blocks of the vision transformer DINOv2-base (Oquab et al., arXiv:2304.07193)."""

from typing import Any

from keras import ops

from skinnb.cnn.layers import (
    Tensors,
    apply_dense,
    apply_layer_norm,
    apply_mlp,
    embed_patches,
)
from skinnb.cnn.unet import standardise_images
from skinnb.models.backbones import BACKBONES

WIDTH, HEADS = 768, 12


def compute_block_tokens(weights: Tensors, images: Any, positions: Any) -> list[Any]:
    """Return the tokens after each block, for one (1, height, width, 3) RGB image in 0..255.

    The class token comes first, and then one for each patch of 14x14 pixels, row by row.
    """
    grid = embed_patches(
        standardise_images(images), weights, "embeddings.patch_embeddings.projection"
    )
    x = ops.concatenate([weights["embeddings.cls_token"], ops.reshape(grid, (1, -1, WIDTH))], 1)
    x, tokens = x + positions, []
    for block in (f"encoder.layer.{number}" for number in range(BACKBONES["dinov2"][1])):
        y = apply_layer_norm(x, weights, f"{block}.norm1")
        parts = (f"{block}.attention.attention.{part}" for part in ("query", "key", "value"))
        y = _apply_attention(*(apply_dense(y, weights, part) for part in parts))
        y = apply_dense(y, weights, f"{block}.attention.output.dense")
        x = x + y * weights[f"{block}.layer_scale1.lambda1"]
        y = apply_mlp(apply_layer_norm(x, weights, f"{block}.norm2"), weights, f"{block}.mlp")
        x = x + y * weights[f"{block}.layer_scale2.lambda1"]
        tokens.append(x)
    return tokens


def _apply_attention(query: Any, key: Any, value: Any) -> Any:
    query, key, value = (
        ops.transpose(ops.reshape(x, (1, -1, HEADS, WIDTH // HEADS)), axes)
        for x, axes in ((query, (0, 2, 1, 3)), (key, (0, 2, 3, 1)), (value, (0, 2, 1, 3)))
    )
    mixed = ops.softmax((query * (WIDTH // HEADS) ** -0.5) @ key) @ value
    return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (1, -1, WIDTH))
