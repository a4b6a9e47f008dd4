"""Paper B's hyperparameters and the networks' input sizes. Importing them needs no TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

from skinnb.augmentation import Augmentation

# As (height, width).
VGG_SIZE, UNET_SIZE = (192, 256), (128, 160)
HEAD = "head"  # The name of the linear head among the fine-tuned ConvNeXt's weights.


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The hyperparameters for fine-tuning VGG16. The defaults are paper B's, where it states them.

    Parameters
    ----------
    frozen_blocks : int, 0 to 5
        How many of the five blocks are frozen. The paper does not say.
    dense_widths : tuple of int
        The units in each hidden dense layer. The paper does not say.
    weights : "imagenet", "random" or path
        The convolutions' initial weights. A path is a directory with a ``model.safetensors``.
    standardise : bool
        Whether pixels in [0, 1] are also standardised by ImageNet's mean and standard deviation.
    augmentation : Augmentation or None
        The random transforms of each training image.
    learning_rate : float
        Adam's learning rate in the first epoch.
    plateau_patience, plateau_factor : int, float
        After this many epochs without a lower validation loss, the rate is multiplied by this
        factor. We read the paper's "reduced by 20%" as 0.8.
    batch_size : int
        The number of images in each training step.
    steps_per_epoch : int or None
        Ends each epoch after this many steps. By default an epoch shows every image once.
    seed : int
        Seeds the new layers' initial weights, the order of the images and their augmentation.

    Examples
    --------
    >>> from dataclasses import replace
    >>> control = replace(Recipe(frozen_blocks=4), weights="random")
    >>> control.frozen_blocks, control.weights, control.learning_rate
    (4, 'random', 0.0001)
    """

    frozen_blocks: int = 3
    dense_widths: tuple[int, ...] = (256, 128, 64)
    weights: str | Path = "imagenet"
    standardise: bool = True
    augmentation: Augmentation | None = Augmentation()
    learning_rate: float = 1e-4
    plateau_patience: int = 5
    plateau_factor: float = 0.8
    batch_size: int = 8
    steps_per_epoch: int | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class TuningRecipe:
    """The hyperparameters for fine-tuning the shipped ConvNeXt.

    Parameters
    ----------
    epochs : int
        The number of samples drawn, as a multiple of the number of training images.
    size : int
        The side of the network's square input.
    crop_rate : float
        The proportion of samples that show a crop around the lesion, and not the whole image.
    tuned_stages : int, 0 to 3
        How many of the last stages are trained. With 0, only the linear head is.
    learning_rate : float
        The last stage's peak rate. Each earlier stage has half of the next one's.
    drop_rate : float
        Stochastic depth: the probability of skipping the last block. It is 0 for the first.
    distillation : float
        The weight of the frozen networks' probabilities in each target, against the label's.
    batch_size, seed : int
    """

    epochs: int = 15
    size: int = 224
    crop_rate: float = 0.5
    tuned_stages: int = 3
    learning_rate: float = 2e-4
    drop_rate: float = 0.2
    distillation: float = 0.5
    batch_size: int = 32
    seed: int = 0
