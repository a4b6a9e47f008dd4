"""Normalisation of ids, headings, class names, splits and cells, for comparison."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from skinnb.errors import InputError

# Decoding puts this character in place of bytes that are not valid Unicode.
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
CAMEL_CASE_BOUNDARY = r"(?-i:(?<=[a-z])(?=[A-Z]))"
SPLIT_PATTERN = r"(train(?:ing)?|val(?:id(?:ation|ate)?)?|test(?:ing)?)"

_MISSING_VALUES = frozenset(
    ["", "na", "n/a", "nan", "<na>", "null", "\\n", "-", "?", "#n/a", "#ref!", "#value!", "#name?"]
)
# A space between two digits, and a hyphen that is not between two letters, have a meaning.
_WORD_SEPARATOR = re.compile(r"(?<!\d) | (?!\d)|(?<=[^\W\d])-(?=[^\W\d])|\.$")
_INTEGER = re.compile(r"^(-?\d+)([.,]0+|([.,]0+)?[eE]\+0+)$")
_SPLITS_BY_PREFIX = {"tr": "training", "va": "validation", "te": "test"}
_SPLIT_NAME = re.compile(
    rf"(?:isic|isbi|milk10k).*?[ _-]{SPLIT_PATTERN}(?:[ _.-].*)?"
    rf"|(?:(?:data|images?|masks?)[ _-])?{SPLIT_PATTERN}"
    r"(?:[ _-]?(?:x|set|data|dir|folder|split|images?|imgs?|masks?|labels|metadata))*"
)
_DIAGNOSIS = re.compile(
    r"\d*(non?|not)?(mel|nv|bcc|ak|akiec|bkl|df|vasc|scc|sccka|sk|unk|benign|malignant|cancer"
    r"|healthy|.*(m[eé]lanom[ae]?s?|n(ae|e|æ|ä)v(us|i)|carcinomas?|keratos[ie]s))"
)


def normalise_name(name: str) -> str:
    """Return ``name`` in NFKC form and lower case, with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def normalise_heading(name: str) -> str:
    """Return only the letters and digits of ``name``, to compare it with a known heading."""
    return re.sub(r"[\W_]+", "", normalise_name(name))


@functools.lru_cache(4096)
def normalise_label(name: str) -> str:
    """Return a user's class or column ``name`` without case or word separators.

    Signs and other punctuation are kept, since they can be all that distinguishes two classes.

    >>> [normalise_label(name) for name in ("Blue_nevus.", "blue-nevus", "BRAF-", "<1 mm", "-1")]
    ['bluenevus', 'bluenevus', 'braf-', '<1mm', '-1']
    """
    return _WORD_SEPARATOR.sub("", normalise_name(name.replace("_", " ")))


@functools.lru_cache(4096)  # A large table repeats a few values.
def normalise_cell(cell: str) -> str:
    """Return ``cell`` without an integer's decimals, or ``""`` if it marks a missing value."""
    return "" if cell.lower() in _MISSING_VALUES else _INTEGER.sub(r"\1", cell)


def split_words(text: str) -> list[str]:
    """Return the lower-case words and numbers of ``text``, split at separators and camelCase.

    >>> split_words("probBlue_nevus2")
    ['prob', 'blue', 'nevus', '2']
    """
    return re.findall(r"[^\W\d_]+|\d+", normalise_name(re.sub(CAMEL_CASE_BOUNDARY, " ", text)))


def make_group_key(kind: str, value: str) -> str:
    """Return a key such as ``"patient_id=1"``. A numeric ``value`` loses its leading zeros."""
    return f"{kind}={value.lstrip('0') or '0'}" if value.isdecimal() else f"{kind}={value}"


def make_class_matcher(classes: Sequence[str]) -> Callable[[str], str | None]:
    """Return a function that maps a name to its spelling in ``classes``, or to None.

    An exact match takes precedence. A name that matches several classes raises InputError.
    """
    spellings = defaultdict(set)
    for name in classes:
        spellings[normalise_label(name)].add(name)

    def match_class(name: str) -> str | None:
        matches = spellings.get(normalise_label(name), set())
        if name in matches:
            return name
        if len(matches) > 1:
            raise InputError(f"{name!r} matches each of the classes {sorted(matches)}. Use one.")
        return next(iter(matches), None)

    return match_class


def choose_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each of ``names`` to the most frequent of its spellings."""
    counts = Counter(names)
    by_frequency = sorted(counts, key=lambda name: (counts[name], -len(name), name))
    most_frequent = {normalise_label(name): name for name in by_frequency}
    return {
        name: unicodedata.normalize("NFC", most_frequent[normalise_label(name)]) for name in counts
    }


@functools.lru_cache(4096)
def parse_split(name: str) -> str | None:
    """Return the split that a directory's name, a table's name or a cell states, or None.

    >>> [parse_split(name) for name in ("valid", "ISIC-2017_Test_v2_Data", "latest")]
    ['validation', 'test', None]
    """
    match = _SPLIT_NAME.fullmatch(normalise_name(name).removesuffix("."))
    return _SPLITS_BY_PREFIX[(match[1] or match[2])[:2]] if match else None


def is_diagnosis(name: str) -> bool:
    """Return whether ``name`` is that of a common class of skin lesion."""
    return bool(_DIAGNOSIS.fullmatch(normalise_heading(name)))
