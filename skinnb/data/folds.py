"""Stratified folds that keep each group whole."""

import functools
import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skinnb.data.groups import align_values
from skinnb.errors import InputError, format_option

# The folds' predictions are pooled, so a rare class need not be in every fold.
MIN_GROUP_COUNT = 5


def assign_folds(
    labels: ArrayLike, *, folds: int = 10, groups: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """Assign each case to a fold, stratified by class and with each group kept whole.

    Parameters
    ----------
    labels : (n,) array
    folds : int
        Each class needs this many groups, or 5 if the largest class has enough.
    groups : (n,) array, optional
        Equal for images of one patient or lesion. By default each case is a group.
    seed : int

    Returns
    -------
    (n,) array of int, from 0 to ``folds - 1``

    Examples
    --------
    >>> assign_folds(["mel", "mel", "nv", "nv", "nv"], folds=2, groups=[0, 1, 2, 3, 3]).tolist()
    [0, 1, 1, 0, 0]
    """
    y = np.asarray(labels)
    if groups is not None:
        rows = labels.to_frame() if isinstance(labels, pd.Series) else y
        groups = align_values("groups", groups, rows)
    group_counts = count_groups(y, groups)
    if len(group_counts) < 2 or folds < 2:
        raise InputError(
            f"`labels` needs 2 or more classes and `folds` must be 2 or more, got "
            f"{list(group_counts)} and {folds}."
        )
    required = min(folds, MIN_GROUP_COUNT) if max(group_counts.values()) >= folds else folds
    for name, count in group_counts.items():
        if count < required:
            raise InputError(
                f"Class {name!r} has {count} independent images, too few for {folds} folds. "
                f"Add images, exclude the class, or reduce {format_option('folds')}."
            )
    return compute_fold_indices(y, groups, folds, seed)


def count_groups(y: np.ndarray, groups: np.ndarray | None) -> dict:
    """Return the number of groups in each class of ``y``."""
    members = np.arange(len(y)) if groups is None else groups
    return {name: len(np.unique(members[y == name])) for name in np.unique(y).tolist()}


def compute_fold_indices(
    y: np.ndarray, groups: np.ndarray | None, folds: int, seed: int
) -> np.ndarray:
    """Return :func:`assign_folds`'s result, without checking the size of each class."""
    members = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return _split_rows(tuple(y.tolist()), tuple(members.tolist()), folds, seed).copy()


@functools.lru_cache(maxsize=32)
def _split_rows(y: tuple, members: tuple[int, ...], folds: int, seed: int) -> np.ndarray:
    """Cached, since methods share their folds and a grouped split takes as long as a fit."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold  # slow to import

    is_grouped = max(members) + 1 < len(y)
    splitter_type = StratifiedGroupKFold if is_grouped else StratifiedKFold
    splitter = splitter_type(folds, shuffle=True, random_state=seed)
    fold_indices = np.empty(len(y), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held_out) in enumerate(splitter.split(y, y, members if is_grouped else None)):
            fold_indices[held_out] = fold
    return fold_indices
