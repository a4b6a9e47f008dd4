"""Running methods' extractors over a data set, and tables of the features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from skinnb.data.dataset import Case, Dataset
from skinnb.data.duplicates import find_groups
from skinnb.data.failures import Failure, map_cases, stack_rows
from skinnb.data.groups import FeatureFrame
from skinnb.errors import InputError
from skinnb.features import FeatureOptions
from skinnb.models.confounding import choose_harmonisation, warn_of_confounders
from skinnb.models.extractors import FeatureBlock, FunctionFeatures
from skinnb.models.methods import Method
from skinnb.models.rows import Rows
from skinnb.models.table_features import MetadataFeatures


@dataclass(frozen=True)
class ExtractedFeatures:
    """Each block's rows and feature names, for the cases on which every block ``succeeded``."""

    blocks: Mapping[FeatureBlock, tuple[Rows, list[str]]]
    succeeded: np.ndarray
    failures: list[Failure]

    def select(self, method: Method) -> tuple[Rows, list[str]]:
        """Return the (n, d) input of ``method``'s estimator, and the name of each column."""
        return method.join_blocks([self.blocks[block] for block in method.blocks])

    def build_estimator(self, method: Method) -> BaseEstimator:
        """Return ``method``'s estimator, with an imputer if one of its functions returned NaN."""
        blocks = [each for each in method.blocks if isinstance(each.extractor, FunctionFeatures)]
        has_nan = any(np.isnan(self.blocks[block][0]).any() for block in blocks)
        return method.build_estimator(impute=has_nan)


@dataclass(frozen=True)
class FeatureTable:
    """The features of a data set's images.

    Attributes
    ----------
    features : (n, d) DataFrame
        A row for each image, indexed by id. It passes ``groups`` on to ``cross_validate``.
    dataset : Dataset
        The n cases that have a row, in the same order.
    groups : (n,) array of int
        Equal for images of one lesion or patient, and for duplicates.
    failures : list
        The ``image_id`` and ``message`` of each image that has no row.
    """

    features: pd.DataFrame
    dataset: Dataset
    groups: np.ndarray
    failures: Sequence[Failure]

    def whole(self) -> pd.DataFrame:
        """Return ``features``, or raise InputError if any image failed."""
        if self.failures:
            raise InputError("\n".join(failure.message for failure in self.failures))
        return self.features


def feature_table(
    dataset: Dataset,
    options: FeatureOptions = FeatureOptions(),
    *,
    masks: str = "kmeans",
    harmonise: bool = True,
    progress: bool = False,
    scheduler: str | None = None,
) -> FeatureTable:
    """Extract paper A's features from every image. They are kept in the cache.

    Files that differ in size or JPEG quality are harmonised first. Images of one lesion or patient,
    and duplicates found from the pixels, form groups that :func:`skinnb.cross_validate` keeps in
    one fold.

    Parameters
    ----------
    dataset : Dataset
    options : FeatureOptions
    masks : {"kmeans", "otsu", "learned", "reference"}
        A segmenter, or the masks that came with the images.
    harmonise : bool
        False leaves files of different sizes or JPEG qualities as they are.
    progress : bool
        Show a progress bar.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Examples
    --------
    >>> import skinnb as sk
    >>> data = sk.synthetic.ph2_like()
    >>> feature_table(data.subset(data.labels == "melanoma")).whole().shape
    (20, 807)
    """
    methods = {"paper_a": Method(options, masks=masks)}
    tables = build_feature_tables(
        dataset, methods, harmonise=harmonise, progress=progress, scheduler=scheduler
    )
    table = tables["paper_a"]
    warn_of_confounders(table.dataset, table.groups)
    return table


def extract_embeddings(
    dataset: Dataset,
    *,
    harmonise: bool = True,
    progress: bool = False,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Return the embeddings of the method ``"modern"``, as a table. They are kept in the cache.

    Parameters
    ----------
    dataset : Dataset
        Every image must be readable.
    harmonise : bool
        False leaves files of different sizes or JPEG qualities as they are. Use it for tables of
        several data sets that you will join, since each would be harmonised in its own way.
    progress : bool
        Show a progress bar.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    (n, 4992) DataFrame
        Indexed by image id. It passes the groups on to :func:`skinnb.cross_validate`, and can be a
        block of a :class:`Method`.

    Examples
    --------
    >>> import skinnb as sk
    >>> data = sk.synthetic.ph2_like()
    >>> extract_embeddings(data.subset(index < 2 for index in range(len(data)))).shape
    (2, 4992)
    """
    methods = {"modern": Method("modern")}
    table = build_feature_tables(
        dataset, methods, harmonise=harmonise, progress=progress, scheduler=scheduler
    )["modern"]
    warn_of_confounders(table.dataset, table.groups)
    return table.whole()


def build_feature_tables(
    dataset: Dataset,
    methods: Mapping[str, Method],
    *,
    harmonise: bool = True,
    progress: bool = False,
    scheduler: str | None = None,
) -> dict[str, FeatureTable]:
    """Return each method's features, for the images on which all of them succeed."""
    if harmonise:
        methods = harmonise_methods(methods, dataset.cases)
    features = extract_features(methods.values(), dataset, progress=progress, scheduler=scheduler)
    # An image that failed may still be the link between two others.
    groups = find_groups(dataset, progress=progress)[features.succeeded]
    kept = dataset.subset(features.succeeded)

    def build_table(method: Method) -> FeatureTable:
        X, names = features.select(method)
        frame = FeatureFrame.from_rows(np.asarray(X), names, kept, groups)
        return FeatureTable(frame, kept, groups, features.failures)

    return {name: build_table(method) for name, method in methods.items()}


def harmonise_methods(methods: Mapping[str, Method], cases: Sequence[Case]) -> dict[str, Method]:
    """Return ``methods`` with the harmonisation that suits the images of ``cases``."""
    harmonisation = choose_harmonisation(cases)
    return {name: replace(method, harmonisation=harmonisation) for name, method in methods.items()}


def extract_features(
    methods: Iterable[Method],
    *datasets: Dataset,
    progress: bool = False,
    scheduler: str | None = None,
) -> ExtractedFeatures:
    """Run each distinct block of ``methods`` once over the cases of ``datasets``."""
    cases = [case for dataset in datasets for case in dataset]
    distinct = dict.fromkeys(block for method in methods for block in method.blocks)
    # Tables come first, so that a wrong column is refused before the long work.
    blocks: dict[FeatureBlock, tuple[Rows, list[str]]] = {
        block: (block.extractor.read(datasets), block.extractor.get_names())
        for block in distinct
        if isinstance(block.extractor, MetadataFeatures)
    }
    remaining, failures = np.arange(len(cases)), list[Failure]()
    for block in [block for block in distinct if block not in blocks]:
        extractor = block.extractor
        has_function = isinstance(extractor, FunctionFeatures) or callable(block.masks)
        results = map_cases(
            block.extract_case,
            [cases[index] for index in remaining.tolist()],
            title=extractor.title,
            progress=progress,
            # A function from a notebook may not be importable on a cluster.
            scheduler=None if has_function else scheduler,
            allow_processes=extractor.allows_processes and not has_function,
        )
        rows, succeeded, new_failures = stack_rows(results, len(remaining))
        if new_failures:
            remaining, failures = remaining[succeeded], failures + new_failures
            blocks = {key: (X[succeeded], names) for key, (X, names) in blocks.items()}
        names = extractor.get_names()
        blocks[block] = rows.reshape(len(remaining), len(names)), names
        if isinstance(extractor, FunctionFeatures) and len(remaining):
            for name in compress(names, np.isnan(blocks[block][0]).all(axis=0)):
                raise InputError(f"{extractor.name} returned NaN for {name} on every image.")
    return ExtractedFeatures(blocks, np.isin(np.arange(len(cases)), remaining), failures)
