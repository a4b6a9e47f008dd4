"""Probability calibration: multinomial logistic regression on a classifier's held-out scores."""

import numpy as np
from scipy.special import log_softmax, softmax

# From this many cases, a class's logit may use the other classes' scores, under this L2 penalty.
MIN_CASES_FOR_MIXING, PENALTY = 1000, 0.1


def compute_log(probabilities: np.ndarray) -> np.ndarray:
    """Return finite log-probabilities."""
    return np.log(np.maximum(probabilities.astype(float), 1e-7))


def apply_calibration(scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """Return the (n, k) probabilities for (n, k) ``scores`` under :func:`fit_calibration`."""
    return softmax(scores @ calibration[:-1] + calibration[-1], axis=1)


def fit_calibration(
    scores: np.ndarray,
    truth: np.ndarray,
    source: np.ndarray | None = None,
    *,
    block_count: int = 1,
    allow_mixing: bool = True,
) -> np.ndarray:
    """Return (k + 1, k) weights from the k ``scores`` to logits. The last row is the intercepts.

    The weights are fitted within each ``source``, and the intercepts give the class proportions of
    all sources together. As in Platt scaling, the targets are smoothed, so separable classes do
    not give probabilities of 0 and 1. Rows with NaN are skipped.

    The scores of ``block_count`` classifiers may stand side by side, with k rows of weights each.
    """
    from scipy import optimize  # slow to import, and predicting does not need it

    score_count, is_scored = scores.shape[1], ~np.isnan(scores).any(axis=1)
    class_count = score_count // block_count
    own_class = np.tile(np.eye(class_count), (block_count, 1))
    if not is_scored.any():
        return np.vstack([own_class / block_count, np.zeros(class_count)])
    is_source = np.ones((len(truth), 1)) if source is None else np.eye(source.max() + 1)[source]
    scores, truth, is_source = scores[is_scored], truth[is_scored], is_source[is_scored]
    is_class, design = np.eye(class_count)[truth], np.hstack([scores, is_source])
    smoothing = 1 / (is_class.sum(axis=0)[truth, None] + 2)
    targets = np.where(is_class, 1 - smoothing, smoothing / max(class_count - 1, 1))
    penalties = np.repeat([PENALTY, 0], [score_count, is_source.shape[1]])[:, None]

    def build_weights(parameters: np.ndarray) -> np.ndarray:
        """The first parameters scale each block's scores, and the rest are offsets."""
        weights = parameters[block_count:].reshape(-1, class_count).copy()
        weights[:score_count] += parameters[:block_count].repeat(class_count)[:, None] * own_class
        return weights

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        offsets = parameters[block_count:].reshape(-1, class_count)
        log_probabilities = log_softmax(design @ build_weights(parameters), axis=1)
        gradient = design.T @ (np.exp(log_probabilities) - targets)
        loss = np.sum(penalties * offsets**2) / 2 - np.sum(targets * log_probabilities)
        by_scale = (gradient[:score_count] * own_class).reshape(block_count, -1).sum(axis=1)
        return loss, np.append(by_scale, gradient + penalties * offsets)

    # A negative scale would turn the chance pattern of a useless model into confidence.
    is_mixed = allow_mixing and len(truth) >= MIN_CASES_FOR_MIXING and block_count == 1
    mixing_bounds = [(None, None) if is_mixed else (0, 0)] * score_count * class_count
    intercept_bounds = [(None, None)] * is_source.shape[1] * class_count
    bounds = [(1e-3, None)] * block_count + mixing_bounds + intercept_bounds
    start = np.append(np.ones(block_count), np.zeros(len(bounds) - block_count))
    solution = optimize.minimize(compute_loss, start, jac=True, bounds=bounds)
    weights = build_weights(solution.x)[:score_count]
    logits, intercepts = scores @ weights, np.zeros(class_count)
    for _ in range(200):
        predicted_proportions = softmax(logits + intercepts, axis=1).mean(axis=0)
        intercepts += (step := np.log(targets.mean(axis=0) / predicted_proportions))
        if abs(step).max() < 1e-13:
            break
    return np.vstack([weights, intercepts])
