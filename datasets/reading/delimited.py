"""CSV and its kin as people save them. Every cell stays text: `NA` is a name and `007` is not 7."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.key_names import key, setting
from shortcut_bench.datasets.limits import MAX_COLUMNS, check_limit
from shortcut_bench.datasets.reading.cells import THOUSANDS, as_number, tidied
from shortcut_bench.datasets.reading.files import is_image_name

CELLS_AT_ONCE = 1 << 21
_SEPARATORS = ",;\t| "
_LINES_ABOVE_HEADER, _SPARE_COLUMNS, _LINES_THAT_ARE_MANY = 100, 8, 8
_RULE = re.compile(r"\s*|[-=_:+| ]{3,}")
_BARE_QUOTE = re.compile(r'(?:^|\t)"(?!(?:[^"\n]|"")*+"(?:\t|$))', re.MULTILINE)


@dataclass(frozen=True)
class TextOptions:
    """The keys of `[data]` that say how a text file is read."""

    encoding: str | None = None
    columns: Sequence[str] = ()
    allow_multiline_cells: bool = False
    allow_bare_quotes: bool = False
    text_column: str | Sequence[str] = ""
    """Free text may have any lines, and may look like a comment or a ruled line."""


class MissingColumn(InputError):
    def __init__(self, message: object, name: str) -> None:
        super().__init__(str(message))
        self.name = name


def folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").replace("-", " ").split())


def positions_in(header: Sequence[str], wanted: Mapping[str, str], where: object) -> dict[str, list[int]]:
    """`wanted` has each column's name, and the key that asks for it, if any does. A name may be there twice."""
    by_name: dict[str, list[int]] = {}
    for at, name in enumerate(header):
        by_name.setdefault(folded(name), []).append(at)
    for name, asker in wanted.items():
        if folded(name) not in by_name:
            shown = [cell[:60] if cell.isprintable() else repr(cell[:60]) for cell in header[:60] if cell]
            raise MissingColumn(
                unknown_name("column", name, shown, f"{where} ({asker})" if asker else f"{where}"), name
            )
    return {
        name: [at for at in by_name[folded(name)] if header[at] == name] or by_name[folded(name)] for name in wanted
    }


def delimited_frames(
    path: Path, text: str, wanted: Mapping[str, str], options: TextOptions
) -> Iterator[tuple[pd.DataFrame, dict[str, list[int]]]]:
    """The rows that hold data, indexed by their lines, and where the wanted columns are among all."""
    top = text[: 64 * MAX_COLUMNS].split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER]
    skipped, separator, header = _layout(path, top, wanted, options.columns)
    positions, width = positions_in(header, wanted, f"{path}, line {skipped}"), len(header)
    used = [own[0] for own in positions.values()]
    body = "".join(text.split("\n", skipped)[skipped:]).rstrip("\n") + "\n"
    has_bare_quotes = options.allow_bare_quotes or (
        separator == "\t"
        and _BARE_QUOTE.search(body)
        and all(line.count("\t") == width - 1 for line in body.split("\n") if line)
    )
    chunks = pd.read_csv(
        io.BytesIO(("\n" * (skipped + 1) + body).encode(errors="replace")),  # So that row n is on line n.
        sep=separator,
        names=range(width + _SPARE_COLUMNS),
        index_col=False,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if has_bare_quotes else csv.QUOTE_MINIMAL,
        chunksize=max(1, min(CELLS_AT_ONCE // width, 1 << 16)),
    )
    has_decimal_commas = separator == ";" and re.search(r"(^|;)-?\d+,(\d\d?|\d{4,})(;|\n)", body)
    may_span, further_lines = '"' in body and not has_bare_quotes, 0
    try:
        for chunk in chunks:
            cells = chunk.to_numpy()
            breaks = np.array(["".join(row).count("\n") for row in cells] if may_span else [0] * len(cells))
            lines = chunk.index + further_lines + breaks.cumsum() - breaks
            further_lines += breaks.sum()
            if breaks.any() and not options.allow_multiline_cells:
                # The lines of a paragraph may well have as many commas as a row, but hardly as many tabs.
                is_prose = options.text_column and separator != "\t"
                known = [set(column) - {""} for column in cells[breaks == 0, :width].T] if is_prose else None
                for row in np.flatnonzero(breaks):
                    _refuse_swallowed_rows(path, lines[row], cells[row, :width], separator, max(used), known)
            if len(long := np.flatnonzero((cells[:, width:] != "").any(axis=1))):
                raise _too_long(f"{path}, line {lines[long[0]]}", np.flatnonzero(cells[long[0]])[-1] + 1, header)
            for row in cells[lines == skipped + 1]:
                _refuse_second_header(f"{path}, line {skipped + 1}", row, header)
            name = header[used[0]].casefold()
            is_data = [
                (row[0][:1].isalnum() and row[used[0]].strip().casefold() != name)
                or _holds_data(row, header, used, options)
                for row in cells
            ]
            if options.text_column and width == 1:  # Any line is a text, and an empty one is refused later.
                is_data = list(lines > skipped)
            if has_decimal_commas:
                _refuse_thousands(path, lines, cells[:, used])
            yield chunk.set_axis(lines)[is_data], positions
    except pd.errors.ParserError as error:
        numbers = [int(number) for number in re.findall(r"\d+", str(error))]
        if len(numbers) == 3:
            raise _too_long(f"{path}, line {numbers[1] - 1 + further_lines}", numbers[2], header) from None
        place = f"{path}, line {sum(numbers) + further_lines}"
        raise InputError(f'{place}: a quote (") opens and is not closed.\nClose or remove it. {_if_bare()}') from None


def _layout(path: Path, lines: list[str], wanted: Collection[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """How many lines are above the rows, the separator, and the names of the columns."""
    parsed, needed = [], {*map(folded, wanted)}
    for separator in _SEPARATORS:  # A title may mention the columns too, so spaces are the last resort.
        for at, line in enumerate(lines):
            cells = _cells_in(line, separator)
            check_limit(f"{path}, line {at + 1},", len(cells), "or more columns", MAX_COLUMNS, "Drop the unused ones.")
            parsed.append((len(needed & {*map(folded, cells)}), at, separator, cells))
            if parsed[-1][0] == len(needed) and separator != " ":
                return at + 1, separator, cells
    if headers := [each for each in parsed if each[0] == len(needed)]:
        return headers[-1][1] + 1, " ", headers[-1][3]
    rows = [each for each in parsed if sum(map(bool, each[3])) > 1 and not lines[each[1]].startswith("#")]
    usual = next((own for own in _SEPARATORS if 2 * sum(row[2] == own for row in rows) >= sum(map(bool, lines))), ",")
    rows = [row for row in rows if row[2] == usual] or [row for row in parsed if any(row[3])] or parsed
    matched, at, separator, cells = max(rows, key=lambda row: row[0])
    if names:
        _, at, separator, cells = rows[0]
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {at + 1}: it has {len(cells)} cells, and {key('columns')} names {len(names)}.\n"
                "Name every column of the file, in order."
            )
        return at, separator, list(names)
    first, *rest = (row[3] for row in parsed if row[2] == separator and len(row[3]) == len(cells))
    recurs = any(cell == below != "" for row in rest for cell, below in zip(first, row, strict=True))
    if not matched and (recurs or any(as_number(cell) is not None or is_image_name(cell) for cell in first)):
        example = setting("columns", '["NAME", "OTHER"]')
        raise InputError(
            f"{path} seems to have no header: line {at + 1} holds values, and no line names {min(wanted)!r}.\n"
            f"Name its {len(cells)} columns in order, with {example}."
        )
    return at + 1, separator, cells  # It lacks a column, which the caller reports.


def _cells_in(line: str, separator: str) -> list[str]:
    with suppress(csv.Error, StopIteration):
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))[: MAX_COLUMNS + 1]
        return [tidied(cell.removeprefix("#") or cell) for cell in cells[:1]] + list(map(tidied, cells[1:]))
    return []


def _holds_data(row: np.ndarray, header: list[str], used: list[int], options: TextOptions) -> bool:
    """False for an empty row, a ruled line, a comment, or the header again."""
    if not options.text_column and row[0].startswith(("#", "```")) and not is_image_name(row[0]) and not any(row[1:]):
        return False
    compared = [at for at, name in enumerate(header) if name] if options.text_column else used
    is_header = all(folded(row[at]) == folded(header[at]) and as_number(header[at]) is None for at in compared)
    return not is_header and (any(map(str.strip, row)) if options.text_column else not all(map(_RULE.fullmatch, row)))


def _refuse_second_header(place: str, row: np.ndarray, header: list[str]) -> None:
    names = [(folded(name), folded(cell)) for name, cell in zip(header, row, strict=False) if as_number(name) is None]
    if max(2, len(names) / 2) <= sum(name == cell != "" for name, cell in names) < sum(bool(name) for name, _ in names):
        raise InputError(f"{place}: this looks like a second header, with some names changed.\nDelete that line.")


def _refuse_swallowed_rows(
    path: Path, line: int, row: np.ndarray, separator: str, last_used: int, known: list[set[str]] | None
) -> None:
    """Two stray quotes make one cell of the rows between them. Several of its lines then have one number of cells.

    For prose, `known` has each column's values. All lines must then be whole rows, and be many or share such a column.
    """
    width, lines = len(row), [text.split(separator) for text in separator.join(row).rstrip(separator).split("\n")]
    if known is None:
        sizes = Counter(map(len, lines))
        are_rows = any(count > 1 and max(last_used, 1) < size <= width for size, count in sizes.items())
    else:
        are_rows = width > 1 and len(lines[-1]) >= width and all(len(each) == width for each in lines[:-1])
        are_rows = are_rows and (
            len(lines) >= _LINES_THAT_ARE_MANY
            or any(all({each[at], each[at - width]} & known[at] for each in lines) for at in range(width))
        )
    if are_rows:
        raise InputError(
            f'{path}, line {line}: a quote (") opens here and closes on line {line + len(lines) - 1}, so the rows '
            f"between become one cell.\nIf they really are one, set {setting('allow_multiline_cells')}. {_if_bare()}"
        )


def _refuse_thousands(path: Path, lines: Sequence[int], cells: np.ndarray) -> None:
    for line, row in zip(lines, cells, strict=True):
        for cell in filter(THOUSANDS.fullmatch, row):
            cause = f"{cell} could be either of two numbers, in a file with decimal commas"
            raise InputError(f"{path}, line {line}: {cause}.\nSave the numbers without a thousands mark.")


def _too_long(place: str, count: int, header: list[str]) -> InputError:
    return InputError(
        f"{place}: it has {count:,} cells, and there are {len(header):,} columns.\n"
        "If a value contains the separator, put that value in double quotes."
    )


def _if_bare() -> str:
    return f"If the file's quotes are part of its text, set {setting('allow_bare_quotes')}."
