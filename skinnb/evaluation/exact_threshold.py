"""A decision threshold with as many digits as its decisions need."""

import decimal

import numpy as np

_MIN_DIGITS = 6
_ROUND_TRIP_DIGITS = 17


def shorten_threshold(threshold: float, scores: np.ndarray) -> float:
    """Round ``threshold`` down to six digits, or as many more as keep each decision on ``scores``.

    Examples
    --------
    >>> shorten_threshold(0.123456789, np.array([0.1, 0.2]))
    0.123456
    >>> shorten_threshold(0.123456789, np.array([0.1234565, 0.2]))
    0.1234567
    """
    highest_negative = scores[scores < threshold].max(initial=-np.inf)
    for digit_count in range(_MIN_DIGITS, _ROUND_TRIP_DIGITS):
        context = decimal.Context(digit_count, decimal.ROUND_FLOOR)
        shortened = float(context.create_decimal(str(threshold)))
        if shortened > highest_negative:
            return shortened
    return float(threshold)
