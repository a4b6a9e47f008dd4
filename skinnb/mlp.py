"""Paper A's "deep learning": sigmoid hidden layers, a linear output, squared error, momentum."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skinnb._kernels import define_kernel
from skinnb.errors import InputError

_MAX_LOSS = 1e6
# Compiled code releases the GIL but cannot be interrupted, so each call trains few epochs.
_SAMPLES_PER_CALL = 8192

_compiled = define_kernel(error_model="numpy", fastmath={"contract"})


class DivergedError(InputError):
    """The training loss diverged."""


class DeepMLP(ClassifierMixin, BaseEstimator):
    """A multilayer perceptron with an output for each class. Standardise its features first.

    Parameters
    ----------
    hidden : tuple of int
        The width of each sigmoid layer.
    learning_rate, momentum, batch_size : float, float, int
        Each batch's step is ``momentum * last_step - learning_rate * gradient``.
    max_epochs, target_error : int, float
        Training stops after this many epochs, or when the mean squared error falls to the paper's
        "predefined level". ``loss_curve_`` holds that error for each epoch.
    random_state : int
        Seeds the initial weights and the order of the samples.

    Examples
    --------
    >>> DeepMLP().fit([[-1], [1]] * 20, ["nevus", "melanoma"] * 20).predict([[1]]).tolist()
    ['melanoma']
    """

    def __init__(
        self,
        hidden: Sequence[int] = (32, 16, 8),
        *,
        learning_rate: float = 0.03,
        momentum: float = 0.9,
        batch_size: int = 16,
        max_epochs: int = 100,
        target_error: float = 0.01,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.target_error = target_error
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Train on the (n, d) features ``X`` and labels ``y``, by mini-batch gradient descent."""
        X, y = validate_data(self, X, y, dtype=float, order="C")
        check_classification_targets(y)
        for name in ("hidden", "batch_size", "max_epochs"):
            if np.any(np.less(value := getattr(self, name), 1)):
                raise InputError(f"`{name}` must be at least 1, got {value}.")
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"`y` must have at least two classes, got one class: {self.classes_}.")
        rng = np.random.default_rng(self.random_state)
        self.sizes_ = np.array([X.shape[1], *self.hidden, len(self.classes_)])
        self.weights_ = _initialise_weights(self.sizes_, rng)
        X = np.array(X)  # Numba compiles separately for read-only arrays
        targets = np.eye(len(self.classes_))[indices]
        velocity = np.zeros_like(self.weights_)
        step_options = float(self.learning_rate), float(self.momentum), self.batch_size
        self.loss_curve_: list[float] = []
        epochs_per_call = max(1, _SAMPLES_PER_CALL // len(X))
        target_error = float(self.target_error)
        for first_epoch in range(0, self.max_epochs, epochs_per_call):
            epochs = min(epochs_per_call, self.max_epochs - first_epoch)
            orders = rng.permuted(np.tile(np.arange(len(X)), (epochs, 1)), axis=1)
            self.loss_curve_ += _train_epochs(
                self.weights_,
                velocity,
                self.sizes_,
                X,
                targets,
                orders,
                *step_options,
                target_error,
            )
            if not self.loss_curve_[-1] < _MAX_LOSS:
                raise DivergedError(
                    f"Training diverged. Lower `learning_rate` ({self.learning_rate}) or "
                    f"`momentum` ({self.momentum})."
                )
            if self.loss_curve_[-1] <= target_error:
                break
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return the linear outputs, or for two classes the second minus the first."""
        outputs = self._compute_outputs(X)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the class with the highest output for each row of ``X``."""
        outputs = self._compute_outputs(X)
        return self.classes_[outputs.argmax(axis=1)]

    def _compute_outputs(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        X = np.array(validate_data(self, X, reset=False, dtype=float), order="C")
        return forward(np.array(self.weights_), np.array(self.sizes_), X)[-1]


def _initialise_weights(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw Glorot weights. A gain of 4 between hidden layers offsets the sigmoid's slope of 1/4."""
    parts = []
    for index, (inputs, outputs) in enumerate(pairwise(sizes)):
        gain = 1 if index in (0, len(sizes) - 2) else 4
        limit = gain * np.sqrt(6 / (inputs + outputs))
        matrix = rng.uniform(-limit, limit, (inputs, outputs))
        # Sigmoids centre on 1/2; this bias starts the next layer in its linear range.
        parts += [matrix.ravel(), -matrix.sum(axis=0) / 2 * (index > 0)]
    return np.concatenate(parts)


@_compiled
def layer(weights: np.ndarray, sizes: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Return views of layer ``number``'s (inputs, outputs) matrix and bias in flat ``weights``."""
    start = 0
    for previous in range(number):
        start += (sizes[previous] + 1) * sizes[previous + 1]
    inputs, outputs = sizes[number], sizes[number + 1]
    stop = start + inputs * outputs
    return weights[start:stop].reshape(inputs, outputs), weights[stop : stop + outputs]


@_compiled
def _sigmoid(z: float) -> float:
    """Return 1 / (1 + exp(-z)) to 13 digits. Unlike ``np.exp``, this arithmetic is vectorised."""
    x, power = min(max(-z, -40.0), 40.0) / 128, 1.0
    for n in range(11, 0, -1):  # Taylor's series of exp(x)
        power = 1 + power * (x * (1 / n))
    for _ in range(7):  # exp(128 x)
        power *= power
    return 1 / (1 + power)


@_compiled
def forward(weights: np.ndarray, sizes: np.ndarray, X: np.ndarray) -> list[np.ndarray]:
    """Return every layer's activations for the rows of ``X``, from ``X`` itself to the outputs."""
    activations = [X]
    for index in range(len(sizes) - 1):
        matrix, bias = layer(weights, sizes, index)
        z = activations[-1] @ matrix
        for i in range(len(z)):
            for j in range(len(bias)):
                z[i, j] += bias[j]
        values = z.reshape(-1)
        for i in range(len(values) if index < len(sizes) - 2 else 0):  # the outputs stay linear
            values[i] = _sigmoid(values[i])
        activations.append(z)
    return activations


@_compiled
def error_and_gradient(
    weights: np.ndarray, sizes: np.ndarray, X: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the mean squared error, and its backpropagated gradient, shaped as ``weights``."""
    activations = forward(weights, sizes, X)
    gradient = np.empty(len(weights))
    delta, error = activations[-1], 0.0
    for i, j in np.ndindex(delta.shape):
        residual = delta[i, j] - targets[i, j]
        delta[i, j], error = 2 * residual / targets.size, error + residual**2 / targets.size
    for index in range(len(sizes) - 2, -1, -1):
        layer_input = activations[index]
        matrix_gradient, bias_gradient = layer(gradient, sizes, index)
        np.dot(layer_input.T, delta, matrix_gradient)
        bias_gradient.fill(0)
        for i in range(len(delta)):
            for j in range(len(bias_gradient)):
                bias_gradient[j] += delta[i, j]
        if index > 0:
            delta = delta @ layer(weights, sizes, index)[0].T
            deltas, outputs = delta.reshape(-1), layer_input.reshape(-1)
            for i in range(len(deltas)):
                deltas[i] *= outputs[i] * (1 - outputs[i])  # the sigmoid's slope
    return error, gradient


@_compiled
def _train_epochs(
    weights: np.ndarray,
    velocity: np.ndarray,
    sizes: np.ndarray,
    X: np.ndarray,
    targets: np.ndarray,
    orders: np.ndarray,
    learning_rate: float,
    momentum: float,
    batch_size: int,
    target_error: float,
) -> list[float]:
    """Train an epoch for each row of ``orders``, until the loss leaves its range. Return losses."""
    errors = []
    for order in orders:
        total = 0.0
        for start in range(0, len(X), batch_size):
            batch = order[start : start + batch_size]
            error, gradient = error_and_gradient(
                weights, sizes, _take_rows(X, batch), _take_rows(targets, batch)
            )
            total += error * len(batch)
            for i in range(len(weights)):
                velocity[i] = momentum * velocity[i] - learning_rate * gradient[i]
                weights[i] += velocity[i]
        errors.append(total / len(X))
        if not target_error < errors[-1] < _MAX_LOSS:
            break
    return errors


@_compiled
def _take_rows(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return ``table[indices]``. Numba compiles and runs this loop much faster than indexing."""
    rows = np.empty((len(indices), table.shape[1]))
    for i, index in enumerate(indices):
        for j in range(table.shape[1]):
            rows[i, j] = table[index, j]
    return rows
