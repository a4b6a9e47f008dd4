"""Confounding by the image files: detecting it, and choosing a harmonisation against it."""

import warnings
from collections.abc import Sequence

import numpy as np

from skinnb import metrics
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import Failure, map_cases
from skinnb.data.images import FileProperties, read_file_properties
from skinnb.metrics import Estimate, Predictions
from skinnb.metrics.thresholds import binarise
from skinnb.models.harmonisation import Harmonisation
from skinnb.preprocessing import WORKING_SIDE

# A property is a confounder if its AUC's whole 95% interval lies above this.
MIN_CONFOUNDER_AUC = 0.6
PROPERTY_TITLES = {"size": "size", "format": "format", "jpeg_quality": "JPEG quality"}
SIZE_TOLERANCE = 0.05  # Sides that differ by less count as equal.
_LOSSLESS = 101  # as a JPEG quality
_MIN_DETAIL = 64


def choose_harmonisation(cases: Sequence[Case]) -> Harmonisation:
    """Choose the size and JPEG quality to bring ``cases`` to. Uniform images are left unchanged.

    Where a property may reveal the class, that is the value which 98% of the images and the median
    image of every class reach. Different sizes are then halved too, since resampling leaves traces
    of the original size until then. All this costs detail, so where the labels show no
    association, it is only the value that 75% of the images reach.
    """
    properties, is_readable = _read_properties(cases)
    if not properties:
        return Harmonisation()
    labels = np.array([case.label or "" for case in cases])[is_readable]
    aucs = _measure_confounding(properties, labels, groups=None)

    def may_reveal_class(name: str) -> bool:
        return name not in aucs or aucs[name].low > 0.5

    def find_range(name: str, values: np.ndarray) -> tuple[int, int]:
        percentile = 2 if may_reveal_class(name) else 25
        limits = [
            np.percentile(values, percentile, method="higher"),
            np.percentile(values, 100 - percentile, method="lower"),
        ]
        if may_reveal_class(name):
            limits += [np.median(values[labels == label]) for label in set(labels.tolist())]
        return int(min(limits)), int(max(limits))

    side, largest_side = find_range("size", np.array([max(each.size) for each in properties]))
    quality, best_quality = find_range("jpeg_quality", _get_qualities(properties))
    sizes_differ = largest_side > (1 + SIZE_TOLERANCE) * side
    if sizes_differ and may_reveal_class("size"):
        side //= 2
    side = max(side, _MIN_DETAIL)
    if quality < _LOSSLESS and (sizes_differ or quality < best_quality):
        # A JPEG of twice the working scale or more is not decoded at its full size.
        return Harmonisation(side if side < 2 * WORKING_SIDE else WORKING_SIDE, quality)
    is_large = side > (1 - SIZE_TOLERANCE) * WORKING_SIDE
    return Harmonisation(None if is_large else side)


def find_file_confounders(dataset: Dataset, groups: np.ndarray | None) -> dict[str, Estimate]:
    """Return the AUC of each of ``PROPERTY_TITLES`` that alone predicts a class of ``dataset``."""
    properties, is_readable = _read_properties(dataset.cases)
    groups = None if groups is None else groups[is_readable]
    aucs = _measure_confounding(properties, dataset.labels[is_readable], groups)
    return {name: auc for name, auc in aucs.items() if auc.low > MIN_CONFOUNDER_AUC}


def warn_of_confounders(dataset: Dataset, groups: np.ndarray) -> None:
    """Warn if the files alone predict the class, for callers that have no report to say it in."""
    is_labelled = dataset.labels != ""
    if confounders := find_file_confounders(dataset.subset(is_labelled), groups[is_labelled]):
        remedy = (
            "Harmonising cannot be perfect, so export every image in one way from its original."
        )
        warnings.warn(f"{describe_confounders(confounders)} {remedy}", stacklevel=3)


def describe_confounders(confounders: dict[str, Estimate]) -> str:
    """Return a sentence that names ``confounders`` with their AUCs."""
    listed = (f"{PROPERTY_TITLES[name]} (AUC {auc:.2f})" for name, auc in confounders.items())
    return f"The class can be predicted from the files alone, by their {' and '.join(listed)}."


def _measure_confounding(
    properties: Sequence[FileProperties], labels: np.ndarray, groups: np.ndarray | None
) -> dict[str, Estimate]:
    """Return a decision tree's cross-validated AUC from each property that varies.

    With several classes, it is the AUC of the class whose interval starts highest.
    """
    if len(set(labels.tolist())) < 2:
        return {}
    sizes = np.sort([each.size for each in properties], axis=1)
    is_side_variable = sizes.max(axis=0) > (1 + SIZE_TOLERANCE) * sizes.min(axis=0)
    tables = {
        "size": sizes * is_side_variable,
        "format": np.unique([each.format for each in properties], return_inverse=True)[1][:, None],
        "jpeg_quality": _get_qualities(properties)[:, None],
    }
    tables = {name: X for name, X in tables.items() if np.ptp(X, axis=0).any()}
    if not tables:
        return {}
    # Imported here, since most data sets are uniform and `skinnb features` should start quickly.
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    from skinnb.data.folds import MIN_GROUP_COUNT, compute_fold_indices, count_groups

    fold_count = min(MIN_GROUP_COUNT, max(count_groups(labels, groups).values()))
    if fold_count < 2:
        return {}
    classes, truth = np.unique(labels, return_inverse=True)

    def measure_auc(X: np.ndarray) -> Estimate:
        folds = PredefinedSplit(compute_fold_indices(truth, groups, fold_count, seed=0))
        tree = DecisionTreeClassifier(min_samples_leaf=max(2, len(X) // 200), random_state=0)
        with warnings.catch_warnings(action="ignore"):  # A fold may lack a rare class.
            scores = cross_val_predict(tree, X, truth, cv=folds, method="predict_proba")
        p = Predictions(classes, truth, scores[None], groups)
        aucs = (metrics.auc(binarise(p, name)) for name in classes.tolist())
        return max(aucs, key=lambda auc: np.nan_to_num(auc.low))

    return {name: measure_auc(X) for name, X in tables.items()}


def _read_properties(cases: Sequence[Case]) -> tuple[list[FileProperties], np.ndarray]:
    """Return the properties of the readable files, and whether each case is one of them."""
    results = list(map_cases(lambda case: read_file_properties(case.path), cases))
    is_readable = np.array([not isinstance(each, Failure) for each in results], bool)
    return [each for each in results if not isinstance(each, Failure)], is_readable


def _get_qualities(properties: Sequence[FileProperties]) -> np.ndarray:
    """Return each file's JPEG quality, which is above 100 for another format."""
    return np.array([each.jpeg_quality or _LOSSLESS for each in properties])
