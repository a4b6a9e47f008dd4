"""Each paper's experiment, its claims, the recorded results and the report."""

import lazy_loader

# The lessons and docs reach these as attributes of `skinnb.replication`.
__getattr__, _, _ = lazy_loader.attach(
    __name__, submodules=["deviations", "isic2017", "ledger", "overlap"]
)
