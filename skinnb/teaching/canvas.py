"""The axes on which an explorer draws. They are reused, since creating them is slow."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

WIDTH_INCHES, HEIGHT_INCHES = 9.0, 3.1

type Canvas = tuple[Figure, list[Axes]]
_canvas_cache: ContextVar[dict[str, Canvas]] = ContextVar("canvas_cache")


@contextmanager
def use_canvas_cache(canvases: dict[str, Canvas]) -> Iterator[None]:
    """Make :func:`get_canvas` reuse and extend ``canvases`` within the block."""
    token = _canvas_cache.set(canvases)
    try:
        yield
    finally:
        _canvas_cache.reset(token)


def get_canvas(layout: str) -> Canvas:
    """Return an empty figure and its row of axes.

    ``layout`` has a letter for each: ``i`` for an image, ``p`` for a plot, in capitals if wider.
    Fixed positions are quicker than automatic layout, and nothing moves on a redraw.
    """
    canvases = _canvas_cache.get({})
    if layout in canvases:
        _clear_canvas(*canvases[layout])
    else:
        canvases[layout] = _create_canvas(layout)
    return canvases[layout]


def _clear_canvas(figure: Figure, axes: list[Axes]) -> None:
    """Remove the artists. ``Axes.clear`` would also discard the ticks, which are slow to create."""
    for text in [*figure.texts, *figure.legends]:
        text.remove()
    for ax in axes:
        artists = [*ax.lines, *ax.images, *ax.patches, *ax.collections, *ax.texts, ax.get_legend()]
        for artist in filter(None, artists):
            artist.remove()
        ax.containers.clear()
        ax.title.set_text("")
        ax.set_prop_cycle(None)
        ax.reset_position()  # An image narrows its axes to its own aspect ratio.
        ax.relim()
        ax.set(xlim=(0, 1), ylim=(0, 1))
        ax.set_autoscale_on(True)


def _create_canvas(layout: str) -> Canvas:
    figure = Figure((WIDTH_INCHES, HEIGHT_INCHES))
    width_ratios = [1.6 if letter.isupper() else 1.0 for letter in layout]
    axes, left = [], 0.0
    for letter, ratio in zip(layout, width_ratios, strict=True):
        width = ratio / sum(width_ratios)
        if letter.lower() == "i":
            ax = figure.add_axes((left + 0.004, 0.07, width - 0.008, 0.84))
            ax.set_axis_off()
        else:
            ax = figure.add_axes((left + 0.075, 0.2, width - 0.09, 0.7))
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            # Matplotlib measures every tick for a label or title that has no fixed position.
            ax.xaxis.set_label_coords(0.5, -0.13)
            ax.yaxis.set_label_coords(-0.052 / (width - 0.09), 0.5)
            ax.set_title("", y=1)
        axes.append(ax)
        left += width
    return figure, axes
