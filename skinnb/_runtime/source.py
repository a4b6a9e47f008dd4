"""Versions of skinnb's own code. ``import skinnb`` records when each file was last modified."""

import functools
import hashlib
import re
import sys
from pathlib import Path
from types import FunctionType

_PACKAGE = Path(__file__).parents[1]
_FILES = {
    ".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): file
    for file in _PACKAGE.rglob("[!.]*.py")
}
_MODIFIED_AT = {module: file.stat().st_mtime_ns for module, file in _FILES.items()}
_IMPORT = re.compile(r"^ *(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))", re.MULTILINE)
_DISTRIBUTIONS = {
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "pywt": "pywavelets",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}


def compute_version(*modules: str) -> str | None:
    """Hash the source of ``modules`` and of all that they import, and those libraries' versions.

    Without ``modules``, hash the whole package. Return None if the hash may not describe the
    running code: a file was saved after the import, or a notebook has replaced a function.
    """
    try:
        dependencies, version = _compute_version(modules or tuple(_FILES))
        return version if all(map(_is_unchanged, dependencies)) else None
    except FileNotFoundError:
        return None


def find_dependencies(*modules: str) -> tuple[list[str], list[str]]:
    """Return the package's modules, and the libraries, that ``modules`` import transitively."""
    pending, visited, libraries = list(modules), set(), set()
    while pending:
        module = pending.pop()
        # No result depends on this package, which only schedules and stores.
        if module in visited or module.startswith("skinnb._runtime"):
            continue
        top_level = module.partition(".")[0]
        if module in _FILES:
            visited.add(module)
            for imported, parent, names in _find_imports(module):
                pending += [
                    imported or parent,
                    *(f"{parent}.{n}" for n in re.findall(r"\w+", names)),
                ]
        elif top_level != "skinnb" and top_level not in sys.stdlib_module_names:
            libraries.add(_DISTRIBUTIONS.get(top_level, top_level))
    return sorted(visited), sorted(libraries)


@functools.cache
def _compute_version(modules: tuple[str, ...]) -> tuple[list[str], str]:
    dependencies, libraries = find_dependencies(*modules)
    digest = hashlib.sha256()
    for module in dependencies:
        digest.update(_FILES[module].read_bytes())
    for library in libraries:
        digest.update(_describe_library(library).encode())
    return dependencies, digest.hexdigest()[:16]


@functools.cache
def _find_imports(module: str) -> list[tuple[str, str, str]]:
    return _IMPORT.findall(_FILES[module].read_text("utf-8"))


@functools.cache
def _describe_library(name: str) -> str:
    from importlib import metadata

    return "".join(f"{name}=={each.version}" for each in metadata.distributions(name=name))


def _is_unchanged(module: str) -> bool:
    members = vars(sys.modules[module]).copy().values() if module in sys.modules else ()
    is_patched = any(
        type(each) is FunctionType and each.__module__ == "__main__" for each in members
    )
    return not is_patched and _FILES[module].stat().st_mtime_ns == _MODIFIED_AT[module]
