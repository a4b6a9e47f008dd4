"""Render the command and Python references as Markdown, for ``refresh_docs.py``."""

import inspect
import re
import textwrap
from argparse import SUPPRESS, Action, ArgumentParser, _HelpAction, _SubParsersAction
from collections.abc import Iterator
from functools import cache
from operator import attrgetter

import skinnb as sk

# The section of each top-level name, by the package that defines it. "" takes the rest.
SECTION_TITLES = {
    "data": "Data sets and images",
    "models": "Methods and models",
    "evaluation": "Evaluation",
    "report": "Reports",
    "replication": "Recorded results",
    "": "Features, estimators and other types",
}
# The documented members of top-level classes and modules.
MEMBERS = {
    "Dataset": """labels groups splits has_column column split with_masks subset map_labels sample
        summary""",
    "FeatureOptions": "names",
    "FeatureTable": "whole",
    "MaskStudy": "results",
    "Model": "predict predict_dataset explain recalibrate save",
    "Predictions": "predicted present subset position aligned_with",
    "Study": "results get_predictions",
    "metrics": """accuracy sensitivity specificity summary class_summary confusion curves lead
        bootstrap wilson predictive_value compute_decision_curve majority_baseline Estimate""",
    "preprocessing": """average_filter rgb_to_lab to_grey field_of_view hair_mask remove_hair
        resize_nearest to_working_scale""",
    "segmentation": "segment dice jaccard boundary_distance",
    "kmeans": "cluster_colours",
    "thresholding": "otsu_threshold",
    "moments": "moments colour_moments",
    "wavelets": "decompose has_heavy_tails",
    "garch": "fit Garch",
    "drlbp": "codes histogram",
    "selection": "t_statistic",
    "augmentation": "Augmentation",
    "synthetic": "Lesion render ph2_like isic_like",
    "replication": "ledger.load",
}
ROLE_PATTERN = re.compile(r":\w+:`~?([\w.]+)`")
_SECTION_PATTERN = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_FIELD_PATTERN = re.compile(r"^(\S.*)((?:\n(?: +.*|$))*)", re.MULTILINE)
_EXAMPLE_PATTERN = re.compile(r"(^>>> .*(?:\n.+)*)", re.MULTILINE)
_NAMED_SECTIONS = {"Parameters", "Attributes"}
_FIELD_SECTIONS = {*_NAMED_SECTIONS, "Returns", "Yields", "Raises", "Warns"}


def render_command_reference(parser: ArgumentParser) -> str:
    """Return a section for each command of ``parser``, with what its ``--help`` prints."""
    return "\n\n".join(map(_render_command, _find_commands(parser)))


def render_python_reference() -> str:
    """Return a section for each name in ``skinnb.__all__``, with its docstring."""
    parts = []
    for title, names in _group_names().items():
        parts.append(f"## {title}")
        parts.append(", ".join(_link_name(name) for name in names if "." not in name))
        parts.extend(map(_render_member, names))
    return "\n\n".join(parts)


def render_docstring(docstring: str) -> str:
    """Convert a dedented ``docstring`` in NumPy's format to Markdown."""
    introduction, *sections = _SECTION_PATTERN.split(docstring)
    parts = [_render_prose(introduction)]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"**{title}**")
        if title in _FIELD_SECTIONS:
            fields = _FIELD_PATTERN.findall(body)
            parts.append("\n".join(_render_field(title, *field) for field in fields))
        else:
            parts.append(_render_prose(body))
    return "\n\n".join(parts)


def _find_commands(parser: ArgumentParser) -> Iterator[ArgumentParser]:
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for command in action.choices.values():
                yield from _find_commands(command)
            return
    yield parser


def _render_command(parser: ArgumentParser) -> str:
    actions = [
        action
        for action in parser._actions
        if not isinstance(action, _HelpAction) and action.help != SUPPRESS
    ]
    usage = [parser.prog]
    usage += [_format_argument(action) for action in actions if not action.option_strings]
    options = [action for action in actions if action.option_strings]
    usage += [_format_argument(action) for action in options if action.required]
    if not all(action.required for action in options):
        usage.append("[options]")

    description = parser.description.strip()
    parts = [f"## {parser.prog}", f"`{' '.join(usage)}`"]
    parts.append(_render_prose(f"{description[0].upper()}{description[1:].removesuffix('.')}."))
    if actions:
        header = ["| Argument | Meaning |", "|---|---|"]
        parts.append("\n".join([*header, *map(_render_argument_row, actions)]))
    if parser.epilog:
        parts.append(_render_prose(parser.epilog))
    return "\n\n".join(parts)


def _format_argument(action: Action) -> str:
    value = action.metavar or action.dest.upper()
    formats = {0: "", "?": f"[{value}]", "+": f"{value} ...", "*": f"[{value} ...]"}
    return f"{', '.join(action.option_strings)} {formats.get(action.nargs, value)}".strip()


def _render_argument_row(action: Action) -> str:
    notes = []
    if action.help:
        notes.append(_render_inline(action.help % vars(action)))
    elif action.default is not None:
        notes.append(f"by default {action.default}")
    elif action.required:
        notes.append("required")
    if action.choices:
        notes.append("choices: " + ", ".join(f"`{choice}`" for choice in action.choices))
    return f"| `{_format_argument(action)}` | {'; '.join(notes)} |"


@cache
def _group_names() -> dict[str, list[str]]:
    """Return the dotted names to document, by section title. Members follow their owner."""
    groups = {title: [] for title in [*SECTION_TITLES.values(), "Modules"]}
    for name in sorted(sk.__all__, key=str.lower):
        member = getattr(sk, name)
        if inspect.ismodule(member):
            title = "Modules"
        else:
            title = SECTION_TITLES.get(member.__module__.split(".")[1], SECTION_TITLES[""])
        member_names = MEMBERS.get(name, "").split()
        groups[title] += [name, *(f"{name}.{member_name}" for member_name in member_names)]
    return groups


def _render_member(name: str) -> str:
    member = attrgetter(name)(sk)
    parts = [f"{'####' if '.' in name else '###'} sk.{name}"]
    is_exception = inspect.isclass(member) and issubclass(member, Exception)
    if callable(member) and not is_exception:
        parts.append(f"`{name}{_format_signature(member)}`")
    parts.append(render_docstring(inspect.getdoc(member)))
    return "\n\n".join(parts)


def _format_signature(member: object) -> str:
    """Format without annotations. A default that is no literal, such as a path, is ``...``."""
    parameters = []
    for parameter in inspect.signature(member).parameters.values():
        if parameter.name == "self" or parameter.name.startswith("_"):
            continue
        default = parameter.default
        is_literal = isinstance(default, str | int | float | tuple | None)
        if default is not parameter.empty and not is_literal:
            default = ...
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def _render_field(section_title: str, heading: str, description: str) -> str:
    names, _, kind = heading.partition(" : ")
    if kind:
        text = f"`{names}` *{_render_inline(kind)}*"
    else:
        text = f"`{names}`" if section_title in _NAMED_SECTIONS else _render_inline(heading)
    if description.strip():
        text += f": {_render_prose(textwrap.dedent(description))}"
    return f"- {textwrap.indent(text, '  ').lstrip()}"


def _render_prose(text: str) -> str:
    parts = []
    for index, chunk in enumerate(_EXAMPLE_PATTERN.split(text)):
        if index % 2:
            parts.append(f"```pycon\n{chunk}\n```")
        else:
            parts += map(_render_paragraph, filter(str.strip, chunk.split("\n\n")))
    return "\n\n".join(parts)


def _render_paragraph(text: str) -> str:
    """Return ``text`` on one line, or on one line for each item of a list."""
    return "\n".join(map(_render_inline, re.split(r"\n(?=- )", text.strip())))


def _render_inline(text: str) -> str:
    """Join the lines of ``text``, link its roles, and escape everything outside code spans."""

    def render_token(match: re.Match) -> str:
        if target := match[1]:
            return _link_name(target.removeprefix("skinnb."))
        if code := match[2]:
            return f"`{code}`"
        return f"\\{match[0]}"

    pattern = rf"{ROLE_PATTERN.pattern}|``?(.+?)``?|[\\*\[<|$]|(?<!\w)_"
    return re.sub(pattern, render_token, " ".join(text.split()))


def _link_name(name: str) -> str:
    if any(name in names for names in _group_names().values()):
        return f"[`{name}`](#sk{name.replace('.', '').lower()})"
    return f"`{name}`"
