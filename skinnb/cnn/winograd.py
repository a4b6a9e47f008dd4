"""A 3x3 convolution with a quarter of the multiplications, for training without a GPU.

Winograd's F(4x4, 3x3), with the matrices of Lavin and Gray (arXiv:1509.09308): each 6x6 tile d and
kernel g give 4x4 outputs as A^T [(G g G^T) * (B^T d B)] A.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_BT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_AT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# On a flattened tile, M x M^T is one product with kron(M, M).
_TILE, _KERNEL, _OUTPUT = (np.kron(m, m).astype(np.float32) for m in (_BT, _G, _AT))
# With fewer input channels the transforms cost more than they save.
_MIN_CHANNELS = 64


def convolve(images: Any, kernel: Any, multiply: Callable = tf.matmul) -> Any:
    """Compute ``tf.nn.conv2d(images, kernel, 1, "SAME")`` for a 3x3 ``kernel``, by tiles."""
    _, height, width, channels = images.shape
    filters = kernel.shape[-1]
    rows, columns = -(-height // 4), -(-width // 4)
    image_count = tf.shape(images)[0]
    image_indices = tf.range(image_count)[:, None, None]

    padded = tf.pad(images, [[0, 0], [1, 1 + -height % 4], [1, 1 + -width % 4], [0, 0]])
    pixel_indices = np.arange((4 * rows + 2) * (4 * columns + 2), dtype=np.int32).reshape(
        4 * rows + 2, -1
    )
    tile_pixels = np.stack(
        [pixel_indices[i::4, j::4][:rows, :columns] for i in range(6) for j in range(6)]
    )
    tiles = tf.gather(
        tf.reshape(padded, (-1, channels)),
        tf.reshape(image_indices * pixel_indices.size + tile_pixels[:, None], [-1]),
    )

    tiles = tf.reshape(_TILE @ tf.reshape(tiles, (36, -1)), (36, -1, channels))
    kernels = tf.reshape(_KERNEL @ tf.reshape(kernel, (9, -1)), (36, channels, filters))
    outputs = _OUTPUT @ tf.reshape(multiply(tiles, kernels), (36, -1))

    y, x = np.indices((height, width), dtype=np.int32)
    index_in_tile, tile_index = y % 4 * 4 + x % 4, y // 4 * columns + x // 4
    output_indices = (image_count * index_in_tile + image_indices) * (rows * columns) + tile_index
    return tf.gather(tf.reshape(outputs, (-1, filters)), output_indices)


def convolve_directly(images: Any, kernel: Any) -> Any:
    """Compute the same convolution as one product of ``kernel`` with every 3x3 patch."""
    _, height, width, channels = images.shape
    padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]])
    patches = tf.concat([padded[:, i : i + height, j : j + width] for i, j in np.ndindex(3, 3)], 3)
    products = tf.reshape(patches, (-1, 9 * channels)) @ tf.reshape(kernel, (9 * channels, -1))
    return tf.reshape(products, (-1, height, width, kernel.shape[-1]))


@keras.saving.register_keras_serializable(package="skinnb")
class Conv3x3(keras.layers.Conv2D):
    """A padded 3x3 ``Conv2D`` that runs as matrix products unless there is a GPU.

    Kept for speed: a training batch takes 1.1 s against ``Conv2D``'s 1.9 s, and one image 0.24 s
    against over 45 s, since for a single image on an AVX2 processor oneDNN picks a slow routine.
    """

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        if tf.config.list_logical_devices("GPU"):
            return super().convolution_op(inputs, kernel)
        implementation = convolve if inputs.shape[-1] >= _MIN_CHANNELS else convolve_directly
        return implementation(inputs, tf.convert_to_tensor(kernel))
