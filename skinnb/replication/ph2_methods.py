"""The methods of paper A's experiment, each derived from the registry's."""

from dataclasses import replace

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skinnb.classifiers import paper_a_pipeline
from skinnb.features import FeatureOptions
from skinnb.models.methods import Method
from skinnb.models.paper_a_features import select_family
from skinnb.models.registry import REGISTRY
from skinnb.replication import paper_a

# The experiments score each method's `estimator`, since the paper calibrates nothing.
PAPER_A = REGISTRY["paper_a"].method
LOGISTIC = REGISTRY["paper_a_logistic"].method
OPTIONS = FeatureOptions(levels=max(paper_a.LEVELS))


def select_features(
    method: Method, options: FeatureOptions, family: str = "all", *, levels: int = 3
) -> Method:
    """Return ``method`` on the features of ``options`` that :func:`select_family` names."""
    columns = select_family(options.names(), family, levels=levels)
    return replace(method, features=options, columns=columns)


def add_dictionary(method: Method, coverage: float) -> Method:
    """Return ``method`` with a first step that keeps the DRLBP patterns of this ``coverage``."""
    names = method.columns or method.extractors[0].get_names()
    dictionary_step = paper_a_pipeline(names, dictionary=coverage).steps[0]
    return replace(method, estimator=Pipeline([dictionary_step, *clone(method.estimator).steps]))


def _build_method(
    base: Method, family: str = "all", *, levels: int = 3, percent: int = 100
) -> Method:
    method = base.set_params(ttestselector__percent=percent)
    return select_features(method, OPTIONS, family, levels=levels)


def _build_models(base: Method) -> dict[str, Method]:
    """Return each of ``paper_a.MODELS``, with the classifier of ``base``."""
    return {
        "moments": _build_method(base, "moments"),
        "drlbp": _build_method(base, "drlbp"),
        **{f"garch{n}": _build_method(base, "garch", levels=n) for n in paper_a.LEVELS},
        **{f"top{n}": _build_method(base, percent=n) for n in paper_a.PERCENTAGES},
    }


# Every model of the paper, and a linear control for each headline model.
METHODS = _build_models(PAPER_A) | {
    f"{name}_logistic": method
    for name, method in _build_models(LOGISTIC).items()
    if name in paper_a.HEADLINE_MODELS
}
