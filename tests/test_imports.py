"""Imports point one way. Those inside functions and under TYPE_CHECKING count too."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {"cauker": ROOT / "cauker", "cauker.models": ROOT / "models"}


def modules():
    found = {}
    for package, folder in PACKAGES.items():
        for path in folder.rglob("*.py"):
            parts = path.relative_to(folder).with_suffix("").parts
            found[".".join([package, *parts]).removesuffix(".__init__")] = path
    return found


def imported(path, known):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in known else node.module


@pytest.fixture(scope="module")
def imports():
    known = modules()
    return {name: set(imported(path, known)) & known.keys() for name, path in known.items()}


def test_no_modules_import_each_other(imports):
    assert "cauker.training.fit" in imports["cauker.training.run"]  # a late import is seen
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_the_framework_never_imports_a_model(imports):
    models = {name for name in imports if name.startswith("cauker.models")}
    offenders = {name: imports[name] & models for name in imports.keys() - models}
    assert models and not any(offenders.values()), [item for item in offenders.items() if item[1]]
