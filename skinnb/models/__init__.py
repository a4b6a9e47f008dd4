"""From a Dataset to features or probabilities: extractors, methods and fitted models."""

import lazy_loader

# The lessons reach these as attributes of `skinnb.models`.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["embedding", "kernel_ridge"])
