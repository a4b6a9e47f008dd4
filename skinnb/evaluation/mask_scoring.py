"""Evaluation of anyone's lesion masks against reference masks."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.paths import expand_path
from skinnb.data.dataset import Case, Dataset, format_list
from skinnb.data.duplicates import merge_groups
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.errors import InputError, format_option
from skinnb.evaluation.diagnostics import split_subgroups
from skinnb.evaluation.mask_metrics import JACCARD_THRESHOLD, estimate_mean_overlap, measure_overlap
from skinnb.evaluation.mask_submissions import MaskSubmission, open_references, read_reference_mask
from skinnb.evaluation.results import Record, Results, describe_run
from skinnb.evaluation.submissions import name_sources
from skinnb.metrics import Estimate


class MaskMetrics(Record):
    """The mean of each metric over images, with its 95% interval."""

    threshold_jaccard: Estimate
    jaccard: Estimate
    dice: Estimate
    boundary_distance: Estimate
    sensitivity: Estimate
    specificity: Estimate
    accuracy: Estimate


class SubgroupMaskMetrics(MaskMetrics):
    """The metrics of a subgroup that has ``images`` images."""

    images: int


class SegmenterMetrics(MaskMetrics):
    """One segmenter's metrics. ``failed`` counts Jaccard indices below ``options.failed_below``."""

    failed: int
    by: dict[str, dict[str, SubgroupMaskMetrics]]  # by column, then by its value


class MaskDifference(MaskMetrics):
    """The paired differences: segmenter ``of`` minus segmenter ``over``."""

    of: str
    over: str


class MaskOptions(Record):
    """The threshold of the thresholded Jaccard index, and the columns that define subgroups."""

    failed_below: float
    by: list[str]


class MaskResults(Results):
    """The results of :func:`skinnb.score_masks`, as ``results.json`` holds them."""

    options: MaskOptions
    masks: dict[str, SegmenterMetrics]
    leads: list[MaskDifference]
    notes: list[str]


@dataclass(frozen=True, repr=False)
class MaskStudy:
    """What :func:`skinnb.score_masks` returns.

    Attributes
    ----------
    dataset : Dataset
        The reference masks. Without images, a case's ``path`` is its mask too.
    scores : dict of DataFrame
        For each directory of masks, a row of metrics for each image.
    """

    dataset: Dataset
    scores: dict[str, pd.DataFrame]
    submissions: dict[str, MaskSubmission]
    subgroups: dict[str, dict[str, np.ndarray]]  # a row mask for each value of each `by` column
    notes: list[str]

    def __repr__(self) -> str:
        return f"<MaskStudy of {len(self.dataset)} masks: {', '.join(self.scores)}>"

    def results(self) -> MaskResults:
        """Return the mean of each metric with its interval, as ``results.json`` holds them."""
        groups, labels = merge_groups(self.dataset, []), self.dataset.labels
        subgroups = dict(self.subgroups)
        if len(classes := set(labels.tolist())) > 1:
            subgroups["Class"] = {name: labels == name for name in sorted(classes - {""})}
        differences = []
        for first, second in itertools.combinations(self.scores, 2):
            table = self.scores[first] - self.scores[second]
            means = estimate_mean_overlap(table, groups, is_difference=True)
            differences.append(MaskDifference(of=first, over=second, **means))
        fingerprint = compute_fingerprint(case.mask_path or "" for case in self.dataset)
        return MaskResults(
            **describe_run("score", self.dataset, seeds={}, fingerprint=fingerprint),
            options=MaskOptions(failed_below=JACCARD_THRESHOLD, by=list(self.subgroups)),
            masks={
                name: _summarise_segmenter(table, groups, subgroups)
                for name, table in self.scores.items()
            },
            leads=differences,
            notes=self.notes,
        )

    def build_columns(self) -> dict[str, list]:
        """Return the columns of ``scores.csv``: the ids, then each segmenter's metrics."""
        return {"image_id": [case.image_id for case in self.dataset]} | {
            f"{name}_{metric}": values.tolist()
            for name, table in self.scores.items()
            for metric, values in table.items()
        }


def score_masks(
    masks: Path | str | Sequence[Path | str] | Mapping[str, Path | str],
    reference: Path | str,
    *,
    subset: bool = False,
    by: str | Sequence[str] = (),
    progress: bool = False,
) -> MaskStudy:
    """Evaluate one or several segmenters' masks, with intervals and paired differences.

    Parameters
    ----------
    masks : path, list of paths, or dict of paths by name
        Directories of masks or probability maps, named like ``ID.png`` or
        ``ID_segmentation.png``. White is the lesion, and so is yellow from ``plt.imsave``.
    reference : path
        A directory of the true masks, or a data set with images and masks.
    subset : bool
        Allow reference masks that have no prediction.
    by : str or list of str
        Columns of the reference data set's tables that define subgroups.
    progress : bool
        Show progress bars.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> truth, mine = Path(tempfile.mkdtemp()), Path(tempfile.mkdtemp())
    >>> square = np.pad(np.ones((20, 20), bool), 20)
    >>> Image.fromarray(square).save(truth / "a_mask.png")
    >>> Image.fromarray(np.roll(square, 5, axis=0)).save(mine / "a.png")
    >>> score_masks({"mine": mine}, truth).scores["mine"].loc["a", "dice"].item()
    0.75
    """
    references = open_references(expand_path(reference))
    submissions = {
        name: MaskSubmission(expand_path(directory), references)
        for name, directory in name_sources(masks).items()
    }
    dataset = _select_references(references, submissions, subset)
    unscored_count = len(references) - len(dataset)
    notes = [f"Reference masks that are not scored: {unscored_count}."] if unscored_count else []
    columns = [by] if isinstance(by, str) else by
    subgroups = {column: split_subgroups(dataset, column) for column in columns}

    def measure_case(case: Case) -> dict[str, dict[str, float]]:
        truth = read_reference_mask(case)
        return {
            name: measure_overlap(submission.read_mask(case.image_id, truth.shape), truth)
            for name, submission in submissions.items()
        }

    results = map_cases(measure_case, dataset.cases, title="Masks", progress=progress)
    rows, ids = list(raise_on_failure(results)), [case.image_id for case in dataset]
    scores = {name: pd.DataFrame([row[name] for row in rows], ids) for name in submissions}
    for name, table in scores.items():
        if (table["sensitivity"] + table["specificity"]).median() < 0.5:
            raise InputError(
                f"The masks of {name}, or those of {format_option('reference')}, seem to be black "
                "on white. Invert them, so that white is the lesion."
            )
    return MaskStudy(dataset, scores, submissions, subgroups, notes)


def _select_references(
    references: Dataset, submissions: dict[str, MaskSubmission], subset: bool
) -> Dataset:
    """Return the predicted cases. Unless ``subset``, they must make up whole splits."""
    expected_ids = {image_id for each in submissions.values() for image_id in each.paths}
    if not subset:
        splits = {case.split for case in references if case.image_id in expected_ids}
        expected_ids = {case.image_id for case in references if case.split in splits}
    for name, submission in submissions.items():
        if missing_ids := sorted(expected_ids - submission.paths.keys()):
            file_names = [path.name for path in submission.paths.values()]
            raise InputError(
                f"Reference masks that {name} lacks: {len(missing_ids)} "
                f"({format_list(missing_ids, 3)}). It has {format_list(file_names, 3)}. Where no "
                "lesion was found, save an all-black mask. If every directory covers the same "
                f"part of the references, set {format_option('subset')}."
            )
    return references.subset(case.image_id in expected_ids for case in references)


def _summarise_segmenter(
    table: pd.DataFrame, groups: np.ndarray, subgroups: dict[str, dict[str, np.ndarray]]
) -> SegmenterMetrics:
    def summarise_subgroup(rows: np.ndarray) -> SubgroupMaskMetrics:
        means = estimate_mean_overlap(table[rows], groups[rows])
        return SubgroupMaskMetrics(images=int(rows.sum()), **means)

    return SegmenterMetrics(
        **estimate_mean_overlap(table, groups),
        failed=int(np.sum(table["jaccard"] < JACCARD_THRESHOLD)),
        by={
            column: {value: summarise_subgroup(rows) for value, rows in row_masks.items()}
            for column, row_masks in subgroups.items()
        },
    )
