"""Stratified random samples of whole groups."""

import numpy as np

from skinnb.errors import InputError


def sample_groups(
    strata: np.ndarray, groups: np.ndarray, size: int | float, seed: int = 0
) -> np.ndarray:
    """Return a mask of about ``size`` rows, in whole ``groups`` and stratified by ``strata``.

    ``size`` is a row count, or a proportion in (0, 1). A group that spans several strata belongs to
    the rarest of them. Each stratum gets at least one of its groups.
    """
    import pandas as pd  # slow to import, and every command imports this module

    row_count = len(strata)
    if not (0 < size < 1 or (isinstance(size, int | np.integer) and 1 <= size <= row_count)):
        raise InputError(
            f"`size` must be an integer from 1 to {row_count}, or a proportion in (0, 1), "
            f"got {size}."
        )
    rows = pd.DataFrame({"stratum": strata, "group": groups})
    rows["frequency"] = rows.groupby("stratum").transform("size")
    by_group = rows.sort_values(["frequency", "stratum"]).groupby("group")["stratum"]
    shuffled = by_group.agg(["first", "size"]).sample(frac=1, random_state=seed)

    proportion = size if size < 1 else size / row_count
    drawn_groups, drawn_count, quota = [], 0, 0.0
    # The rarest strata come first, so that larger ones make up for what they miss or exceed.
    for _, stratum in sorted(shuffled.groupby("first"), key=lambda each: each[1]["size"].sum()):
        quota += proportion * stratum["size"].sum()
        stratum_start = drawn_count
        for group, group_size in stratum["size"].items():
            if drawn_count + group_size <= round(quota):
                drawn_groups.append(group)
                drawn_count += group_size
        if drawn_count == stratum_start:
            drawn_groups.append(stratum["size"].idxmin())
            drawn_count += stratum["size"].min()
    return np.isin(groups, drawn_groups)
