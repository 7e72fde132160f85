"""Finding the file that a table's cell names, though the table was made on another system."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from shortcut_bench.datasets.reading.finding import entries, is_image_name
from shortcut_bench.datasets.reading.unreadable import Missing, Unreadable


class ImageFinder:
    """Allows backslashes, another letter case or Unicode form, and a name without its extension."""

    def __init__(self, *folders: Path) -> None:
        self.folders = [str(folder) for folder in dict.fromkeys(folders)]
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, cell: str) -> str:
        parts = [part for part in cell.replace("\\", "/").split("/") if part not in ("", ".")]
        for folder in ["/"] if cell.startswith("/") else self.folders:
            if parts and (path := self._walk(folder, parts)):
                return path
        raise Missing

    def _walk(self, path: str, parts: list[str]) -> str | None:
        for part in parts:
            exact = f"{path.rstrip('/')}/{part}"
            if _exists(exact):
                path = exact
                continue
            matches = self._listing(path).get(_folded(part), [])
            if len(matches) > 1:
                raise Unreadable(f"could be {' or '.join(matches)}")
            if not matches:
                return None
            path = f"{path.rstrip('/')}/{matches[0]}"
        return path

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict[str, list[str]](list)
            for entry in entries(folder):
                listing[_folded(entry.name)].append(entry.name)
                if is_image_name(entry.name):
                    listing[_folded(entry.name.rpartition(".")[0])].append(entry.name)
        return self._listings[folder]


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
