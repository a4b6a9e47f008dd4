"""Per-image errors as values, so that one bad image stops no other."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from skinnb._runtime.parallel import map_parallel
from skinnb.data.dataset import Case
from skinnb.errors import InputError, WeightsError


@dataclass(frozen=True)
class Failure:
    """An image that could not be processed. The message names its file and the cause."""

    image_id: str
    message: str


def map_cases[Result](
    function: Callable[[Case], Result], cases: Sequence[Case], **options: Any
) -> Iterator[Result | Failure]:
    """Yield each case's result or Failure, in order. ``options`` go to ``map_parallel``."""
    return map_parallel(partial(_capture_failure, function), cases, **options)


def raise_on_failure[Result](results: Iterable[Result | Failure]) -> Iterator[Result]:
    """Yield ``results``, and raise InputError at the first Failure."""
    for result in results:
        if isinstance(result, Failure):
            raise InputError(result.message)
        yield result


def stack_rows(
    results: Iterable[np.ndarray | Failure], count: int
) -> tuple[np.ndarray, np.ndarray, list[Failure]]:
    """Stack the arrays among ``count`` results. Also return which succeeded, and the failures."""
    rows, succeeded, failures = np.empty(0), np.ones(count, bool), list[Failure]()
    for index, result in enumerate(results):
        if isinstance(result, Failure):
            failures.append(result)
            succeeded[index] = False
            continue
        if not len(rows):
            rows = np.empty((count, *result.shape), result.dtype)
        rows[index - len(failures)] = result
    return rows[: succeeded.sum()], succeeded, failures


def _capture_failure[Result](function: Callable[[Case], Result], case: Case) -> Result | Failure:
    try:
        return function(case)
    except WeightsError:
        raise
    except InputError as error:
        names_file = any(str(path) in str(error) for path in (case.path, case.mask_path) if path)
        return Failure(case.image_id, str(error) if names_file else f"{case.path}: {error}")
    except OSError as error:
        if error.filename not in (str(case.path), str(case.mask_path)):
            raise  # A full disk is not specific to this image.
        return Failure(case.image_id, f"{error.filename} cannot be opened: {error.strerror}.")
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and "alloc" not in str(error):
            raise
        return Failure(case.image_id, f"{case.path} does not fit in memory. Save a smaller copy.")
