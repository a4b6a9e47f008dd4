"""Explorers that select features, train the MLP and set a decision threshold."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import logit

from skinnb import metrics
from skinnb.mlp import DeepMLP, DivergedError
from skinnb.replication.stages import STAGE_CLASSES
from skinnb.report import plots
from skinnb.selection import TTestSelector
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.explorer import (
    Drawing,
    Explorer,
    make_dropdown,
    make_selection_slider,
    make_slider,
)
from skinnb.teaching.explorers.plotting import draw_interval
from skinnb.teaching.snippets import format_call, make_snippet_runner

_STAGES = (("stage 1", 1), ("stage 2", 2))
# With more features than images, most scores lie very near 0 or 1.
_THRESHOLDS = [1e-9, 1e-7, 1e-6, 1e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3]
_THRESHOLDS += [0.5, 0.7, 0.9, 0.99, 0.999]
_COHORT_SIZE = 10_000  # The lowest prevalence then has 20 melanomas, so rounded counts stay useful.


def selection(course: Course) -> Explorer:
    """Explore feature selection inside and outside the folds."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, data: Any, percent: float, select: str) -> Drawing:
        noise = "np.random.default_rng(0).standard_normal((120, 807)), np.arange(120) % 2"
        load_line = f"table, classes = {noise if data == 'noise' else f'course.stage({data})'}"
        # A table's `loc` keeps its groups, so that both settings get the same folds.
        leaky_lines = [
            f"t_filter = sk.TTestSelector({percent}).fit(table, classes)",
            f"table = table{'' if data == 'noise' else '.loc'}[:, t_filter.get_support()]",
        ]
        model = format_call("sk.paper_a_pipeline", percent=100 if select == "outside" else percent)
        groups = ", groups='independent'" if data == "noise" else ""
        snippet = run_snippet(
            None,
            load_line,
            *leaky_lines * (select == "outside"),
            f"cv_result = sk.cross_validate({model}, table, classes{groups})",
            "sk.metrics.accuracy(cv_result), np.bincount(classes).max() / len(classes)",
        )
        accuracy, majority = snippet.value
        X, y = run_snippet(None, load_line, "table, classes").value
        selector = TTestSelector(percent).fit(X, y)
        selected_count, best_index = selector.support_.sum(), selector.scores_.argmax()
        figure, (ranking_ax, feature_ax, accuracy_ax) = get_canvas("ppp")
        ranked = np.sort(selector.scores_)[::-1]
        ranking_ax.plot(ranked, color=plots.GREY)
        ranking_ax.plot(ranked[:selected_count], "o", markersize=4)
        ranking_ax.set(
            xlabel="Features, ranked",
            ylabel="|t| on all images",
            title=f"{selected_count} selected",
        )
        values = np.asarray(X)[:, best_index]
        for label, name in enumerate(STAGE_CLASSES.get(f"stage{data}", ("class 0", "class 1"))):
            counts = np.histogram(values[y == label], np.histogram_bin_edges(values, 10))
            feature_ax.stairs(*counts, linewidth=1.5, label=name)
        plots.add_legend_above(feature_ax)
        feature_ax.set(xlabel="The top feature", ylabel="Images")
        if data != "noise":
            feature_ax.axvline(sample.features.iloc[best_index], color="black")
            feature_ax.set(xlabel=f"{X.columns[best_index]} (black: this image)")
            feature_ax.locator_params(axis="x", nbins=2)
        summary = draw_accuracy(accuracy_ax, accuracy, majority, f"Selected {select} the folds")
        source = "pure noise" if data == "noise" else course.source
        return Drawing(figure, summary, snippet.code, source)

    return Explorer(
        course,
        draw_frame,
        "Features ranked by |t|, the top one's values, and the cross-validated accuracy.",
        is_slow=True,
        data=make_dropdown(*_STAGES, ("pure noise", "noise")),
        percent=make_selection_slider(2, [0.2, 0.5, 1, 2, 5, 10, 25, 50, 100]),
        select=make_dropdown(("inside the folds", "inside"), ("outside the folds", "outside")),
    )


def mlp(course: Course) -> Explorer:
    """Explore the MLP's depth, learning rate and momentum on two features."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, data: Any, depth: int, **optimiser_options: float) -> Drawing:
        if data == "rings":
            names, classes = ["x", "y"], ("outer", "inner")
            lines = [
                "from sklearn.datasets import make_circles",
                "pair, classes = make_circles(200, noise=0.12, factor=0.4, random_state=0)",
            ]
        else:
            features, y = course.stage(data)
            ranked = features.columns[np.argsort(-TTestSelector().fit(features, y).scores_)]
            is_colour = ranked.str.startswith("moments")
            names = [ranked[is_colour][0], ranked[~is_colour][0]]
            classes = STAGE_CLASSES[f"stage{data}"]
            lines = [f"table, classes = course.stage({data})", f"pair = table[{names}].to_numpy()"]
        hidden = (32, 16, 8, 8, 8, 8)[:depth]
        lines += [
            "points = (pair - pair.mean(axis=0)) / pair.std(axis=0)",
            f"trained = {format_call('sk.DeepMLP', hidden=hidden, **optimiser_options)}",
        ]
        pair, X, y, model = run_snippet(None, *lines, "pair, points, classes, trained").value
        lines.append("trained.fit(points, classes).score(points, classes)")
        figure, (loss_ax, boundary_ax) = get_canvas("PP")
        try:
            accuracy = run_snippet(None, *lines).value
        except DivergedError:
            summary = "Training diverged: the learning rate or the momentum is too high."
        else:
            _draw_boundary(boundary_ax, model)
            summary = f"Training accuracy, which is optimistic: {accuracy:.0%}."
        _draw_losses(loss_ax, np.array(model.loss_curve_))
        for label, style in enumerate(("C0o", "C1s")):
            boundary_ax.plot(*X[y == label].T, style, markersize=3, label=classes[label])
        if data != "rings":
            values = sample.features[names].to_numpy(float)
            position = (values - pair.mean(axis=0)) / pair.std(axis=0)
            boundary_ax.plot(*position.clip(-2.9, 2.9), "k*", markersize=12, label="this image")
        boundary_ax.set(
            xlabel=f"{names[0]}, standardised", ylabel=names[1], xlim=(-3, 3), ylim=(-3, 3)
        )
        plots.add_legend_above(boundary_ax)
        source = "synthetic rings" if data == "rings" else course.source
        return Drawing(figure, summary, "\n".join(lines), source)

    return Explorer(
        course,
        draw_frame,
        "The training loss by epoch, and its decision boundary over two features.",
        is_slow=True,
        data=make_dropdown(*_STAGES, ("two rings", "rings")),
        depth=make_slider(3, 1, 6),
        learning_rate=make_selection_slider(
            0.03, [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
        ),
        momentum=make_selection_slider(0.9, [0.0, 0.5, 0.8, 0.9, 0.95, 0.99]),
    )


def threshold(course: Course) -> Explorer:
    """Explore the confusion matrix at a decision threshold and a prevalence."""
    run_snippet = make_snippet_runner(course)
    scoring_lines = (
        "has_melanoma = course.labels == 'melanoma'",
        "linear = sk.paper_a_pipeline(percent=100, classifier=sk.logistic_regression())",
        "cv_result = sk.cross_validate(linear, course.features, has_melanoma)",
    )
    y, model, held_out = run_snippet(None, *scoring_lines, "has_melanoma, linear, cv_result").value
    scores, roc = held_out.scores[0, :, 1], metrics.curves(held_out)["roc"]
    held_out_scores = dict(zip(course.features.index, scores, strict=True))
    model.fit(course.features, y)

    def draw_frame(sample: Sample, threshold: float, prevalence: float) -> Drawing:
        positive_count = round(_COHORT_SIZE * prevalence)
        negative_count = _COHORT_SIZE - positive_count
        snippet = run_snippet(
            None,
            *scoring_lines,
            f"is_flagged = cv_result.scores[0, :, 1] >= {threshold}",
            "tpr, fpr = is_flagged[has_melanoma].mean(), is_flagged[~has_melanoma].mean()",
            f"round({positive_count} * (1 - tpr)), round({negative_count} * fpr)",
        )
        false_negatives, false_positives = snippet.value
        counts = [
            [negative_count - false_positives, false_positives],
            [false_negatives, positive_count - false_negatives],
        ]
        if sample.label and sample.name in held_out_scores:
            score = held_out_scores[sample.name]
        else:
            score = model.predict_proba(sample.features.to_frame().T)[0, 1]

        figure, (scores_ax, roc_ax, confusion_ax) = get_canvas("ppp")
        edges = np.linspace(_compute_logit(0), _compute_logit(1), 17)
        draw_score_histograms(scores_ax, _compute_logit(scores), y, edges)
        scores_ax.plot(_compute_logit(score), 0, "k*", markersize=12, clip_on=False)
        scores_ax.axvline(_compute_logit(threshold).item(), color="black", linestyle="--")
        scores_ax.set_xticks(_compute_logit([1e-6, 0.5, 1 - 1e-6]), ["1e-06", "0.5", "0.999999"])
        scores_ax.set_xlabel(f"Score (this image: {score:.3g})")
        roc_ax.plot([0, *metrics.GRID], [0, *roc])
        roc_ax.plot(snippet.variables["fpr"], snippet.variables["tpr"], "ko")
        roc_ax.set(
            xlabel="1 - specificity", ylabel="Sensitivity", title=f"ROC, threshold {threshold:g}"
        )
        plots.draw_confusion(
            confusion_ax, counts, ("other", "mel."), f"Per {_COHORT_SIZE:,} lesions"
        )
        summary = (
            f"Among {positive_count:,} melanomas and {negative_count:,} other lesions, expect "
            f"false negatives (missed melanomas): {false_negatives:,}; false positives "
            f"(unnecessary biopsies): {false_positives:,}. No score is a diagnosis."
        )
        return Drawing(figure, summary, snippet.code, course.source)

    return Explorer(
        course,
        draw_frame,
        "Held-out scores around a decision threshold, its ROC point and its confusion matrix.",
        threshold=make_selection_slider(0.5, [(f"{value:g}", value) for value in _THRESHOLDS]),
        prevalence=make_selection_slider(0.2, [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5]),
    )


def draw_score_histograms(
    ax: Axes, scores: np.ndarray, is_melanoma: np.ndarray, edges: np.ndarray
) -> None:
    """Draw a histogram of ``scores`` for each class, in the bins between ``edges``."""
    for label, name in enumerate(("others", "melanomas")):
        ax.stairs(*np.histogram(scores[is_melanoma == label], edges), linewidth=1.5, label=name)
    ax.set_ylabel("Images")
    plots.add_legend_above(ax)


def draw_accuracy(ax: Axes, accuracy: metrics.Estimate, majority: float, label: str) -> str:
    """Draw ``accuracy`` against the ``majority`` baseline, and return the caption for both."""
    draw_interval(ax, 0, accuracy)
    ax.axhline(majority, color=plots.GREY, linestyle="--", label="majority baseline")
    ax.set(ylim=(0.2, 1.02), xticks=[], xlabel=label, ylabel="Accuracy")
    plots.add_legend_above(ax)
    return (
        f"Cross-validated accuracy, with its interval over patients: {accuracy:.0%}. "
        f"Majority baseline: {majority:.0%}."
    )


def _compute_logit(score: Any) -> np.ndarray:
    return logit(np.clip(score, _THRESHOLDS[0], 1 - _THRESHOLDS[0]))


def _draw_losses(ax: Axes, losses: np.ndarray) -> None:
    """Draw the curve ``losses``, on fixed axes if it fits, so that settings can be compared."""
    losses = losses[np.isfinite(losses)]
    is_logarithmic = losses.max(initial=0) > 4
    values = np.log10(losses) if is_logarithmic else losses
    label = "log10 of the loss" if is_logarithmic else "Loss (mean squared error)"
    ax.plot(np.arange(len(values)) + 1, values, marker="o" if len(values) < 20 else "")
    limits = values.min(initial=0), max(0.4, 1.05 * values.max(initial=0))
    ax.set(xlabel="Epoch", ylabel=label, xlim=(0, 100), ylim=limits)


def _draw_boundary(ax: Axes, model: DeepMLP) -> None:
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 60)] * 2), axis=-1)
    margin = model.decision_function(grid.reshape(-1, 2)).reshape(60, 60)
    ax.contourf(*grid.transpose(2, 0, 1), margin, [-1e9, 0, 1e9], colors=["C0", "C1"], alpha=0.15)
