"""Kernel ridge regression on embeddings, with calibrated probabilities."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skinnb.models.calibration import fit_calibration

# The prior variance of a source's intercept: so large that the ridge barely shrinks it.
SOURCE_PRIOR = 3.0
_BATCH_SIZE = 512


class KernelRidgeClassifier(ClassifierMixin, BaseEstimator):
    """Kernel ridge regression for each class, then a logistic calibration of those scores.

    The kernel is exp(gamma * (cos - 1)), where cos is the cosine of the angle between two rows of
    standardised features, and ``alpha`` is the ridge penalty. ``widths`` splits the columns into
    blocks of equal weight. The training rows are kept with two bits for each feature, whose
    rounding errors cancel over an embedding's thousands.

    More than ``max_rows`` are split into parts, whose regressions are averaged, so that memory
    does not grow with the square of the rows.
    """

    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        widths: Sequence[int] | None = None,
        *,
        gamma: float = 2.0,
        alpha: float = 0.2,
        max_rows: int = 10_000,
    ) -> None:
        self.widths = widths
        self.gamma = gamma
        self.alpha = alpha
        self.max_rows = max_rows

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        sources: np.ndarray | None = None,
    ) -> Self:
        """Fit, and keep in ``held_out_`` each row's probabilities as if its group were unseen.

        ``sources`` names each row's clinic or camera. Each gets an intercept of its own, which
        predictions leave out, so that a camera is not taken for a class.
        """
        from sklearn.preprocessing import StandardScaler  # slow to import, and only for fitting

        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        self.classes_, truth = np.unique(y, return_inverse=True)
        group = np.arange(len(y)) if groups is None else pd.factorize(groups)[0]
        source = np.zeros(len(y), int) if sources is None else pd.factorize(sources)[0]
        scaler, widths = StandardScaler(), np.array(self.widths or [X.shape[1]])
        for rows in (batches := [*gen_batches(len(y), _BATCH_SIZE)]):
            scaler.partial_fit(X[rows])
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        self.block_weights_ = np.repeat(1 / np.sqrt(widths * len(widths)), widths)
        quantised = np.vstack([quantise_rows(scaler.transform(X[rows])) for rows in batches])
        self.X_fit_ = pack_rows(quantised)
        self.unpack_training_rows()

        parts, targets = -(-len(y) // self.max_rows), np.eye(len(self.classes_))[truth]
        part_indices = np.random.default_rng(0).permutation(group.max() + 1)[group] % parts
        self.dual_coef_, scores = np.empty_like(targets), np.zeros_like(targets)
        for part in (part_numbers := np.unique(part_indices)):
            rows = np.flatnonzero(part_indices == part)
            self._regress(X, rows, targets[rows], group[rows], source[rows], scores)
        self.dual_coef_ /= len(part_numbers)
        self.calibration_ = fit_calibration(scores / len(part_numbers), truth, source)
        self.held_out_ = self._calibrate(scores / len(part_numbers), X)
        return self

    def unpack_training_rows(self) -> None:
        """Decode ``X_fit_``, which is two bit planes or else int8. Call this after loading."""
        is_packed = self.X_fit_.ndim == 3
        self._rows = rows = unpack_rows(self.X_fit_, len(self.mean_)) if is_packed else self.X_fit_
        squares = np.square(self.block_weights_, dtype=np.float32)
        batches = gen_batches(len(rows), _BATCH_SIZE)
        self._norms = np.sqrt(np.hstack([rows[b].astype("f4") ** 2 @ squares for b in batches]))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        kernels = (
            self._compute_kernel(normalise_rows(self._standardise(X[b])))
            for b in gen_batches(len(X), _BATCH_SIZE)
        )
        return self._calibrate(np.vstack([kernel @ self.dual_coef_ for kernel in kernels]), X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def compute_log_proba_gradients(self, x: np.ndarray) -> np.ndarray:
        """Return the (features, classes) gradient of the log-probabilities at the row ``x``.

        The row's norm is held constant. Otherwise every saliency map would sum to 0, since
        the kernel sees only the direction.
        """
        point, probabilities = self._standardise(x), self.predict_proba(x[None])[0]
        by_term = self.calibration_[:-1] @ (np.eye(len(probabilities)) - probabilities[:, None])
        by_score, by_feature = np.vsplit(by_term, [len(probabilities)])
        by_row = (
            self.dual_coef_
            @ by_score
            * (self._compute_kernel(normalise_rows(point[None])) / self._norms).T
        )
        batches = gen_batches(len(by_row), _BATCH_SIZE)
        sums = sum(self._rows[b].T.astype(x.dtype) @ by_row[b].astype(x.dtype) for b in batches)
        factors = self.gamma * self.block_weights_**2 / self.scale_ / np.linalg.norm(point)
        gradients = sums * factors[:, None]
        return gradients + by_feature if len(by_feature) else gradients

    def _standardise(self, X: np.ndarray) -> np.ndarray:
        return ((X - self.mean_) * (self.block_weights_ / self.scale_)).astype(X.dtype)

    def _compute_kernel(
        self, directions: np.ndarray, rows: np.ndarray | slice = np.s_[:]
    ) -> np.ndarray:
        """Return the kernel between unit vectors and the training ``rows``, in batches."""
        dtype, stored = directions.dtype, self._rows[rows]
        weighted, batches = (
            directions * self.block_weights_.astype(dtype),
            gen_batches(len(stored), _BATCH_SIZE),
        )
        products = np.hstack([weighted @ stored[b].T.astype(dtype) for b in batches])
        return np.exp(self.gamma * (products / self._norms[rows] - 1))

    def _calibrate(self, scores: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Return probabilities. A migrated ``calibration_`` also has a row for each feature."""
        by_score, by_feature = np.vsplit(self.calibration_[:-1], [scores.shape[1]])
        logits = scores @ by_score + X[:, : len(by_feature)] @ by_feature + self.calibration_[-1]
        return softmax(logits, axis=1)

    def _regress(
        self,
        X: np.ndarray,
        rows: np.ndarray,
        targets: np.ndarray,
        group: np.ndarray,
        source: np.ndarray,
        scores: np.ndarray,
    ) -> None:
        """Solve for these ``rows``, and add to all rows' ``scores`` as if their group were new."""
        directions = normalise_rows(self._rows[rows] * self.block_weights_.astype(X.dtype))
        gram = directions @ directions.T
        for b in gen_batches(len(rows), _BATCH_SIZE):
            gram[b] = np.exp(self.gamma * (gram[b] - 1)) + SOURCE_PRIOR * (
                source[b, None] == source
            )
        gram[np.diag_indices_from(gram)] += self.alpha
        inverse = _invert_in_place(gram)
        self.dual_coef_[rows] = dual = inverse @ targets.astype(X.dtype)

        members = pd.RangeIndex(len(rows)).groupby(group)
        group_of = dict(zip(rows.tolist(), group.tolist(), strict=True))
        # Leaving out the rows m takes inverse[:, m] @ shifts[m] from the coefficients.
        shifts = {g: np.linalg.solve(inverse[np.ix_(m, m)], dual[m]) for g, m in members.items()}
        for b in gen_batches(len(X), _BATCH_SIZE):
            kernel = self._compute_kernel(normalise_rows(self._standardise(X[b])), rows)
            scores[b] += kernel @ dual
            for row, similarities in enumerate(kernel, b.start):
                if (g := group_of.get(row)) is not None:
                    scores[row] -= inverse[members[g]] @ similarities @ shifts[g]


def _invert_in_place(matrix: np.ndarray) -> np.ndarray:
    """Invert a positive definite ``matrix``, overwriting it."""
    factor, _ = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    lower = linalg.get_lapack_funcs("potri", [factor])(factor, overwrite_c=True)[0].T
    for row in range(len(lower)):
        lower[row, row:] = lower[row:, row]
    return lower


def quantise_rows(standardised: np.ndarray) -> np.ndarray:
    """Return -3, -1, 1 or 3, by each value's sign and whether its magnitude exceeds 1."""
    return _combine_bits(standardised > 0, abs(standardised) > 1)


def pack_rows(rows: np.ndarray) -> np.ndarray:
    """Pack the output of :func:`quantise_rows` into two bits a value.

    >>> unpack_rows(pack_rows(np.array([[-3, -1, 1, 3, 1]])), 5).tolist()
    [[-3, -1, 1, 3, 1]]
    """
    return np.packbits([rows > 0, abs(rows) > 1], axis=-1)


def unpack_rows(bits: np.ndarray, features: int) -> np.ndarray:
    return _combine_bits(*np.unpackbits(bits, axis=-1, count=features))


def _combine_bits(positive: np.ndarray, large: np.ndarray) -> np.ndarray:
    return (2 * positive.view(np.int8) - 1) * (2 * large.view(np.int8) + 1)


def normalise_rows(points: np.ndarray) -> np.ndarray:
    return points / np.maximum(np.linalg.norm(points, axis=-1, keepdims=True), 1e-12)
