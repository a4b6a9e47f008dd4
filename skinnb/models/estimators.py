"""The scikit-learn estimator of a method: building it, describing it, and its fit parameters."""

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.utils.validation import has_fit_parameter

from skinnb.classifiers import logistic_regression
from skinnb.data.dataset import Dataset
from skinnb.models.calibrated_classifier import CalibratedClassifier
from skinnb.models.embedding import Embedder
from skinnb.models.extractors import Extractor, FunctionFeatures
from skinnb.models.grouped_fitting import ignores_column_names, list_estimators
from skinnb.models.kernel_ridge import KernelRidgeClassifier
from skinnb.models.methods import Method
from skinnb.models.stacking import StackedClassifier
from skinnb.models.table_features import MetadataFeatures

MIN_EMBEDDING_WIDTH = 256
MAX_CATEGORIES = 50


def build_estimator(method: Method, *, impute: bool = False) -> BaseEstimator:
    """Return what :meth:`Method.build_estimator` describes."""
    if method.estimator is None:
        defaults = [_build_default_estimator(method, each, impute) for each in method.extractors]
        by_block = dict(zip(method.block_names, defaults, strict=True))
        return StackedClassifier(by_block) if method.is_stacked else defaults[0]
    estimator = clone(method.estimator)
    if method.table_columns or (impute and method.has_feature_function):
        estimator = add_table_encoder(estimator)
    return estimator if hasattr(estimator, "predict_proba") else CalibratedClassifier(estimator)


def add_table_encoder(estimator: BaseEstimator) -> Pipeline:
    """Put imputation and one-hot encoding before ``estimator``, except where it has its own."""
    parts = list_estimators(estimator)
    transformers = []
    if not any(type(part).__module__.startswith("sklearn.impute") for part in parts):
        imputer = SimpleImputer(keep_empty_features=True)
        transformers.append(("numbers", imputer, make_column_selector(dtype_include="number")))
    if not any(isinstance(part, OneHotEncoder | OrdinalEncoder | TargetEncoder) for part in parts):
        one_hot = OneHotEncoder(
            sparse_output=False, handle_unknown="ignore", max_categories=MAX_CATEGORIES
        )
        transformers.append(("categories", one_hot, make_column_selector(dtype_exclude="number")))
    encoder = ColumnTransformer(
        transformers, remainder="passthrough", verbose_feature_names_out=False
    )
    steps = estimator.steps if type(estimator) is Pipeline else [("estimator", estimator)]
    return Pipeline([("table_encoder", encoder.set_output(transform="pandas")), *steps])


def needs_column_names(estimator: BaseEstimator) -> bool:
    """Return False only if ``estimator`` is one of skinnb's own, which read no names."""
    modules = [type(part).__module__ for part in list_estimators(estimator)]
    is_own = any(module.startswith("skinnb.") for module in modules)
    return not (is_own and ignores_column_names(estimator))


def describe_estimator(estimator: BaseEstimator) -> str:
    """Return ``estimator`` as one line, with a stack's blocks and without the table encoder."""
    if isinstance(estimator, StackedClassifier):
        parts = (
            f"{describe_estimator(each)} for {name}" for name, each in estimator.estimators.items()
        )
        return f"a stack of {'; '.join(parts)}, weighted by grouped inner cross-validation"
    if isinstance(estimator, CalibratedClassifier):
        return f"{describe_estimator(estimator.estimator)}, calibrated by cross-validation"
    if isinstance(estimator, Pipeline):
        return ", then ".join(
            "imputation and one-hot encoding"
            if name == "table_encoder"
            else describe_estimator(step)
            for name, step in estimator.steps
        )
    return " ".join(repr(estimator).split())


def get_fit_params(
    estimator: BaseEstimator,
    training: Dataset,
    groups: np.ndarray,
    source_column: str | None = None,
) -> dict[str, np.ndarray]:
    """Return the per-image arguments of ``fit_estimator``, for the ``training`` set."""
    is_validation = np.array([case.split == "validation" for case in training])
    params = {"is_validation": is_validation}
    if source_column:
        params["sources"] = training.column(source_column)
    accepted = {name: value for name, value in params.items() if has_fit_parameter(estimator, name)}
    return {"groups": groups} | accepted


def _build_default_estimator(method: Method, extractor: Extractor, impute: bool) -> BaseEstimator:
    if isinstance(extractor, Embedder):
        return KernelRidgeClassifier(extractor.widths if method.columns is None else None)
    linear = make_pipeline(StandardScaler(), logistic_regression())
    if impute and isinstance(extractor, FunctionFeatures):
        return add_table_encoder(linear)
    if not isinstance(extractor, MetadataFeatures):
        return linear
    is_embedding = len(extractor.columns) >= MIN_EMBEDDING_WIDTH
    return add_table_encoder(KernelRidgeClassifier() if is_embedding else linear)
