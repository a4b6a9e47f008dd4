"""Refitting a model's calibration and decision threshold on a clinic's own labelled images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from skinnb.data.dataset import Dataset, format_list
from skinnb.data.failures import Failure
from skinnb.data.folds import MIN_GROUP_COUNT, count_groups
from skinnb.data.names import make_class_matcher
from skinnb.data.positive_classes import find_positive_classes
from skinnb.errors import InputError, format_option
from skinnb.models.decision import (
    recalibrate_probabilities,
    require_sensitivity,
)
from skinnb.models.fitting import hash_images, select_training_set
from skinnb.models.model import Model

_CARD_PREFIX = "Recalibrated on"


def recalibrate_model(
    model: Model,
    dataset: Dataset,
    table: pd.DataFrame | None,
    positive: str | Sequence[str] | None,
    sensitivity: float,
    progress: bool,
) -> Model:
    """Do what :meth:`Model.recalibrate` describes."""
    require_sensitivity(sensitivity)
    if positive is None and model.threshold:
        positive = model.threshold.positive
    positive = find_positive_classes(model.classes, positive)
    partition = select_training_set(_match_classes(dataset, model.classes), progress)
    _require_both_sides(partition.training.labels, partition.groups, positive, [])

    # An earlier recalibration is replaced, so that two never stack.
    original = replace(model, recalibration=None)
    results = original.predict_dataset(partition.training, table, progress=progress)
    failures = [result for result in results if isinstance(result, Failure)]
    reasons, probabilities = [], []
    for result in results:
        if isinstance(result, Failure):
            reasons.append("failed")
        else:
            reasons.append("already seen by the model" if result.in_training else result.reason)
            if not reasons[-1]:
                probabilities.append(list(result.probabilities.values()))
    excluded = [f"{reason} {count}" for reason, count in Counter(filter(None, reasons)).items()]
    notes = [f"Images excluded: {', '.join(excluded)}."] if excluded else []
    partition = partition.subset(np.array(reasons) == "", failures)
    labels = partition.training.labels
    _require_both_sides(labels, partition.groups, positive, notes)

    calibration, threshold = recalibrate_probabilities(
        np.array(probabilities), labels, model.classes, positive, sensitivity
    )
    class_counts = ", ".join(f"{name} {np.sum(labels == name)}" for name in model.classes)
    sentences = [
        f"{_CARD_PREFIX} {len(labels)} images from {dataset.name}: {class_counts}.",
        *partition.notes,
        *notes,
        "The probabilities now assume these class proportions, and no earlier threshold applies.",
    ]
    paragraphs = [*_list_lasting_paragraphs(model), " ".join(sentences)]
    if threshold:
        paragraphs.append(f"Decision: {threshold.describe()}")
    return replace(
        model,
        options={name: each for name, each in model.options.items() if name != "cancer_threshold"},
        card="\n\n".join(paragraphs) + "\n",
        hashes=np.vstack([model.hashes, hash_images(partition.training)]),
        threshold=threshold,
        recalibration=calibration,
        failures=partition.failures,
    )


def _list_lasting_paragraphs(model: Model) -> list[str]:
    """Return the paragraphs of the card, without its threshold and any earlier recalibration."""
    card = model.card.replace(model.threshold.describe(), "") if model.threshold else model.card
    paragraphs = filter(None, map(str.strip, card.split("\n\n")))
    return [each for each in paragraphs if not each.startswith(("Decision:", _CARD_PREFIX))]


def _match_classes(dataset: Dataset, classes: list[str]) -> Dataset:
    """Return ``dataset`` with its classes spelled as the model's ``classes``."""
    match_class = make_class_matcher(classes)
    matches = {label: match_class(label) for label in sorted(set(dataset.labels.tolist()) - {""})}
    if unknown := [label for label, match in matches.items() if match is None]:
        raise InputError(
            f"The model's classes are {format_list(classes)}, but {dataset.name} has "
            f"{format_list(unknown)}. Rename or exclude these with {format_option('label_map')}."
        )
    return dataset.map_labels(matches)


def _require_both_sides(
    labels: np.ndarray, groups: np.ndarray, positive: Sequence[str], notes: list[str]
) -> None:
    counts = count_groups(np.isin(labels, positive) if positive else labels, groups)
    if sum(count >= MIN_GROUP_COUNT for count in counts.values()) < 2:
        sides = f"{' or '.join(positive)}, and of other classes" if positive else "two classes"
        problem = f"Recalibration needs {MIN_GROUP_COUNT} independent images each of {sides}."
        raise InputError(" ".join([*notes, problem]))
