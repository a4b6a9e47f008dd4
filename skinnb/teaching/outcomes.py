"""Outcomes: what an answer returns or raises on each trial, as values that JSON can hold.

A collection other than a list is an object whose one key names its type: ``{"set": [1, 2]}``.
"""

import copy
import math
import re
import warnings
from typing import Any

import numpy as np

# Each trial's arguments. None is for an answer that is a value, and is not called.
type Trials = list[tuple] | None

PLACEHOLDER = "..."
RELATIVE_TOLERANCE = 1e-5
MAX_TEXT_LENGTH = 80
_TEMPLATES = {
    "list": "[{}]",
    "tuple": "({})",
    "array": "np.array([{}])",
    "set": "{{{}}}",
    "dict": "{{{}}}",
    "unordered": "{{{}}}",  # A set or a dict, in homework that release 0.3.0 assigned.
}
_UNORDERED_TYPES = ("set", "dict", "unordered")


def compute_outcomes(answer: Any, trials: Trials) -> list[Any]:
    """Return the outcome of ``answer`` on each of ``trials``, or its value if there are none."""
    is_called = bool(trials) and answer is not ...
    outcomes = []
    for arguments in trials or [()]:
        try:
            with warnings.catch_warnings(action="ignore"):
                value = answer(*copy.deepcopy(arguments)) if is_called else answer
                outcomes.append(encode_value(value))
        except Exception as error:  # A student's code may raise anything.
            outcomes.append({"raised": format_error(error)})
    return outcomes


def format_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def get_error(outcome: Any) -> str:
    """Return the error that ``outcome`` records, or an empty string."""
    return outcome.get("raised", "") if isinstance(outcome, dict) else ""


def split_collection(outcome: Any) -> tuple[str, list]:
    """Return the name of ``outcome``'s type and its items, or ``("", [])`` for no collection."""
    if isinstance(outcome, list):
        return "list", outcome
    for name in _TEMPLATES if isinstance(outcome, dict) else ():
        if isinstance(outcome.get(name), list):
            return name, outcome[name]
    return "", []


def get_shape(outcome: Any) -> tuple[int, ...]:
    """Return the length of the collection ``outcome``, then that of its first item, and so on."""
    type_name, items = split_collection(outcome)
    return (len(items), *get_shape(next(iter(items), None))) if type_name else ()


def is_match(actual: Any, expected: Any, tolerance: float) -> bool:
    """Compare two outcomes: numbers within the absolute ``tolerance``, and text in any case.

    A list, a tuple and an array match if their items do.
    """
    actual_type, actual_items = split_collection(actual)
    expected_type, expected_items = split_collection(expected)
    if expected_type in _UNORDERED_TYPES or actual_type in _UNORDERED_TYPES:
        if expected_type == "unordered" and actual_type in _UNORDERED_TYPES:
            actual_type = expected_type
        if actual_type != expected_type:
            return False
        actual_items, expected_items = (
            sorted(actual_items, key=str),
            sorted(expected_items, key=str),
        )
    if expected_type:
        if not actual_type or len(actual_items) != len(expected_items):
            return False
        pairs = zip(actual_items, expected_items, strict=True)
        return all(is_match(*pair, tolerance) for pair in pairs)
    if error := get_error(expected):
        return get_error(actual) == error
    if isinstance(expected, str):
        return isinstance(actual, str) and actual.strip().lower() == expected.strip().lower()
    try:
        actual, expected = float(actual), float(expected)
    except (TypeError, ValueError, OverflowError):
        return actual is None and expected is None
    is_close = math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=tolerance)
    return is_close or (math.isnan(actual) and math.isnan(expected))


def format_expression(outcome: Any) -> str:
    """Return a Python expression for the value that ``outcome`` encodes."""
    type_name, items = split_collection(outcome)
    if not type_name:
        return repr(outcome)
    if type_name == "set" and not items:
        return "set()"
    if type_name == "dict":
        texts = [": ".join(map(format_expression, split_collection(each)[1])) for each in items]
    else:
        texts = [format_expression(item) for item in items]
    comma = "," if type_name == "tuple" and len(items) == 1 else ""
    return _TEMPLATES[type_name].format(", ".join(texts) + comma)


def format_outcome(outcome: Any) -> str:
    """Return :func:`format_expression`'s text, with six decimals and cut to about a line."""
    text = re.sub(r"(\.\d{6})\d+", r"\1", format_expression(outcome))
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}..."


def format_argument(argument: Any) -> str:
    """Format a trial's ``argument``. A long array is given by its shape."""
    text = format_outcome(encode_value(argument))
    is_long_array = len(text) > MAX_TEXT_LENGTH and hasattr(argument, "shape")
    return f"an array of shape {argument.shape}" if is_long_array else text


def encode_value(value: Any) -> Any:
    """Return ``value`` as an outcome."""
    if hasattr(value, "__array__"):
        items = encode_value(np.asarray(value).tolist())
        return {"array": items} if isinstance(items, list) else items
    if isinstance(value, dict):
        if value.keys() == {"unordered"}:
            return {"unordered": encode_value(value["unordered"])}
        return {"dict": [encode_value(list(pair)) for pair in value.items()]}
    if isinstance(value, set | frozenset):
        return {"set": encode_value(list(value))}
    if isinstance(value, tuple):
        return {"tuple": encode_value(list(value))}
    if isinstance(value, list | range):
        return [encode_value(item) for item in value]
    if value is None or isinstance(value, int | str):
        return value
    if value is ...:
        return PLACEHOLDER
    return float(value) if hasattr(value, "__float__") else repr(value)
