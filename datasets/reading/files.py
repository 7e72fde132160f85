"""Finding files, whatever their letter case and however they were unpacked, and downloading those that are missing."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shortcut_bench.core.console import console
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.machine import OFFLINE, is_offline
from shortcut_bench.datasets.limits import MAX_FOLDER_DEPTH, check_limit
from shortcut_bench.datasets.reading.unreadable import Missing, Unreadable

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".dcm", ".dicom"),
    # These cannot be read, but they are images, and so must not be passed over in silence.
    *(".heic", ".heif"),
)
_CLUTTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}


def is_clutter(name: str) -> bool:
    """What an operating system leaves in folders."""
    return name.startswith(".") or name.casefold() in _CLUTTER


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without clutter; none if there is no such folder."""
    try:
        with os.scandir(folder) as found:
            return sorted((entry for entry in found if not is_clutter(entry.name)), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}.\nCheck its permissions.") from None


def named(folders: Iterable[Path], *names: str) -> list[Path]:
    """What these folders hold under these names, in any case, the earlier names first."""
    wanted = [name.casefold() for name in names]
    found = []
    for folder in folders:
        matches = [entry for entry in entries(folder) if entry.name.casefold() in wanted]
        found += [Path(entry) for entry in sorted(matches, key=lambda entry: wanted.index(entry.name.casefold()))]
    return [path for path in found if path.exists()]


def homes(data_root: Path, *names: str) -> list[Path]:
    """Where a data set may be: in a folder with one of its names, in one nested in that, or in the root itself."""
    outer = [path for path in named([data_root], *names) if path.is_dir()]
    return [*outer, *(path for path in named(outer, *names) if path.is_dir()), data_root]


def files_under(folder: str | Path, above: frozenset[str] = frozenset()) -> Iterator[os.DirEntry[str]]:
    """Every file at any depth. Symbolic links are followed, but not in circles."""
    check_limit(folder, len(above), "levels of folders above it", MAX_FOLDER_DEPTH, "Move the files higher up.")
    real = os.path.realpath(folder)
    if real not in above:
        for entry in entries(folder):
            if entry.is_dir():
                yield from files_under(entry.path, above | {real})
            else:
                yield entry


class ImageFinder:
    """Finds a cell's file despite backslashes, another letter case or Unicode form, or a missing extension."""

    def __init__(self, *folders: Path) -> None:
        self.folders = [str(folder) for folder in dict.fromkeys(folders)]
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, cell: str) -> str:
        for spelling in dict.fromkeys((cell, cell.replace("\\", "/"))):
            parts = [part for part in spelling.split("/") if part not in ("", ".")]
            for folder in ["/"] if cell.startswith("/") else self.folders:
                if parts and (path := self._walk(folder.rstrip("/"), parts)):
                    return os.path.normpath(path)
        raise Missing

    def _walk(self, path: str, parts: list[str]) -> str | None:
        if os.path.exists(whole := "/".join([path, *parts])):  # noqa: PTH110 (Path.exists raises for a long name)
            return whole
        for part in parts:
            matches = [part] if os.path.exists(f"{path}/{part}") else self._listing(path)[_folded(part)]  # noqa: PTH110
            if len(matches) > 1:
                raise Unreadable(f"could be {' or '.join(matches)}")
            if not matches:
                return None
            path = f"{path}/{matches[0]}"
        return path

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict[str, list[str]](list)
            for entry in entries(f"{folder}/"):
                listing[_folded(entry.name)].append(entry.name)
                if is_image_name(entry.name):
                    listing[_folded(entry.name.rpartition(".")[0])].append(entry.name)
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()


def download(urls: Sequence[str], target: Path, md5: str) -> str:
    """Try each address in turn, and return the cause if none serves. MD5 is what these data sets publish."""
    if is_offline():
        return f"{OFFLINE} is set"
    import pooch

    causes = []
    for url in urls:
        try:
            pooch.retrieve(url, f"md5:{md5}", target.name, target.parent, progressbar=console.is_terminal)
            return ""
        except ValueError:
            causes.append(f"{url} sent a file with the wrong checksum, such as the web page of a spent download quota")
        except OSError as error:
            causes.append(f"{url}: {error}")
    return "; ".join(causes)


def check_file(path: Path, what: str) -> None:
    """Refuse a file that is missing or empty, or is the error page of a failed download."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.\nIt should be {what}.")
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.\nIt should be {what}.") from None
    if not start:
        raise InputError(f"{path} is empty.\nReplace it with a whole copy of {what}.")
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise InputError(
            f"{path} is a web page, not {what}.\n"
            "A failed download leaves one, for example when Google Drive's quota is spent. "
            "Delete it, then download it again later or copy it from another machine."
        )
