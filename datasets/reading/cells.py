"""What a table's cells mean: when two are one value, how values are ordered, and which are numbers or blank.

A column is a Series whose index says where each row came from, so any check can name the file and the line.
"""

import json
import re
import reprlib
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.key_names import setting
from shortcut_bench.core.phrases import counted

INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a]")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")
_NUMBER = re.compile(r"[-+]?(0,\d+|\d+,(?!\d{3}$)\d+|\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
"""With a decimal point or comma, but not 1,234, which could be either of two numbers."""
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
_PROGRAMS_GAPS = {"nan", "NaN", "<NA>", "null", "NULL"}
NO_VALUE = {"nan", "na", "n/a", "<na>", "null", "\\n", "?", "-", "."}
_TRUTHS = {"true": "True", "false": "False"}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MADE_A_DATE = re.compile(rf"(?=.*\d)(?:(\d\d?)-)?({'|'.join(_MONTHS)})(\d\d?)?")
_MERELY_SPELLING = re.compile(
    r"""(?<=[^\W\d])([-.,]+(?=\s*\w)|\s-\s)  # A mark between words. A sign, or one between digits, has a meaning.
    | (?<=\d)(?<!^0)(?<!^-0),(?=\d{3}\b) | (?<=\d)[ t]00:00:00$  # A thousands mark, or a date's midnight.
    | ^(b(?=')|\*+(?=.)) | (?<=.)["'”’*.,;:!]+$ | ["'“”‘’()\s\u0300-\u036f\xad\u200c\u200d\u2060]""",
    re.VERBOSE,
)


def tidied(value: object) -> str:
    """One spelling for a cell, and for a value in the suite file that is compared with cells."""
    text = str(value)
    if not (text.isascii() and text.isalnum()):
        text = " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", text)).split())
        text = text[2:-1] if text.startswith('="') and text.endswith('"') else text  # Excel's way to keep 007.
        # pandas writes whole numbers as 1.0 once their column has had a gap.
        text = whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text
    return _TRUTHS.get(text.lower(), text)


def likeness(name: str) -> str | Decimal:
    """Equal for names that may be one value: `Cat` and `cat.`, `0.5` and `.50`, `True` and `1`."""
    with suppress(UnicodeError):  # A file that mixes UTF-8 and Windows-1252 has both.
        name = name.encode("cp1252").decode()
    plain = _MERELY_SPELLING.sub("", re.sub("[_‐-―−]", "-", unicodedata.normalize("NFKD", name).casefold()))
    if date := _MADE_A_DATE.fullmatch(plain):  # Excel turns the ages 3-9 into 9-Mar.
        plain = "{}-{}".format(*sorted([int(date[1] or date[3]), _MONTHS.index(date[2]) + 1]))
    plain = {"true": "1", "false": "0"}.get(plain, plain)
    return Decimal(plain.replace(",", ".")) if _NUMBER.fullmatch(plain) else plain


def as_number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names: numbers by their value, then words alphabetically, with `class2` before `class10`."""

    def place(name: str) -> tuple[Decimal, list[str], str]:
        start = _NUMBER.match(name.replace("−", "-"))
        parts = [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]
        return Decimal(start[0].replace(",", ".") if start else "inf"), parts, name

    return sorted(set(names), key=place)


def blanks_among(values: Collection[str], and_programs: bool = False) -> set[str]:
    """The values that stand for none. A word such as `NA` does among numbers or booleans; among names it is a name.

    `and_programs` adds what programs write for a gap, such as `nan`, even among names.
    """
    blanks = {value for value in values if not value or (value[0] == "#" and _SPREADSHEET_ERROR.fullmatch(value))}
    words = {value for value in values if value.casefold() in NO_VALUE or value == "None"}
    others = {*values} - blanks - words if words else set()
    if others and all(_NUMBER.fullmatch(value) or value in ("True", "False") for value in others):
        return blanks | words
    return blanks | (words & _PROGRAMS_GAPS if and_programs else set())


def as_texts(cells: pd.Series, convert: Any = tidied) -> pd.Series:
    """A column of any type as tidied text. A cell with no value is empty."""
    try:
        codes, distinct = pd.factorize(cells)
        # As NumPy's own, or 0.1 in float32 would be written 0.10000000149.
        values = distinct.to_numpy() if distinct.dtype.kind == "f" else distinct.tolist()
        texts = [convert(value.decode() if isinstance(value, bytes) else value) for value in values]
    except (TypeError, NotImplementedError, UnicodeDecodeError):
        is_whole = [not pd.api.types.is_scalar(cell) or isinstance(cell, bytes) for cell in cells]
        raise error_at(cells, is_whole, "which is no plain value", "Name a column of names or numbers.") from None
    return pd.Series(np.array([*texts, ""], object)[codes], cells.index, object, cells.name)


def as_numbers(cells: pd.Series) -> np.ndarray:
    """NaN for what is no number. One sure decimal comma makes every comma one, and 1.234 then ambiguous."""
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    if (unread := np.isnan(numbers)).any():
        texts = as_texts(cells[unread])
        if any("," in text and _NUMBER.fullmatch(text) for text in texts):
            texts = as_texts(
                cells, lambda cell: "" if THOUSANDS.fullmatch(str(cell)) else tidied(cell).replace(",", ".")
            )
            unread[:] = True
        numbers[unread] = pd.to_numeric(texts, errors="coerce")
    return np.asarray(numbers)


def renamed(texts: pd.Series, names: Mapping[str, Any]) -> pd.Series:
    new = {tidied(old): tidied(name) for old, name in names.items()}
    return as_texts(texts, lambda text: new.get(text, text)) if new else texts


def place_of(cells: pd.Series | pd.DataFrame, row: int) -> str:
    return "{}{}".format(*cells.index[row])


def also_at(cells: pd.Series | pd.DataFrame, other: int, row: int) -> str:
    """The place of `other`, without its file if that is the file of `row`."""
    place = place_of(cells, other)
    return place.rpartition(", ")[2] if cells.index[other][0] == cells.index[row][0] else place


def error_at(cells: pd.Series, wrong: Any, cause: str, cure: str) -> InputError:
    """At the first of the cells that are `wrong`."""
    row, others = int(np.argmax(wrong)), int(np.sum(wrong)) - 1
    cell = cells.iloc[row]
    shown = reprlib.repr(cell) if not pd.api.types.is_scalar(cell) else repr(str(cell)[:60])
    shown = "empty" if cell is None or shown == "''" else shown
    more = f" ({counted(others, 'more row')} like it)" if others > 0 else ""
    return InputError(f"{place_of(cells, row)}: the {cells.name!r} cell is {shown}, {cause}{more}.\n{cure}")


def refuse(cells: pd.Series, wrong: Any, cause: str, cure: str) -> None:
    if np.any(wrong):
        raise error_at(cells, wrong, cause, cure)


def refuse_alike(
    texts: pd.Series, names: Iterable[str], known: Iterable[str] = (), if_two: str = "give one of them another name"
) -> None:
    """Refuse one of `names` that may be another spelling of an earlier one, or of a `known` one."""
    first = {likeness(name): name for name in known}
    alike = {name: other for name in names if (other := first.setdefault(likeness(name), name)) != name}
    if alike and (wrong := texts.isin(alike).to_numpy()).any():
        other = alike[texts.iloc[row := int(wrong.argmax())]]
        seen = "".join(f" in {also_at(texts, at, row)}" for at in np.flatnonzero(texts == other)[:1])
        pairs = ", ".join(f"{quoted(old)} = {quoted(new)}" for old, new in list(alike.items())[:20])
        joining = setting("rename_values", f"{{{quoted(str(texts.name))} = {{{pairs}}}}}")
        cure = f"Spell them alike, or join them with {joining}. If they really are two, {if_two}."
        raise error_at(texts, wrong, f"which may be another spelling of {other!r}{seen}", cure)


def refuse_absent(wanted: Iterable[str], present: Collection[str], where: str) -> None:
    """A value that no row has is probably misspelt, and would do nothing in silence."""
    for value in wanted:
        if value and value not in present:
            if len(present) <= 30:
                raise unknown_name("value", value, filter(None, present), where)
            raise InputError(f"{where} has {value!r}, and no row does.\nSpell it as the table does, or take it out.")


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
