"""Clocks, and the row that each benchmark reports."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    measurement: str
    comparison: str = ""


class Cost(NamedTuple):
    """A command's wall-clock time, and the peak memory of its largest process."""

    seconds: float
    gigabytes: float


def time_call(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def format_seconds(seconds):
    if seconds < 1:
        return f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"
    return f"{seconds:.{int(seconds < 10)}f} s"


def run_python(*arguments, python=sys.executable, **environment):
    """Return the Cost of a Python process, with an empty cache unless $SKINNB_CACHE is given."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as log:
        script = Path(__file__).with_name("measure.py")
        command = [sys.executable, "-P", script, python, *map(str, arguments)]
        env = os.environ | {"SKINNB_CACHE": cache} | environment
        result = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True)
        if result.returncode:
            log.seek(0)
            raise RuntimeError(log.read().decode()[-2000:])
    return Cost(*map(float, result.stdout.split()))


def run_skinnb(*arguments, **environment):
    return run_python("-m", "skinnb", *arguments, **environment)
