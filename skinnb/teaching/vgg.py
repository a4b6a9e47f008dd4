"""Paper B's network, as lesson 8 uses it. Importing this module loads TensorFlow."""

from skinnb.cnn.saliency import Inspector
from skinnb.cnn.vgg import IMAGENET_MEAN, IMAGENET_STD, build_model

__all__ = ["IMAGENET_MEAN", "IMAGENET_STD", "Inspector", "build_model"]
