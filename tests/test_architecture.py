import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
MAY_IMPORT = {
    "benchmark/core": {"core"},
    "benchmark/nets": {"core", "nets"},
    "benchmark/records": {"core", "records"},
    "benchmark/training": {"core", "nets", "records", "training"},
    "benchmark/reporting": {"core", "records", "reporting"},
    "methods": {"core", "nets", "training", "methods"},
    "datasets": {"core", "datasets"},
}


def parts_imported(node):
    """The parts of our package that this code imports when it runs."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        names = [(prefix + alias.name).split(".") for alias in node.names]
        yield from (name[1] for name in names if name[0] == "shortcut_bench" and len(name) > 1)
    for child in ast.iter_child_nodes(node):
        yield from parts_imported(child)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way(folder):
    imported = {
        part for file in (CHECKOUT / folder).rglob("*.py") for part in parts_imported(ast.parse(file.read_text()))
    }
    assert "core" in imported and imported <= MAY_IMPORT[folder]


def test_every_subpackage_is_listed_for_the_wheel():
    listed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [
        file.parent.relative_to(CHECKOUT)
        for top in ("benchmark", "methods", "datasets")
        for file in (CHECKOUT / top).rglob("__init__.py")
    ]
    assert {".".join(["shortcut_bench", *folder.parts]).replace(".benchmark", "") for folder in folders} == set(listed)


@pytest.mark.parametrize("command", [[], ["report"], ["status"], ["speed"], ["list"]])
def test_help_imports_no_torch(command):
    words = [sys.executable, "-X", "importtime", CHECKOUT / "run_all.py", *command, "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "usage" in done.stdout and "argparse" in done.stderr and "torch" not in done.stderr


def test_without_the_install_the_entry_point_prints_the_install_command():
    done = subprocess.run([sys.executable, "-S", CHECKOUT / "run_all.py"], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install -e" in done.stderr
