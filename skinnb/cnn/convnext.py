"""ConvNeXt-tiny (Liu et al., arXiv:2201.03545)."""

from typing import Any

from keras import ops

from skinnb.cnn.layers import Tensors, apply_layer_norm, apply_mlp, embed_patches
from skinnb.cnn.unet import standardise_images

BLOCKS = (3, 3, 9, 3)  # in each stage


def compute_stage_maps(weights: Tensors, images: Any, branch_scales: Any = None) -> list[Any]:
    """Return the maps after each stage, for (n, height, width, 3) RGB ``images`` in 0..255.

    For stochastic depth, the (n, blocks) ``branch_scales`` multiply each block's residual branch.
    """

    def apply_block(x: Any, name: str, index: int) -> Any:
        kernel = ops.transpose(weights[f"{name}.conv_dw.weight"], (2, 3, 0, 1))
        y = ops.depthwise_conv(x, kernel, padding="same") + weights[f"{name}.conv_dw.bias"]
        y = apply_mlp(apply_layer_norm(y, weights, f"{name}.norm"), weights, f"{name}.mlp")
        if branch_scales is not None:
            y = y * ops.cast(branch_scales[:, index, None, None, None], y.dtype)
        return x + y * weights[f"{name}.gamma"]

    x = ops.cast(standardise_images(images), weights["stem.0.weight"].dtype)
    x = embed_patches(x, weights, "stem.0")
    x = apply_layer_norm(x, weights, "stem.1")
    maps = []
    for stage, block_count in enumerate(BLOCKS):
        if stage:
            x = apply_layer_norm(x, weights, f"stages.{stage}.downsample.0")
            x = embed_patches(x, weights, f"stages.{stage}.downsample.1")
        for number in range(block_count):
            x = apply_block(x, f"stages.{stage}.blocks.{number}", sum(BLOCKS[:stage]) + number)
        maps.append(x)
    return maps
