"""Objects of other libraries and of users in a model file, as skops archives.

Importing skops takes a second or more, so skinnb's own types do not go through it.
"""

import io
import pickle
from collections.abc import Iterable
from typing import Any

import numpy as np
import skops.io
from sklearn import feature_selection, metrics, model_selection
from sklearn.gaussian_process import kernels

from skinnb.data.dataset import format_list
from skinnb.errors import InputError, WeightsError

# What fitted scikit-learn estimators hold, beyond the estimators that skops trusts by itself.
_INTERNAL_NAMES = (
    "collections.OrderedDict",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "skinnb.models.grouped_fitting.GroupedSplitter",
)


class _Copier(pickle.Pickler):
    """Replaces a random search's distributions, which skops cannot store and predicting ignores."""

    def reducer_override(self, value: Any) -> Any:
        if hasattr(value, "rvs") and hasattr(value, "dist"):
            return str, (f"{value.dist.name}{value.args}",)
        return NotImplemented


def dump_object(value: Any) -> np.ndarray:
    """Return the bytes of an archive of ``value``, which is checked by loading it."""
    try:
        _Copier(copy := io.BytesIO()).dump(value)  # The pickle never leaves memory.
        archive = skops.io.dumps(pickle.loads(copy.getvalue()))
        skops.io.loads(archive, trusted=skops.io.get_untrusted_types(data=archive))
    except (pickle.PicklingError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{value!r} cannot be saved without its code ({error}). Define its classes and "
            "functions at the top level of a module or notebook, and use no lambda in it."
        ) from error
    return np.frombuffer(archive, np.uint8)


def load_object(archive: np.ndarray, trusted: Iterable[Any]) -> Any:
    """Invert :func:`dump_object`, if it names only scikit-learn's parts and ``trusted``."""
    # No module is trusted whole, since each also exposes what it imports.
    members = [
        *trusted,
        *(
            getattr(module, name)
            for module in (metrics, feature_selection)
            for name in module.__all__
        ),
        *(each for each in vars(model_selection).values() if isinstance(each, type)),
        *(each for each in vars(kernels).values() if isinstance(each, type(kernels.Kernel))),
    ]
    names = [*_INTERNAL_NAMES, *map(_get_qualified_name, members)]
    if unknown := sorted(set(skops.io.get_untrusted_types(data=archive.tobytes())) - set(names)):
        raise WeightsError(
            f"This model needs {format_list(unknown)}, and its file holds no code. If you trust "
            "them, import them and pass them to `load_model` as `functions`."
        )
    return skops.io.loads(archive.tobytes(), trusted=names)


def _get_qualified_name(member: Any) -> str:
    return f"{getattr(member, '__module__', '')}.{getattr(member, '__name__', '')}"
