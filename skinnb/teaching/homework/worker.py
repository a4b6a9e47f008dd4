"""The process that runs one student's answer.

Each request is a pickle on standard input, and each reply is one line of JSON on standard output.
A request is a statement, whose reply is its error or "", or else trials, whose reply is the
outcomes of ``ANSWER_VARIABLE``. The process never gets the expected outcomes.
"""

import json
import os
import pickle
import sys
from typing import Any

import numpy as np

from skinnb.teaching import exercises
from skinnb.teaching.outcomes import compute_outcomes, format_error

ANSWER_VARIABLE = "_skinnb_answer"
MAX_ERROR_LENGTH = 500


def serve_requests() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    # The student's code reads nothing, and all that it prints or displays is discarded.
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null_descriptor, descriptor)
    sys.stdout = sys.stderr = os.fdopen(null_descriptor, "w", encoding="utf-8", errors="replace")
    exercises.check = _ignore_call  # The sandbox hides the files that it reads.
    namespace = {"__name__": "__main__", "np": np, "display": _ignore_call}
    namespace["get_ipython"] = _get_shell

    print(json.dumps("ready"), file=replies, flush=True)
    while requests.peek(1):
        request = pickle.load(requests)
        reply: object
        if isinstance(request, str):
            reply = _run_statement(request, namespace)
        else:
            reply = compute_outcomes(namespace[ANSWER_VARIABLE], request)
        print(json.dumps(reply), file=replies, flush=True)


def _run_statement(code: str, namespace: dict[str, Any]) -> str:
    try:
        exec(compile(code, "your cell", "exec"), namespace)
    except BaseException as error:  # A notebook survives SystemExit too.
        return format_error(error)[:MAX_ERROR_LENGTH]
    return ""


def _ignore_call(*_arguments: Any, **_options: Any) -> None:
    pass


def _get_shell() -> Any:
    """Return an IPython shell, for a statement that uses one of its commands."""
    from IPython import InteractiveShell

    return InteractiveShell.instance()


if __name__ == "__main__":
    serve_requests()
