"""What each lesson's Explore and Predict tasks promise, on each data set that a reader may have.

The real data sets are skipped unless they are in the data folder.
"""

import re

import numpy as np
import pytest

import skinnb as sk
from skinnb.data.dataset import PH2_CLASSES
from skinnb.data.folders import find_isic2017, find_ph2
from skinnb.teaching import explorers
from skinnb.teaching.course import ISIC_ORDER, Course, Sample, sample_balanced

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["synthetic", "PH2", "ISIC-2017"])
def course(request):
    if request.param == "synthetic":
        return Course(sk.synthetic.ph2_like(), PH2_CLASSES)
    found = (find_ph2 if request.param == "PH2" else find_isic2017)()
    if not found:
        pytest.skip(f"{request.param} is not in the data folder")
    return (
        Course(found, PH2_CLASSES)
        if "PH2" in found.name
        else Course(sample_balanced(found, 60), ISIC_ORDER)
    )


def read_summary(explorer, image=None, **settings):
    """Set the controls to ``settings``, and return the numbers in the summary."""
    with explorer.defer_redraw():
        explorer.image_menu.value = image or explorer.image_menu.value
        for name, value in settings.items():
            explorer.controls[name].value = value
            assert explorer.controls[name].value == value, "beyond the slider"
    assert not explorer.error
    found = re.findall(r"-?\d[\d,]*(?:\.\d+)?", explorer.drawing.summary)
    return np.array([float(number.replace(",", "")) for number in found])


def test_1_a_window_flattens_the_hairs_more_than_the_border(course):
    explorer = explorers.smoothing(course)
    hair, hair_before, border, border_before = read_summary(explorer, window=21)
    assert hair / hair_before < 0.5 and border / border_before > 0.8
    assert read_summary(explorer, window=61)[2] < border


def test_1_the_caption_gives_the_range_of_each_plotted_profile(course):
    explorer = explorers.smoothing(course)
    for index, case in enumerate(course.examples[::-2]):
        contrasts = read_summary(explorer, case, window=21, inpaint_hair=index < 2)
        lines = [line for ax in explorer.drawing.figure.axes for line in ax.lines[::-1]]
        assert contrasts == pytest.approx([np.ptp(line.get_ydata()) for line in lines], abs=0.5)


def test_1_the_profiles_measure_a_known_hair_and_border(course):
    image = np.full((576, 768, 3), 200, np.uint8)
    mask = np.hypot(*(np.indices((576, 768)) - 300)) < 120
    image[mask], image[60:63] = 100, 60
    draw = explorers.smoothing(course).draw
    summary = draw(Sample("disc", image, mask), window=1, inpaint_hair=False).summary
    assert re.findall(r"\d+", summary) == ["140", "140", "100", "100"]


def test_1_the_step_across_a_border_does_not_measure_hair():
    bald, hairy = (sk.synthetic.render(sk.synthetic.Lesion(hair=h, seed=3)) for h in (0, 1))
    contrast = sk.preprocessing.edge_contrast
    assert contrast(*hairy) == pytest.approx(contrast(*bald), rel=0.2)


def test_2_the_default_fails_on_an_image_that_another_space_improves(course):
    explorer = explorers.clustering(course)
    dice = {case: read_summary(explorer, case)[-1] for case in course.examples}
    failed = [case for case in dice if dice[case] < 0.8]
    assert any(read_summary(explorer, case, space="lab")[-1] > dice[case] + 0.05 for case in failed)
    assert any(
        read_summary(explorer, case, space="ab", skip_corners=False)[-1] != dice[case]
        for case in dice
    )


def test_2_the_menu_offers_only_the_clusters_that_exist(course):
    explorer = explorers.clustering(course)
    menu, k_slider = explorer.controls["lesion"], explorer.controls["k"]
    for k in (6, 2):
        menu.value, k_slider.value = 1, k
        assert [value for _, value in menu.options] == ["central", "darkest", *range(k)]
        assert menu.value == 1
    k_slider.value = 6
    menu.value = 5
    k_slider.value = 2
    assert menu.value == "central" and "rule='central'" in explorer.code


def test_3_averaging_moves_the_mean_least(course):
    explorer = explorers.histograms(course)
    (mean, deviation, *_), (new_mean, new_deviation, *_) = (
        read_summary(explorer),
        read_summary(explorer, window=41),
    )
    assert abs(new_mean / mean - 1) < abs(new_deviation / deviation - 1)
    assert read_summary(explorer, window=1, region="np.ones_like(chosen.mask)")[0] > mean


def test_3_no_moment_separates_the_melanomas(course):
    red, is_melanoma = course.features.filter(like="moments_red"), course.labels == "melanoma"
    assert (red[is_melanoma].min() < red[~is_melanoma].max()).all() and (
        red[~is_melanoma].min() < red[is_melanoma].max()
    ).all()


def test_4_the_fit_opens_unsolved_and_the_sliders_can_come_near_the_maximum(course):
    explorer, differs = explorers.volatility(course), []
    for case in course.examples[::3]:
        explorer.reset()
        initial, maximum = read_summary(explorer, case)
        assert 0 < initial < 0.8 * maximum and "alpha" not in explorer.drawing.summary
        estimates = []
        for scan in ("rows", "columns"):
            *_, alpha, beta = read_summary(explorer, scan=scan, show_best_fit=True)
            is_at_limit = "round one of them down" in explorer.drawing.summary
            manual, maximum, *_ = read_summary(
                explorer, alpha=round(alpha - 0.01 * is_at_limit, 2), beta=beta
            )
            assert 0.95 * maximum <= manual <= maximum
            estimates.append((alpha, beta))
        differs.append(estimates[0] != estimates[1])
    assert np.mean(differs) > 0.5


def test_4_a_model_that_is_not_stationary_is_refused(course):
    explorer = explorers.volatility(course)
    explorer.controls["alpha"].value, explorer.controls["beta"].value = 0.3, 0.7
    assert "got 0.3 + 0.7" in explorer.error


def test_4_shuffling_takes_alpha_to_about_zero(course):
    sample = course.sample("melanoma", 2)
    series = sk.wavelets.decompose(sk.preprocessing.to_grey(sample.image), sample.mask)[3].series()
    shuffled = np.random.default_rng(0).permutation(series)
    assert sk.garch.fit(shuffled).alpha < 0.02 < sk.garch.fit(series).alpha
    assert sk.moments.moments(series).kurtosis < 50  # 89.6 came of a frame on PH2


def test_5_only_the_dominant_code_holds_still(course):
    explorer = explorers.neighbourhood(course)
    codes = np.array(
        [
            [read_summary(explorer, row=row, quarter_turns=n) for n in range(4)]
            for row in (8, 16, 24)
        ]
    )
    plain, dominant = np.ptp(codes, axis=1).T
    assert plain.any() and not dominant.any()


def test_5_a_quarter_turn_moves_no_drlbp_and_an_eighth_some(course):
    explorer = explorers.rotation(course)
    lbp, drlbp = read_summary(explorer, angle=90)
    assert drlbp == 0 < read_summary(explorer, angle=45)[1]
    assert read_summary(explorer, angle=90, add_stripes=False)[0] < lbp / 2


def test_6_the_leak_pays_on_noise_and_vanishes_at_100(course):
    explorer = explorers.selection(course)
    assert (
        read_summary(explorer, data="noise", select="outside")[0]
        > read_summary(explorer, select="inside")[0] + 15
    )
    for data in (1, 2, "noise"):
        inside = read_summary(explorer, data=data, percent=100, select="inside")
        assert read_summary(explorer, select="outside").tolist() == inside.tolist()


def test_7_a_higher_rate_makes_up_for_momentum_and_the_error_stays_in_view(course):
    explorer = explorers.mlp(course)
    with_momentum, without = (
        read_summary(explorer, data="rings")[0],
        read_summary(explorer, momentum=0.0)[0],
    )
    assert without < with_momentum - 5 < read_summary(explorer, learning_rate=0.3)[0]
    highest = []
    for data, depth, momentum in [(1, 1, 0.0), (2, 3, 0.99), ("rings", 1, 0.99), (1, 6, 0.9)]:
        read_summary(explorer, data=data, depth=depth, momentum=momentum, learning_rate=1.0)
        ax = explorer.drawing.figure.axes[0]
        errors, (low, high) = ax.lines[0].get_ydata(), ax.get_ylim()
        assert low <= errors.min() and errors.max() <= high
        highest.append(errors.max())
    assert max(highest) > 0.4  # the axes' usual limit


def test_9_a_threshold_misses_almost_no_melanoma_and_still_spares_some_lesions(course):
    explorer = explorers.threshold(course)
    thresholds = [value for _, value in explorer.controls["threshold"].options]
    safe = max(t for t in thresholds if read_summary(explorer, threshold=t)[2] <= 0.05 * 2000)
    positives, negatives, false_negatives, false_positives = read_summary(explorer, threshold=safe)
    assert false_positives < negatives
    rare_positives, _, rare_false_negatives, rare_false_positives = read_summary(
        explorer, prevalence=0.01
    )
    assert rare_false_positives / (rare_positives - rare_false_negatives) > 10 * false_positives / (
        positives - false_negatives
    )


def test_10_the_menu_has_a_melanoma_that_the_model_misses(course):
    if course.dataset.name != "PH2":
        pytest.skip("the lesson asks this of PH2 alone")
    explorer = explorers.whole_pipeline(course)
    melanomas = [case for _, case in explorer.image_menu.options if case.label == "melanoma"]
    assert any(read_summary(explorer, case)[0] <= 0.2 for case in melanomas[::-1])


def test_11_the_histogram_moves_as_the_resolution_falls(course):
    explorer = explorers.resolution(course)
    assert read_summary(explorer, detail=768)[0] == 0 < read_summary(explorer, detail=64)[0]


def test_12_copies_leak_only_when_split_by_image_and_most_with_one_neighbour(course):
    explorer = explorers.copying(course)
    leaky = read_summary(explorer)[0]
    assert leaky > 97 and read_summary(explorer, neighbours=27)[0] < leaky - 8
    assert read_summary(explorer, neighbours=1, split_by="lesion")[0] < leaky - 8


def test_13_the_training_loss_prefers_a_weaker_penalty_than_the_validation_loss(course):
    explorer = explorers.regularisation(course)
    alphas = explorer.controls["alpha"].options
    training, validation = np.transpose([read_summary(explorer, alpha=alpha) for alpha in alphas])
    assert (np.diff(training) >= 0).all() and validation[0] > validation.min() + 0.1


def test_13_a_new_camera_moves_the_mean_probability_more_than_the_auc(course):
    explorer = explorers.domain_shift(course)
    auc, *_, mean, prevalence = read_summary(explorer)
    shifted_auc, *_, shifted_mean, _ = read_summary(explorer, red_gain=0.6, green_gain=0.8)
    assert abs(shifted_auc - auc) < 0.1 < abs(shifted_mean - mean) / 100
    assert abs(read_summary(explorer, recalibrate=True)[3] - prevalence) <= 3


def test_14_the_verdict_depends_on_the_margin_and_the_number_of_runs():
    explorer = explorers.equivalence_test(Course(sk.synthetic.ph2_like(), PH2_CLASSES))

    def read_verdict(**settings):
        for name, value in settings.items():
            explorer.controls[name].value = value
        return explorer.drawing.summary.rpartition(": ")[2]

    assert read_verdict(margin=0.05) == "reproduced."
    assert read_verdict(margin=0.01) == "not reproduced."
    assert read_verdict(margin=0.02, claim="weighted recall") == "reproduced."
    assert read_verdict(runs=2) == "inconclusive."
