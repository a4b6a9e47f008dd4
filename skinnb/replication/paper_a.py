"""What paper A states, the evaluation of its claims, and a check of its arithmetic.

Thamizhamuthu and Manjula, Computers, Materials & Continua, 2021, doi:10.32604/cmc.2021.015503.
Only the values in its running text are included.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from skinnb.evaluation.arithmetic import check_figures
from skinnb.evaluation.claims import ArithmeticCheck, Claim, ClaimResult, evaluate_claim
from skinnb.metrics import Predictions

STAGES = {"stage1": "Stage 1", "stage2": "Stage 2"}
QUESTIONS = {"stage1": "normal or abnormal", "stage2": "benign or malignant"}
POSITIVES_AND_NEGATIVES = {"stage1": (120, 80), "stage2": (40, 80)}

LEVELS: Sequence[int] = (1, 2, 3, 4)
PERCENTAGES: Sequence[int] = (1, 2, 3, 4, 5, 10, 20, 50, 100)
MODELS = {
    "moments": "Moments",
    "drlbp": "DRLBP",
    **{f"garch{level}": f"GARCH, level {level}" for level in LEVELS},
    **{f"top{percent}": f"Top {percent}% of all features" for percent in PERCENTAGES},
}
HEADLINE_MODELS: Sequence[str] = ("moments", "drlbp", "garch3", "top2")

STATED = {
    "stage1": {
        "moments": {"accuracy": 0.775, "auc": 0.775},
        "drlbp": {"accuracy": 0.88, "auc": 0.88},
        "garch3": {"accuracy": 0.925, "auc": 0.925},
        "top2": {"accuracy": 0.995, "sensitivity": 0.9917, "specificity": 1.0, "auc": 0.99},
    },
    "stage2": {
        "moments": {"accuracy": 0.808, "auc": 0.808},
        "drlbp": {"accuracy": 0.90, "sensitivity": 0.925, "specificity": 0.868, "auc": 0.90},
        "garch3": {"accuracy": 0.9583, "auc": 0.9583},
        "top2": {"accuracy": 1.0, "sensitivity": 1.0, "specificity": 1.0, "auc": 1.0},
    },
}
# Each ranking's statement, the model that should be best, and those that it should beat.
_RANKINGS = {
    "drlbp_beats_moments": ("DRLBP beats moments", "drlbp", ["moments"]),
    "garch_beats_drlbp": ("GARCH at level 3 beats DRLBP", "garch3", ["drlbp"]),
    "level3_is_best": ("level 3 is the best level", "garch3", ["garch1", "garch2", "garch4"]),
    "top2_is_best": (
        "2% is the best percentage",
        "top2",
        [f"top{percent}" for percent in PERCENTAGES if percent != 2],
    ),
    "top2_beats_families": (
        "the top 2% beats each family alone",
        "top2",
        ["moments", "drlbp", "garch3"],
    ),
}


def list_claims() -> dict[str, Claim]:
    """Return the paper's claims by id. A method is named as in "stage1_top2"."""
    claims = {}
    for stage, title in STAGES.items():
        for model, stated in STATED[stage].items():
            for metric, value in stated.items():
                statement = f"{title}: {MODELS[model]}, {metric.replace('auc', 'AUC')}"
                claim = Claim(metric, value, method=f"{stage}_{model}", statement=statement)
                claims[f"{stage}_{model}_{metric}"] = claim
        for name, (text, best, others) in _RANKINGS.items():
            claims[f"{stage}_{name}"] = Claim(
                "accuracy",
                method=f"{stage}_{best}",
                beats=[f"{stage}_{model}" for model in others],
                statement=f"{title}: {text}",
            )
    claims["stage2_level3_most_sensitive"] = Claim(
        "sensitivity",
        method="stage2_garch3",
        beats=[f"stage2_garch{level}" for level in (1, 2, 4)],
        statement="Stage 2: level 3 has the best sensitivity",
    )
    return claims


def evaluate_claims(
    predictions: Mapping[str, Predictions], cascade: Predictions
) -> list[ClaimResult]:
    """Evaluate :func:`list_claims` on ``predictions``, and the implied claim on ``cascade``."""
    results = [evaluate_claim(id, claim, predictions) for id, claim in list_claims().items()]
    statement = "Both stages: melanoma sensitivity"
    claim = Claim("sensitivity", 1.0, method="cascade", positive="melanoma", statement=statement)
    implied = evaluate_claim("cascade_melanoma_sensitivity", claim, {"cascade": cascade})
    return [*results, replace(implied, kind="implied")]


def check_arithmetic() -> list[ArithmeticCheck]:
    """Check whether the paper's values can be true together, given PH2's class sizes."""
    checks = [check for stage in STAGES for check in _check_rates(stage)]
    models = [stated for stage in STATED.values() for stated in stage.values()]
    imperfect = [stated for stated in models if stated["accuracy"] < 1]
    equal_count = sum(stated["auc"] == stated["accuracy"] for stated in imperfect)
    auc_check = ArithmeticCheck(
        check="The AUCs are distinct from the accuracies",
        holds=equal_count == 0,
        finding=f"{equal_count} of the {len(imperfect)} AUCs below 1 equal the accuracy to every "
        "digit given.",
    )
    return [*checks, auc_check]


def _check_rates(stage: str) -> Iterator[ArithmeticCheck]:
    """Check that each rate of ``stage`` is possible alone, and then each model's together."""
    positives, negatives = POSITIVES_AND_NEGATIVES[stage]
    totals = {"accuracy": positives + negatives, "sensitivity": positives, "specificity": negatives}

    def is_possible(rates: Mapping[str, float]) -> bool:
        as_printed: dict[str, Any] = {metric: f"{value:.3f}" for metric, value in rates.items()}
        return check_figures(positives, negatives, folds=1, average="binary", **as_printed).possible

    impossible = [
        f"{MODELS[model]}, {metric} {value:.1%}, would be {value * totals[metric]:.2f} "
        f"of {totals[metric]} images."
        for model, stated in STATED[stage].items()
        for metric, value in stated.items()
        if metric in totals and not is_possible({metric: value})
    ]
    yield ArithmeticCheck(
        check=f"{STAGES[stage]}: each rate is a whole number of images",
        holds=not impossible,
        finding=" ".join(impossible) or "All of them are.",
    )
    for model, stated in STATED[stage].items():
        if "sensitivity" in stated:
            correct_count = round(stated["accuracy"] * totals["accuracy"])
            true_negatives = correct_count - round(stated["sensitivity"] * positives)
            yield ArithmeticCheck(
                check=f"{STAGES[stage]}, {MODELS[model]}: the three rates agree",
                holds=is_possible({metric: stated[metric] for metric in totals}),
                finding="Accuracy and sensitivity imply a specificity of "
                f"{true_negatives}/{negatives}, or {true_negatives / negatives:.2%}.",
            )
