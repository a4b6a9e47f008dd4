"""Results files that earlier releases wrote still open, and still give tables and sentences."""

import json
from pathlib import Path

import pytest

from skinnb.evaluation.results import encode_results
from skinnb.replication import ledger
from skinnb.report import beyond, comparison, ph2, tables, words
from tests.report.methods_text import join_methods_section

STORED = Path(__file__).parents[1] / "stored"


def select_like(entry, template):
    """Return the JSON data ``entry`` with only the keys that ``template`` has, at every depth."""
    if not isinstance(template, dict):
        return entry
    return {key: select_like(entry[key], child) for key, child in template.items()}


def test_migration_keeps_every_value_of_a_study():
    path = STORED / "results-1-evaluate.json"
    stored, migrated = json.loads(path.read_text()), encode_results(ledger.load(path))
    assert select_like(migrated, stored) == stored | {"format_version": 2}


def test_migrated_ids_give_the_stored_row_titles():
    path = STORED / "0.2.0/results-ph2.json"
    stored, results = json.loads(path.read_text()), ledger.load(path)
    titles = [title.replace("needs filling in", "is imputed") for title in stored["deviations"]]
    titles = [title.replace("share 0.9", "coverage 0.9") for title in titles]
    assert list(ph2.deviation_table(results).index) == titles
    assert list(ph2.segmenter_table(results).index) == list(stored["segmenters"])
    assert list(ph2.shortcut_table(results).index) == list(stored["shortcuts"]["views"])
    clinics = beyond.clinic_table(ledger.load(STORED / "0.2.0/results-beyond.json"))
    assert clinics.loc["ISIC-2017 test: under 45"].iloc[0] == "7, 155, 3"


def test_migration_keeps_users_class_names():
    results = ledger.load(STORED / "results-1-evaluate.json")
    assert list(results.methods["paper_a"].classes) == ["Female", "Male"]
    assert len(comparison.method_table(results)) == 3
    assert "seeds" in tables.build_provenance_table(results).index


@pytest.mark.parametrize(
    "name", ["results-1-evaluate.json", "0.3.0/results-evaluate.json", "0.3.0/results-score.json"]
)
def test_stored_study_has_a_conclusion_and_a_methods_paragraph(name):
    results = ledger.load(STORED / name)
    assert f"{results.methods[results.main].auc:.2f}" in words.conclusion(results)[0]
    paragraph = join_methods_section(results)
    assert f"{results.data.images} images" in paragraph
    assert "harmonise" not in paragraph and "own segmenter" not in paragraph
