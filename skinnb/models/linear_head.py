"""A last layer on the fine-tuned network, with its calibration or standardisation folded in."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from skinnb.models.embedding import CONVNEXT_VIEW


@dataclass(frozen=True, eq=False)
class LinearHead:
    """Softmax of an affine map from the concatenated embeddings of its views.

    ``mean_`` is the average embedding, against which saliency is measured.
    """

    classes_: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray
    mean_: np.ndarray

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return softmax(X @ self.weights + self.intercepts, axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_and_embed(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities, and the embedding of the first view, the whole image."""
        return self.predict_proba(X), X[:, : CONVNEXT_VIEW.width]

    def compute_log_proba_gradients(self, x: np.ndarray) -> np.ndarray:
        """Return the (features, classes) gradient of the log-probabilities at the row ``x``."""
        return self.weights - self.weights @ self.predict_proba(x[None]).T
