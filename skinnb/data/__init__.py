"""Images, label tables, data sets, synthetic lesions and downloads."""

import lazy_loader

# `skinnb.synthetic` resolves to this attribute, possibly before the submodule is imported.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["synthetic"])
