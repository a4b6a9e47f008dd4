"""Errors that a user can act on."""

from typing import get_args


class InputError(ValueError):
    """A file, directory or option cannot be used. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of the traceback, which ``%tb`` gives."""
        return [f"{type(self).__name__}: {self}"]


class WeightsError(InputError):
    """A model cannot be loaded. Unlike an error in one image, this stops a batch."""


def format_option(name: str) -> str:
    """Name an option for an error message, as both Python and the command line spell it.

    >>> format_option("label_column")
    '`label_column` (--label-column)'
    """
    return f"`{name}` (--{name.replace('_', '-')})"


def require_choice(name: str, value: object, choices: object) -> None:
    """Raise InputError unless ``value`` is in ``choices``, a ``Literal`` type or a collection."""
    allowed = get_args(choices) or tuple(choices)  # type: ignore[arg-type]
    if value not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise InputError(f"`{name}` must be one of {listed}, got {value!r}.")
