"""The learned segmenter: a U-Net (arXiv:1505.04597) on the first three stages of ResNet-18."""

from typing import Any

import keras
import numpy as np
from keras import layers

from skinnb.data.pretrained import IMAGENET_MEAN, IMAGENET_STD, Weights
from skinnb.recipe import UNET_SIZE as SIZE

HUB_MODEL = "timm/resnet18.a1_in1k"


def standardise_images(images: Any) -> Any:
    """Convert RGB in 0..255 to the input that ImageNet models expect."""
    return (images / 255 - np.array(IMAGENET_MEAN, "f4")) / np.array(IMAGENET_STD, "f4")


def build_encoder(*, pretrained: bool = False) -> keras.Model:
    """Build a model from RGB in 0..255 to ResNet-18's maps at 1/4, 1/8 and 1/16 of the size."""
    weights = Weights(HUB_MODEL) if pretrained else None

    def convolve(x: Any, filters: int, kernel_size: int, stride: int, conv: str, norm: str) -> Any:
        if stride > 1:  # Keras's "same" pads one side only here, and PyTorch both
            x = layers.ZeroPadding2D(kernel_size // 2)(x)
        padding = "same" if stride == 1 else "valid"
        convolution = layers.Conv2D(filters, kernel_size, stride, padding, use_bias=False)
        normalisation = layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
        x = normalisation(convolution(x))
        if weights:
            convolution.set_weights(weights.read_layer(conv, bias=False))
            moments = [weights[f"{norm}.running_{name}"] for name in ("mean", "var")]
            normalisation.set_weights(weights.read_layer(norm) + moments)
        return x

    images = keras.Input((*SIZE, 3))
    x = standardise_images(images)
    x = layers.ReLU()(convolve(x, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    maps = []
    for stage, filters in enumerate((64, 128, 256), start=1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            stride = 1 if x.shape[-1] == filters else 2
            y = layers.ReLU()(convolve(x, filters, 3, stride, f"{block}.conv1", f"{block}.bn1"))
            y = convolve(y, filters, 3, 1, f"{block}.conv2", f"{block}.bn2")
            if stride > 1:
                x = convolve(x, filters, 1, 2, f"{block}.downsample.0", f"{block}.downsample.1")
            x = layers.ReLU()(x + y)
        maps.append(x)
    return keras.Model(images, maps)


def build_model(*, pretrained: bool = False) -> keras.Model:
    """Build a model from (n, 128, 160, 3) RGB in 0..255 to each pixel's logit of being lesion."""

    def convolve(x: Any, filters: int, kernel_size: int = 3) -> Any:
        x = layers.Conv2D(filters, kernel_size, padding="same", use_bias=False)(x)
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))

    base = build_encoder(pretrained=pretrained)
    fine, middle, coarse = base.outputs
    # Whether a shade of brown is lesion depends on the skin around it, however far away.
    context = layers.Dense(256)(layers.GlobalAveragePooling2D(keepdims=True)(coarse))
    x = convolve(coarse + context, 96)
    for skip, filters in ((middle, 48), (fine, 24)):
        x = layers.Concatenate()([layers.UpSampling2D()(x), convolve(skip, filters, 1)])
        x = convolve(x, filters)
    logits = layers.UpSampling2D(4, interpolation="bilinear")(layers.Dense(1)(x))
    return keras.Model(base.input, logits[..., 0])
