import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from skinnb.errors import InputError
from skinnb.evaluation.claims import evaluate_ranking_claim, evaluate_value_claim
from skinnb.evaluation.results import encode_results, save_results
from skinnb.replication import ledger

RELEASE_0_2_0 = Path(__file__).parents[1] / "stored" / "0.2.0"


def list_values(entry):
    """Return the scalars in the JSON data ``entry``, whatever their keys and order."""
    if not isinstance(entry, dict | list):
        return [repr(entry)]
    items = entry.values() if isinstance(entry, dict) else entry
    return sorted(value for item in items for value in list_values(item))


@pytest.mark.parametrize("file", sorted(ledger.RECORDED.glob("*.json")), ids=lambda file: file.stem)
def test_recorded_file_round_trips(file, tmp_path):
    results = ledger.load(file)
    assert type(results) is ledger.RESULT_TYPES[results.experiment]
    save_results(results, tmp_path / "results.json")
    assert json.loads((tmp_path / "results.json").read_text()) == json.loads(file.read_text())


@pytest.mark.parametrize("experiment", ledger.RESULT_TYPES)
def test_format_1_file_loses_no_value(experiment):
    file = RELEASE_0_2_0 / f"results-{experiment}.json"
    stored, migrated = json.loads(file.read_text()), encode_results(ledger.load(file))
    assert (stored.pop("format_version"), migrated.pop("format_version")) == (1, 2)
    assert migrated.pop("source") is None
    assert migrated.keys() == stored.keys()
    for key in stored:
        assert list_values(migrated[key]) == list_values(stored[key]), key


def test_format_1_titles_become_ids():
    ph2 = ledger.load(RELEASE_0_2_0 / "results-ph2.json")
    recorded = ledger.recorded("ph2")
    assert ph2.deviations.keys() <= recorded.deviations.keys()
    assert list(ph2.segmenters) == list(recorded.segmenters)
    assert list(ph2.shortcuts.views) == list(recorded.shortcuts.views)
    beyond = ledger.load(RELEASE_0_2_0 / "results-beyond.json")
    assert beyond.clinics["test"].subgroups["age_under_45"].counts == [7, 155, 3]


def test_null_interval_loads_as_nan_and_fields_are_also_keys():
    claim = ledger.recorded_seeds("isic2017")[-1].claims[0]
    assert math.isnan(claim.low)
    assert claim["verdict"] == claim.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format_version": 3}', "Upgrade"),
        ('{"format_version": 2, "experiment": "ph2"}', "not a results file"),
        ("[]", "not a results file"),
        ("{", "not a results file"),
    ],
)
def test_invalid_file_is_refused(tmp_path, text, cause):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        ledger.load(tmp_path / "results.json")


def test_unknown_experiment_is_refused():
    with pytest.raises(InputError, match="experiment"):
        ledger.recorded("ph3")


@pytest.mark.parametrize("experiment", ["ph2", "isic2017"])
def test_recorded_verdicts_follow_from_their_estimates(experiment):
    claims = ledger.recorded(experiment).claims
    assert len({claim.id for claim in claims}) == len(claims) > 10
    for claim in claims:
        if claim.kind == "ranking":
            expected = evaluate_ranking_claim("", "", claim.estimate)
        else:
            expected = evaluate_value_claim("", "", claim.paper, claim.estimate)
        assert claim.verdict == expected.verdict


def test_paper_b_claims_use_every_seed():
    runs = ledger.recorded_seeds("isic2017")
    assert [run.seeds["training"] for run in runs] == list(range(6))
    claims = {claim.id: claim for claim in ledger.recorded("isic2017").claims}
    expected = np.mean([run.test.macro_auc.value for run in runs])
    assert claims["macro_auc"].measured == pytest.approx(expected)


def test_runs_that_repeat_a_seed_or_differ_otherwise_are_refused():
    first, second, *_ = ledger.recorded_seeds("isic2017")
    fewer_epochs = replace(second.options, epochs=10)
    other_rate = replace(second.options, recipe=second.options.recipe | {"learning_rate": 0.1})
    for other in (
        first,
        replace(second, options=fewer_epochs),
        replace(second, options=other_rate),
    ):
        with pytest.raises(InputError, match="`runs`"):
            ledger.judged_together([first, other])


def test_recorded_runs_are_complete():
    ph2, isic = ledger.recorded("ph2"), ledger.recorded("isic2017")
    assert ph2.data.classes == {"atypical_nevus": 80, "common_nevus": 80, "melanoma": 40}
    assert len(ph2.sweep.stage1.accuracies) >= 200
    assert isic.data.splits == {"training": 2000, "validation": 150, "test": 600}
    assert isic.options.size == [192, 256]
    assert len(isic.history["validation_loss"]) >= 10
