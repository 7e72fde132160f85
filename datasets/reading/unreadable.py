"""Saying which images cannot be read, and why."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import counted

_SHOWN = 10
_REPLACE = "Replace each with a good copy, or take it out of the data."
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")


class Unreadable(Exception):
    """One image cannot be read. The message is the cause."""


class Missing(Unreadable):
    def __init__(self) -> None:
        super().__init__("is missing")


def unidentified(start: bytes) -> Unreadable:
    """Why Pillow does not know a file that starts with these bytes."""
    if not start:
        return Unreadable("is empty")
    if start.lstrip().startswith(b"<"):
        return Unreadable("is a web page or other markup, not an image")
    if start.startswith(b"version https://git-lfs"):
        return Unreadable("is a Git LFS pointer, not the image; run `git lfs pull`")
    if start[4:8] == b"ftyp" and start[8:12] in _HEIC_BRANDS:
        return Unreadable("is a HEIC photo; convert it to JPEG or PNG")
    if start.startswith(_TIFF_STARTS):
        return Unreadable(
            "is a TIFF that is cut short, or whose pixels cannot be read (such as 64-bit numbers, or many channels); "
            "save it as grey or RGB with 8 or 16 bits"
        )
    return Unreadable("is not an image in a format that can be read")


def unreadable_images(problems: list[str], full_list: Path | None = None, hint: str = "") -> InputError:
    """The first few problems. All of a longer list go to `full_list`, or else to a temporary file."""
    shown = problems[:_SHOWN]
    if len(problems) > _SHOWN:
        shown.append(f"... and {len(problems) - _SHOWN:,} more")
        with suppress(OSError):  # A full disk must not hide the refusal.
            full_list = full_list or _private_file()
            full_list.write_text("\n".join(problems) + "\n", encoding="utf-8", errors="backslashreplace")
            shown[-1] += f"; all are listed in {full_list}"
    lines = "".join(f"  {problem}\n" for problem in shown)
    return InputError(f"{counted(len(problems), 'image')} cannot be read:\n{lines}{_REPLACE}{hint}")


def _private_file() -> Path:
    descriptor, name = tempfile.mkstemp(prefix="unreadable-images-", suffix=".txt")
    os.close(descriptor)
    return Path(name)
