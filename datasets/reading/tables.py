"""A table's files as DataFrames: CSV, JSON Lines or Parquet, or a DataFrame that is there already."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import Where
from shortcut_bench.core.key_names import key
from shortcut_bench.datasets import limits
from shortcut_bench.datasets.limits import check_limit
from shortcut_bench.datasets.reading.cells import INVISIBLE, as_texts, in_order, refuse
from shortcut_bench.datasets.reading.delimited import CELLS_AT_ONCE, TextOptions, delimited_frames, positions_in
from shortcut_bench.datasets.reading.files import check_file, is_clutter

Chunks = Iterator[tuple[pd.DataFrame, dict[str, list[int]]]]
"""Some rows, indexed by their lines, and the positions in them of each wanted column."""
_ROWS_AT_ONCE = 1 << 16
_FROM_ARROW = "If Hugging Face's save_to_disk wrote it, write each split with to_parquet instead."
_JSON_CURE = (
    'Write one object a line, as to_json(FILE, orient="records", lines=True) does in pandas. '
    "In a cell that is used, the limit is one level of brackets."
)


def matching_files(given: Where | Sequence[Where]) -> list[Path]:
    """Each is a file, a pattern such as `data/*.parquet`, or a folder of Parquet files."""
    if not isinstance(given, str | os.PathLike):
        return list(dict.fromkeys(file for each in given for file in matching_files(each)))
    path = Path(given)
    if not path.is_dir() and (path.exists() or not re.search(r"[*?[]", str(path))):
        return [path]
    # The folders that exist are no part of the pattern, whatever their names hold.
    start = next(folder for folder in (path, *path.parents) if folder.is_dir())
    pattern = "**/*.parquet" if start == path else str(path.relative_to(start))
    files = (file for file in start.glob(re.sub(r"\*\*+(?!/)", "*", pattern)) if file.is_file())
    if not (found := [str(file) for file in files if not any(map(is_clutter, file.relative_to(start).parts))]):
        cure = _FROM_ARROW if any(start.rglob("*.arrow")) else "Name the table's file, or a pattern for its files."
        raise InputError(f"no file in {start} matches {pattern}.\n{cure}")
    return list(map(Path, in_order(found)))


def read_text(path: Path, what: str, encoding: str | None = None) -> tuple[str, str]:
    """A text file, gzipped or not, with plain line ends, and the encoding that was taken."""
    from bs4 import UnicodeDammit

    check_file(path, what)
    try:
        with gzip.open(path) if _starts_with(path, b"\x1f\x8b") else path.open("rb") as file:
            file.seek(limits.MAX_TABLE_BYTES)
            if file.read(1):
                raise InputError(f"{path} is over the limit of {limits.MAX_TABLE_BYTES:,} bytes.\nDrop unused columns.")
            file.seek(0)
            content = file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut short or damaged ({error}).\nCopy or download it again.") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"BZh9", b"\xfd7zXZ")):
        raise InputError(f"{path} is a workbook or an archive, not text.\nSave or unpack it as CSV.")
    if content.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        raise InputError(f"{path} is an Arrow file, which we do not read.\nSave it as Parquet. {_FROM_ARROW}")
    check_limit(path, (content.count(b"\n") or content.count(b"\r")) - 1, "rows", limits.MAX_IMAGES)
    decoded = UnicodeDammit(content, user_encodings=[*filter(None, [encoding]), "utf-8", "windows-1252"])
    text, taken = (decoded.unicode_markup or "").rstrip("\0"), str(decoded.original_encoding)
    if "\0" in text or (encoding and taken != encoding.lower() and not taken.startswith("utf")):
        cure = f"Save it again in UTF-8, or name its encoding with {key('encoding')}, such as utf-16-le or cp1251."
        raise InputError(f"{path} is not text in {encoding or 'an encoding that we can tell'}.\n{cure}")
    return INVISIBLE.sub("", text).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"), taken


@dataclass(eq=False)
class Sheet:
    """One of a table's files. `wanted` always has each column's name, and the key that asks for it, if any does."""

    source: Path | pd.DataFrame
    options: TextOptions = field(default_factory=TextOptions)
    what: str = "a table"
    encoding: str = "utf-8"
    """The one that was taken, once the file has been read."""

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "the DataFrame"

    @property
    def is_parquet(self) -> bool:
        return isinstance(self.source, Path) and _starts_with(self.source, b"PAR1")

    @property
    def folder(self) -> Path:
        return (self.source.parent if isinstance(self.source, Path) else Path()).absolute()

    @property
    def origin(self) -> str:
        """What stands before a row's number in a message."""
        return f"{self}, {'line' if isinstance(self.source, Path) and not self.is_parquet else 'row'} "

    def frames(self, wanted: Mapping[str, str], most_rows: int = _ROWS_AT_ONCE) -> Iterator[pd.DataFrame]:
        """Some rows at a time, indexed by their origin and line. Numbers and lists keep their types."""
        origin = self.origin
        for chunk, positions in self._chunks(wanted, most_rows):
            chunk = chunk.set_axis(pd.MultiIndex.from_product([[origin], chunk.index]))
            for name, (first, *twins) in positions.items():
                for twin in twins:
                    differs = as_texts(chunk.iloc[:, first]) != as_texts(chunk.iloc[:, twin])
                    cause = f"but two columns are called {name!r}, and the other differs"
                    refuse(chunk.iloc[:, first].rename(name), differs, cause, "Rename one of them.")
            if len(chunk):
                yield chunk.iloc[:, [own[0] for own in positions.values()]].set_axis(list(positions), axis=1)

    def read(self, wanted: Mapping[str, str], as_they_are: Iterable[str] = ()) -> pd.DataFrame:
        """The whole file. Every cell is tidied text, except in the columns `as_they_are`."""
        raw = set(as_they_are)
        frames = [
            pd.DataFrame({name: frame[name] if name in raw else as_texts(frame[name]) for name in wanted})
            for frame in self.frames(wanted)
        ]
        if not frames:
            raise InputError(f"{self} has no rows.\nAdd a row for each example.")
        return pd.concat(frames)

    def stated_classes(self, column: str) -> list[str]:
        """The names that the Hugging Face hub stores for a column of class numbers, in their order."""
        if not self.is_parquet:
            return []
        with self._parquet() as file:
            header = file.schema_arrow.names
            return _class_names(file).get(header[positions_in(header, {column: ""}, self)[column][0]], [])

    def _chunks(self, wanted: Mapping[str, str], most_rows: int) -> Chunks:
        if isinstance(self.source, pd.DataFrame):
            header = list(map(str, self.source.columns))
            return iter([(self.source.reset_index(drop=True), positions_in(header, wanted, self))])
        if self.is_parquet:
            return self._parquet_chunks(wanted, most_rows)
        text, self.encoding = read_text(self.source, self.what, self.options.encoding)
        suffix = Path(self.source.name.lower().removesuffix(".gz")).suffix
        if suffix in (".jsonl", ".ndjson") or (suffix == ".json" and "{" in text[:32]):
            return self._json_chunks(text, wanted)
        return delimited_frames(self.source, text, wanted, self.options)

    def _json_chunks(self, text: str, wanted: Mapping[str, str]) -> Chunks:
        """A line at a time, since `pandas.read_json` names no line, and rounds long ids in a column with a gap."""
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        header: dict[str, None] = {}
        for number, line in lines:
            if new := [name for name in self._record(number, line) if name not in header]:
                header |= dict.fromkeys(new)
                check_limit(self, len(header), "columns", limits.MAX_COLUMNS, "Drop the unused ones.")
                if header.keys() >= wanted.keys():
                    break
        names = [list(header)[own[0]] for own in positions_in(list(header), wanted, self).values()]
        step = max(1, 8 * CELLS_AT_ONCE * len(lines) // len(text))
        for part in (dict(lines[start : start + step]) for start in range(0, len(lines), step)):
            records = [self._record(number, line) for number, line in part.items()]
            columns = [pd.Series([each.get(name) for each in records], list(part), object) for name in names]
            yield pd.concat(columns, axis=1), {name: [at] for at, name in enumerate(wanted)}

    def _record(self, number: int, line: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                return record
        raise InputError(f"{self.origin}{number}: this is not one JSON object, or is nested too deep.\n{_JSON_CURE}")

    def _parquet_chunks(self, wanted: Mapping[str, str], most_rows: int) -> Chunks:
        with self._parquet() as file:
            header, classes, done = file.schema_arrow.names, _class_names(file), 1
            names = list({header[at]: None for own in positions_in(header, wanted, self).values() for at in own})
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            leaves = [at for at, leaf in enumerate(file.schema) if leaf.path.partition(".")[0] in names]
            values = sum(group.column(at).num_values for group in groups for at in leaves)
            width = max(1, values // max(1, file.metadata.num_rows))
            check_limit(self, width, "numbers a row", limits.MAX_FEATURES, "Use fewer features.")
            for batch in file.iter_batches(max(1, min(most_rows, CELLS_AT_ONCE // width)), None, names, False):
                chunk = batch.replace_schema_metadata().to_pandas(integer_object_nulls=True, use_threads=False)
                for name in classes.keys() & names:  # The hub gives -1 for a label that is withheld.
                    by_number = dict(enumerate(classes[name])) | {-1: None}
                    chunk[name] = [by_number.get(number, number) for number in chunk[name]]
                yield chunk.set_axis(chunk.index + done), positions_in(batch.schema.names, wanted, self)
                done += len(chunk)

    @contextmanager
    def _parquet(self) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            # With a buffer, a row group of gigabytes is read a page at a time.
            with pyarrow.parquet.ParquetFile(self.source, buffer_size=1 << 20, pre_buffer=False) as file:
                check_limit(self, file.metadata.num_rows, "rows", limits.MAX_IMAGES)
                yield file
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{self} is cut short or damaged ({cause}).\nCopy or download it again.") from None


def _starts_with(path: Path, mark: bytes) -> bool:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return file.read(len(mark)) == mark
    return False


def _class_names(file: Any) -> dict[str, list[str]]:
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # Any other program wrote it.
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        labelled = {name: kind for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}
        return {name: list(map(str, kind["names"])) for name, kind in labelled.items()}
    return {}
