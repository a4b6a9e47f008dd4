"""The package's shape: its top-level names, and imports that point one way."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skinnb as sk

PACKAGE = Path(sk.__file__).parent
METHODS = """augmentation classifiers drlbp features garch kmeans metrics mlp moments preprocessing
recipe segmentation selection thresholding wavelets"""
# A part may import from its own line and from those above it.
LAYERS = [
    "errors _kernels",
    METHODS,
    "_runtime",
    "data",
    "cnn",
    "models",
    "evaluation",
    "replication",
    "report",
    "teaching",
    "cli __main__",
]
LEVEL = {part: level for level, line in enumerate(LAYERS) for part in line.split()}


def find_imports(node):
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from find_imports(child)


def test_imports_point_one_way_and_only_cnn_imports_keras():
    violations = []
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in find_imports(ast.parse(file.read_text("utf-8"))):
            library, part, *_ = *name.split("."), "cli"  # `import skinnb` reaches every part
            if library == "skinnb" and part != "__version__" and LEVEL[part] > LEVEL[own]:
                violations.append((file, name))
            if library in ("keras", "tensorflow") and own != "cnn":
                violations.append((file, name))
    assert not violations


@pytest.mark.parametrize("name", sk.__all__)
def test_each_top_level_function_documents_its_parameters_and_an_example(name):
    member = getattr(sk, name)
    if inspect.isfunction(member):
        assert ">>> " in member.__doc__
        documented = re.findall(r"^([\w, *]+) : ", inspect.getdoc(member), re.MULTILINE)
        assert set(inspect.signature(member).parameters) <= set(re.findall(r"\w+", str(documented)))


@pytest.mark.slow
def test_the_synthetic_lesions_can_be_the_first_thing_asked_for():
    subprocess.run([sys.executable, "-c", "import skinnb; skinnb.synthetic.Lesion()"], check=True)
