"""Methods and fitted estimators as JSON and arrays. Decoding runs no stored code.

It builds the types listed here, and leaves all others to ``foreign_objects``. A function is stored
by its name.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skinnb._runtime.tensor_files import Arrays
from skinnb.errors import WeightsError
from skinnb.models.extractors import get_function_name
from skinnb.models.kernel_ridge import KernelRidgeClassifier

# These names, and those of the types' fields and fitted attributes, are part of the file format.
# A module is imported only for a model that needs it, since most of them take a second.
_MODULE_BY_TYPE = {
    "Augmentation": "skinnb.augmentation",
    "CalibratedClassifier": "skinnb.models.calibrated_classifier",
    "Cascade": "skinnb.classifiers",
    "DecisionThreshold": "skinnb.models.decision",
    "DeepMLP": "skinnb.mlp",
    "DominantPatterns": "skinnb.selection",
    "Embedder": "skinnb.models.embedding",
    "FeatureOptions": "skinnb.features",
    "FineTunedVGG16": "skinnb.models.fine_tuned_vgg",
    "FrozenVGG16": "skinnb.models.frozen_vgg",
    "FunctionFeatures": "skinnb.models.extractors",
    "Harmonisation": "skinnb.models.harmonisation",
    "KernelRidgeClassifier": "skinnb.models.kernel_ridge",
    "LinearHead": "skinnb.models.linear_head",
    "LogisticRegression": "sklearn.linear_model",
    "LowRankUpdates": "skinnb.models.backbones",
    "MetadataFeatures": "skinnb.models.table_features",
    "Method": "skinnb.models.methods",
    "NoveltyDetector": "skinnb.models.novelty",
    "PaperAFeatures": "skinnb.models.paper_a_features",
    "Pipeline": "sklearn.pipeline",
    "Pixels": "skinnb.models.fine_tuned_vgg",
    "QuantisedWeights": "skinnb.models.backbones",
    "Recipe": "skinnb.recipe",
    "StackedClassifier": "skinnb.models.stacking",
    "StandardScaler": "sklearn.preprocessing",
    "TTestSelector": "skinnb.selection",
    "View": "skinnb.models.embedding",
}


def encode_value(value: Any, arrays: Arrays) -> Any:
    """Return ``value`` as JSON data. Its numeric arrays are added to ``arrays``."""

    def encode_entries(entries: dict[str, Any]) -> dict[str, Any]:
        return {name: encode_value(entry, arrays) for name, entry in entries.items()}

    match value:
        case np.ndarray() if value.dtype.kind in "UO":
            return {"strings": value.tolist()}
        case np.ndarray():
            arrays[name := f"{len(arrays):03}"] = value
            return {"array": name}
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case Path():
            return str(value)
        case list():
            return [encode_value(item, arrays) for item in value]
        case tuple():
            return {"tuple": encode_value(list(value), arrays)}
        case dict():
            return {"dict": encode_entries(value)}
        case _ if callable(value) and not hasattr(value, "get_params"):
            return {"function": get_function_name(value)}
    type_name = type(value).__name__
    if type_name not in _MODULE_BY_TYPE or _import_type(type_name) is not type(value):
        from skinnb.models.foreign_objects import dump_object

        return {"skops": encode_value(dump_object(value), arrays)}
    if is_dataclass(value):
        # The segmenter is a file beside this one, wherever the directory is moved.
        names = (field.name for field in fields(value) if field.name != "segmenter")
        params, state = {name: getattr(value, name) for name in names}, {}
    else:
        params, state = value.get_params(deep=False), _get_fitted_state(value)
    return {"type": type_name, "params": encode_entries(params), "state": encode_entries(state)}


def decode_value(data: Any, arrays: Arrays, functions: Sequence[Callable] = ()) -> Any:
    """Invert :func:`encode_value`, with the user's ``functions`` and classes that it names."""

    def decode_entries(entries: dict[str, Any]) -> dict[str, Any]:
        return {name: decode_value(entry, arrays, functions) for name, entry in entries.items()}

    match data:
        case list():
            return [decode_value(item, arrays, functions) for item in data]
        case {"strings": strings}:
            return np.array(strings)
        case {"array": name}:
            return arrays[name]
        case {"tuple": items}:
            return tuple(decode_value(items, arrays, functions))
        case {"dict": entries}:
            return decode_entries(entries)
        case {"function": name}:
            return _find_function(name, functions)
        case {"skops": archive}:
            from skinnb.models.foreign_objects import load_object

            trusted = [*map(_import_type, _MODULE_BY_TYPE), *functions]
            return load_object(decode_value(archive, arrays), trusted)
        case {"type": type_name, "params": params, "state": state}:
            # A later scikit-learn may drop a hyperparameter, which a fitted model no longer needs.
            accepted = signature(value_type := _import_type(type_name)).parameters
            params = {name: value for name, value in params.items() if name in accepted}
            return restore_state(value_type(**decode_entries(params)), decode_entries(state))
    return data


def restore_state[Estimator](estimator: Estimator, state: dict[str, Any]) -> Estimator:
    """Set the fitted attributes in ``state`` on ``estimator``, and return it."""
    vars(estimator).update({name: value for name, value in state.items() if _is_fitted(name)})
    if state and isinstance(estimator, KernelRidgeClassifier):
        estimator.unpack_training_rows()
    return estimator


def _import_type(name: str) -> Any:
    return getattr(import_module(_MODULE_BY_TYPE[name]), name)


def _find_function(name: str, functions: Sequence[Callable]) -> Callable:
    matches = {function for function in functions if get_function_name(function) == name}
    if len(matches) != 1:
        raise WeightsError(
            f"This model needs one function named {name}, and its file holds no code. Pass it in "
            f"Python, as in `load_model(directory, functions=[{name}])`."
        )
    return matches.pop()


def _get_fitted_state(estimator: BaseEstimator) -> dict[str, Any]:
    return {name: value for name, value in vars(estimator).items() if _is_fitted(name)}


def _is_fitted(attribute: str) -> bool:
    is_public = attribute.endswith("_") and not attribute.startswith("_")
    return is_public or attribute == "_sklearn_output_config"  # from `set_output`
