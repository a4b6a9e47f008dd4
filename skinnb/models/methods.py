"""A method is its masks, its feature extractors and one estimator."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from skinnb.errors import InputError, require_choice
from skinnb.features import FeatureOptions
from skinnb.models import model_files
from skinnb.models.embedding import Embedder
from skinnb.models.extractors import (
    MASK_SOURCES,
    Extractor,
    FeatureBlock,
    FunctionFeatures,
    MaskSource,
)
from skinnb.models.frozen_vgg import FrozenVGG16
from skinnb.models.harmonisation import Harmonisation
from skinnb.models.paper_a_features import PaperAFeatures
from skinnb.models.rows import Rows
from skinnb.models.table_features import MetadataFeatures, TableFeatures

type Features = (
    str | FeatureOptions | Extractor | pd.DataFrame | Callable[[np.ndarray, np.ndarray], Any]
)

EXTRACTORS: dict[str, Extractor] = {
    "paper_a": PaperAFeatures(),
    "modern": Embedder(),
    "vgg": FrozenVGG16(),
}


@dataclass(frozen=True)
class Method:
    """Masks, features and a classifier, for :func:`skinnb.compare` and :func:`skinnb.fit`.

    Parameters
    ----------
    features : a feature block, or a list of them
        A block is one of these:

        - ``"paper_a"``, ``"modern"`` or ``"vgg"``;
        - :class:`FeatureOptions`, for paper A's features with other options;
        - a function of an RGB image and its mask that returns a dict of numbers or an array,
          in which NaN is a missing value;
        - :class:`MetadataFeatures`;
        - a DataFrame with a row for each image id, such as another network's embeddings.
    estimator : scikit-learn classifier, optional
        By default each block gets its own: kernel ridge regression for ``"modern"`` and for a
        table of 256 or more columns, and standardised logistic regression for the rest. Several
        blocks are then stacked: their log-probabilities are weighted by grouped inner
        cross-validation, so that a small block counts beside a large one.

        Your estimator gets all blocks side by side, in one DataFrame with their column names.
        Missing numbers are imputed and a table's categories one-hot encoded, unless the estimator
        has its own imputer or encoder. Any ``cv`` in it, such as ``GridSearchCV``'s, keeps groups
        whole. One without ``predict_proba`` is calibrated by cross-validation.
    masks : {"kmeans", "otsu", "learned", "reference"} or callable, optional
        A segmenter, the masks that came with the images, or a function from an RGB image to a bool
        mask. By default ``"modern"`` uses the learned U-Net, ``"vgg"`` uses no mask, and the rest
        use k-means.
    columns : list of str, optional
        The names of the features that the estimator gets. By default it gets all.
    harmonisation, segmenter
        What is done to each image first, and the U-Net's directory. ``compare`` and ``fit`` set
        these.

    Examples
    --------
    >>> import skinnb as sk
    >>> def measure_size(image, mask):
    ...     return {"area": mask.mean()}
    >>> len(Method(["paper_a", measure_size], sk.paper_a_pipeline(), masks="otsu").blocks)
    2
    """

    features: Features | Sequence[Features] = "paper_a"
    estimator: BaseEstimator | None = None
    _: KW_ONLY
    masks: MaskSource | None = None
    columns: Sequence[str] | None = None
    harmonisation: Harmonisation = Harmonisation()
    segmenter: Path = model_files.SHIPPED

    def __post_init__(self) -> None:
        if self.masks is not None and not callable(self.masks):
            require_choice("masks", self.masks, MASK_SOURCES)
        if not self.extractors:
            raise InputError("`features` must not be empty.")
        for name, count in Counter(self.table_columns).most_common(1):
            if count > 1:
                raise InputError(f"`features` has {count} table columns {name!r}. Rename one.")

    @cached_property
    def extractors(self) -> list[Extractor]:
        entries = self.features if isinstance(self.features, list | tuple) else [self.features]
        return [self._resolve_extractor(entry) for entry in entries]

    @property
    def blocks(self) -> list[FeatureBlock]:
        """Each extractor, with this method's masks and harmonisation."""

        def make_block(extractor: Extractor) -> FeatureBlock:
            is_default = extractor.default_masks in (None, self.masks)
            masks = None if is_default else self.masks
            return FeatureBlock(extractor, masks, self.harmonisation, self.segmenter)

        return [make_block(extractor) for extractor in self.extractors]

    @property
    def mask_sources(self) -> set[str]:
        """The entries of ``MASK_SOURCES`` that the extractors use."""
        masks = "function" if callable(self.masks) else self.masks
        return {masks or each.default_masks for each in self.extractors if each.default_masks}

    @property
    def block_names(self) -> list[str]:
        """A distinct name for each block."""
        registered = {type(extractor): name for name, extractor in EXTRACTORS.items()}
        return _make_distinct(
            getattr(each, "name", None) or registered.get(type(each), each.title)
            for each in self.extractors
        )

    @property
    def table_blocks(self) -> list[MetadataFeatures]:
        """The extractors whose features come from a table, and not from the image."""
        return [each for each in self.extractors if isinstance(each, MetadataFeatures)]

    @property
    def table_columns(self) -> list[str]:
        return [name for block in self.table_blocks for name in block.columns]

    @property
    def functions(self) -> set[Callable]:
        """The user's functions for features and masks."""
        extractors = (each for each in self.extractors if isinstance(each, FunctionFeatures))
        functions: set[Callable] = {each.function for each in extractors}
        return functions | {self.masks} if callable(self.masks) else functions

    @property
    def is_stacked(self) -> bool:
        return self.estimator is None and len(self.extractors) > 1

    def drop_block(self, index: int) -> Self:
        """Return a copy without the block at ``index``, to measure that block's added value."""
        extractors = list(self.extractors)
        dropped_names = set(extractors.pop(index).get_names())
        columns = self.columns and [name for name in self.columns if name not in dropped_names]
        return replace(self, features=extractors, columns=columns)

    def build_estimator(self, *, impute: bool = False) -> BaseEstimator:
        """Return an unfitted classifier that gives probabilities.

        With ``impute``, it accepts NaN from feature functions, as it always does from tables.
        """
        from skinnb.models import estimators  # slow to import, and the shipped model needs none

        return estimators.build_estimator(self, impute=impute)

    def set_params(self, **params: Any) -> Self:
        """Return a copy whose estimator has these hyperparameters."""
        return replace(self, estimator=clone(self.estimator).set_params(**params))

    def join_blocks(self, blocks: Sequence[tuple[Rows, list[str]]]) -> tuple[Rows, list[str]]:
        """Return the estimator's input and its column names, from each block's rows and names."""
        names = _make_distinct(name for _, block_names in blocks for name in block_names)
        if self._needs_column_names:
            frames = [pd.DataFrame(rows, copy=False).reset_index(drop=True) for rows, _ in blocks]
            X = pd.concat(frames, axis=1).set_axis(names, axis=1)
        else:
            X = blocks[0][0] if len(blocks) == 1 else np.hstack([rows for rows, _ in blocks])
        if self.is_stacked:
            owners = np.repeat(self.block_names, [len(block_names) for _, block_names in blocks])
            X.columns = pd.MultiIndex.from_arrays([owners, names])
        if self.columns is None:
            return X, names
        indices = {name: index for index, name in enumerate(names)}
        if unknown := set(self.columns) - indices.keys():
            raise InputError(f"`columns` has {min(unknown)!r}, which is not one of the features.")
        return X.take([indices[name] for name in self.columns], axis=1), list(self.columns)

    @property
    def has_feature_function(self) -> bool:
        return any(isinstance(each, FunctionFeatures) for each in self.extractors)

    @cached_property
    def _needs_column_names(self) -> bool:
        """False only where skinnb's own estimators get the rows, since they read no names."""
        if self.table_columns or self.is_stacked or self.has_feature_function:
            return True
        if self.estimator is None:
            # Only an Embedder's default estimator is skinnb's own. Building it needs slow imports.
            return not isinstance(self.extractors[0], Embedder)
        from skinnb.models.estimators import needs_column_names

        return needs_column_names(self.build_estimator())

    def _resolve_extractor(self, entry: Any) -> Extractor:
        if isinstance(entry, pd.DataFrame | pd.Series):
            return TableFeatures.from_frame(entry)
        if isinstance(entry, FeatureOptions):
            return PaperAFeatures(entry)
        if callable(entry):
            return FunctionFeatures(entry)
        if not isinstance(entry, Extractor):
            require_choice("features", entry, EXTRACTORS)
            entry = EXTRACTORS[entry]
        return replace(entry, segmenter=self.segmenter) if isinstance(entry, Embedder) else entry


def _make_distinct(names: Iterable[str]) -> list[str]:
    """Return ``names`` with a number after each repeated one, as in "area" and "area (2)"."""
    counts, distinct = Counter[str](), []
    for name in names:
        counts[name] += 1
        distinct.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return distinct
