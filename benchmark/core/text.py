"""Turning the bytes of a table or a suite file into text.

charset_normalizer's verdict on a whole file is not enough. It takes some short UTF-8 files for Windows-1252, refuses
Finnish in Windows-1252, and reads a file that mixes the two as if all were Windows-1252, so that one class becomes two.
"""

import codecs
import re
from contextlib import suppress

_HIGH = rb"\x80-\x9f\xa1-\xff"  # Beyond ASCII, without the no-break space.
_WORD_WITHOUT_ASCII = re.compile(rb"(?<![A-Za-z%s])[%s]{4,}(?![A-Za-z%s])" % (_HIGH, _HIGH, _HIGH))
"""Russian, Greek or Chinese is full of these, and Western languages have none."""
_UNDECODED = re.compile("[\udc80-\udcff]")


def decode(content: bytes, encoding: str | None = None) -> str:
    """Without `encoding`: UTF-8, UTF-16, UTF-32 or Windows-1252. Raises UnicodeError if the bytes cannot be that.

    Words in another code page are left undecoded, as they do no harm in a comment or in a column that is not used.
    Check what you take from the text with `is_undecoded`.
    """
    if encoding:
        return content.decode(encoding).removeprefix("\ufeff")
    start = content.rstrip(b"\0")[:200]
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start.count(0) > len(start) / 8:
        # The zero bytes show that it is wide, and in which order, so no text is too odd to accept.
        unmarked = "utf_16_le" if start[1::2].count(0) > start[::2].count(0) else "utf_16_be"
        if (text := _detected(content, ["utf_16", "utf_32", unmarked], threshold=float("inf"))) is None:
            raise UnicodeError("it is cut short, or is not text")
        return text
    content = content.removeprefix(codecs.BOM_UTF8)
    with suppress(UnicodeDecodeError):
        return content.decode()
    # Line by line, for a UTF-8 file that a Windows program has added to.
    lines = content.splitlines(keepends=True)
    others = [line for line in lines if is_undecoded(line.decode(errors="surrogateescape"))]
    # Only these words are judged: among paths and numbers, they would be too few to count.
    doubted = _detected(b" ".join(_WORD_WITHOUT_ASCII.findall(b"".join(others))), ["cp1252"]) is None
    western = {line: _western(line, doubted) for line in others}
    return "".join(western.get(line) or line.decode() for line in lines)


def is_undecoded(text: str) -> bool:
    return not text.isascii() and bool(_UNDECODED.search(text))


def _detected(content: bytes, encodings: list[str], threshold: float = 0.2) -> str | None:
    from charset_normalizer import from_bytes

    # A file's own word on its encoding is ignored: a cell may say "charset=" too.
    best = from_bytes(content, cp_isolation=encodings, threshold=threshold, preemptive_behaviour=False).best()
    return None if best is None else str(best)


def _western(line: bytes, doubted: bool) -> str:
    try:
        text = line.decode("cp1252")
    except UnicodeDecodeError:
        return line.decode("ascii", "surrogateescape")
    marked = list(text)  # One character a byte.
    for word in _WORD_WITHOUT_ASCII.finditer(line) if doubted else ():
        if any(map(str.isalpha, text[word.start() : word.end()])):
            marked[word.start() : word.end()] = word[0].decode("ascii", "surrogateescape")
    return "".join(marked)
