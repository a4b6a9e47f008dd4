"""A classifier's held-out scores, with the true classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skinnb.errors import InputError


@dataclass(frozen=True)
class Predictions:
    """Held-out scores, as :func:`skinnb.cross_validate` returns them and every metric takes them.

    Parameters
    ----------
    classes : (k,) array
        The name of each class.
    truth : (n,) array of int
        The index of each case's true class in ``classes``.
    scores : (repeats, n, k) array of float
        A score for each class, of which the highest is the prediction.
    groups : (n,) array, optional
        Equal for images of one patient or lesion. Intervals treat such images as one unit.
    ids : (n,) array, optional
        Each case's image id, by which :func:`skinnb.metrics.lead` pairs two models' predictions.

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 1], [[[0.8, 0.2], [0.6, 0.4]]])
    >>> p.classes[p.predicted[0]].tolist()
    ['melanoma', 'melanoma']
    """

    classes: np.ndarray
    truth: np.ndarray
    scores: np.ndarray
    groups: np.ndarray | None = None
    ids: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, None if value is None else np.asarray(value))
        case_count, classes = self.truth.size, self.classes.tolist()
        if len(set(classes)) < len(classes):
            raise InputError(f"`classes` must be distinct, got {classes}.")
        if self.truth.dtype.kind not in "iu" or not np.isin(self.truth, range(len(classes))).all():
            raise InputError(
                f"`truth` must hold integer indices into {classes}, got {np.unique(self.truth)}. "
                "np.unique(labels, return_inverse=True) returns both `classes` and `truth`."
            )
        if self.scores.shape[1:] != (case_count, len(classes)):
            raise InputError(
                f"`scores` must have shape (repeats, {case_count}, {len(classes)}), got "
                f"{self.scores.shape}. For a single run, pass scores[None]."
            )
        if self.scores.dtype.kind not in "iuf" or not np.isfinite(self.scores).all():
            raise InputError("`scores` must be finite numbers. Remove the cases that have none.")
        object.__setattr__(self, "scores", self.scores.astype(float, copy=False))
        for name in ("truth", "groups", "ids"):
            array = getattr(self, name)
            if array is not None and array.shape != (case_count,):
                raise InputError(f"`{name}` must have shape ({case_count},), got {array.shape}.")

    @property
    def predicted(self) -> np.ndarray:
        """The (repeats, n) indices in ``classes`` of the predicted classes."""
        return self.scores.argmax(axis=2)

    @property
    def present(self) -> list:
        """The classes that have cases."""
        return self.classes[np.unique(self.truth)].tolist()

    def subset(self, keep: np.ndarray) -> "Predictions":
        """Return the cases that ``keep``, a bool mask or an array of indices, selects."""
        groups, ids = (None if a is None else a[keep] for a in (self.groups, self.ids))
        return Predictions(self.classes, self.truth[keep], self.scores[:, keep], groups, ids)

    def position(self, name: Any = None) -> int:
        """Return the index of class ``name``. It defaults to 1 if the classes are 0 and 1."""
        classes = self.classes.tolist()
        if name is None and sorted(classes) == [0, 1]:
            name = 1
        if name not in classes:
            raise InputError(f"`positive` must be one of {classes}, got {name!r}.")
        return classes.index(name)

    def aligned_with(self, other: "Predictions") -> "Predictions":
        """Return these predictions in the order of ``other``, which must have the same cases."""
        aligned = self
        if self.ids is not None and other.ids is not None:
            if sorted(self.ids.tolist()) != sorted(other.ids.tolist()):
                raise InputError("Paired predictions must have the same `ids`, but they differ.")
            ranks = other.ids.argsort(kind="stable").argsort()
            aligned = self.subset(self.ids.argsort(kind="stable")[ranks])
        if aligned.classes.tolist() != other.classes.tolist():
            raise InputError(
                f"Paired predictions must have the same `classes`, got {aligned.classes} and "
                f"{other.classes}."
            )
        if not np.array_equal(aligned.truth, other.truth):
            raise InputError(
                "Paired predictions must have the same `truth`. Check that the cases, their order "
                "and their labels are the same."
            )
        return aligned


def majority_baseline(like: Predictions) -> Predictions:
    """Return the predictions of a classifier that always predicts the most frequent class.

    Parameters
    ----------
    like : Predictions
        Gives the cases, their classes and their groups.

    Examples
    --------
    >>> p = Predictions([0, 1], [0, 1, 1], np.zeros((1, 3, 2)))
    >>> majority_baseline(p).predicted.tolist()
    [[1, 1, 1]]
    """
    scores = np.zeros((1, *like.scores.shape[1:]))
    scores[..., np.bincount(like.truth).argmax()] = 1
    return replace(like, scores=scores)
