"""Evaluation of predictions from elsewhere, joined by id with a table of labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.paths import expand_path
from skinnb.data.columns import NO_SPLIT
from skinnb.data.dataset import Case, Dataset, format_list
from skinnb.data.duplicates import merge_groups
from skinnb.data.folders import open_dataset
from skinnb.data.ids import ImageIndex
from skinnb.data.label_maps import LabelMap
from skinnb.data.labels import attach_labels, exclude_clinical_images
from skinnb.data.layout import File
from skinnb.data.names import make_class_matcher
from skinnb.data.partition import drop_zero_weights, select_labelled
from skinnb.data.tables import GROUP_HEADINGS, ColumnOptions, Table
from skinnb.errors import InputError, format_option
from skinnb.evaluation.challenges import measure_challenge_metrics
from skinnb.evaluation.cohorts import describe_cohort
from skinnb.evaluation.diagnostics import DiagnosticOptions
from skinnb.evaluation.results import describe_run
from skinnb.evaluation.score_columns import read_scores
from skinnb.evaluation.shortcuts import evaluate_shortcuts
from skinnb.evaluation.study import Study
from skinnb.evaluation.study_results import StudyContext, StudyOptions
from skinnb.evaluation.submissions import Submission, read_submissions
from skinnb.metrics import Predictions
from skinnb.models.confounding import find_file_confounders


def score(
    predictions: Any,
    labels: Path | str | None = None,
    *,
    images: Path | str | None = None,
    label_map: LabelMap | None = None,
    subset: bool = False,
    score_column: str | None = None,
    positive: str | None = None,
    by: str | Sequence[str] = (),
    sensitivity: float = 0.95,
    prevalence: float = 0.01,
    id_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    progress: bool = False,
) -> Study:
    """Evaluate one or several models' predictions, with intervals and paired differences.

    An abstention, which is a row marked ``unfamiliar`` or without scores, counts as a wrong
    prediction with the worst possible scores.

    Parameters
    ----------
    predictions : path, DataFrame, list of paths, or dict of either by name
        A row for each image, with its id and a column named after each class, one column of
        probabilities, or a column of class names. A study's ``scores.csv`` is accepted too.
    labels : path
        The table of true classes. A table named like ``metadata`` beside it is read too.
    images : path, optional
        The directory of images, for the shortcut tests and the error gallery. It may supply the
        labels.
    label_map : dict, optional
        Renames, merges or excludes the true classes, as :meth:`Dataset.map_labels` does. The
        predictions must use the new names.
    subset : bool
        Exclude the labelled images that have no prediction or are marked ``in_training``, which
        otherwise raise an error.
    score_column : str, optional
        The heading of the column of predictions, or several headings separated by commas.
    positive : str, optional
        The positive class. It is required for a single column whose heading names no class.
    by, sensitivity, prevalence : optional
        As for :func:`skinnb.compare`.
    id_column, label_column, group_column, split_column : str, optional
        Of the labels, as for :func:`skinnb.open_dataset`.
    progress : bool
        Show progress bars.

    Examples
    --------
    >>> import tempfile
    >>> table = Path(tempfile.mkdtemp(), "labels.csv")
    >>> _ = table.write_text("image,label\\na,melanoma\\nb,nevus\\nc,nevus")
    >>> mine = pd.DataFrame({"image": ["c", "a", "b"], "melanoma": [0.7, 0.6, 0.1]})
    >>> score(mine, table).results().methods["predictions"].auc.value
    0.5
    """
    submissions = read_submissions(predictions, id_column, score_column)
    main = next(iter(submissions))
    columns = ColumnOptions(
        id_column=id_column,
        label_column=label_column,
        group_column=group_column,
        split_column=split_column,
    )
    dataset = _open_labels(submissions[main].table, labels, images, columns)
    dataset, rows, notes = _join_submissions(dataset, submissions, subset, split_column)
    if label_map:
        dataset, rows = _map_labels(dataset, rows, label_map)
    diagnostics = DiagnosticOptions(
        positive=positive, by=by, sensitivity=sensitivity, prevalence=prevalence
    ).validate(select_labelled(dataset)[0])

    classes = sorted(set(dataset.labels.tolist()))
    stated_positive = None if positive is None else diagnostics.positive
    values, label_only, in_training = {}, [], {}
    for name, submission in submissions.items():
        scores = read_scores(submission, classes, stated_positive, is_selected=bool(score_column))
        _refuse_renamed_classes(name, list(scores.values), dataset)
        values[name] = scores.values.iloc[rows[name]]
        in_training[name] = submission.read_flag("in_training")[rows[name]]
        label_only += [name] * scores.is_label_only
        notes.append(f"In {name}, {scores.description}.")
    dataset, all_predictions = _build_predictions(dataset, values)
    if diagnostics.positive not in (None, *dataset.labels.tolist()):
        raise InputError(
            f"{format_option('positive')} is {diagnostics.positive!r}, but the predictions have "
            "no score for it. Set it to the class that they score."
        )

    is_test, is_validation = _select_splits(dataset)
    if not is_test.all():
        split = _choose_held_out_split(dataset.splits)
        notes.append(f"Only the {is_test.sum()} images of the {split} split are scored.")
    is_covered = {n: v.notna().all(axis=1).to_numpy() & ~in_training[n] for n, v in values.items()}
    is_unseen = ~np.any(list(in_training.values()), axis=0)
    notes += _check_training_images(dataset.subset(is_test), is_unseen[is_test], subset)
    is_scored, is_tuning = is_test & is_unseen, is_validation & is_unseen
    scored = {name: p.subset(is_scored) for name, p in all_predictions.items()}
    tuning = {}
    if diagnostics.positive in dataset.labels[is_tuning]:
        tuning = {name: p.subset(is_tuning) for name, p in all_predictions.items()}
    dataset = dataset.subset(is_test, "not in the scored split")
    dataset, groups = dataset.subset(is_unseen[is_test], "marked in_training"), scored[main].groups

    fingerprint = compute_fingerprint([dataset.labels, *(p.scores for p in scored.values())])
    threshold_from = "validation" if tuning else "other folds"
    context = StudyContext(
        **describe_run("score", dataset, seeds={"bootstrap": 0}, fingerprint=fingerprint),
        options=StudyOptions(
            protocol="given", threshold_from=threshold_from, **asdict(diagnostics)
        ),
        cohort=describe_cohort(dataset, groups, diagnostics.by),
        coverage={name: float(each[is_test].mean()) for name, each in is_covered.items()},
        challenge={
            name: measure_challenge_metrics(
                p, diagnostics.positive, is_label_only=name in label_only
            )
            for name, p in scored.items()
        },
    )
    if images:
        context = replace(
            context,
            shortcuts=evaluate_shortcuts(dataset, groups, diagnostics.positive, progress=progress),
            file_confounders=find_file_confounders(dataset, groups) or None,
        )
    return Study(
        dataset=dataset,
        predictions=scored,
        main=main,
        titles={name: name for name in scored},
        context=context,
        notes=notes,
        tuning=tuning,
        has_images=bool(images),
        label_only=label_only,
    )


def _open_labels(
    predictions: Table, labels: Path | str | None, images: Path | str | None, columns: ColumnOptions
) -> Dataset:
    """Return the data set at ``images``, or else one without files, of the predictions' ids."""
    if images:
        return open_dataset(images, labels=labels, **asdict(columns))
    if not labels or (path := expand_path(labels)).is_dir():
        raise InputError(
            f"{format_option('labels')} must be a table of true classes, got {labels}. "
            f"Pass a directory of labelled images as {format_option('images')}."
        )
    no_path = Path()
    cases = [Case(image_id, no_path) for image_id in sorted(predictions.ids, key=str.casefold)]
    siblings = [File(each, ()) for each in path.parent.glob("*") if "metadata" in each.name.lower()]
    # Metadata has a row for each image, so it cannot be joined with predictions for lesions.
    if predictions.id_column in predictions.match_columns(GROUP_HEADINGS["lesion_id"]):
        siblings = []
    dataset = attach_labels(Dataset(path.name, cases), siblings, path, columns)
    absent_ids = exclude_clinical_images(dataset).labels_without_images
    return replace(dataset, labels_without_images=absent_ids)


def _join_submissions(
    dataset: Dataset, submissions: Mapping[str, Submission], subset: bool, split_column: str | None
) -> tuple[Dataset, dict[str, np.ndarray], list[str]]:
    """Return the predicted cases, their row indices in each submission, and notes on exclusions."""
    rows = {name: _match_rows(each.table, dataset) for name, each in submissions.items()}
    first_name, predicted_ids = next(iter(rows.items()))
    for name, row_indices in rows.items():
        if unpaired := sorted(predicted_ids.keys() ^ row_indices.keys()):
            raise InputError(
                f"{name} and {first_name} must predict the same images, but {len(unpaired)} are in "
                f"only one of them ({format_list(unpaired, 3)})."
            )

    dataset, notes = drop_zero_weights(dataset)
    splits = {i: dataset.table_splits.get(i) for i in dataset.labels_without_images}
    splits |= {case.image_id: case.split for case in dataset if case.label}
    predicted_splits = {split for i, split in splits.items() if i in predicted_ids}
    held_out = _choose_held_out_split(set(splits.values()))
    if scored_split := _choose_held_out_split(predicted_splits):
        predicted_splits = {scored_split}
    elif held_out and "training" in predicted_splits and split_column != NO_SPLIT:
        raise InputError(
            f"The predictions are for the training split, and none is for the {held_out} split. "
            f"If the model did not train on them, set {format_option('split_column')} to "
            f"{NO_SPLIT!r}, and set {format_option('subset')}."
        )
    missing = [i for i, split in splits.items() if split in predicted_splits]
    missing = [image_id for image_id in missing if image_id not in predicted_ids]
    if missing and not subset:
        raise InputError(
            f"{len(missing)} labelled images have no prediction ({format_list(missing, 3)}). "
            f"Omitting errors inflates metrics. To score a part, set {format_option('subset')}."
        )
    if missing:
        notes.append(f"Labelled images that have no prediction are not scored: {len(missing)}.")
    dataset = dataset.subset((case.image_id in predicted_ids for case in dataset), "no prediction")
    ids = [case.image_id for case in dataset]
    return dataset, {name: np.array([each[i] for i in ids]) for name, each in rows.items()}, notes


def _map_labels(
    dataset: Dataset, rows: Mapping[str, np.ndarray], label_map: LabelMap
) -> tuple[Dataset, dict[str, np.ndarray]]:
    """Apply ``label_map``, and drop the excluded cases from each submission's ``rows``."""
    mapped = dataset.map_labels(label_map, strict=False)
    kept_ids = {case.image_id for case in mapped}
    is_kept = np.array([case.image_id in kept_ids for case in dataset])
    return mapped, {name: indices[is_kept] for name, indices in rows.items()}


def _refuse_renamed_classes(name: str, scored_classes: list[str], dataset: Dataset) -> None:
    """Raise InputError if the submission ``name`` scores a class that the label map renamed."""
    match_old = make_class_matcher([old for old, new in dataset.label_map.items() if new])
    for old in filter(None, map(match_old, set(scored_classes) - set(dataset.labels.tolist()))):
        raise InputError(
            f"{name} predicts {old!r}, which {format_option('label_map')} renames to "
            f"{dataset.label_map[old]!r}. Use the new names, and sum the scores of merged classes."
        )


def _match_rows(table: Table, dataset: Dataset) -> dict[str, int]:
    """Map the id of each case that ``table`` predicts to its row index. Each needs a label."""
    labelled_ids = dict.fromkeys(case.image_id for case in dataset if case.label)
    matches: Sequence[str | None] = table.ids
    if not labelled_ids.keys() >= set(table.ids):
        matches = list(map(ImageIndex(labelled_ids).find, table.ids))
    if unknown := [each for each, match in zip(table.ids, matches, strict=True) if match is None]:
        unmatched = sorted({*labelled_ids, *dataset.labels_without_images} - set(matches))
        raise InputError(
            f"{len(unknown)} images in {table.name} have no label, or are not in the first file "
            f"({format_list(unknown, 3)}). The labels' unmatched ids are: "
            f"{format_list(unmatched, 3) or 'none'}. Correct the ids, or delete these rows."
        )
    row_indices: dict[str, int] = {}
    for index, image_id in enumerate(filter(None, matches)):
        if row_indices.setdefault(image_id, index) != index:
            raise InputError(f"{table.name} has more than one row for {image_id}. Keep one.")
    return row_indices


def _choose_held_out_split(splits: Collection[str | None]) -> str | None:
    """Return the test split if it is among ``splits``, or else the validation split, or None."""
    return next((split for split in ("test", "validation") if split in splits), None)


def _select_splits(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return which cases to score, and which may set the threshold. If none is held out, all."""
    splits = np.array([case.split or "" for case in dataset])
    if held_out := _choose_held_out_split(dataset.splits):
        return splits == held_out, (splits == "validation") & (held_out == "test")
    return np.ones(len(dataset), bool), np.zeros(len(dataset), bool)


def _check_training_images(dataset: Dataset, is_unseen: np.ndarray, subset: bool) -> list[str]:
    """Return a note on the images marked ``in_training``, whose exclusion needs ``subset``."""
    if is_unseen.all():
        return []
    ids = [case.image_id for case in dataset.subset(~is_unseen)]
    problem = f"{len(ids)} of {len(dataset)} images are marked `in_training`"
    if not is_unseen.any():
        raise InputError(f"{problem}. Score images that the model was not trained on.")
    if not subset:
        raise InputError(
            f"{problem} ({format_list(ids, 3)}). They are no test of the model, but a file could "
            f"mark its errors so. To exclude them, set {format_option('subset')}."
        )
    return [f"{problem}, and are excluded from every file's metrics."]


def _build_predictions(
    dataset: Dataset, values: Mapping[str, pd.DataFrame]
) -> tuple[Dataset, dict[str, Predictions]]:
    """Return each method's Predictions. If they score one class against the rest, relabel so."""
    classes = sorted({name for table in values.values() for name in table})
    true_classes = set(dataset.labels.tolist())
    if not all(true_classes <= set(table) for table in values.values()):
        if len(classes) > 2:
            raise InputError(f"Each file must score the same classes, got {format_list(classes)}.")
        (rest,) = set(classes) - true_classes
        cases = [case if case.label in classes else replace(case, label=rest) for case in dataset]
        dataset = replace(dataset, cases=cases)
    truth = np.searchsorted(classes, dataset.labels)
    is_true_class = np.eye(len(classes), dtype=bool)[truth]
    groups = merge_groups(dataset, []) if any(case.groups for case in dataset) else None
    ids = np.array([case.image_id for case in dataset])
    predictions = {}
    for name, table in values.items():
        lowest, highest = min(0, table.min(axis=None)), max(1, table.max(axis=None))
        scores = table.reindex(columns=classes, fill_value=lowest).to_numpy(float)
        is_abstention = np.isnan(scores).any(axis=1, keepdims=True)
        scores = np.where(is_abstention, np.where(is_true_class, lowest, highest), scores)
        predictions[name] = Predictions(np.array(classes), truth, scores[None], groups, ids)
    return dataset, predictions
