"""Where this package's files lie: to tell them from a user's, and to start another process on the same ones."""

import re
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

PACKAGES = ("shortcut_bench", "shortcut_bench.datasets", "shortcut_bench.methods")
"""In a checkout these are three folders side by side; once installed, the first holds the others."""


def folder_of(package: str) -> Path:
    return Path(import_module(package).__path__[0]).resolve()


def is_users(file: Path) -> bool:
    """Whether the file is neither ours nor a library's, wherever on the path that is installed."""
    if any(file.is_relative_to(folder) for folder in _library_folders()):
        return False
    return not any(
        part.name in ("site-packages", "dist-packages") or part.name in _installed_in(part.parent)
        for part in (file, *file.parents)
    )


def python_calling(module: str, *arguments: str) -> list[str]:
    """A command that calls the module's `main(*arguments)` with this process's path.

    So the child imports the same copy of the package, which in a SLURM job is the one that was submitted.
    """
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import main; main(*{arguments!r})"
    return [sys.executable, "-c", start, *map(str, sys.path)]


def users_classes(kind: type) -> list[type]:
    """The class and its bases, without ours and those of other libraries."""

    def is_theirs(module: str) -> bool:
        package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
        if package in ("shortcut_bench", "builtins"):
            return False
        return package == kind.__module__.partition(".")[0] or not file or is_users(Path(file).resolve())

    return [base for base in kind.__mro__ if is_theirs(base.__module__)]


@cache
def _library_folders() -> list[Path]:
    return [*map(folder_of, PACKAGES), Path(sysconfig.get_path("stdlib")).resolve()]


@cache
def _installed_in(folder: Path) -> set[str]:
    """The names that `pip install --target` put there. The user's own files may lie beside them."""
    with suppress(OSError):
        records = [record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD")]
        return set(re.findall(r"^[^/,\n]+", "\n".join(records), re.MULTILINE))
    return set()
