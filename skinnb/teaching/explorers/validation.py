"""Explorers of model selection and external validation: regularisation and domain shift."""

from functools import cache

import numpy as np

from skinnb import metrics
from skinnb.report import plots
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.explorer import (
    Drawing,
    Explorer,
    make_checkbox,
    make_dropdown,
    make_selection_slider,
    make_slider,
)
from skinnb.teaching.explorers.classification import draw_score_histograms
from skinnb.teaching.figures import draw_decision_curves, draw_image
from skinnb.teaching.snippets import Snippet, make_snippet_runner

_ALPHAS = [0.1, 1, 10, 100, 1000, 10000]
_PROBABILITY_EDGES = np.linspace(0, 1, 11)
_LABEL_LINE = "has_melanoma, lesion_groups = course.labels == 'melanoma', course.table.groups"


def regularisation(course: Course) -> Explorer:
    """Explore the L2 penalty of logistic regression, on all features or on one family."""
    run_snippet = make_snippet_runner(course)

    @cache
    def evaluate_model(family: str, alpha: float) -> Snippet:
        return run_snippet(
            None,
            "from sklearn.linear_model import LogisticRegression",
            "from sklearn.metrics import log_loss",
            _LABEL_LINE,
            f"table = course.features{f'.filter(like={family!r})' if family else ''}",
            f"linear = LogisticRegression(alpha={alpha}, max_iter=2000)",
            "fitted = sk.paper_a_pipeline(percent=100, classifier=linear).fit(table, has_melanoma)",
            "cv_result = sk.cross_validate(fitted, table, has_melanoma, folds=5, "
            "groups=lesion_groups)",
            "log_loss(has_melanoma, fitted.predict_proba(table)), "
            "log_loss(has_melanoma, cv_result.scores[0])",
        )

    def draw_frame(alpha: float, features: str) -> Drawing:
        snippet = evaluate_model(features, alpha)
        variables = snippet.variables
        figure, (weights_ax, scores_ax, loss_ax) = get_canvas("ppp")
        weights = np.sort(variables["linear"].coef_[0])
        weakest = evaluate_model(features, _ALPHAS[0]).variables["linear"]
        limit = 1.05 * np.abs(weakest.coef_).max()
        weights_ax.stairs(weights, fill=True)
        weights_ax.set(xlabel="Features, by weight", ylabel="Weight", ylim=(-limit, limit))
        probabilities = variables["cv_result"].scores[0, :, 1]
        draw_score_histograms(
            scores_ax, probabilities, variables["has_melanoma"], _PROBABILITY_EDGES
        )
        scores_ax.set_xlabel("Held-out probability")
        losses = np.array([evaluate_model(features, each).value for each in _ALPHAS])
        loss_ax.plot(np.log10(_ALPHAS), losses[:, 0], "--", color="black", label="training")
        loss_ax.plot(np.log10(_ALPHAS), losses[:, 1], color="black", label="validation")
        loss_ax.plot([np.log10(alpha)] * 2, snippet.value, "o", color=plots.RED)
        loss_ax.set(xlabel="log10 of alpha", ylabel="Log loss")
        plots.add_legend_above(loss_ax)
        summary = "Training loss {:.2f}; cross-validated loss {:.2f}.".format(*snippet.value)
        return Drawing(figure, summary, snippet.code, course.source)

    return Explorer(
        course,
        draw_frame,
        "A linear model's weights, its held-out probabilities, and its validation curve.",
        is_slow=True,
        has_image=False,
        alpha=make_selection_slider(_ALPHAS[0], _ALPHAS),
        features=make_dropdown(
            ("all", ""), ("colour moments", "moments"), ("GARCH", "garch"), ("DRLBP", "drlbp")
        ),
    )


def domain_shift(course: Course) -> Explorer:
    """Explore a colour model on half of the lesions, as a simulated camera would record them."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, recalibrate: bool, **channel_gains: float) -> Drawing:
        gains = [round(gain, 2) for gain in channel_gains.values()]
        if recalibrate:
            prediction_lines = [
                "local_logits = fitted.decision_function(shifted)[:, None]",
                "external_result = sk.cross_validate(sk.logistic_regression(), local_logits, "
                "has_melanoma[at_b], folds=5, groups=lesion_groups[at_b])",
            ]
        else:
            prediction_lines = [
                "external_result = sk.Predictions([0, 1], 1 * has_melanoma[at_b], "
                "[fitted.predict_proba(shifted)], lesion_groups[at_b])"
            ]
        snippet = run_snippet(
            None,
            _LABEL_LINE,
            "table = course.features.filter(like='moments')",
            "at_b = sk.assign_folds(has_melanoma, folds=2, groups=lesion_groups) == 1",
            "linear = sk.paper_a_pipeline(percent=100, classifier=sk.logistic_regression())",
            "fitted = linear.fit(table[~at_b], has_melanoma[~at_b])",
            f"shifted = table[at_b] * np.ravel([[g, g, 1, 1] for g in {gains}])",
            *prediction_lines,
            "sk.metrics.auc(external_result), external_result.scores[0, :, 1].mean(), "
            "external_result.truth.mean()",
        )
        predictions = snippet.variables["external_result"]
        figure, (image_ax, scores_ax, benefit_ax) = get_canvas("ipp")
        draw_image(image_ax, (sample.image * gains).astype(np.uint8), "Through clinic B's camera")
        probabilities = predictions.scores[0, :, 1]
        draw_score_histograms(scores_ax, probabilities, predictions.truth, _PROBABILITY_EDGES)
        scores_ax.set_xlabel("Probability at clinic B")
        draw_decision_curves(benefit_ax, {"model": metrics.compute_decision_curve(predictions)})
        benefit_ax.set_title("Grey: treat all. Black: none")
        summary = (
            "AUC, with its interval over patients: {:.2f}. The mean predicted probability is "
            "{:.0%}, and the prevalence {:.0%}."
        ).format(*snippet.value)
        return Drawing(figure, summary, snippet.code, f"{course.source}, simulated camera")

    return Explorer(
        course,
        draw_frame,
        "An image through another camera, and a model's probabilities and decision curve there.",
        is_slow=True,
        has_upload=False,  # The results are those of the data set's labelled images.
        red_gain=make_slider(1.0, 0.5, 1.0, 0.05),
        green_gain=make_slider(1.0, 0.5, 1.0, 0.05),
        blue_gain=make_slider(1.0, 0.5, 1.0, 0.05),
        recalibrate=make_checkbox(False),
    )
