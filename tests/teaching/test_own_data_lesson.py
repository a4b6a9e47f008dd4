"""Lesson 11 on a reader's own classes, none of which is named melanoma."""

from pathlib import Path

import nbformat
import pytest

import skinnb as sk

pytestmark = pytest.mark.slow

LESSON = Path(__file__).parents[2] / "notebooks" / "11_your_own_data.ipynb"


@pytest.mark.parametrize("positive", [None, "cancer"])
def test_it_explains_positive_and_by_and_shows_no_empty_table(positive, capsys):
    label_map = {"melanoma": "cancer", "common_nevus": "harmless", "atypical_nevus": None}
    dataset = sk.synthetic.ph2_like().map_labels(label_map).sample(12)
    method = sk.Method(lambda image, mask: {"area": mask.mean()}, masks="reference")
    study = sk.compare(dataset, methods=[], extra={"Area": method}, folds=2, positive=positive)
    tables = []
    namespace = {
        "sk": sk,
        "results": study.results(),
        "subgroup_columns": [],
        "source": "",
        "show": lambda table, **_: tables.append(table),
    }
    for cell in nbformat.read(LESSON, 4).cells:
        if cell.cell_type == "code" and "sk.report.audit" in cell.source:
            exec(cell.source, namespace)

    printed = capsys.readouterr().out
    assert "`by=`" in printed
    assert ("`positive=`" in printed and "cancer" in printed) == (positive is None)
    assert any("Sensitivity" in table for table in tables) == (positive is not None)
    assert not any(table.empty for table in tables)
