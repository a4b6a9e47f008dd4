"""Users' names in a plot: as plain text, at a width that fits, in a font that has their glyphs."""

import functools
import textwrap
import unicodedata

from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

_DEFAULT_FONT = "DejaVu Sans"
# The first has a box for every character, and fonts of coloured emoji cannot be scaled.
_UNUSABLE_FONTS = ("Last Resort", "Emoji")


def escape_mathtext(text: str) -> str:
    """Escape ``text`` for Matplotlib, and transliterate characters that no installed font has."""
    drawable = "".join(c if c.isascii() or _find_font(c) else anyascii(c) for c in text)
    prefix = " " if drawable.startswith("_") else ""  # A legend omits labels that start with "_".
    return prefix + drawable.replace("$", r"\$")


def format_label(name: str, width: int = 24, lines: int = 2) -> str:
    """Wrap ``name`` to ``lines`` lines of ``width`` characters, eliding the middle if needed."""
    name = name[:1] + name[1:].replace("_", " ")
    if any(unicodedata.east_asian_width(character) == "W" for character in name):
        width //= 2
    max_length = width * lines
    if len(name) > max_length:
        name = f"{name[: max_length // 2]}…{name[1 - max_length // 2 :]}"
    return escape_mathtext(textwrap.fill(name, width))


def add_fonts(figure: Figure) -> None:
    """Give each text in ``figure`` the installed fonts that its characters need."""
    for text in figure.findobj(Text):
        characters = (character for character in text.get_text() if not character.isascii())
        if fonts := set(filter(None, map(_find_font, characters))) - {_DEFAULT_FONT}:
            text.set_fontfamily([_DEFAULT_FONT, *sorted(fonts)])


@functools.cache
def _find_font(character: str) -> str | None:
    """Return the name of a regular font that has ``character``, preferring sans-serif ones."""
    fonts = [
        font
        for font in font_manager.fontManager.ttflist
        if font.weight == 400 and font.style == "normal"
        if not any(name in font.name for name in _UNUSABLE_FONTS)
    ]
    fonts.sort(key=lambda font: (font.name != _DEFAULT_FONT, "Sans" not in font.name, font.name))
    for font in fonts:
        if font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
