"""A user's own data: a table with one row an example."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache, partial
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from msgspec import Meta

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.key_names import key, setting
from shortcut_bench.core.phrases import listed
from shortcut_bench.datasets.own_data.categories import fill_in
from shortcut_bench.datasets.own_data.features import ArrayRows, ColumnRows, open_array
from shortcut_bench.datasets.own_data.reader import Inputs, Listing, OwnData
from shortcut_bench.datasets.own_data.split_names import BySplit, Paths, files_and_splits
from shortcut_bench.datasets.own_data.texts import TextRows, texts_in
from shortcut_bench.datasets.reading import cells as cell
from shortcut_bench.datasets.reading.delimited import MissingColumn, TextOptions, folded
from shortcut_bench.datasets.reading.files import ImageFinder
from shortcut_bench.datasets.reading.images import Embedded, read_image
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.datasets.reading.unreadable import Missing, Unreadable, unreadable_images
from shortcut_bench.datasets.source import Stored, register_source

_OTHER_INPUTS = ("path_pattern", "image_column", "features", "feature_columns", "text_column")
"""The keys that stand in for `path_column`. `TableSource._inputs` builds what each names."""
_FILES_SPLIT = "(the file's split)"
_FILES_NAME = "(table)"
"""A column that every table has: its file's name, without the ending."""
_FORMAT = re.compile(r"|0?\d{0,2}d|0\d{1,2}|0?\d{0,2}\.\df|\.\d\d?")
_IMAGES_AT_ONCE = 32
_OPENED_AT_ONCE = 5_000
"""When files are missing from a table no longer than this, the rest are opened too, for one complete list."""


@register_source("given")  # The same under another name, so that a suite's own keys give way to `sb.run(data=...)`.
@register_source("table")
@dataclass(frozen=True, kw_only=True)
class TableSource(OwnData):
    file: Paths | BySplit
    """A file, a pattern or a list of them, or a table of those by split."""
    images: str | None = None
    """The folder that the table's paths start from. By default, the table's own."""
    path_column: str = "file"
    path_pattern: str | None = None
    """In place of `path_column`: a path with columns' names in braces."""
    image_column: str | None = None
    """In its place: a Parquet column that holds the images themselves."""
    features: Paths | BySplit | None = None
    """In place of images: a `.npy` file with a row for each of the table's, or one for each of its files."""
    feature_columns: tuple[str, ...] = ()
    """In place of images: columns of numbers, categories or vectors."""
    category_columns: tuple[str, ...] = ()
    """Those of `feature_columns` whose numbers are codes."""
    text_column: str | Annotated[tuple[str, ...], Meta(min_length=1, max_length=2)] = ""
    """In place of images: a column of texts, or two for a pair."""
    strip: str = ""
    """Characters to take off both ends of each text, besides spaces."""
    columns: tuple[str, ...] = ()
    """The names of all the columns, for files without a header."""
    encoding: str | None = None
    """The table's, by Python's name for it. UTF-8, UTF-16 and Windows-1252 are read without it."""
    allow_missing_images: bool = False
    """Use the images that are on disk, and say how many of how many."""
    allow_multiline_cells: bool = False
    """Accept a quoted cell whose lines look like rows."""
    allow_bare_quotes: bool = False
    """Take every quote as part of the text."""
    allow_equal_rows: bool = False
    """Take equal rows of features, or equal texts, for different examples, and not for copies."""

    path_keys: ClassVar[tuple[str, ...]] = ("file", "images", "features")
    group_keys = ("group_column", "group_bins", "groups")

    def __post_init__(self) -> None:
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            cure = "Set it to Python's name for an encoding, such as cp1251, shift_jis or gbk."
            raise InputError(f"{key('encoding')} cannot be {self.encoding!r}.\n{cure}") from None
        inputs = [key(name) for name in _OTHER_INPUTS if getattr(self, name)]
        if len(inputs) > 1:
            raise InputError(f"{listed(inputs)} each say what the examples are.\nKeep one of them.")
        if not (inputs or self.path_column):
            raise InputError(f"{key('path_column')} is empty.\nSet it to the name of a column.")
        labels = [self.label_column] if isinstance(self.label_column, str) else self.label_column
        if given_away := {*map(folded, [*self.feature_columns, *self.text_columns])} & {*map(folded, labels)}:
            raise InputError(f"{inputs[0]} has the label, {min(given_away)!r}.\nTake it out.")
        if len({*map(folded, self.text_columns)}) < len(self.text_columns):
            raise InputError(f"{key('text_column')} has a name twice.\nList each once.")
        distinct = {*self.feature_columns}
        if len(distinct) < len(self.feature_columns) or not distinct >= {*self.category_columns}:
            cause = "data.feature_columns has a name twice, or lacks one of data.category_columns"
            raise InputError(f"{cause}.\nList each once.")

    def gives_features(self) -> bool:
        return bool(self.features or self.feature_columns)

    def gives_texts(self) -> bool:
        return bool(self.text_column)

    @property
    def text_columns(self) -> list[str]:
        return list(filter(None, [self.text_column] if isinstance(self.text_column, str) else self.text_column))

    def sheets(self) -> dict[Sheet, str]:
        """Each with the name of the split that it holds, or an empty one."""
        files = files_and_splits(self.file, self.known_splits(), key("file"), by_name=not self.split_column)
        return {Sheet(file, self.text_options, f"the table ({key('file')})"): split for file, split in files.items()}

    @property
    def text_options(self) -> TextOptions:
        return TextOptions(**{field.name: getattr(self, field.name) for field in fields(TextOptions)})

    def listing(self, wanted: dict[str, str], raw: Collection[str], with_inputs: bool) -> Listing:
        sheets, parts = self.sheets(), []
        if self.split_column and any(sheets.values()):
            raise InputError(f"{key('file')} and {key('split_column')} both give the splits.\nKeep one of them.")
        if with_inputs and self.path_pattern:
            wanted = {name: key("path_pattern") for _, name, _ in _parsed(self.path_pattern) if name} | wanted
        elif with_inputs and self.text_column:
            # A column that has another part too is read twice, since that part tidies it. Spaces in a name are ignored.
            texts = [f"{name} " if name in wanted else name for name in self.text_columns]
            raw, wanted = [*raw, *texts], dict.fromkeys(texts, key("text_column")) | wanted
        elif with_inputs and not any(getattr(self, name) for name in _OTHER_INPUTS):
            raw = raw if self.path_column in wanted else [*raw, self.path_column]
            wanted = {self.path_column: key("path_column")} | wanted
        if made := self.pattern("column").groupindex:
            wanted = {self.path_column: key("path_column")} | {
                name: wanted[name] for name in wanted if name not in made
            }
        for sheet, split in sheets.items():
            try:
                parts.append(sheet.read({name: wanted[name] for name in wanted if name != _FILES_NAME}, raw))
            except MissingColumn as error:
                raise InputError(f"{error}{self._hint(error.name, sheet, len(sheets))}") from None
            parts[-1][_FILES_SPLIT] = split
            parts[-1][_FILES_NAME] = Path(str(sheet).removesuffix(".gz")).stem
        cells = pd.concat(parts)
        if made:
            paths = cell.as_texts(cells[self.path_column], lambda path: str(path).replace("\\", "/"))
            found = paths.str.extract(self.pattern("column"))
            cell.refuse(paths, found.isna().all(axis=1), f"in which {key('column_pattern')} finds nothing", "Fix it.")
            cells = cells.assign(**{name: cell.as_texts(found[name]) for name in made})
        encodings = sorted({sheet.encoding for sheet in sheets} - {"utf-8"})
        return Listing(
            cells,
            partial(self._inputs, sheets, cells) if with_inputs else None,
            [sheet.source for sheet in sheets if isinstance(sheet.source, Path)],
            {"split": _FILES_SPLIT} if any(sheets.values()) else {},
            partial(self._stated_classes, next(iter(sheets))),
            list(map(_read_as, encodings)),
        )

    def _stated_classes(self, sheet: Sheet, column: str) -> list[str]:
        try:
            stated = sheet.stated_classes(column)
        except MissingColumn:  # We made that column ourselves.
            return []
        return list(cell.renamed(cell.as_texts(pd.Series(stated)), self.renamings(column)))

    def _hint(self, column: str, sheet: Sheet, files: int) -> str:
        hint = "" if sheet.encoding == "utf-8" else f"\n{_read_as(sheet.encoding)}"
        if column == self.path_column:
            hint += f"\nIf no column has the paths, set {key('path_pattern')} or {key('image_column')}."
            hint += f" For texts, set {key('text_column')}."
            hint += " A suite also takes data.features or data.feature_columns."
        if files > 1:
            hint += "\nThe files' rows are stacked. To join them by an id, use pandas.merge, and save one table."
        return hint

    def _inputs(self, sheets: Mapping[Sheet, str], every: pd.DataFrame, cells: pd.DataFrame) -> Inputs:
        lines = {sheet: _lines_of(sheet, cells) for sheet in sheets}
        if self.features:
            return self._arrays(sheets, {sheet: np.isin(_lines_of(sheet, every), lines[sheet]) for sheet in sheets})
        if self.feature_columns:
            columns = {name: self.renamings(name) for name in self.feature_columns}
            return ColumnRows(lines, columns, self.category_columns, self.text_options)
        if self.text_column:
            recipe = {"texts": self.text_columns, "strip": self.strip, "text": asdict(self.text_options)}
            texts = pd.DataFrame({name: cells.get(f"{name} ", cells[name]) for name in self.text_columns})
            return TextRows(lines, texts_in(texts, self.strip), recipe)
        if self.image_column:
            return ImagesInTable(lines, self.image_column, self.images)
        if self.images and not Path(self.images).is_dir():
            raise InputError(f"{key('images')} is {self.images}, which is not a folder.\nCheck its path.")
        if self.path_pattern:
            names = _filled(self.path_pattern, cells)
        else:
            names = cell.as_texts(cells[self.path_column], lambda path: str(path).strip())
            cell.refuse(names, names == "", "which is no path", fill_in())
        finder = cache(lambda folder: ImageFinder(Path(self.images or folder).absolute(), folder))
        return self._paths(names, {sheet.origin: finder(sheet.folder) for sheet in sheets})

    def _paths(self, names: pd.Series, finders: Mapping[str, ImageFinder]) -> list[str | None]:
        paths: list[str | None] = []
        problems: dict[int, Unreadable] = {}
        for row, (origin, name) in enumerate(zip(names.index.get_level_values(0), names, strict=True)):
            try:
                paths.append(finders[origin].find(name))
            except Unreadable as cause:
                paths.append(None)
                problems[row] = cause.with_traceback(None)
        if not any(paths):
            raise InputError(
                f"none of the table's {len(paths):,} images is in {finders[names.index[0][0]].folders[0]}; in "
                f"{cell.place_of(names, 0)}, {names.iloc[0]!r} {problems[0]}.\nSet {key('images')} to the folder that "
                f"the paths start from, and check {key('path_column')} or {key('path_pattern')}."
            )
        if all(isinstance(cause, Missing) and self.allow_missing_images for cause in problems.values()):
            return paths
        for row in np.flatnonzero([bool(path) and len(paths) <= _OPENED_AT_ONCE for path in paths]).tolist():
            try:
                read_image(paths[row], self.preprocessing())
            except Unreadable as cause:
                problems[row] = cause
        lines = [f"{cell.place_of(names, row)}: {names.iloc[row]!r} {problems[row]}" for row in sorted(problems)]
        raise unreadable_images(lines, hint=f" To use only those on disk, set {setting('allow_missing_images')}.")

    def _arrays(self, sheets: Mapping[Sheet, str], is_used: Mapping[Sheet, np.ndarray]) -> ArrayRows:
        assert self.features
        known, tables = self.known_splits(), {Path(str(sheet)): sheet for sheet in sheets}
        arrays = files_and_splits(self.features, known, "data.features", by_name=any(sheets.values()))
        is_listed = isinstance(self.file, tuple) and len(self.file) == len(tables)
        # With 2 and 10 among their numbers, the array's maker may have sorted the files in either way.
        are_shards = len({re.sub(r"\d+", "", str(path)) for path in tables}) == 1 and [*tables] == sorted(tables)
        if len(arrays) == 1 and (len(tables) == 1 or is_listed or (are_shards and not isinstance(self.file, dict))):
            pairs = {min(arrays): list(sheets)}
        else:
            array_of = {name: path for path, name in _names(arrays, known).items()}
            names = _names({path: sheets[own] for path, own in tables.items()}, known if any(arrays.values()) else {})
            if array_of.keys() != {*names.values()} or not len(arrays) == len(tables) == len(array_of):
                raise InputError(
                    "it is not clear which rows of data.features belong to which of data.file's files.\nName each "
                    'array after its table, as in a.csv and a.npy, or give both by split: {train = "FILE", ...}. '
                    "For one array, list the tables in its order."
                )
            pairs = {array_of[names[path]]: [sheet] for path, sheet in tables.items()}  # In the order of the rows.
        rows = {array: np.concatenate([is_used[sheet] for sheet in own]) for array, own in pairs.items()}
        for array, own in rows.items():
            if (count := len(open_array(array))) != len(own):
                raise InputError(
                    f"{array} has {count:,} rows, and its table has {len(own):,}.\n"
                    "Give a row of features for each row of the table, in its order, even those that are left out."
                )
        return ArrayRows({array: np.flatnonzero(own) for array, own in rows.items()})


@dataclass(frozen=True)
class ImagesInTable(Stored):
    column: str
    folder: str | None
    """Where a cell's path starts from, if it has no bytes. By default, its table's folder."""

    def __post_init__(self) -> None:
        for sheet in self.rows:
            if isinstance(sheet.source, Path) and not sheet.is_parquet:
                raise InputError(f"{sheet} is not Parquet, so it holds no images.\nName the column of their paths.")
            sheet.stated_classes(self.column)  # It refuses a column that is not there.

    def settings(self) -> Any:
        return [self.column, self.folder]

    def __iter__(self) -> Iterator[Any]:
        for sheet, lines in self.rows.items():
            wanted, folder = set(lines.tolist()), Path(self.folder or sheet.folder)
            for frame in sheet.frames({self.column: key("image_column")}, _IMAGES_AT_ONCE):
                for (origin, line), image in frame[self.column].items():
                    if line in wanted:
                        yield _image_in(image, f"{origin}{line}", folder)


def _image_in(value: Any, place: str, folder: Path) -> Any:
    """A cell as the hub stores an image, or the bytes of its file, as something that `read_image` takes."""
    if isinstance(value, dict) and value.keys() >= {"bytes", "path"}:
        is_elsewhere = value["bytes"] is None and value["path"]
        return folder / value["path"] if is_elsewhere else Embedded(value["bytes"] or b"", place)
    if isinstance(value, bytes | None):
        return Embedded(value or b"", place)
    if isinstance(value, str | int | float | list | dict | np.ndarray):
        raise InputError(f"{place}: the cell holds no image.\nName the column of images, or give {key('path_column')}.")
    return value


def _read_as(encoding: str) -> str:
    return f"The table was read as {encoding}. If its letters look wrong, set {key('encoding')}."


def _lines_of(sheet: Sheet, cells: pd.DataFrame) -> np.ndarray:
    return np.asarray(cells.index.get_level_values(1)[cells.index.isin([sheet.origin], level=0)], np.int64)


def _names(files: Mapping[Path, str], known: Mapping[str, int]) -> dict[Path, tuple[Any, ...]]:
    """Each file's split, and the words and numbers that tell its path from the others' of that split."""
    names: dict[Path, tuple[Any, ...]] = {}
    for split in {*map(known.get, files.values())}:
        own = [file for file, name in files.items() if known.get(name) == split]
        words = [re.findall(r"[^\W\d_]+|[1-9]\d*|0(?!\d)", str(file.parent / file.stem).casefold()) for file in own]
        for end in (0, -1):  # A number that tells them apart may recur in the start or the end that they share.
            while all(words) and len({each[end] for each in words}) == 1:
                for each in words:
                    del each[end]
        names |= {file: (split, *each) for each, file in zip(words, own, strict=True)}
    return names


def _parsed(pattern: str) -> list[tuple[str, str | None, str]]:
    """Each stretch of text, with the column and the format that follow it."""
    try:
        parts = list(Formatter().parse(pattern))
    except ValueError:
        parts = []
    braces = [(name, form, cast) for _, name, form, cast in parts if name is not None]
    if not braces or not all(name and not cast and _FORMAT.fullmatch(form or "") for name, form, cast in braces):
        raise InputError(
            f"{key('path_pattern')} cannot be {pattern!r}.\nPut columns' names in braces, each with at most a "
            "number's format, or .2 for its first two characters: {site}/{patient:03d}.png"
        )
    return [(text, name, form or "") for text, name, form, _ in parts]


def _filled(pattern: str, cells: pd.DataFrame) -> pd.Series:
    """We fill it in ourselves, since `str.format` can read attributes."""
    paths = pd.Series("", cells.index, object)
    for text, name, form in _parsed(pattern):
        paths += text
        if name:
            written = cell.as_texts(cells[name], partial(_written, form=form))
            cure = f"Fix the cell or {key('path_pattern')}."
            cell.refuse(cells[name], written == "", "which does not fit the path's pattern", cure)
            paths += written.to_numpy()
    return paths


def _written(text: str, form: str) -> str:
    """Empty if the cell does not fit the format."""
    if form.endswith("f"):
        return "" if (number := cell.as_number(text)) is None else format(number, form)
    if form and not form.startswith("."):
        return format(int(text), form) if re.fullmatch(r"-?[0-9]{1,99}", text) else ""
    return format(text, form)
