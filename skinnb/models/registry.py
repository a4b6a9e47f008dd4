"""The built-in methods, by name."""

from typing import NamedTuple

from skinnb.classifiers import (
    logistic_regression,
    make_regularised_logistic_regression,
    paper_a_pipeline,
)
from skinnb.models.embedding import Embedder
from skinnb.models.fine_tuned_vgg import FineTunedVGG16, Pixels
from skinnb.models.kernel_ridge import KernelRidgeClassifier
from skinnb.models.methods import Method


class RegistryEntry(NamedTuple):
    """A built-in method, its title in tables, and its description in model cards and reports."""

    method: Method
    title: str
    description: str


_PAPER_A = (
    "Paper A is Thamizhamuthu and Manjula (Computers, Materials & Continua, 2021, "
    "doi:10.32604/cmc.2021.015503). Its features are the lesion's colour moments, GARCH models "
    "of its wavelet bands, and histograms of its local binary patterns (DRLBP)."
)
REGISTRY = {
    "paper_a": RegistryEntry(
        Method("paper_a", paper_a_pipeline()),
        "Paper A: top 2%, deep MLP",
        f"{_PAPER_A} A t-test selects 2% of them for a multilayer perceptron, whose outputs are "
        "calibrated by cross-validation.",
    ),
    "paper_a_logistic": RegistryEntry(
        Method("paper_a", paper_a_pipeline(percent=100, classifier=logistic_regression())),
        "Paper A's features, logistic regression",
        f"{_PAPER_A} Here logistic regression gets them all.",
    ),
    "frozen_cnn": RegistryEntry(
        Method("vgg", make_regularised_logistic_regression()),
        "Frozen VGG16, logistic regression",
        "VGG16 (Simonyan and Zisserman, arXiv:1409.1556) with unchanged ImageNet weights. The "
        "channel means of its last three blocks go to logistic regression.",
    ),
    "vgg": RegistryEntry(
        Method(Pixels(), FineTunedVGG16()),
        "Paper B: fine-tuned VGG16",
        "VGG16 with ImageNet weights, fine-tuned by the recipe of Dutta, Hasan and Ahmad (medRxiv, "
        "2020, doi:10.1101/2020.11.24.20238246). Validation images select its epoch and calibrate "
        "its probabilities.",
    ),
    "modern": RegistryEntry(
        Method("modern", KernelRidgeClassifier(Embedder().widths)),
        "Modern: embeddings, kernel ridge regression",
        "A U-Net (Ronneberger et al., arXiv:1505.04597) trained on ISIC-2017 segments the lesion. "
        "A frozen ConvNeXt-tiny (Liu et al., arXiv:2201.03545) embeds the whole image and a crop "
        "around the lesion, and DINOv2 (Oquab et al., arXiv:2304.07193) the crop. Kernel ridge "
        "regression, calibrated by cross-validation, gives the probabilities.",
    ),
}
