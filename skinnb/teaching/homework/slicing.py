"""Program slicing: finding the statements of a notebook on which an expression depends."""

import ast
import functools
import re
import symtable
import warnings
from collections.abc import Iterator, Sequence

from IPython.core.inputtransformer2 import TransformerManager

_DEFINITIONS = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
# These functions do not mutate their arguments.
_OUTPUT_FUNCTIONS = ("check", "display", "print", "show", "show_recorded")


class Statement:
    """A top-level statement, with the global names that it binds, reads and mutates."""

    def __init__(self, node: ast.stmt) -> None:
        self.node, self.code = node, ast.unparse(node)
        scope = symtable.symtable(self.code, "cell", "exec")
        symbols = scope.get_symbols()
        self.imported = {symbol.get_name() for symbol in symbols if symbol.is_imported()}
        self.bound = self.imported | {each.get_name() for each in symbols if each.is_assigned()}
        # A loop or a branch may keep the earlier value, and `+=` reads it.
        self.overwritten = self.bound if isinstance(node, _DEFINITIONS) else set()
        if isinstance(node, ast.Assign):
            self.overwritten = {each.id for each in node.targets if isinstance(each, ast.Name)}
        self.read_on_call = set(_find_nested_globals(scope))
        self.read = self.read_on_call | {
            each.get_name() for each in symbols if each.is_referenced()
        }
        self.mutated = set() if isinstance(node, _DEFINITIONS) else set(_find_mutated_names(node))


@functools.lru_cache(maxsize=256)  # All submissions share the lesson's own cells.
def parse_cell(source: str) -> tuple[Statement, ...]:
    """Parse a code cell's ``source``, which may hold IPython's commands."""
    untimed = re.sub(r"\A\s*%%(time|capture)\b.*|(?<![^\n])%time ", "", source)
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(TransformerManager().transform_cell(untimed))
        return tuple(Statement(node) for node in module.body)


def compute_slice(expression: str, statements: Sequence[Statement]) -> tuple[str, ...]:
    """Return the code of those ``statements`` on which ``expression``, run after them, depends."""
    expression_names = Statement(ast.parse(expression).body[0]).read
    modules = {"np"}.union(*(statement.imported for statement in statements))
    late_bound: set[str] = set()
    while True:
        live_names, required = expression_names | late_bound, []
        for statement in reversed(statements):
            changed = statement.bound | (statement.mutated - modules)
            if changed & live_names or statement.code.endswith("import *"):
                required.append(statement)
                live_names = (live_names - statement.overwritten) | statement.read
        # A function may read a name that is bound below it, so repeat with those names.
        read_on_call = set().union(*(statement.read_on_call for statement in required))
        if read_on_call <= late_bound:
            return tuple(statement.code for statement in reversed(required))
        late_bound |= read_on_call


def _find_nested_globals(scope: symtable.SymbolTable) -> Iterator[str]:
    for child in scope.get_children():
        yield from (symbol.get_name() for symbol in child.get_symbols() if symbol.is_global())
        yield from _find_nested_globals(child)


def _find_mutated_names(statement: ast.stmt) -> Iterator[str]:
    """Yield the names that may change in place, as in ``x[0] = 1``, ``x.sort()`` or ``fill(x)``."""
    for node in ast.walk(statement):
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                targets = [node.value]
            case ast.Expr(ast.Call(ast.Attribute(receiver), arguments)):
                targets = [receiver, *arguments]
            case ast.Expr(ast.Call(ast.Name(name), arguments)) if name not in _OUTPUT_FUNCTIONS:
                targets = arguments
            case _:
                targets = []
        for target in targets:
            while isinstance(target, ast.Subscript | ast.Attribute):
                target = target.value
            if isinstance(target, ast.Name):
                yield target.id
