"""A course on melanoma classification that replicates two papers. Not a medical device."""

import lazy_loader

from skinnb._runtime import source as _source  # noqa: F401  # notes which source is running, before any edit

__version__ = "0.4.0"

# The names are listed in __init__.pyi. Each module is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
