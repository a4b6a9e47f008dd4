import pkgutil
import re
import runpy
import shlex
from argparse import ArgumentParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import skinnb as sk
from scripts import references
from skinnb.cli import build_parser

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(ROOT / "scripts" / "refresh_docs.py")
ALL_PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKDOWN = MarkdownIt("commonmark").enable("table")


def read_pages(paths):
    return "\n".join(path.read_text("utf-8") for path in paths)


@pytest.mark.parametrize("path", SCRIPT["PAGES"], ids=lambda path: path.name)
def test_generated_blocks_are_current(path):
    page = path.read_text("utf-8")
    assert SCRIPT["fill_blocks"](page) == page, "run make docs"
    edited = re.sub(r"(<!-- \w+: \w+ -->\n\n)", r"\g<1>0.995", page)
    assert SCRIPT["fill_blocks"](edited) == page != edited


def test_every_block_is_used():
    matches = SCRIPT["BLOCK_PATTERN"].finditer(read_pages(SCRIPT["PAGES"]))
    assert {match[2] for match in matches} == set(SCRIPT["build_blocks"]())


def test_documented_commands_parse():
    scripts = re.findall(r"```sh\n(.*?)```", read_pages(ALL_PAGES), re.DOTALL)
    lines = re.findall(r"^skinnb (.*)", "".join(scripts).replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 10
    for line in lines:
        assert build_parser().parse_args(shlex.split(line, comments=True)).run


@pytest.mark.parametrize("path", ALL_PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_each_table_row_has_as_many_cells_as_its_header(path):
    for table in re.findall(r"(?:^\|.*\n)+", path.read_text("utf-8"), re.MULTILINE):
        separator_counts = {len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}
        assert len(separator_counts) == 1, table


def test_the_command_reference_has_every_option_that_help_prints(capsys):
    sections = references.render_command_reference(build_parser()).split("## skinnb ")[1:]
    assert len(sections) > 10
    for section in sections:
        with pytest.raises(SystemExit):
            build_parser().parse_args([*section.partition("\n")[0].split(), "--help"])
        usage = capsys.readouterr().out.partition("\n\n")[0]
        first_cells = re.findall(r"^\| `(.*?)`", section, re.MULTILINE)
        assert set(re.findall(r"--[\w-]+", usage)) == set(re.findall(r"--[\w-]+", str(first_cells)))


def test_a_nested_command_is_rendered_with_its_arguments():
    parser = ArgumentParser(prog="tool")
    group = parser.add_subparsers().add_parser("get")
    command = group.add_subparsers().add_parser("rows", description="copy rows")
    command.add_argument("files", nargs="+", metavar="FILE", help="at most 5%% | <empty>")
    command.add_argument("--out", required=True)
    command.add_argument("--mode", choices=["a", "b"], default="a")
    assert references.render_command_reference(parser).splitlines() == [
        "## tool get rows",
        "",
        "`tool get rows FILE ... --out OUT [options]`",
        "",
        "Copy rows.",
        "",
        "| Argument | Meaning |",
        "|---|---|",
        r"| `FILE ...` | at most 5% \| \<empty> |",
        "| `--out OUT` | required |",
        "| `--mode MODE` | by default a; choices: `a`, `b` |",
    ]


def test_a_docstring_is_rendered_with_links_fields_and_examples():
    docstring = """Rank by |t| * 2, as :func:`skinnb.fit` does.

Parameters
----------
**values : float
    At most ``n_rows``,
    and <n.

Returns
-------
array of ``int``

Examples
--------
>>> print("*a*")
*a*"""
    assert MARKDOWN.render(references.render_docstring(docstring)).splitlines() == [
        '<p>Rank by |t| * 2, as <a href="#skfit"><code>fit</code></a> does.</p>',
        "<p><strong>Parameters</strong></p>",
        "<ul>",
        "<li><code>**values</code> <em>float</em>: At most <code>n_rows</code>, and &lt;n.</li>",
        "</ul>",
        "<p><strong>Returns</strong></p>",
        "<ul>",
        "<li>array of <code>int</code></li>",
        "</ul>",
        "<p><strong>Examples</strong></p>",
        '<pre><code class="language-pycon">&gt;&gt;&gt; print(&quot;*a*&quot;)',
        "*a*",
        "</code></pre>",
    ]


def test_a_parameter_keeps_its_list_and_paragraphs():
    docstring = """Fit.

Parameters
----------
x, y
    One of:

    - a,
      b;
    - c.

    Or d."""
    assert references.render_docstring(docstring).splitlines()[4:] == [
        "- `x, y`: One of:",
        "",
        "  - a, b;",
        "  - c.",
        "",
        "  Or d.",
    ]


def test_the_python_reference_has_each_top_level_name():
    headings = re.findall(r"^### sk\.(.*)", references.render_python_reference(), re.MULTILINE)
    assert sorted(headings) == sorted(sk.__all__)


def test_each_documented_submodule_loads_as_an_attribute():
    names = re.findall(r"\bsk\.(replication|report)\.(\w+)\.(\w+)", read_pages(ALL_PAGES))
    assert ("replication", "ledger", "load") in names
    for package, submodule, member in names:
        # Plain attribute access would also find a submodule that another test has imported.
        assert hasattr(getattr(sk, package).__getattr__(submodule), member)


def find_anchors(path):
    page = path.read_text("utf-8")
    headings = re.findall(r"^#+ (.*)", page, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_each_link_to_a_page_resolves():
    broken_links = []
    for path in [*ALL_PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("notebooks/*.ipynb")]:
        links = re.findall(r"\]\(([\w./-]+\.md)(?:#([\w-]+))?\)", path.read_text("utf-8"))
        for relative_path, anchor in links:
            target = path.parent / relative_path
            if not target.is_file() or (anchor and anchor not in find_anchors(target)):
                broken_links.append(f"{path.name}: {relative_path}#{anchor}")
    assert broken_links == []


def test_each_qualified_name_in_a_docstring_exists():
    source = read_pages(ROOT.glob("skinnb/**/*.py"))
    names = {name for name in references.ROLE_PATTERN.findall(source) if name.startswith("skinnb.")}
    assert "skinnb.compare" in names
    for name in names:
        pkgutil.resolve_name(name)
