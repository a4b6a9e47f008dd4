"""The metrics that a study reports. Repeats are averaged, and do not add to the sample size."""

from typing import TYPE_CHECKING, Any

import numpy as np

from skinnb.errors import InputError
from skinnb.metrics.estimates import Estimate
from skinnb.metrics.intervals import bootstrap, bootstrap_by_class, estimate_proportion
from skinnb.metrics.predictions import Predictions, majority_baseline
from skinnb.metrics.statistics import (
    GRID,
    aucs,
    compute_confusions,
    compute_roc,
    f1_scores,
    macro,
    precisions,
    recalls,
)

if TYPE_CHECKING:
    import pandas as pd


def accuracy(p: Predictions) -> Estimate:
    """Return the proportion of correct predictions, with Wilson's interval.

    Parameters
    ----------
    p : Predictions

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> f"{accuracy(p):.2f}"
    '0.75 (0.22 to 0.99)'
    """
    return estimate_proportion(p.predicted == p.truth, p.groups)


def sensitivity(p: Predictions, positive: Any = None) -> Estimate:
    """Return the true-positive rate of one class (equation 10), also called recall.

    Parameters
    ----------
    p : Predictions
    positive : str or int
        The name of the positive class. It is optional only if the classes are 0 and 1.

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> sensitivity(p, "melanoma").value
    0.5
    """
    return accuracy(p.subset(p.truth == p.position(positive)))


def specificity(p: Predictions, positive: Any = None) -> Estimate:
    """Return the true-negative rate of one class against the rest (equation 11).

    Parameters
    ----------
    p : Predictions
    positive : str or int
        The name of the positive class. It is optional only if the classes are 0 and 1.

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> specificity(p, "melanoma").value
    1.0
    """
    others = p.subset(p.truth != p.position(positive))
    return estimate_proportion(others.predicted != p.position(positive), others.groups)


def auc(p: Predictions, positive: Any = None) -> Estimate:
    """Return the area under the ROC curve of one class against the rest, with DeLong's interval.

    Parameters
    ----------
    p : Predictions
    positive : str or int
        The name of the positive class. It is optional only if the classes are 0 and 1.

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> auc(p, "melanoma").value
    0.75
    """
    return bootstrap(macro(aucs, positive), p)


def confusion(p: Predictions) -> np.ndarray:
    """Return the (k, k) confusion matrix: true classes in rows, in the order of ``p.classes``.

    Parameters
    ----------
    p : Predictions

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> confusion(p).tolist()
    [[1.0, 1.0], [0.0, 2.0]]
    """
    return compute_confusions(p, np.ones((1, len(p.truth))))[0]


def summary(p: Predictions) -> dict[str, Estimate]:
    """Return the accuracy, the majority baseline's accuracy, balanced accuracy and macro AUC.

    The last two average over the classes that have cases.

    Parameters
    ----------
    p : Predictions

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> {name: score.value for name, score in summary(p).items()}
    {'accuracy': 0.75, 'majority': 0.5, 'balanced_accuracy': 0.75, 'auc': 0.75}
    """
    return {
        "accuracy": accuracy(p),
        "majority": accuracy(majority_baseline(p)),
        "balanced_accuracy": bootstrap(macro(recalls, *p.present), p),
        "auc": bootstrap(macro(aucs, *p.present), p),
    }


def class_summary(p: Predictions, positive: Any = None) -> dict[str, Estimate]:
    """Return the sensitivity, specificity, precision, F1 and AUC of one class against the rest.

    Parameters
    ----------
    p : Predictions
    positive : str or int
        The name of the positive class. It is optional only if the classes are 0 and 1.

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> class_summary(p, "melanoma")["precision"].value
    1.0
    """
    return summarise_classes(p)[p.position(positive)]


def summarise_classes(p: Predictions) -> list[dict[str, Estimate]]:
    """Return :func:`class_summary` for each class in ``p.classes``."""
    statistics = {"precision": precisions, "f1": f1_scores, "auc": aucs}
    by_class = {name: bootstrap_by_class(statistic, p) for name, statistic in statistics.items()}
    return [
        {"sensitivity": sensitivity(p, name), "specificity": specificity(p, name)}
        | {metric: estimates[index] for metric, estimates in by_class.items()}
        for index, name in enumerate(p.classes.tolist())
    ]


def curves(p: Predictions, positive: Any = None) -> "pd.DataFrame":
    """Return one class's ROC and precision-recall curves, at 101 rates from 0 to 1.

    Parameters
    ----------
    p : Predictions
    positive : str or int
        The name of the positive class. It is optional only if the classes are 0 and 1.

    Returns
    -------
    DataFrame
        ``roc`` is the true-positive rate at each false-positive rate in the index. ``precision``
        is read at the first threshold that reaches each recall in the index.

    Examples
    --------
    >>> p = Predictions(["melanoma", "nevus"], [0, 0, 1, 1], np.eye(2)[None, [0, 1, 1, 1]])
    >>> curves(p, "melanoma").loc[0.5].tolist()
    [0.75, 1.0]
    """
    import pandas as pd  # These are slow to import, and most metrics need neither.
    from sklearn.metrics import precision_recall_curve

    index = p.position(positive)
    is_class = p.truth == index
    if is_class.all() or not is_class.any():
        raise InputError(
            f"`p` must have cases of class {p.classes[index]} and of another class, "
            f"got only {p.present}."
        )
    roc, precision = [], []
    for scores in p.scores[..., index]:
        roc.append(compute_roc(scores, is_class, GRID))
        precision_steps, recall_steps, _ = precision_recall_curve(is_class, scores)
        first_reaching = recall_steps[-2::-1].searchsorted(GRID - 1e-12)
        precision.append(precision_steps[-2::-1][first_reaching])
    return pd.DataFrame(
        {"roc": np.mean(roc, axis=0), "precision": np.mean(precision, axis=0)}, GRID
    )


def predictive_value(sensitivity: float, specificity: float, prevalence: float) -> float:
    """Return the positive predictive value, by Bayes's rule.

    Parameters
    ----------
    sensitivity, specificity : float
        Of the test, from 0 to 1.
    prevalence : float
        The proportion of the tested lesions that have the disease, from 0 to 1.

    Examples
    --------
    >>> round(predictive_value(0.9, 0.9, 0.01), 2)
    0.08
    """
    rates = {"sensitivity": sensitivity, "specificity": specificity, "prevalence": prevalence}
    for name, rate in rates.items():
        if not 0 <= rate <= 1:
            raise InputError(f"`{name}` must be a proportion in [0, 1], got {rate}.")
    true_positives = sensitivity * prevalence
    positives = true_positives + (1 - specificity) * (1 - prevalence)
    return true_positives / positives if positives else float("nan")
