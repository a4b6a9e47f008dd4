from pathlib import Path

import numpy as np
import pytest

import skinnb as sk
from skinnb.evaluation.results import describe_run
from skinnb.evaluation.study_results import StudyContext, StudyOptions


@pytest.fixture
def make_study():
    """Return a factory of studies of 40 images, of which every second one is a melanoma."""
    classes, truth = np.array(["melanoma", "nevus"]), np.arange(40) % 2
    noise = np.random.default_rng(0).uniform(size=(2, 40))
    default_scores = {"good": 0.7 * noise[0] + 0.3 * (1 - truth), "poor": 1 - noise[1] / 2}

    def make(scores=default_scores, *, paths=None, label_only=(), options=None, **context_fields):
        """``scores`` has melanoma's probabilities by method. The first is the main one."""
        cases = [
            sk.Case(f"case{index}", paths[index] if paths else Path(), label=str(label))
            for index, label in enumerate(classes[truth])
        ]
        dataset = sk.Dataset("clinic", cases)
        context = StudyContext(
            **describe_run("score", dataset, seeds={"bootstrap": 0}, fingerprint="0"),
            options=StudyOptions(**{"protocol": "given", "positive": "melanoma"} | (options or {})),
            **context_fields,
        )
        return sk.Study(
            dataset=dataset,
            predictions={
                name: sk.Predictions(classes, truth, np.c_[each, 1 - each][None])
                for name, each in scores.items()
            },
            main=next(iter(scores)),
            titles={name: name for name in scores},
            context=context,
            notes=[],
            has_images=bool(paths),
            label_only=label_only,
        )

    return make
