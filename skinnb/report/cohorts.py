"""A study's data as tables: the flow of images, the cohorts and the label map."""

import pandas as pd

from skinnb.evaluation.cohorts import Characteristic, Cohort
from skinnb.evaluation.results import DataSummary
from skinnb.evaluation.study_results import StudyResults
from skinnb.report.rendering import Number
from skinnb.report.tables import Cell, Rows, build_table


def build_flow_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate how many images each data set had, and how many were excluded for each reason."""
    cohorts = _get_cohorts(results)
    reasons = dict.fromkeys(reason for _, each in cohorts.values() for reason in each.exclusions)
    totals = {
        title: data.images + sum(cohort.exclusions.values())
        for title, (data, cohort) in cohorts.items()
    }
    rows: Rows = {"Found": dict(totals)}
    for reason in reasons:
        rows[f"Excluded: {reason}"] = {
            title: cohort.exclusions.get(reason, 0) for title, (_, cohort) in cohorts.items()
        }
    rows["Included"] = {title: data.images for title, (data, _) in cohorts.items()}
    return build_table("Images", rows)


def build_cohort_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the size, classes and characteristics of the training and the scored images."""
    sections: dict[str, Rows] = {}
    for title, (data, cohort) in _get_cohorts(results).items():
        cells: dict[str, dict[str, Cell]] = {
            "": {"Images": data.images, "Independent patients or lesions": cohort.groups},
            "Class: ": {name: _format_count(n, data.images) for name, n in data.classes.items()},
        }
        for name, characteristic in cohort.characteristics.items():
            cells[f"{name}: "] = _format_characteristic(characteristic, data.images)
        for prefix, section in cells.items():
            for name, cell in section.items():
                sections.setdefault(prefix, {}).setdefault(prefix + name, {})[title] = cell
    rows = {name: row for section in sections.values() for name, row in section.items()}
    return build_table("Characteristic", rows)


def build_label_map_table(results: StudyResults) -> pd.DataFrame:
    """Tabulate the new name of each class that a label map changed. It may be empty."""
    rows: Rows = {}
    for title, (_, cohort) in _get_cohorts(results).items():
        for old, new in cohort.label_map.items():
            rows.setdefault(old, {})[f"{title}: new class"] = new or "(excluded)"
    return build_table("Original class", rows)


def _get_cohorts(results: StudyResults) -> dict[str, tuple[DataSummary, Cohort]]:
    """Return each data set that ``results`` describe, by column title."""
    if not results.cohort:
        return {}
    if results.training and results.training_cohort:
        return {
            "Training set": (results.training, results.training_cohort),
            "Test set": (results.data, results.cohort),
        }
    return {"Data set": (results.data, results.cohort)}


def _format_characteristic(characteristic: Characteristic, image_count: int) -> dict[str, Cell]:
    counts = dict(characteristic.counts or {})
    cells: dict[str, Cell] = {}
    if characteristic.quartiles:
        first, median, third = characteristic.quartiles
        cells["median (quartiles)"] = f"{median:.4g} ({first:.4g} to {third:.4g})"
    elif other_count := image_count - characteristic.missing - sum(counts.values()):
        counts["(any other)"] = other_count
    if characteristic.missing:
        counts["(missing)"] = characteristic.missing
    return cells | {name: _format_count(count, image_count) for name, count in counts.items()}


def _format_count(count: int, total: int) -> Number:
    return Number(count, "d", f" ({count / total:.0%})")
