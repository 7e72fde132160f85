"""A copy of the package for SLURM jobs to run, so that editing or upgrading it cannot change a job that waits."""

import hashlib
from pathlib import Path

from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.package import PACKAGES, folder_of
from shortcut_bench.runs import environment

_ENDINGS = {".py", ".toml", ".bib", ".html", ".css", ".js"}
_START = b'''"""Stands in for `python -u -m MODULE ...`, and so puts this folder first on the path."""

import runpy
import sys

del sys.argv[: sys.argv.index("-m") + 1]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
'''


class CodeCopy:
    def __init__(self, cache: Path) -> None:
        self._files = {"start.py": _START}
        for package in PACKAGES:
            root = folder_of(package)
            for path in root.rglob("[!.]*"):
                if path.suffix in _ENDINGS and path.is_file():
                    self._files[str(Path(*package.split("."), path.relative_to(root)))] = path.read_bytes()
        # The copy is in no checkout, so it is told the commit that it was taken from.
        stamp = f"\n\ndef git_commit() -> str:\n    return {environment.git_commit()!r}\n"
        self._files[f"{environment.__name__.replace('.', '/')}.py"] += stamp.encode()
        name = digest({name: hashlib.sha256(content).hexdigest() for name, content in self._files.items()})
        self.folder = cache / "code" / name
        self.start = self.folder / "start.py"

    def write(self) -> None:
        """Only what is missing or differs: scratch file systems purge old files one by one."""
        for name, content in self._files.items():
            path = self.folder / name
            if not path.is_file() or path.read_bytes() != content:
                write_atomically(path, content)
