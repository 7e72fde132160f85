"""A command's files on disk: written whole, left alone if unchanged, and never in place of a user's own."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

import msgspec

from shortcut_bench.core.console import warn
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.overwriting import check_outputs, opens_with

_MANIFEST = ".report.json"
_KEPT = "kept"
_ALWAYS_WRITTEN = ("table.tex", "table.md", "table.csv", "curves.csv", "macros.tex", "report.html", "chosen.toml")
_CURE = "Move it away. With `report` or `leaderboard`, you may also give --out another folder"
_has_our_opening = opens_with(
    *("% Written by Shortcut Bench", "<!-- Written by Shortcut Bench", "# The settings that sweep "),
    *("suite,method,distribution,", "suite,variant,distribution,", "row,setting,seed,stage,"),
    *("track,suite,method,", "panel,suite,method,", "panel,method,regime,"),
    *("# Leaderboard\n\n## From ", "Average and worst-group test accuracy in percent across suites."),
    '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta name="viewport" '
    'content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
)


class Outputs:
    """A folder's manifest has each file's checksum and, for a figure, a digest of what it was drawn from."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self._before = msgspec.json.decode(_read(folder / _MANIFEST), type=dict[str, tuple[str, str]])
        except msgspec.DecodeError:
            self._before = {}

    def unchanged(self, name: str, source: str) -> bytes | None:
        """The file, if it was drawn from this source and is as it was written."""
        content = _read(self.folder / name)
        return content if self._before.get(name) == (_checksum(content), source) else None

    def check(self, names: Iterable[str], inputs: Iterable[str] = (), force: bool = False) -> None:
        def is_ours(path: Path) -> bool:
            name = path.relative_to(self.folder).as_posix()
            is_known = name in self._before and (path.suffix in (".png", ".pdf") or not self._is_edited(name))
            return is_known or _has_our_opening(path)

        check_outputs((self.folder / name for name in names), is_ours, inputs=inputs, force=force, cure=_CURE)

    def write(
        self,
        files: Mapping[str, bytes | str],
        inputs: Iterable[str] = (),
        force: bool = False,
        sources: Mapping[str, str] | None = None,
    ) -> None:
        """All of them, or none if one is refused. A suite's report gives its figures' `sources`, and takes the place
        of the last such report: what only that one wrote is removed."""
        contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
        changed = [name for name, content in contents.items() if _read(self.folder / name) != content]
        self.check(changed, inputs, force)
        now = {n: (_checksum(contents[n]), _KEPT if sources is None else sources.get(n, "")) for n in contents}
        self._write_manifest(now | self._before)  # A report that is cut short still knows its files.
        for name in changed:
            if self._is_edited(name) and (edited := _read(self.folder / name)) and not force:
                write_atomically(copy := self.folder / f"{name}.{_checksum(edited)[:8]}.edited", edited)
                warn(f"{name} was changed after it was written. That version is now {copy}.")
            write_atomically(self.folder / name, contents[name])
        kept = {name: entry for name, entry in self._before.items() if sources is None or entry[1] == _KEPT}
        for path in [path for pattern in ("*", "figures/*", "tables/*") for path in self.folder.glob(pattern)]:
            name = path.relative_to(self.folder).as_posix()
            if name in self._before.keys() - kept.keys() - now.keys() and not self._is_edited(name):
                path.unlink(missing_ok=True)
        self._before |= now
        self._write_manifest(kept | now)

    def _is_edited(self, name: str) -> bool:
        return name in self._before and self._before[name][0] != _checksum(_read(self.folder / name))

    def _write_manifest(self, entries: dict[str, tuple[str, str]]) -> None:
        write_if_changed(self.folder / _MANIFEST, json.dumps(entries, indent=1, sort_keys=True).encode())


def check_report_files(folder: Path, inputs: list[str], force: bool = False) -> None:
    """So that a sweep whose report would be refused is refused before it trains."""
    Outputs(folder).check(_ALWAYS_WRITTEN, inputs, force)


def write_if_changed(path: Path, content: bytes) -> None:
    if _read(path) != content:
        write_atomically(path, content)


def _checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
