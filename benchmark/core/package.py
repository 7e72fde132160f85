"""Where this package's files lie, and so which files are a user's."""

import site
import sysconfig
from functools import cache
from importlib import import_module
from pathlib import Path

PACKAGES = ("shortcut_bench", "shortcut_bench.datasets", "shortcut_bench.methods")
"""In a checkout these are three folders side by side; once installed, the first holds the others."""


def folder_of(package: str) -> Path:
    return Path(import_module(package).__path__[0]).resolve()


def is_users(file: Path) -> bool:
    """Whether the file is neither ours nor a library's."""
    return not any(file.is_relative_to(folder) for folder in _library_folders())


@cache
def _library_folders() -> list[Path]:
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [*map(folder_of, PACKAGES), *(Path(folder).resolve() for folder in installed)]
