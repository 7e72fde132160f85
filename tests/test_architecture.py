import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
LAYERS = [
    "__init__",
    "cli",
    "api",
    "testing",
    "checks",
    "diagnose",
    "leaderboard",
    "launch",
    "runs",
    "models",
    "suites",
]
LAYERS += ["suites", "reporting", "methods", "datasets", "training", "nets", "selection", "store", "core"]
"""A folder uses only those after it."""
NEVER_USES = {"reporting": {"methods", "datasets", "training", "nets"}, "methods": {"datasets"}}
NEVER_USES["leaderboard"] = NEVER_USES["reporting"]
NEVER_USES["datasets"] = {"training", "nets", "selection"}
FILES = {
    file.relative_to(CHECKOUT).with_suffix("").parts[top == "benchmark" :]: file
    for top in ("benchmark", "methods", "datasets")
    for file in (CHECKOUT / top).rglob("*.py")
}


def modules_imported(file):
    """Ours, wherever the statement stands: in a function, or for the type checker alone."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, *parts in ((prefix + alias.name).split(".") for alias in node.names):
                if top == "shortcut_bench":
                    yield tuple(parts) if tuple(parts) in FILES else tuple(parts[:-1]) or ("__init__",)


IMPORTS = [(module, other) for module, file in FILES.items() for other in modules_imported(file)]


def test_a_folder_uses_only_those_below_it():
    wrong = [
        (module, other)
        for module, other in IMPORTS
        if LAYERS.index(module[0]) > LAYERS.index(other[0]) or other[0] in NEVER_USES.get(module[0], ())
    ]
    assert len(IMPORTS) > 500 and not wrong


def test_no_files_and_no_folders_import_each_other_in_a_circle():
    uses = {}
    for module, other in IMPORTS:
        fork = next(depth for depth, (a, b) in enumerate(zip(module, other, strict=False), 1) if a != b)
        uses.setdefault(module[:fork], set()).add(other[:fork])
    TopologicalSorter(uses).prepare()


def test_every_folder_says_its_job_and_is_listed_for_the_wheel():
    listed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {module[:-1] for module in FILES}
    assert {".".join(["shortcut_bench", *folder]) for folder in folders} == set(listed)
    assert all(ast.get_docstring(ast.parse(FILES[*folder, "__init__"].read_text())) for folder in folders)


@pytest.mark.skipif(sys.platform == "win32", reason="git writes links as plain files there")
def test_editors_see_every_module_under_its_installed_name():
    links = CHECKOUT / ".editor" / "shortcut_bench"
    assert {module: links.joinpath(*module).with_suffix(".py").resolve() for module in FILES} == {
        module: file.resolve() for module, file in FILES.items()
    }
    assert all(link.exists() for link in links.iterdir())


@pytest.mark.parametrize("command", [[], ["report"], ["status"], ["speed"], ["list"], ["doctor"], ["export"]])
def test_help_imports_no_torch(command):
    words = [sys.executable, "-X", "importtime", CHECKOUT / "run_all.py", *command, "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "usage" in done.stdout and "argparse" in done.stderr and "torch" not in done.stderr


def test_without_the_install_the_entry_point_prints_the_install_command():
    done = subprocess.run([sys.executable, "-S", CHECKOUT / "run_all.py"], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install -e" in done.stderr
