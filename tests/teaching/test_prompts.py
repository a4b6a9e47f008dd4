"""The calls that the prompts of lessons 1 to 6 suggest, and the hints for their usual mistakes."""

import numpy as np
import pytest
from scipy import ndimage, stats
from sklearn.metrics import jaccard_score

import skinnb as sk
from skinnb.teaching.exercises import RIGHT, load_exercises


def check_answer(number, answer):
    lesson, position = map(int, number.split("."))
    return load_exercises(lesson)[position - 1].check_answer(answer)


def test_each_suggested_call_is_accepted():
    hair = np.pad(np.full((3, 40), 140.0), ((30, 30), (0, 0)))
    noise = np.random.default_rng(0).standard_normal((2, 60, 800))
    answers = {
        "1.1": ndimage.uniform_filter(hair, 21).max(),
        "2.1": sk.segmentation.dice(np.arange(200) < 50, np.arange(200) < 100),
        "2.2": lambda a, b: jaccard_score(a.ravel(), b.ravel()),
        "4.1": sk.garch.Garch(0.2, 0.1, 0.8).simulate(100_000).var(),
        "5.1": sk.drlbp.codes(np.full((3, 3), 9, dtype=np.uint8)),
        "6.1": (stats.ttest_ind(*noise).pvalue < 0.05).sum(),
    }
    assert {n: check_answer(n, a) for n, a in answers.items()} == dict.fromkeys(answers, RIGHT)


def test_a_count_of_significant_features_is_almost_never_refused():
    accepted = [count for count in range(100) if check_answer("6.1", count) == RIGHT]
    assert stats.binom.pmf(accepted, 800, 0.05).sum() > 0.9999


@pytest.mark.slow
def test_a_simulated_variance_is_accepted_for_any_seed():
    model = sk.garch.Garch(0.2, 0.1, 0.8)
    variances = [model.simulate(100_000, seed=seed).var() for seed in range(8)]
    for sign in (-1, 1):
        assert check_answer("4.1", 2 + sign * 4 * np.std(variances, ddof=1)) == RIGHT


@pytest.mark.parametrize(
    ("number", "answer", "expected"),
    [
        ("6.2", lambda t, count: set(np.argsort(t**2)[-count:].tolist()), "a set has no order"),
        ("6.3", lambda training, held_out: stats.zmap(held_out, training, ddof=1), "`ddof=1`"),
    ],
)
def test_a_mistake_gets_a_hint_about_itself(number, answer, expected):
    assert expected in check_answer(number, answer)
