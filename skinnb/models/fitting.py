"""Fitting a method to a data set's classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from skinnb import __version__
from skinnb._runtime.paths import expand_path
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.data.folds import MIN_GROUP_COUNT, count_groups
from skinnb.data.images import read_image
from skinnb.data.names import normalise_heading
from skinnb.data.partition import Partition, make_partition
from skinnb.data.positive_classes import find_positive_classes
from skinnb.errors import InputError, format_option, require_choice
from skinnb.features import FeatureOptions
from skinnb.models.confounding import (
    choose_harmonisation,
    describe_confounders,
    find_file_confounders,
)
from skinnb.models.decision import DecisionThreshold, require_sensitivity
from skinnb.models.embedding import Embedder
from skinnb.models.estimators import describe_estimator, get_fit_params
from skinnb.models.extraction import extract_features
from skinnb.models.extractors import MaskSource
from skinnb.models.fine_tuned_vgg import FineTunedVGG16
from skinnb.models.grouped_fitting import (
    fit_estimator,
    get_chosen_hyperparameters,
    predict_held_out,
)
from skinnb.models.image_score import FLAGS, NOTICE, SENSITIVITY
from skinnb.models.methods import Method
from skinnb.models.model import Model, predict_and_embed
from skinnb.models.model_files import Directory
from skinnb.models.novelty import NoveltyDetector
from skinnb.models.paper_a_features import PaperAFeatures
from skinnb.models.perceptual_hash import compute_perceptual_hash
from skinnb.models.registry import REGISTRY
from skinnb.models.rows import Rows
from skinnb.models.table_features import MetadataFeatures
from skinnb.recipe import Recipe

_MAX_NOVELTY_ROWS = 4000


def fit(
    dataset: Dataset,
    method: str | Method = "modern",
    *,
    label_map: Mapping[str, str | None] | None = None,
    masks: MaskSource | None = None,
    positive: str | Sequence[str] | None = None,
    sensitivity: float = SENSITIVITY,
    options: FeatureOptions | None = None,
    recipe: Recipe | None = None,
    epochs: int | None = None,
    source_column: str | None = None,
    segmenter: Directory | None = None,
    harmonise: bool = True,
    allow_confounding: bool = False,
    progress: bool = False,
    scheduler: str | None = None,
) -> Model:
    """Fit a method to a data set's classes. A test split, and any copy of its images, is excluded.

    Parameters
    ----------
    dataset : Dataset
        With 2 to 100 classes, and five patients or more in each.
    method : {"modern", "paper_a", "paper_a_logistic", "frozen_cnn", "vgg"} or Method
        The same methods that :func:`skinnb.compare` scores.
    label_map : dict, optional
        Renames, merges or excludes classes first, as :meth:`Dataset.map_labels` does.
    masks : {"kmeans", "otsu", "learned", "reference"} or callable, optional
        In place of the method's own. With ``"reference"``, each image to predict needs a mask too.
    positive : str or list of str, optional
        The classes on the positive side of the model's decision. By default it is melanoma or
        malignant. If there is no such class, the model makes no decision.
    sensitivity : float
        What the decision threshold should reach. It is set on held-out training predictions.
    options : FeatureOptions, optional
        For paper A's features.
    recipe, epochs : Recipe, int, optional
        For ``"vgg"``. By default paper B's recipe, for 20 epochs.
    source_column : str, optional
        For ``"modern"``: the column that names each image's clinic or camera. The model then gains
        nothing by recognising it.
    segmenter : path, optional
        A model directory whose U-Net is used in place of the shipped one.
    harmonise : bool
        Bring all images, and later those to predict, to one resolution and JPEG quality first.
    allow_confounding : bool
        Go on although the files' size, format or JPEG quality alone predicts the class.
    progress : bool
        Show progress bars. An interrupted run resumes from its cached work.
    scheduler : str, optional
        The address of a Dask cluster to extract the features on.

    Examples
    --------
    >>> import skinnb as sk
    >>> data = sk.synthetic.ph2_like()
    >>> fit(data, "paper_a").predict(sk.read_image(data[0].path)).in_training
    True
    """
    if not isinstance(method, Method):
        require_choice("method", method, REGISTRY)
    name = "custom" if isinstance(method, Method) else method
    definition = method if isinstance(method, Method) else REGISTRY[name].method
    definition = _apply_options(
        definition, masks, options, recipe, epochs, source_column, segmenter
    )
    if source_column:
        dataset.column(source_column)  # refuses a wrong name before the long work
    require_sensitivity(sensitivity)
    partition = select_training_set(dataset.map_labels(label_map or {}, strict=False), progress)
    _require_enough_groups(partition)
    find_positive_classes(
        np.unique(partition.training.labels).tolist(), positive
    )  # checks it early

    if confounders := find_file_confounders(partition.training, partition.groups):
        finding = describe_confounders(confounders)
        if not allow_confounding:
            raise InputError(
                f"{finding} A model could learn that in place of the lesion. Export every image "
                f"in one way from its original, or set {format_option('allow_confounding')}."
            )
        partition = replace(partition, notes=[*partition.notes, finding])

    if harmonise:
        definition = replace(definition, harmonisation=choose_harmonisation(partition.cases))
    features = extract_features(
        [definition], partition.training, progress=progress, scheduler=scheduler
    )
    # A function may return its first NaN for a later image, so a model can always impute.
    X, estimator = features.select(definition)[0], definition.build_estimator(impute=True)
    definition = _drop_tables(definition, partition.training)
    partition = partition.subset(features.succeeded, features.failures)
    _require_enough_groups(partition)

    params: dict[str, Any] = get_fit_params(
        estimator, partition.training, partition.groups, source_column
    )
    if has_fit_parameter(estimator, "progress"):
        params["progress"] = progress
    estimator = fit_estimator(estimator, X, partition.training.labels, **params)
    threshold = _fit_threshold(estimator, X, partition, positive, sensitivity)
    return Model(
        method=name,
        classes=estimator.classes_.tolist(),
        options=_describe_options(definition, estimator) | {"source_column": source_column},
        card=_write_card(partition, name, definition, threshold),
        threshold=threshold,
        definition=definition,
        estimator=estimator,
        detector=_fit_detector(definition, estimator, X, partition.groups),
        hashes=hash_images(partition.training),
        failures=partition.failures,
    )


def select_training_set(dataset: Dataset, progress: bool) -> Partition:
    """Return the labelled images, without a test split and any that share a group with it."""
    partition = make_partition(dataset, "test", progress=progress)
    return partition.subset(np.arange(len(partition.groups)) < len(partition.training))


def hash_images(dataset: Dataset) -> np.ndarray:
    return np.array([*raise_on_failure(map_cases(_hash_case, dataset.cases))])


def _apply_options(
    method: Method,
    masks: MaskSource | None,
    options: FeatureOptions | None,
    recipe: Recipe | None,
    epochs: int | None,
    source_column: str | None,
    segmenter: Directory | None,
) -> Method:
    """Return ``method`` with the options of :func:`fit`. Refuse one that it would ignore."""
    method = replace(method, masks=masks or method.masks)
    is_paper_a = [isinstance(extractor, PaperAFeatures) for extractor in method.extractors]
    is_vgg = isinstance(method.estimator, FineTunedVGG16)
    takes_sources = has_fit_parameter(method.build_estimator(impute=True), "sources")
    for label, value, is_used in (
        ("`options` (such as --wavelet)", options, any(is_paper_a)),
        (format_option("masks"), masks, method.mask_sources),
        ("`recipe`", recipe, is_vgg),
        (format_option("epochs"), epochs, is_vgg),
        (format_option("source_column"), source_column, takes_sources),
        ("`segmenter`", segmenter, "learned" in method.mask_sources),
    ):
        if value is not None and not is_used:
            raise InputError(f"This `method` would ignore {label}. Omit it.")
    if options is not None:
        pairs = zip(is_paper_a, method.extractors, strict=True)
        method = replace(method, features=[options if hit else other for hit, other in pairs])
    if recipe is not None:
        method = method.set_params(recipe=recipe)
    if epochs is not None:
        method = method.set_params(epochs=epochs)
    return replace(method, segmenter=expand_path(segmenter)) if segmenter else method


def _require_enough_groups(partition: Partition) -> None:
    group_counts = count_groups(partition.training.labels, partition.groups)
    causes = [failure.message for failure in partition.failures[:5]]
    if len(group_counts) < 2:
        raise InputError("\n".join([*causes, "Too few images are left to fit two classes."]))
    for name, count in group_counts.items():
        if normalise_heading(name) in map(normalise_heading, ("image_id", *FLAGS)):
            raise InputError(f"Class {name!r} is named like a column of predictions. Rename it.")
        if count < MIN_GROUP_COUNT:
            message = (
                f"Class {name!r} has {count} independent images, and needs {MIN_GROUP_COUNT}. "
                "Add images, or exclude the class."
            )
            raise InputError("\n".join([*causes, message]))


def _drop_tables(method: Method, training: Dataset) -> Method:
    """Return ``method`` with its tables' column types in place of their rows, for the model."""
    extractors = [
        each.infer_schema(each.read_cells(training)) if isinstance(each, MetadataFeatures) else each
        for each in method.extractors
    ]
    return replace(method, features=extractors)


def _fit_threshold(
    fitted: BaseEstimator,
    X: Rows,
    partition: Partition,
    positive: str | Sequence[str] | None,
    sensitivity: float,
) -> DecisionThreshold | None:
    classes, labels = fitted.classes_.tolist(), partition.training.labels
    if not (positive := find_positive_classes(classes, positive)):
        return None
    held_out = getattr(fitted, "held_out_", None)
    if held_out is None:
        held_out = predict_held_out(fitted, X, labels, partition.groups)
    return DecisionThreshold.fit(held_out, labels, classes, positive, sensitivity)


def _fit_detector(
    method: Method, estimator: BaseEstimator, X: Rows, groups: np.ndarray
) -> NoveltyDetector | None:
    """Return None if no feature comes from the image."""
    # With two images of a lesion, a held-out one would seem less novel than a new lesion does.
    rows = np.random.default_rng(0).permutation(np.unique(groups, return_index=True)[1])
    # A percentile of few images is uncertain. An embedding has no column that is nearly always 0.
    margin = 1.25 if len(rows) >= 1000 else 1.5
    floor = (
        0
        if all(isinstance(each, Embedder | MetadataFeatures) for each in method.extractors)
        else 0.5
    )
    _, embeddings = predict_and_embed(method, estimator, X.take(rows[:_MAX_NOVELTY_ROWS], axis=0))
    if not embeddings.size:
        return None
    filled = np.where(np.isnan(embeddings), pd.DataFrame(embeddings).mean().fillna(0), embeddings)
    return NoveltyDetector(margin=margin, floor=floor).fit(filled)


def _hash_case(case: Case) -> np.ndarray:
    return compute_perceptual_hash(read_image(case.path, at_least=256))


def _describe_options(method: Method, estimator: BaseEstimator) -> dict[str, Any]:
    options = {"masks": sorted(method.mask_sources), "harmonisation": asdict(method.harmonisation)}
    for extractor in method.extractors:
        options |= extractor.describe()
    for name, value in estimator.get_params().items():
        if is_dataclass(value) and not isinstance(value, type):
            options[name] = asdict(value)
        elif _is_plain(value):
            options[name] = value
    return options | {"chosen_hyperparameters": get_chosen_hyperparameters(estimator)}


def _is_plain(value: Any) -> bool:
    """Return whether ``value`` is a scalar or a sequence of scalars, and so holds no code."""
    items = value if isinstance(value, list | tuple) else [value]
    return all(item is None or isinstance(item, int | float | str) for item in items)


def _write_card(
    partition: Partition, name: str, method: Method, threshold: DecisionThreshold | None
) -> str:
    estimator = describe_estimator(method.build_estimator(impute=True))
    custom = f"The features {', '.join(method.block_names)}, given to {estimator}."
    class_counts = sorted(Counter(partition.training.labels.tolist()).items())
    masks = ", ".join(sorted(method.mask_sources)) or "none"
    paragraphs = [
        f"A classifier fitted by skinnb {__version__}. It is not a medical device.",
        f"Method: {REGISTRY[name].description if name in REGISTRY else custom}",
        f"Data: {len(partition.training)} images from {partition.training.name}, of "
        f"{len(set(partition.groups))} patients or lesions. {' '.join(partition.notes)}".strip(),
        f"Input: {method.harmonisation.describe()} Masks: {masks}.",
        f"Classes: {', '.join(f'{label} {count}' for label, count in class_counts)}.",
        *([f"Decision: {threshold.describe()}"] if threshold else []),
        "Limits: It gives any lesion one of these classes, and its probabilities assume these "
        "class proportions. This card has no metrics; `skinnb evaluate` and `skinnb score` measure "
        "them. The terms of the training images may apply to it too.",
        NOTICE,
    ]
    return "\n\n".join(paragraphs) + "\n"
