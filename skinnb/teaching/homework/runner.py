"""Running an answer in a worker process, with limits on its time, memory and output."""

import json
import os
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import psutil

from skinnb.teaching.homework import sandbox, worker
from skinnb.teaching.homework.submission import Program
from skinnb.teaching.outcomes import Trials

MAX_MEMORY_BYTES = 2 * 2**30
MAX_PROCESS_COUNT = 32
MAX_REPLY_BYTES = 2**20
POLL_SECONDS = 0.05
_WORKER_VARIABLES = {"MPLBACKEND": "Agg", "OPENBLAS_NUM_THREADS": "1"}


class AnswerError(Exception):
    """An answer has no outcomes. The message is for the student."""


class Runner:
    """Runs programs, sandboxed if ``use_sandbox``, with ``timeout`` seconds for each statement.

    The sandbox hides ``private_directories``. If it cannot start, InputError is raised.
    """

    def __init__(
        self, *, timeout: int, use_sandbox: bool = True, private_directories: Iterable[Path] = ()
    ) -> None:
        self.timeout = timeout
        self._command = [sys.executable, "-P", "-m", worker.__name__]
        self._environment = os.environ | _WORKER_VARIABLES
        if use_sandbox:
            self._command[:0] = sandbox.build_sandbox_prefix(private_directories)
            self._environment = sandbox.build_sandbox_environment() | _WORKER_VARIABLES
            sandbox.require_sandbox(self._command, self._environment)
        # A whole class may share one faulty loop.
        max_worker_count = psutil.virtual_memory().available // MAX_MEMORY_BYTES
        self._worker_slots = threading.Semaphore(max(1, max_worker_count))

    def run_program(
        self, program: Program, batches: Sequence[Trials], expected_bytes: int = 0
    ) -> list[Any]:
        """Return the outcomes of ``program``'s answer on the trials of all ``batches``.

        A batch is sent only after the one before it is answered, so no practice outcome or error
        can quote a hidden trial. ``expected_bytes`` is the size of the right outcomes as JSON.
        Raise AnswerError for the student's fault, and OSError if the worker does not start.
        """
        max_bytes = MAX_REPLY_BYTES + 4 * expected_bytes
        with (
            self._worker_slots,
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
            _WorkerProcess(self._command, self._environment, directory, max_bytes) as process,
        ):
            statements = [*program.statements, f"{worker.ANSWER_VARIABLE} = ({program.answer})"]
            errors = [process.send_request(code, self.timeout) for code in statements]
            if errors[-1]:
                raise AnswerError(f"Your code raised {next(filter(None, errors))}")
            outcomes = []
            for trials in batches:
                reply = process.send_request(trials, self.timeout)
                if not isinstance(reply, list) or len(reply) != len(trials or [()]):
                    raise AnswerError("Your code gave no result.")
                outcomes += reply
            return outcomes


class _WorkerProcess:
    """A worker, with a watchdog thread that kills it and its descendants at any limit."""

    def __init__(
        self, command: list[str], environment: dict[str, str], directory: str, max_reply_bytes: int
    ) -> None:
        self._process = psutil.Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, cwd=directory
        )
        self._max_reply_bytes = max_reply_bytes
        self._processes: set[psutil.Process] = {self._process}
        self._set_timeout(sandbox.START_TIMEOUT_SECONDS)
        self._stop_reason = "Your code crashed Python."
        self._has_request = False
        self._finished = threading.Event()
        self._watchdog = threading.Thread(target=self._enforce_limits)

    def __enter__(self) -> "_WorkerProcess":
        self._watchdog.start()
        if not self._process.stdout.readline():
            self.__exit__()
            raise OSError("the worker process did not start")
        return self

    def __exit__(self, *_exception: object) -> None:
        self._finished.set()
        self._watchdog.join()
        with suppress(OSError):  # A request may still be in the buffer.
            self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()

    def send_request(self, request: object, timeout: int) -> Any:
        """Return the worker's reply to ``request``, or raise AnswerError."""
        self._set_timeout(timeout)
        self._has_request = True
        with suppress(OSError):  # A dead worker shows as an empty reply.
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
        line = self._process.stdout.readline(self._max_reply_bytes)
        if len(line) == self._max_reply_bytes:
            raise AnswerError("Your code gave a result that is far too large.")
        try:
            return json.loads(line)
        except (ValueError, RecursionError):
            raise AnswerError(self._stop_reason) from None

    def _set_timeout(self, timeout: int) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout

    def _enforce_limits(self) -> None:
        while not self._finished.wait(POLL_SECONDS):
            if exceeded_limit := self._find_exceeded_limit():
                self._stop_reason = f"Your code was stopped {exceeded_limit}."
                break
        self._update_processes()
        for process in self._processes:
            with suppress(psutil.Error):
                process.kill()

    def _find_exceeded_limit(self) -> str:
        if self._has_request:  # This reads the whole process table, so it waits for an answer.
            self._update_processes()
        memory_bytes = 0
        for process in self._processes:
            with suppress(psutil.Error):
                memory_bytes += process.memory_info().rss
        if memory_bytes > MAX_MEMORY_BYTES:
            return f"at {MAX_MEMORY_BYTES >> 20} MiB of memory"
        if len(self._processes) > MAX_PROCESS_COUNT:
            return f"at {MAX_PROCESS_COUNT} processes"
        return f"after {self._timeout} seconds" if time.monotonic() > self._deadline else ""

    def _update_processes(self) -> None:
        """Track the live descendants, including those whose parent has since exited."""
        with suppress(psutil.Error):
            self._processes.update(self._process.children(recursive=True))
        self._processes = {process for process in self._processes if process.is_running()}
