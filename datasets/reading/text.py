"""Reading a text file in the encodings that people's programs save."""

import codecs
import re
import unicodedata
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.limits import MAX_IMAGES, MAX_TABLE_BYTES
from shortcut_bench.datasets.reading.finding import check_download

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a]")


def read_lines(path: Path, what: str) -> list[str]:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.\nIt should be {what}.")
    check_download(path, what)
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over {MAX_TABLE_BYTES:,} bytes, which is the limit.\nDrop its unused columns.")
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise InputError(f"{path} is a workbook or a compressed file, not text.\nSave or unpack it as CSV.")
    text = _INVISIBLE.sub("", _decode(content, path)).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text.rstrip("\0"):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: this is not text.\nSave {what} again as CSV in UTF-8.")
    if text.count("\n") > MAX_IMAGES + 1000:
        raise InputError(f"{path} has more than {MAX_IMAGES:,} rows, which is the limit.\nUse a part of it.")
    return unicodedata.normalize("NFC", text.rstrip("\0")).split("\n")


def _decode(content: bytes, path: Path) -> str:
    wide = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), None)
    even, odd = content[0:200:2], content[1:200:2]
    if wide is None and max(even.count(0), odd.count(0)) > len(even) / 2:
        wide = "utf-16-le" if odd.count(0) > even.count(0) else "utf-16-be"
    try:
        return content.decode(wide or "utf-8")
    except UnicodeDecodeError:
        if wide:
            raise InputError(f"{path} is cut short or is not text.\nSave it again as CSV in UTF-8.") from None
    # Line by line, for a UTF-8 file that a Windows program has added to.
    lines = []
    for number, line in enumerate(content.splitlines(keepends=True), 1):
        for encoding in ("utf-8", "cp1252"):
            try:
                lines.append(line.decode(encoding))
                break
            except UnicodeDecodeError:
                continue
        else:
            raise InputError(
                f"{path}, line {number}: the text is not UTF-8, UTF-16 or Windows-1252.\nSave it again in UTF-8."
            )
    return "".join(lines)
