"""Out-of-distribution detection by PCA reconstruction error."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data


class NoveltyDetector(BaseEstimator):
    """A row's novelty is its reconstruction error under the training rows' principal components.

    Its unit is ``margin`` times the 99th percentile of that error among held-out training rows, so
    that a novelty above 1 is well beyond what they show. No column is scaled by less than
    ``floor`` times the median standard deviation, or one that is nearly always 0 would dominate.
    """

    def __init__(self, *, n_components: int = 512, margin: float = 1.5, floor: float = 0) -> None:
        self.n_components = n_components
        self.margin = margin
        self.floor = floor

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        from sklearn.model_selection import KFold  # slow to import, and only for fitting

        X = validate_data(self, X, dtype=float, ensure_min_samples=5)
        splits = KFold(5, shuffle=True, random_state=0).split(X)
        held_out = [
            self._fit_components(X[train])._compute_error(X[test]) for train, test in splits
        ]
        self.threshold_ = np.array(self.margin * np.percentile(np.concatenate(held_out), 99))
        return self._fit_components(X)

    def compute_novelty(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        return self._compute_error(validate_data(self, X, reset=False)) / self.threshold_

    def _fit_components(self, X: np.ndarray) -> Self:
        from sklearn.decomposition import PCA
        from sklearn.preprocessing import StandardScaler

        scaler, count = StandardScaler().fit(X), min(self.n_components, min(X.shape) // 2)
        scaler.scale_ = np.maximum(scaler.scale_, self.floor * np.median(np.sqrt(scaler.var_)))
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        solver = "covariance_eigh" if len(X) > X.shape[1] else "full"  # whichever is quicker
        axes = PCA(count, svd_solver=solver).fit(scaler.transform(X)).components_
        self.components_ = axes.astype(np.float16)
        return self

    def _compute_error(self, X: np.ndarray) -> np.ndarray:
        points, axes = (X - self.mean_) / self.scale_, self.components_.astype(float)
        return np.linalg.norm(points - points @ axes.T @ axes, axis=1)
