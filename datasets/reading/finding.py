"""Finding a data set's folders and files, whatever their letter case and however they were unpacked."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.downloads import is_web_page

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
    real = os.path.realpath(folder)
    if real not in above:
        for entry in entries(folder):
            if entry.is_dir():
                yield from files_under(entry.path, above | {real})
            else:
                yield entry


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def check_download(path: Path, what: str) -> None:
    """Refuse a file that is empty, or is the error page of a failed download."""
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.\nIt should be {what}.") from None
    if not start:
        raise InputError(f"{path} is empty.\nReplace it with a whole copy of {what}.")
    if is_web_page(start):
        raise InputError(
            f"{path} is a web page, not {what}.\n"
            "A failed download leaves one, for example when Google Drive's quota is spent. "
            "Delete it, then download it again later or copy it from another machine."
        )
