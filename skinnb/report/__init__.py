"""Results as tables, plots and self-contained pages. Lessons and docs show the same ones."""

import lazy_loader

# The lessons reach these as attributes of `skinnb.report`.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submodules=[
        "audit",
        "beyond",
        "claims",
        "cohorts",
        "comparison",
        "isic2017",
        "ph2",
        "tables",
        "validation",
        "words",
    ],
)
