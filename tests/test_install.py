"""What the package asks for, and which Python its installer selects."""

import ast
import re
import runpy
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
INSTALLER = runpy.run_path(ROOT / "scripts" / "install.py")


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def test_the_declared_libraries_are_the_imported_ones():
    files = [*ROOT.glob("skinnb/**/*.py"), *ROOT.glob("notebooks/*.ipynb")]
    statement = re.compile(r'^[ "]*(?:import (\w+)|from (\w+)[\w.]* import )', re.MULTILINE)
    modules = {a or b for file in files for a, b in statement.findall(file.read_text("utf-8"))}
    provider = packages_distributions()
    imported = names(provider[m][0] for m in modules - sys.stdlib_module_names - {"skinnb"})
    extras = PROJECT["optional-dependencies"]
    assert imported <= names([*PROJECT["dependencies"], *extras["cluster"], *extras["teach"]])
    on_every_system = names(line for line in PROJECT["dependencies"] if ";" not in line)
    assert on_every_system - imported <= {"ipykernel"}  # which runs the lessons


def test_every_file_names_a_python_that_the_package_accepts():
    conda = re.search(r"python=(\S+)", (ROOT / "environment.yml").read_text("utf-8"))[1]
    assert conda == INSTALLER["DEFAULT_PYTHON"]
    for version in (conda, INSTALLER["OLDER_MAC_PYTHON"]):
        assert version in SpecifierSet(PROJECT["requires-python"])


@pytest.mark.parametrize(
    ("machine", "macos_version", "expected"),
    [
        ("x86_64", "", "3.14"),
        ("AMD64", "", "3.14"),
        ("arm64", "15.0", "3.14"),
        ("arm64", "14.7", "3.13"),
        ("arm64", "26.1", "3.14"),
        ("arm64", "13.6.1", "3.13"),
        ("x86_64", "15.2", "3.13"),
    ],
)
def test_only_older_macs_get_an_older_python(machine, macos_version, expected):
    assert INSTALLER["select_python_version"](machine, macos_version) == expected


def test_the_installer_parses_under_an_old_python():
    source = (ROOT / "scripts" / "install.py").read_text("utf-8")
    assert ast.parse(source, feature_version=(3, 8)).body


def test_a_virtual_environment_is_rebuilt_if_its_python_differs_or_is_gone(tmp_path):
    needs_creation, running = INSTALLER["needs_creation"], sysconfig.get_python_version()
    assert needs_creation(tmp_path / "absent", running)
    venv.create(tmp_path, symlinks=True)
    assert not needs_creation(tmp_path, running)
    with pytest.raises(SystemExit, match="--venv"):
        needs_creation(tmp_path, "3.11")
    INSTALLER["get_executable"](tmp_path, "skinnb").touch()
    assert needs_creation(tmp_path, "3.11")
    INSTALLER["get_executable"](tmp_path, "python").unlink()
    assert needs_creation(tmp_path, running)


def test_no_other_directory_is_deleted(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(SystemExit, match="--venv"):
        INSTALLER["needs_creation"](tmp_path, "3.14")
    (tmp_path / "conda-meta").mkdir()
    assert not INSTALLER["needs_creation"](tmp_path, "3.14")
