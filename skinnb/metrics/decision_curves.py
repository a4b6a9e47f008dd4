"""Decision curve analysis: the net benefit of acting on a predicted probability."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from skinnb.errors import InputError
from skinnb.metrics.intervals import estimate_mean
from skinnb.metrics.predictions import Predictions

if TYPE_CHECKING:
    import pandas as pd

THRESHOLDS = np.arange(2, 81, 2) / 100


def compute_decision_curve(
    p: Predictions, positive: Any = None, thresholds: ArrayLike = THRESHOLDS
) -> "pd.DataFrame":
    """Return the net benefit of treating each case whose probability reaches a threshold.

    At the threshold probability t, the net benefit is (TP - FP * t / (1 - t)) / n. Treating no
    case has a net benefit of 0. Repeats are averaged.

    Parameters
    ----------
    p : Predictions
        Its scores must be probabilities.
    positive : str or int
        The name of the positive class. It is optional only if the classes are 0 and 1.
    thresholds : array of float
        Threshold probabilities in (0, 1). By default 0.02 to 0.8, in steps of 0.02.

    Returns
    -------
    DataFrame
        A row for each threshold, with the ``net_benefit``, the ``low`` and ``high`` limits of its
        95% interval over patients, and ``treat_all``, the net benefit of treating every case.

    Examples
    --------
    >>> p = Predictions([0, 1], [1, 0, 0, 0], [[[0.1, 0.9], [0.7, 0.3], [0.9, 0.1], [0.9, 0.1]]])
    >>> curve = compute_decision_curve(p, thresholds=[0.2])
    >>> curve.loc[0.2, ["net_benefit", "treat_all"]].round(4).tolist()
    [0.1875, 0.0625]
    """
    import pandas as pd  # slow to import, and most metrics do not need it

    index = p.position(positive)
    probabilities, is_positive = p.scores[..., index], p.truth == index
    if probabilities.min() < 0 or probabilities.max() > 1:
        raise InputError(
            f"`p` must hold probabilities in [0, 1], got scores from {probabilities.min():g} to "
            f"{probabilities.max():g}."
        )
    thresholds = np.atleast_1d(np.asarray(thresholds, float))
    if not np.all((thresholds > 0) & (thresholds < 1)):
        raise InputError(f"`thresholds` must be in (0, 1), got {thresholds.tolist()}.")
    rows = []
    for threshold in thresholds:
        benefits = np.where(is_positive, 1, -threshold / (1 - threshold))
        is_treated = np.mean(probabilities >= threshold, axis=0)
        rows.append([*estimate_mean(benefits * is_treated, p.groups), benefits.mean()])
    columns = ["net_benefit", "low", "high", "treat_all"]
    return pd.DataFrame(rows, pd.Index(thresholds, name="threshold"), columns)
