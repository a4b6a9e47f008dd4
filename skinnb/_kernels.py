"""Numba's compilation, deferred so that a command which calls no kernel never imports Numba."""

import functools
import threading
from collections.abc import Callable
from typing import Any

_creation_lock = threading.Lock()


class Kernel:
    """A ``function`` that is compiled with ``options``, or loaded from disk, on its first call.

    It releases the GIL, and may call other kernels.
    """

    def __init__(self, function: Callable, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options, self._dispatcher = function, options, None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.get_dispatcher()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        """Give Numba the attributes by which it inlines a dispatcher."""
        if name not in ("py_func", "targetoptions"):
            raise AttributeError(name)
        return getattr(self.get_dispatcher(), name)

    def get_dispatcher(self) -> Any:
        """Return ``function`` as ``numba.njit`` decorates it."""
        with _creation_lock:
            if self._dispatcher is None:
                njit = _import_numba().njit(cache=True, nogil=True, **self._options)
                self._dispatcher = njit(self._function)
        return self._dispatcher


def define_kernel(**options: Any) -> Callable[[Callable], Kernel]:
    """Return a decorator that makes a :class:`Kernel` with these ``options`` of ``numba.njit``."""
    return functools.partial(Kernel, **options)


@functools.cache
def _import_numba() -> Any:
    import numba.extending

    @numba.extending.typeof_impl.register(Kernel)
    def get_kernel_type(kernel: Kernel, _context: Any) -> Any:
        return numba.typeof(kernel.get_dispatcher())

    return numba
