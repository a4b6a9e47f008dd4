from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import skinnb as sk
from skinnb.evaluation import method_runs
from skinnb.models import stacking
from skinnb.models.registry import REGISTRY

pytestmark = pytest.mark.slow


def test_only_built_in_fits_are_reused_and_only_for_the_same_inputs(study, monkeypatch):
    dataset, own = sk.open_dataset(study), clone(REGISTRY["paper_a"].method.estimator)
    options = {"methods": ["paper_a"], "folds": 2, "seed": 71}
    sk.compare(dataset, **options)
    spy = mock.Mock(wraps=method_runs.cross_validate)
    monkeypatch.setattr(method_runs, "cross_validate", spy)

    repeated = sk.compare(dataset, extra={"Own": own}, **options)
    assert spy.call_count == 1
    cached, fitted = (repeated.predictions[name].scores for name in ("paper_a", "Own"))
    np.testing.assert_array_equal(cached, fitted)
    assert repeated.selected["paper_a"] == repeated.selected["Own"]

    sk.compare(dataset, **options | {"seed": 72})
    sk.compare(dataset, label_map={"atypical_nevus": "common_nevus"}, **options)
    assert spy.call_count == 3


def test_added_value_reuses_each_blocks_fits(study, rng, monkeypatch):
    dataset = sk.open_dataset(study)
    ids = [case.image_id for case in dataset]
    blocks = [pd.DataFrame(rng.normal(size=(18, 2)), ids).add_prefix(name) for name in "abc"]
    monkeypatch.setattr(stacking, "_fit_block", spy := mock.Mock(wraps=stacking._fit_block))
    whole = sk.compare(dataset, methods=[], extra={"All": sk.Method(blocks)}, folds=2)
    assert spy.call_count == 3 * 2
    reduced = sk.compare(dataset, methods=[], extra={"Two": sk.Method(blocks[1:])}, folds=2)
    without_first = next(iter(whole.fits["All"].without_block.values()))
    np.testing.assert_array_equal(without_first.scores, reduced.predictions["Two"].scores)
