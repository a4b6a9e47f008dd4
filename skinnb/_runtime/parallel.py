"""The parallel map: on threads, on processes or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from itertools import batched

import numpy as np
from tqdm import tqdm

from skinnb.errors import InputError

# Compiled code releases the GIL, so threads suffice until a batch repays starting processes.
MIN_ITEMS_FOR_PROCESSES = 1000
CLUSTER_CHUNK_SIZE = 8
WORKER_TIMEOUT_SECONDS = 60

# The results of `call_once_per_map` in the current parallel map, or None outside one.
_map_results = ContextVar[dict | None]("map_results", default=None)


def get_core_count() -> int:
    """Return the number of cores that the caller may use, which is 1 inside a parallel map."""
    import joblib  # slow to import, and `score` on a table maps nothing

    return joblib.cpu_count() if _map_results.get() is None else 1


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    title: str = "",
    progress: bool = False,
    scheduler: str | None = None,
    allow_processes: bool = False,
    item_cost: int = 1,
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, in order, holding few results at a time.

    ``progress`` shows a bar with this ``title``. ``scheduler`` is a Dask scheduler's address; its
    workers need skinnb installed and any files at the same paths. ``allow_processes`` is for a
    picklable ``function`` that holds no large model. ``item_cost`` is the number of images or fits
    in an item. A map inside ``function`` runs serially.
    """
    _raise_trim_threshold()
    task, core_count = partial(_call_as_worker, function, {}), get_core_count()
    if scheduler:
        results = _map_on_cluster(task, items, scheduler)
    elif len(items) <= 1 or _map_results.get() is not None:
        results = map(function, items)
    elif allow_processes and len(items) * item_cost >= MIN_ITEMS_FOR_PROCESSES:
        results = _map_on_processes(task, items)
    else:
        # Not joblib's threads: Python exits without waiting for those, and native code then aborts.
        results = _map_in_order(ThreadPoolExecutor(core_count), task, items, 4 * core_count)
    yield from tqdm(results, title, len(items), disable=not (progress and len(items)))


def start_in_background[Result](function: Callable[[], Result]) -> Future[Result]:
    """Call ``function`` on another thread. At exit, Python waits for it, but its maps stop."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(function)
    executor.shutdown(wait=False)
    return future


def call_once_per_map[Result](function: Callable[..., Result], *arguments: Hashable) -> Result:
    """Return ``function(*arguments)``. The items of a parallel map share the first result."""
    if (results := _map_results.get()) is None:
        return function(*arguments)
    if (key := (function, arguments)) not in results:
        results[key] = function(*arguments)
    return results[key]


def _call_as_worker[Item, Result](
    function: Callable[[Item], Result], map_results: dict, item: Item
) -> Result:
    token = _map_results.set(map_results)
    try:
        return function(item)
    finally:
        _map_results.reset(token)


def _raise_trim_threshold() -> None:
    """Keep glibc from returning each image's memory to the system, and faulting it in again.

    Its threshold rises to twice the largest block of up to 32 MiB that has been freed.
    """
    np.empty(31 * 2**20, np.uint8)


def _map_in_order[Item, Result](
    executor: Executor, function: Callable[[Item], Result], items: Iterable[Item], max_pending: int
) -> Iterator[Result]:
    pending: deque[Future] = deque()
    with executor:
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                if len(pending) >= max_pending:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def _map_on_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    import joblib

    try:
        yield from joblib.Parallel(-1, return_as="generator")(map(joblib.delayed(function), items))
    except BrokenExecutor as error:
        raise InputError(
            "A worker process was killed, most likely for lack of memory. Set $LOKY_MAX_CPU_COUNT "
            "to fewer cores and run this again. Cached results are reused."
        ) from error


def _map_chunk[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    return [function(item) for item in items]


def _map_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], address: str
) -> Iterator[Result]:
    try:
        import distributed
    except ImportError as error:
        raise InputError('A cluster needs Dask: pip install ".[cluster]" in the clone.') from error
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler with workers responds at {address}: {error}"
        ) from error
    with client:
        # Tasks carry their own inputs, so the scheduler can rerun those of a worker that dies.
        chunks = batched(items, CLUSTER_CHUNK_SIZE, strict=False)
        max_pending = 4 * sum(client.nthreads().values()) + 4
        executor = client.get_executor(pure=False)
        for results in _map_in_order(executor, partial(_map_chunk, function), chunks, max_pending):
            yield from results
