"""The lessons use the field's terms and libraries, and link each key term to the glossary."""

import re
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
GLOSSARY = (ROOT / "docs" / "glossary.md").read_text("utf-8")
HEADINGS = re.findall(r"^### (.*)", GLOSSARY, re.MULTILINE)
STANDARD_TERMS = """hyperparameter, regularisation, loss function, activation function,
    early stopping, feature selection, data leakage, false positive, positive predictive value,
    decision threshold, null hypothesis, confounding, subgroup, ablation, external validation,
    domain shift, out-of-distribution"""
STANDARD_CALLS = """cross_val_score cross_val_predict GroupKFold StratifiedGroupKFold GridSearchCV
    roc_auc_score Pipeline SelectKBest pywt arch_model"""


def read_cells(path, cell_type):
    cells = nbformat.read(path, 4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == cell_type)


def test_each_anchor_is_the_same_on_github_in_jupyterlab_and_in_the_book():
    assert len({heading.lower() for heading in HEADINGS}) == len(HEADINGS) > 100
    for heading in HEADINGS:
        # GitHub and the book drop punctuation and lower the case. JupyterLab does neither.
        assert re.fullmatch(r"[\w -]+", heading)
        anchor = heading.lower().replace(" ", "-")
        assert heading.islower() or f'<a id="{anchor}"></a>\n\n### {heading}\n' in GLOSSARY


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_key_terms_and_each_link_resolves(path):
    prose = read_cells(path, "markdown")
    assert "](../docs/glossary.md#" in prose.partition("## Key terms")[2]
    anchors = {heading.lower().replace(" ", "-") for heading in HEADINGS}
    assert set(re.findall(r"glossary\.md#([^)]*)\)", prose)) - anchors == set()


def test_the_lessons_teach_the_standard_terms():
    texts = (read_cells(path, "markdown").partition("## Key terms")[0] for path in LESSONS)
    prose = " ".join(" ".join(texts).lower().split())
    assert [term for term in re.split(r",\s+", STANDARD_TERMS) if term not in prose] == []


def test_the_lessons_make_the_standard_library_calls():
    code = "\n".join(read_cells(path, "code") for path in LESSONS)
    assert [name for name in STANDARD_CALLS.split() if not re.search(rf"\b{name}\b", code)] == []
