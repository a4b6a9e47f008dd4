"""Feature maps, and saliency maps by Grad-CAM (Selvaraju et al., arXiv:1610.02391)."""

import keras
import numpy as np
import tensorflow as tf

from skinnb.cnn.vgg import BLOCKS


class Inspector:
    """Run one uint8 RGB image of the model's input size through a ``vgg.build_model`` network."""

    def __init__(self, model: keras.Model) -> None:
        names = [f"block{block}_conv{last}" for block, (_, last) in enumerate(BLOCKS, start=1)]
        self._network = keras.Model(
            model.input, [model.get_layer(n).output for n in [*names, "logits"]]
        )
        self._traced = tf.function(self._compute_maps)

    def feature_maps(self, image: np.ndarray, block: int) -> np.ndarray:
        """Return the (height, width, channels) output of ``block``'s last convolution."""
        return self._traced(_make_batch(image), tf.constant(0))[0][block - 1][0].numpy()

    def grad_cam(self, image: np.ndarray, class_index: int) -> np.ndarray:
        """Weight block 5's maps by the mean gradient of a class's logit, and clip at 0."""
        maps, gradient = self._traced(_make_batch(image), tf.constant(class_index))
        channel_weights = gradient[0].numpy().mean(axis=(0, 1))
        return np.maximum(maps[-1][0].numpy() @ channel_weights, 0)

    def _compute_maps(
        self, batch: tf.Tensor, class_index: tf.Tensor
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        *maps, logits = self._network(batch)
        return maps, tf.gradients(logits[:, class_index], maps[-1])[0]


def _make_batch(image: np.ndarray) -> tf.Tensor:
    return tf.constant(image[None], tf.float32)
