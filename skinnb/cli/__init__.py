"""The ``skinnb`` command.

Each module adds its commands to the parser. A command is a function of the parsed arguments that
returns a message for each input that failed. It imports its libraries only when it runs.
"""

import atexit
import gc
import io
import os
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Sequence

from skinnb import __version__
from skinnb.cli import course, fitting, images, replicate, review, score, study
from skinnb.errors import InputError


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="skinnb",
        description="A course on melanoma classification that replicates two papers.",
        epilog="For teaching and research. Not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"skinnb {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (course, images, fitting, study, score, review, replicate):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 only if every input was processed."""
    # By default, the collector scans the libraries' objects repeatedly as they load, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # By default, OpenBLAS's idle threads spin on the cores that other images need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    for stream in (sys.stdout, sys.stderr):
        # Windows gives redirected output a code page that lacks most alphabets.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _print_error(message)
            errors = args.run(args)
    except (InputError, OSError) as error:
        errors = [str(error)]
    except MemoryError:
        errors = ["There is not enough memory. Close other programs, or use fewer images."]
    except KeyboardInterrupt:
        _print_error("interrupted. The next run reuses any cached results and checkpoints.")
        return 130
    for message in errors:
        _print_error(message)
    return 1 if errors else 0


def _print_error(message: object) -> None:
    print(f"skinnb: {message}", file=sys.stderr)
