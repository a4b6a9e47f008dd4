"""Each lesson's explorers. Those that take lesson 8's model are in ``explorers.network``."""

from skinnb.teaching.explorers import network as network
from skinnb.teaching.explorers.classification import mlp, selection, threshold
from skinnb.teaching.explorers.equivalence import equivalence_test
from skinnb.teaching.explorers.images import (
    augmentations,
    browser,
    clustering,
    lesion_builder,
    smoothing,
)
from skinnb.teaching.explorers.leakage import copying
from skinnb.teaching.explorers.prediction import whole_pipeline
from skinnb.teaching.explorers.texture import (
    histograms,
    neighbourhood,
    resolution,
    rotation,
    subbands,
    volatility,
)
from skinnb.teaching.explorers.validation import domain_shift, regularisation

__all__ = [
    "augmentations",
    "browser",
    "clustering",
    "copying",
    "domain_shift",
    "equivalence_test",
    "histograms",
    "lesion_builder",
    "mlp",
    "neighbourhood",
    "regularisation",
    "resolution",
    "rotation",
    "selection",
    "smoothing",
    "subbands",
    "threshold",
    "volatility",
    "whole_pipeline",
]
