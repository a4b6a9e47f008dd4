"""What the lessons say of the recorded runs. A new recording that contradicts them fails here."""

import re
from pathlib import Path

import nbformat
import numpy as np
import pytest

import skinnb as sk

A, B, OURS = map(sk.recorded, ("ph2", "isic2017", "beyond"))
STAGES, SECOND = A["stages"].values(), A["stages"]["stage2"]
MISTAKES = [network for stage in A["mistakes"].values() for network in stage.values()]
OPEN = [claim for claim in A["claims"] if claim["verdict"] != "not reproduced"]
OF_B = {claim["id"]: claim for claim in B["claims"]}
SIGNS = {id: sign["auc"] for id, sign in A["experts"]["signs"].items()}
DICE = {name: estimate.value for name, estimate in A["segmenters"].items()}
RUNS = sk.recorded_seeds("isic2017")
SEEDS = [run["test"]["macro_auc"] for run in RUNS]
MELANOMA_RECALLS = [run["classes"]["melanoma"]["sensitivity"].value for run in RUNS]
GAINS = {name: rung["gain"] for name, rung in OURS["ladder"].items() if rung["gain"]}
AUCS = {name: rung["auc"] for name, rung in OURS["ladder"].items()}
TUNING = OURS["tuning"]
LATER_STEPS = ("cropped", "distilled")
LEFT_OUT_GAINS = {
    source: TUNING.left_out.auc[source].value - frozen.value
    for source, frozen in OURS["transfer"]["others"]["auc"].items()
}
MILK = OURS["clinics"]["milk10k"]


def holds_zero(estimate):
    return estimate.low < 0 < estimate.high


CLAIMS = {
    (0, "above all of our runs, but by too little for a firm verdict"): (
        max(SEEDS).value < 0.873 and OF_B["macro_auc"]["verdict"] == "inconclusive"
    ),
    (0, "has a far higher sensitivity than paper A's whole method"): (
        A["experts"]["rules"]["asymmetric"]["sensitivity"].low > A["cascade"]["sensitivity"].high
    ),
    (0, "at a similar specificity"): (
        A["cascade"]["specificity"].low
        < A["experts"]["rules"]["asymmetric"]["specificity"].value
        < A["cascade"]["specificity"].high
    ),
    (0, "No common nevus was examined"): A["experts"]["histology"]["common_nevus"] == 0,
    (1, "All four lie within 0.03 of each other"): np.ptp(list(DICE.values())[:4]) < 0.03,
    (2, "at its worst on melanomas"): (
        A["segmentation"]["melanoma"]["dice"].high < A["segmentation"]["atypical_nevus"]["dice"].low
    ),
    (2, "Adding lightness gives the highest Dice"): max(DICE, key=DICE.get) == "lab",
    (3, "above that baseline, but their intervals reach down to it, or nearly"): all(
        s["moments"]["accuracy"].low - 0.01
        < s["moments"]["majority"]
        < s["moments"]["accuracy"].value
        for s in STAGES
    ),
    (4, "we cannot even show that GARCH beats"): all(
        s["garch3"]["accuracy"].low < s["garch3"]["majority"] for s in STAGES
    ),
    (5, "DRLBP is the best family"): (
        SECOND["drlbp"]["accuracy"] > max(SECOND[m]["accuracy"] for m in ("moments", "garch3"))
    ),
    (5, "clearly beats the majority class there"): (
        SECOND["drlbp"]["accuracy"].low > SECOND["drlbp"]["majority"]
    ),
    (5, "Every interval includes 0"): all(
        holds_zero(stage["lead"])
        for name in ("drlbp_first_tie", "plain_lbp", "drlbp_dictionary")
        for stage in A["deviations"][name].values()
    ),
    (5, "The colour moments do best, though not well"): (
        max(SIGNS["network"].values()) == SIGNS["network"]["moments"] < (0.75,)
    ),
    (5, "no family detects atypical dots"): max(SIGNS["dots"].values()).value < 0.6,
    (5, "which is a colour, is detected best"): max(SIGNS, key=lambda s: max(SIGNS[s].values()))
    == "veil",
    (6, "it moves the accuracy by less than 0.03"): all(
        abs(network["selection"] - network["none"]) < 0.03 for network in MISTAKES
    ),
    (7, "never more than 0.02 ahead of logistic regression"): all(
        s[model]["accuracy"].value - s[f"{model}_logistic"]["accuracy"].value <= 0.02
        for s in STAGES
        for model in ("moments", "drlbp", "garch3", "top2")
    ),
    (13, "In both stages the winner's own accuracy is above the nested one"): all(
        A["sweep"][stage]["naive"].value > A["sweep"][stage]["nested"].value
        for stage in A["stages"]
    ),
    (13, "The AUC is highest when the training set includes that source"): all(
        gain.value > 0 for gain in OURS["transfer"]["all"]["gain"].values()
    ),
    (8, "lie within 0.03 of each other"): (
        np.ptp([B["depths"][depth].value for depth in "234"]) < 0.03
    ),
    (8, "Pretraining clearly helps"): B["controls"]["random_weights"]["default_leads_by"].low > 0,
    (8, "Augmentation is no help at this stage"): (
        B["controls"]["no_augmentation"]["default_leads_by"].value < 0
    ),
    (8, "above the paper's 0.873 in every run"): all(
        max(run["history"]["validation_auc"]) > 0.873 for run in RUNS
    ),
    (8, "about twice as many melanomas as the worst"): (
        1.7 < max(MELANOMA_RECALLS) / min(MELANOMA_RECALLS) < 2.5
    ),
    (8, "Every run is below the paper's AUC"): max(SEEDS).value < 0.873,
    (8, "over half of the melanomas are false negatives"): np.mean(MELANOMA_RECALLS) < 0.5,
    (9, "never sees the lesion scores far above guessing"): (
        A["shortcuts"]["views"]["surroundings"]["auc"].low > 0.7
    ),
    (14, "none of its claims is reproduced"): {claim.verdict for claim in OPEN} == {"inconclusive"},
    (14, "Most of paper A's rankings are inconclusive"): (
        2 * sum(claim["kind"] == "ranking" for claim in OPEN)
        > sum(claim["kind"] == "ranking" for claim in A["claims"])
    ),
    (14, "accuracies are each about 0.3 above ours"): all(
        round(1 - stage["top2"].accuracy.value, 1) == 0.3 for stage in STAGES
    ),
    (14, "such as DRLBP's AUC, come near"): "stage2_drlbp_auc" in [claim.id for claim in OPEN],
    (14, "We reproduce its overall recall, our AUC is about 0.03 below its own, and pretraining"): (
        OF_B["recall"].verdict == OF_B["transfer_helps"].verdict == "reproduced"
        and round(OF_B["macro_auc"].paper - OF_B["macro_auc"].measured, 2) == 0.03
    ),
    (14, "six runs leave most of them so"): (
        len(RUNS) == 6
        and np.mean([c.verdict == "inconclusive" for c in B.claims if c.kind == "figure"]) > 0.6
    ),
    (14, "clearly detect fewer melanomas"): OF_B["melanoma_recall"].verdict == "not reproduced",
    (14, "in stage 1, (0 + 1) / (99 + 1). So there is some signal"): (
        A.null["stage1"].p == 0.01 and A.null["stage2"].p < 0.05
    ),
    (14, "No combination reaches the red line"): all(
        A["sweep"][stage]["naive"].high < 0.99 for stage in A["stages"]
    ),
    (10, "only learning helps much"): all(
        dice["paper"]["all"]["dice"] < dice["otsu"]["all"]["dice"] < dice["learned"]["all"]["dice"]
        for dice in OURS["segmentation"].values()
    ),
    (10, "Over 400 lesions turn up in two sources"): OURS["development"]["shared_lesions"] > 400,
    (10, "More, in every source"): all(
        2 * gain.value > sum(rung[place].value for rung in GAINS.values())
        for place, gain in GAINS["convnext"].items()
    ),
    (10, "adds most on ISIC-2017"): max(GAINS["kernel"], key=GAINS["kernel"].get) == "isic2017",
    (10, "Both help in every source"): all(
        gain.low > 0 for name in ("lesion", "dinov2") for gain in GAINS[name].values()
    ),
    (10, "change nothing at all"): OURS["steadiness"]["turns"].high < 1e-6,
    (10, "HAM10000 looks easiest"): max(AUCS["dinov2"], key=AUCS["dinov2"].get) == "ham10000",
    (10, "Fine-tuning, by far"): all(
        gain.value > 5 * max(TUNING.steps[name].gain[source].value for name in LATER_STEPS)
        for source, gain in TUNING.steps["fine_tuned"].gain.items()
    ),
    (10, "its intervals all hold 0, as do those of distillation"): all(
        holds_zero(gain) for name in LATER_STEPS for gain in TUNING.steps[name].gain.values()
    ),
    (10, "On HAM10000 itself, and on MILK10k too. It changes little on ISIC-2017"): all(
        holds_zero(gain) if source == "isic2017" else gain.low > 0
        for source, gain in TUNING.added_sources["ham10000"].gain.items()
    ),
    (10, "The acral images change nothing in these sources"): all(
        abs(gain.value) < 0.01 for gain in TUNING.added_sources["acral"].gain.values()
    ),
    (10, "Every AUC is lower than with that source in the training set"): all(
        TUNING.left_out.auc[source] < auc for source, auc in TUNING.steps["distilled"].auc.items()
    ),
    (10, "Fine-tuning helps most on ISIC-2017"): (
        max(LEFT_OUT_GAINS, key=LEFT_OUT_GAINS.get) == "isic2017"
    ),
    (10, "just under the 0.911 that won the challenge, though it lies inside our interval"): (
        (auc := OURS["clinics"]["test"]["mean_auc"]).value < 0.911 < auc.high < 0.938
    ),
    (10, "misses about half of the melanomas at the three large sources"): all(
        0.35 < OURS["clinics"][name]["melanoma_sensitivity"].value < 0.6
        for name in ("test", "ham10000", "milk10k")
    ),
    (10, "nearly eight in ten benign lesions"): 0.2 < MILK["benign_cleared"].value < 0.25,
    (10, "four melanomas between them"): (
        sum(MILK["subgroups"][f"skin_tone_{n}"]["counts"][0] for n in (0, 1)) == 4
    ),
    (10, "Modern features are better in both stages, and still come nowhere near"): all(
        stage["paper_logistic"]["modern_leads_by"].low > 0
        and stage["modern"]["accuracy"].high < 0.99
        for stage in OURS["stages"].values()
    ),
}


@pytest.mark.parametrize(("lesson", "words"), CLAIMS)
def test_the_lesson_says_it_and_the_record_agrees(lesson, words):
    (file,) = (Path(__file__).parents[1] / "notebooks").glob(f"{lesson:02}_*.ipynb")
    assert any(words in cell.source for cell in nbformat.read(file, 4).cells)
    assert CLAIMS[lesson, words]


@pytest.mark.parametrize(
    ("words", "pattern"),
    [
        ("It is 75%, well above", r"^Accuracy 75%$"),
        ("even fell below 50%", r"^Accuracy [34]\d%$"),
        ("About 90% without groups", r"^StratifiedKFold +accuracy (8[7-9]|9[0-3])%$"),
        ("near 50% with them", r"(?:\w*GroupKFold +accuracy (?:4[3-9]|5[0-7])%\n){2}"),
        ("which includes 50%", r"^Accuracy \d+% \(4\d% to [56]\d%\)$"),
    ],
)
def test_lesson_6_quotes_its_stored_accuracies_on_noise(words, pattern):
    cells = nbformat.read(Path(__file__).parents[1] / "notebooks" / "06_ttest.ipynb", 4).cells
    (index,) = (index for index, cell in enumerate(cells) if words in cell.source)
    code_cell = next(cell for cell in cells[index::-1] if cell.get("outputs"))
    assert re.search(pattern, code_cell.outputs[-1].text, re.MULTILINE)
