"""A study of the built-in methods, and a user's own, on the same images, folds and groups."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from tqdm import tqdm

from skinnb.data.dataset import Dataset, format_list
from skinnb.data.folds import assign_folds
from skinnb.data.label_maps import LabelMap, resolve_label_map
from skinnb.data.partition import Partition, make_partition, select_labelled
from skinnb.errors import InputError, format_option, require_choice
from skinnb.evaluation.cohorts import describe_cohort
from skinnb.evaluation.diagnostics import DiagnosticOptions
from skinnb.evaluation.method_runs import MethodRun, MethodRunner
from skinnb.evaluation.results import describe_run, summarise_dataset
from skinnb.evaluation.shortcuts import evaluate_shortcuts
from skinnb.evaluation.study import FitDetails, Study
from skinnb.evaluation.study_results import BASELINE, CustomMethod, StudyContext, StudyOptions
from skinnb.features import FeatureOptions
from skinnb.metrics import majority_baseline
from skinnb.models.confounding import find_file_confounders
from skinnb.models.estimators import describe_estimator
from skinnb.models.extraction import ExtractedFeatures, extract_features, harmonise_methods
from skinnb.models.extractors import FunctionFeatures, MaskSource
from skinnb.models.methods import Method
from skinnb.models.paper_a_features import PaperAFeatures
from skinnb.models.registry import REGISTRY
from skinnb.models.table_features import MetadataFeatures

TITLES = {BASELINE: "Majority class"} | {name: entry.title for name, entry in REGISTRY.items()}
# "vgg" trains a network for each fold, so it runs only when it is named.
DEFAULT_METHODS = ("paper_a", "paper_a_logistic", "frozen_cnn", "modern")
_CNN_METHODS = ("frozen_cnn", "vgg", "modern")
_MAX_LISTED_COLUMNS = 20


def compare(
    dataset: Dataset,
    *,
    test: Dataset | None = None,
    label_map: LabelMap | None = None,
    shared_ids: bool | None = None,
    pool: bool = False,
    methods: Sequence[str] = DEFAULT_METHODS,
    extra: Mapping[str, Method | BaseEstimator] | None = None,
    cnn: bool = True,
    masks: MaskSource | None = None,
    harmonise: bool = True,
    epochs: int | None = None,
    folds: int = 10,
    repeats: int = 1,
    seed: int = 0,
    added_value: bool = True,
    learning_curve: bool = False,
    positive: str | None = None,
    by: str | Sequence[str] = (),
    sensitivity: float = 0.95,
    prevalence: float = 0.01,
    progress: bool = False,
    scheduler: str | None = None,
) -> Study:
    """Score several methods on the same held-out images, exactly as :func:`skinnb.fit` fits them.

    Those are the ``test`` images, or else the data's own test or validation split. Data without
    a split are cross-validated. Images of one lesion or patient, and duplicates, never lie on
    both sides.

    Parameters
    ----------
    dataset : Dataset
        With 2 to 100 classes.
    test : Dataset, optional
        Another clinic's images. Those of classes that ``dataset`` lacks are excluded.
    label_map : dict, optional
        The new name of each class of either data set, or None to exclude it. See
        :meth:`Dataset.map_labels`.
    shared_ids : bool, optional
        Whether a patient or lesion id that occurs in both data sets means the same one. It is
        needed only if there is such an id.
    pool : bool
        Ignore the data's splits.
    methods : list of str
        Of ``"paper_a"``, ``"paper_a_logistic"``, ``"frozen_cnn"``, ``"vgg"`` and ``"modern"``. By
        default all but ``"vgg"``, which trains a network for each fold.
    extra : dict, optional
        Your own, by name: each a :class:`Method`, or an estimator for paper A's features. The first
        is the main method, which the report's conclusion is about.
    cnn : bool
        False leaves out the last three ``methods``.
    masks : {"kmeans", "otsu", "learned", "reference"} or callable, optional
        For every method that does not name its own. ``"reference"`` needs a mask for each image,
        which a new patient's image will not have.
    harmonise : bool
        Bring all images to one resolution and JPEG quality first, chosen on the training images.
    epochs : int, optional
        For ``"vgg"``. By default 20.
    folds, repeats, seed : int
        Of the cross-validation, which also sets the threshold for a test set. Repeat r is split
        with ``seed + r``. Metrics are averaged over the repeats, which add nothing to the sample
        size.
    added_value : bool
        Refit each method of several feature blocks without each block, for that block's added
        value. It costs another cross-validation for each block.
    learning_curve : bool
        Cross-validate each method with 10% to 100% of the training images too.
    positive : str, optional
        The positive class. By default it is melanoma or malignant, if there is one.
    by : str or list of str
        Columns of the scored images' tables, such as ``"sex"``, for subgroup analysis.
    sensitivity, prevalence : float
        The sensitivity that the threshold should reach, and the positive class's prevalence in
        practice.
    progress : bool
        Show progress bars.
    scheduler : str, optional
        The address of a Dask cluster to extract the features on.

    Examples
    --------
    >>> import skinnb as sk
    >>> size = Method(lambda image, mask: {"area": mask.mean()})
    >>> compare(sk.synthetic.ph2_like(), methods=["paper_a"], extra={"Size": size})
    <Study of 100 images: majority, paper_a, Size>
    """
    selected = _select_methods(methods, extra or {}, cnn, masks, epochs)
    if repeats < 1:
        raise InputError(f"{format_option('repeats')} must be at least 1, got {repeats}.")
    if label_map:
        dataset, test = _map_labels(dataset, test, label_map)
    labelled = select_labelled(dataset)[0]
    held_out = None if pool else "test" if "test" in labelled.splits or test else "validation"
    diagnostics = DiagnosticOptions(
        positive=positive, by=by, sensitivity=sensitivity, prevalence=prevalence
    ).validate(labelled, scored=dataset if test is None else test)
    # Too small a class is refused before the long work.
    is_training = np.array([held_out is None or case.split != held_out for case in labelled])
    assign_folds(labelled.labels[is_training if is_training.any() else ~is_training], folds=folds)
    if shared_ids and test is not None:
        _require_common_id_column(dataset, test)
    partition = make_partition(dataset, held_out, test, shared_ids=shared_ids, progress=progress)
    _assign_training_folds(partition, folds, seed)
    if any("reference" in method.mask_sources for method in selected.values()):
        _require_masks(partition)

    if harmonise:
        selected = harmonise_methods(selected, partition.training.cases)
    features = extract_features(
        selected.values(),
        partition.training,
        partition.test,
        progress=progress,
        scheduler=scheduler,
    )
    has_test = bool(partition.test)
    partition = partition.subset(features.succeeded, features.failures)
    if has_test:
        _require_test_classes(partition)
    fold_indices = _assign_training_folds(partition, folds, seed)
    runs, fits = {}, {}
    for name, method in tqdm(selected.items(), "Training", unit="method", disable=not progress):
        runner = MethodRunner(features, partition, folds, repeats, seed)
        runs[name] = runner.run_method(method)
        fits[name] = _refit_method(runner, method, runs[name], added_value, learning_curve)
    notes = _write_notes(partition, selected, features, runs)
    notes += [
        f"{name} cannot be fitted without each of its blocks, so their added value is not measured."
        for name, method in selected.items()
        if added_value and len(method.blocks) > 1 and not fits[name].without_block
    ]

    main, scored = next(iter(extra or {}), list(selected)[-1]), partition.test or partition.training
    protocol = "other clinic" if test else f"{held_out} split" if has_test else "cross-validation"
    options = StudyOptions(
        protocol=protocol,
        folds=folds,
        repeats=repeats,
        seed=seed,
        masks="function" if callable(masks) else masks,
        harmonisation=asdict(selected[main].harmonisation),
        extra={name: _describe_custom(selected[name], features) for name in extra or {}},
        **asdict(diagnostics),
    )
    predictions = {name: each.predictions for name, each in runs.items()}
    groups, seeds = predictions[main].groups, {"folds": seed, "bootstrap": 0}
    confounders = find_file_confounders(scored, groups)
    training_cohort, columns = None, [*options.by, *_list_metadata_columns(selected.values())]
    if has_test:
        training_groups = partition.groups[: len(partition.training)]
        training_cohort = describe_cohort(partition.training, training_groups, columns)
        # `fit` refuses these training images too.
        confounders = find_file_confounders(partition.training, training_groups) | confounders
    context = StudyContext(
        **describe_run("evaluate", scored, "onnxruntime", seeds=dict(seeds)),
        options=options,
        training=summarise_dataset(partition.training) if has_test else None,
        cohort=describe_cohort(scored, groups, columns),
        training_cohort=training_cohort,
        excluded_test_classes=partition.excluded_test_classes or None,
        file_confounders=confounders or None,
        shortcuts=evaluate_shortcuts(scored, groups, options.positive, progress=progress),
    )
    counts = {name: each.selection_counts for name, each in runs.items()}
    return Study(
        dataset=scored,
        predictions={BASELINE: majority_baseline(predictions[main])} | predictions,
        main=main,
        titles={name: TITLES.get(name, name) for name in (BASELINE, *selected)},
        context=context,
        notes=notes,
        fits=fits,
        tuning={name: each.cross_validated for name, each in runs.items() if has_test},
        fold_of=None if has_test else fold_indices,
        selected={name: dict(each.most_common()) for name, each in counts.items() if each},
        failures=partition.failures,
    )


def _select_methods(
    names: Sequence[str],
    extra: Mapping[str, Any],
    cnn: bool,
    masks: MaskSource | None,
    epochs: int | None,
) -> dict[str, Method]:
    requested = {names} if isinstance(names, str) else set(names)
    for name in sorted(requested):
        require_choice("methods", name, REGISTRY)
    if reserved := set(extra) & {*TITLES, *TITLES.values()}:
        raise InputError(
            f"`extra` has {min(reserved)!r}, which names a built-in method. Rename it."
        )
    requested -= set() if cnn else set(_CNN_METHODS)
    methods = {name: entry.method for name, entry in REGISTRY.items() if name in requested}
    if epochs is not None:
        if "vgg" not in methods:
            raise InputError(f"{format_option('epochs')} is only for the method 'vgg'. Omit it.")
        methods["vgg"] = methods["vgg"].set_params(epochs=epochs)
    for name, method in extra.items():
        if not isinstance(method, Method) and not hasattr(method, "fit"):
            raise InputError(
                f"`extra`[{name!r}] must be an estimator, or a Method such as Method(function)."
            )
        methods[name] = method if isinstance(method, Method) else Method(estimator=method)
    if not methods:
        raise InputError("`methods` and `extra` leave no method to compare.")
    return {name: replace(method, masks=method.masks or masks) for name, method in methods.items()}


def _map_labels(
    dataset: Dataset, test: Dataset | None, label_map: LabelMap
) -> tuple[Dataset, Dataset | None]:
    """Apply ``label_map`` to both data sets. Each key must be a class of one of them."""
    labels = [case.label or "" for case in (*dataset, *(test or ()))]
    names = resolve_label_map(label_map, labels)

    def map_classes(each: Dataset) -> Dataset:
        return each.map_labels({label: names.get(label, label) for label in {*each.labels} - {""}})

    return map_classes(dataset), None if test is None else map_classes(test)


def _assign_training_folds(partition: Partition, folds: int, seed: int) -> np.ndarray:
    groups = partition.groups[: len(partition.training)]
    try:
        return assign_folds(partition.training.labels, folds=folds, groups=groups, seed=seed)
    except InputError as error:
        causes = [*(failure.message for failure in partition.failures[:20]), *partition.notes]
        raise InputError("\n".join([*causes, str(error)])) from error


def _require_common_id_column(training: Dataset, test: Dataset) -> None:
    training_columns, test_columns = (
        {key.partition("=")[0] for case in dataset for key in case.groups}
        for dataset in (training, test)
    )
    if training_columns.isdisjoint(test_columns):
        raise InputError(
            f"{format_option('shared_ids')} needs a column of patient or lesion ids in both data "
            f"sets. Name it as {format_option('group_column')}."
        )


def _require_test_classes(partition: Partition) -> None:
    """Check the classes that remain after leaking and unreadable images were excluded."""
    causes = [*(failure.message for failure in partition.failures[:20]), *partition.notes]
    test_classes = set(partition.test.labels.tolist())
    if len(test_classes) < 2:
        raise InputError("\n".join([*causes, "Too few test images are left."]))
    if unlearned := test_classes - set(partition.training.labels.tolist()):
        message = f"No training image of class {min(unlearned)!r} is left. Exclude that class."
        raise InputError("\n".join([*causes, message]))


def _require_masks(partition: Partition) -> None:
    """Excluding the images without a mask could change the classes' difficulty unnoticed."""
    if missing := [case.image_id for case in partition.cases if case.mask_path is None]:
        raise InputError(
            f"{format_option('masks')} is 'reference', but {len(missing)} images have no mask: "
            f"{format_list(missing, 3)}. Add their masks, or use a segmenter."
        )


def _refit_method(
    runner: MethodRunner, method: Method, run: MethodRun, added_value: bool, learning_curve: bool
) -> FitDetails:
    reduced = runner.run_without_blocks(method) if added_value else {}
    return FitDetails(
        hyperparameters=run.hyperparameters,
        without_block={name: each.predictions for name, each in reduced.items()},
        internal_without_block={name: each.cross_validated for name, each in reduced.items()},
        learning_curve=runner.run_learning_curve(method) if learning_curve else {},
    )


def _list_metadata_columns(methods: Iterable[Method]) -> list[str]:
    blocks = (each for method in methods for each in method.extractors)
    return [name for each in blocks if type(each) is MetadataFeatures for name in each.columns]


def _describe_custom(method: Method, features: ExtractedFeatures) -> CustomMethod:
    missing_counts = Counter[str]()
    for block in method.blocks:
        if isinstance(block.extractor, MetadataFeatures | FunctionFeatures):
            rows, names = features.blocks[block]
            missing_counts += Counter(pd.DataFrame(rows, columns=names).isna().sum().to_dict())
    options = [each.options for each in method.extractors if isinstance(each, PaperAFeatures)]
    return CustomMethod(
        features=method.block_names,
        estimator=describe_estimator(features.build_estimator(method)),
        masks=sorted(method.mask_sources) or None,
        feature_options=[_get_changed_options(each) for each in options] or None,
        metadata=_list_metadata_columns([method]) or None,
        missing_values=dict(missing_counts.most_common(_MAX_LISTED_COLUMNS)) or None,
    )


def _get_changed_options(options: FeatureOptions) -> dict[str, Any]:
    defaults = asdict(FeatureOptions())
    return {name: value for name, value in asdict(options).items() if value != defaults[name]}


def _write_notes(
    partition: Partition,
    methods: Mapping[str, Method],
    features: ExtractedFeatures,
    runs: Mapping[str, MethodRun],
) -> list[str]:
    notes = [
        f"The {len(partition.groups)} images form {len(set(partition.groups))} groups, which no "
        "split divides: images of one lesion or patient, and duplicates.",
        *partition.notes,
    ]
    for name, method in methods.items():
        custom = (block for block in method.blocks if isinstance(block.extractor, FunctionFeatures))
        custom_names = [each for block in custom for each in features.blocks[block][1]]
        selected_names = runs[name].selection_counts.keys()
        if custom_names and selected_names and selected_names.isdisjoint(custom_names):
            notes.append(
                f"{name} never selected any of your own features ({format_list(custom_names, 5)}), "
                "so its metrics say nothing of them. Give them a method of their own, too."
            )
    return notes
