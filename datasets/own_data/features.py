"""Features that a user brings in place of images: arrays in `.npy` files, or columns of their table."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut_bench.core.console import counting, warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.limits import MAX_CATEGORIES, MAX_FEATURES, check_limit
from shortcut_bench.datasets.own_data.categories import fill_in
from shortcut_bench.datasets.reading import cells as cell
from shortcut_bench.datasets.reading.delimited import CELLS_AT_ONCE, TextOptions
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.datasets.source import FeatureRows, Recipe, content_ids
from shortcut_bench.store.cache.arrays import Writer, cached

_SAVE = "Save one row of numbers for each example: np.save(FILE, np.asarray(features, np.float32))."
_LIKE_A_NUMBER = re.compile(r"[-+−$€£]?\.?\d[\d.,' ]*(%|[eE][-+]?\d+)?")
_VECTOR_AS_TEXT = re.compile(r"\[\s*[-+.\d].*]\s*", re.DOTALL)
_FEWEST_MEASUREMENTS, _MOST_CODES = 16, 10
"""Two rows are copies if they agree in this many columns of numbers, each with more values than codes have."""
_SAFE_IN_FLOAT32 = 1000
"""While a mean is within this many standard deviations of 0, float32 keeps four digits of the differences."""


@dataclass(frozen=True)
class ArrayRows(FeatureRows):
    """They are stored as they are, and the networks standardise them, unless float32 would spoil them first."""

    def __post_init__(self) -> None:
        if len(widths := {open_array(path).shape[1]: path for path in self.rows}) > 1:
            found = " and ".join(f"{path} has {width:,}" for width, path in widths.items())
            raise InputError(f"the files differ in their number of features: {found}.\nMake them with one encoder.")

    @property
    def rough_width(self) -> int:
        return int(open_array(next(iter(self.rows))).shape[1])

    def contents(self) -> np.ndarray:
        coarsest = _coarsest(open_array(path).dtype for path in self.rows)
        return np.concatenate([content_ids(batch.astype(coarsest) + 0) for batch in self.batches()])

    def store(self, stem: Path, training: np.ndarray) -> tuple[Path, Recipe, list[str]]:
        moments = _Moments()
        for batch in _among(self.batches(), training):
            moments.add(batch)
        scaling, spread = moments.scaling(), moments.spread
        is_spoilt = (spread > 0) & (
            (abs(moments.mean) > _SAFE_IN_FLOAT32 * spread) | (abs(np.log10(spread + 1e-99)) > 18)
        )
        if is_spoilt.any() and not all(np.can_cast(open_array(path).dtype, np.float32) for path in self.rows):
            scaling, stem = {"standardised": scaling}, stem.with_name(f"decoded-{digest([stem.name, scaling])}")
        recipe = {"features": self.rough_width, **scaling}
        cached(stem, lambda writer: writer.stream("features", len(self), (_single(b, recipe) for b in self.batches())))
        return stem / "features.npy", recipe, []

    def batches(self) -> Iterator[np.ndarray]:
        step, done = max(1, CELLS_AT_ONCE // self.rough_width), 0
        with counting("Reading features") as progress:
            for path, positions in self.rows.items():
                for rows in (positions[start : start + step] for start in range(0, len(positions), step)):
                    # Mapped anew each time, or all of the file would come to count as this process's memory.
                    yield _finite(open_array(path)[rows], rows, path)
                    progress(done := done + len(rows), len(self))


@dataclass(frozen=True)
class ColumnRows(FeatureRows):
    """Numbers and vectors are standardised, and categories are one-hot."""

    columns: Mapping[str, Mapping[str, Any]]
    """Each with the new names of its values."""
    categories: Sequence[str]
    """Those whose numbers are codes."""
    options: TextOptions

    def __post_init__(self) -> None:
        for sheet in self.rows:
            next(sheet.frames(dict.fromkeys(self.columns, "data.feature_columns")), None)  # It refuses a wrong name.

    def settings(self) -> Any:
        return [list(self.columns.items()), self.categories, asdict(self.options)]

    @property
    def rough_width(self) -> int:
        return len(self.columns)

    def contents(self) -> np.ndarray | None:
        ids: list[np.ndarray] = []
        typed = (next(sheet.frames(dict.fromkeys(self.columns, ""), 1)) for sheet in self.rows if sheet.is_parquet)
        coarsest = _coarsest([np.dtype(float), *(np.asarray(row[name].iloc[0]).dtype for row in typed for name in row)])
        for frame in self._frames():
            blocks = [_numbers(frame[name]) for name in self.columns if name not in self.categories]
            measurements = (len(np.unique(block)) > _MOST_CODES for block in blocks)
            if not (ids or any(block.shape[1] > 1 for block in blocks) or sum(measurements) >= _FEWEST_MEASUREMENTS):
                return None
            ids.append(content_ids(np.nan_to_num(np.hstack(blocks)).astype(coarsest) + 0))
        return np.concatenate(ids)

    def store(self, stem: Path, training: np.ndarray) -> tuple[Path, Recipe, list[str]]:
        def build(writer: Writer) -> tuple[Recipe, list[str]]:
            surveys = [_Survey(name, name in self.categories) for name in self.columns]
            for frame in _among(self._frames(), training):
                for survey in surveys:
                    survey.add(frame[survey.name])
            columns = [{"renamed": self.columns[each.name], **each.recipe()} for each in surveys]
            check_limit("the table", width := sum(map(_width, columns)), "features", MAX_FEATURES, "Use fewer.")
            unseen: Counter[tuple[str, str]] = Counter()
            writer.stream("features", len(self), _encoded(self._frames(), columns, unseen))
            return {"features": width, "columns": columns, "text": asdict(self.options)}, _unseen_warnings(unseen)

        folder = stem.with_name(f"decoded-{digest([stem.name, array_digest(np.unique(training))])}")
        recipe, warnings = cached(folder, build)
        return folder / "features.npy", recipe, warnings

    def _frames(self) -> Iterator[pd.DataFrame]:
        for sheet, lines in self.rows.items():
            for frame in _renamed_frames(sheet, self.columns):
                if (is_used := frame.index.isin(lines, level=1)).any():
                    yield frame[is_used]


def feature_batches(given: Any, recipe: Recipe) -> Iterator[np.ndarray]:
    """New rows for a model of a user's features: a file, an array or a DataFrame like its training data."""
    is_file = isinstance(given, str | os.PathLike)
    if "columns" in recipe:
        if not isinstance(given, pd.DataFrame) and (not is_file or Path(given).suffix == ".npy"):
            raise InputError("this model was trained on a table's columns.\nGive a table that has them.")
        sheet = Sheet(Path(given) if is_file else given, TextOptions(**recipe.get("text", {})))
        frames = _renamed_frames(sheet, {each["name"]: each.get("renamed", {}) for each in recipe["columns"]})
        unseen: Counter[tuple[str, str]] = Counter()
        yield from _encoded(frames, recipe["columns"], unseen)
        for warning in _unseen_warnings(unseen):
            warn(warning)
        return
    name = str(given) if is_file else "the input"
    try:
        array = open_array(Path(given)) if is_file else _as_matrix(np.asarray(given), name)
    except (InputError, ValueError):
        if is_file:
            raise
        raise InputError("this model takes features.\nGive one array, (rows, features), or its .npy file.") from None
    if array.shape[1] != recipe["features"]:
        raise InputError(
            f"{name} has {array.shape[1]:,} features, and the model takes {recipe['features']:,}.\n"
            "Make them as those that it was trained on were made."
        )
    rows = np.arange(len(array))
    for batch in ArrayRows({Path(given): rows}).batches() if is_file else [_finite(array, rows, name)]:
        yield _single(batch, recipe)


def open_array(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"there is no file {path}.\nName a .npy file of features.")
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception:  # NumPy parses the header as Python, so damage raises many types.
        array = None
    if not isinstance(array, np.ndarray):
        raise InputError(f"{path} is cut short, or is not a .npy file of plain numbers.\n{_SAVE}")
    return _as_matrix(array, path)


def _as_matrix(array: np.ndarray, name: object) -> np.ndarray:
    if array.ndim != 2 or array.dtype.kind not in "fiub" or not array.shape[1]:
        raise InputError(f"{name} holds {array.dtype} of shape {array.shape}.\n{_SAVE}")
    check_limit(name, array.shape[1], "features a row", MAX_FEATURES, "Use fewer, or check that a row is an example.")
    return array


def _coarsest(types: Iterable[np.dtype]) -> np.dtype:
    """The type to compare rows in, since a copy may have been saved with fewer digits."""
    return min((own for own in types if own.kind == "f"), key=lambda own: own.itemsize, default=np.dtype(np.int64))


def _finite(features: np.ndarray, rows: np.ndarray, name: object) -> np.ndarray:
    """`rows` are their positions in the whole."""
    for row, column in np.argwhere(~np.isfinite(features))[:1]:
        raise InputError(
            f"{name}: row {rows[row]}, column {column} (counting from 0) is {features[row, column]}.\n"
            "Put a finite number there, or leave that row out with data.drop_rows."
        )
    return features


def _single(batch: np.ndarray, recipe: Recipe) -> np.ndarray:
    if scaling := recipe.get("standardised"):
        batch = (batch - np.array(scaling["mean"])) / scaling["scale"]
    if batch.dtype.itemsize > 4 and abs(batch).max(initial=0) > 1e38:
        raise InputError("a feature is over 1e38, and far beyond the training rows.\nFix it, or leave its row out.")
    return batch.astype(np.float32)


def _among(batches: Iterable[Any], rows: np.ndarray) -> Iterator[Any]:
    """Of each batch, the part that is among these positions in the whole."""
    is_wanted, start = np.bincount(rows) > 0, 0
    for batch in batches:
        if len(own := np.flatnonzero(is_wanted[start : start + len(batch)])):
            yield batch.take(own, axis=0)
        start += len(batch)


class _Moments:
    """Each column's mean and standard deviation, a batch at a time. What is not finite is left out."""

    def __init__(self) -> None:
        self._count = self._offset = self._squares = np.zeros(1)
        self._origin: np.ndarray | None = None

    def add(self, batch: np.ndarray) -> None:
        # From the first row, so that large numbers keep their differences and a constant has none.
        self._origin = (
            np.nan_to_num(batch[0].astype(float), posinf=0, neginf=0) if self._origin is None else self._origin
        )
        known = np.isfinite(batch := batch - self._origin)
        count = known.sum(axis=0)
        mean = batch.sum(axis=0, where=known) / count.clip(1)
        total, shift = (self._count + count).clip(1), mean - self._offset
        squares = np.square(batch - mean).sum(axis=0, where=known)
        self._squares = self._squares + squares + shift**2 * self._count * count / total
        self._offset, self._count = self._offset + shift * count / total, self._count + count

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self._origin + _rounded(self._offset))

    @property
    def spread(self) -> np.ndarray:
        return _rounded(np.sqrt(self._squares / self._count.clip(1)))

    def scaling(self) -> Recipe:
        """A column that is constant, but for its last bit, gets the scale 1."""
        last_bit = np.spacing(size := abs(self.mean))
        for mean in self.mean[(size >= 2**53) & (size <= 2**64) & (self.spread < 1000 * last_bit)]:
            raise InputError(f"a feature is near {mean:.3g}, where float64 blurs its values.\nSubtract the smallest.")
        scale = np.where(self.spread > last_bit / 2, self.spread, 1)
        return {"mean": self.mean.tolist(), "scale": scale.tolist()}


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """Without the last bits, which vary by machine."""
    return np.array([float(f"{number:.12g}") for number in numbers])


class _Survey:
    """Of one column's training rows."""

    def __init__(self, name: str, is_codes: bool) -> None:
        self.name, self.is_codes, self.moments, self.rows = name, is_codes, _Moments(), 0
        self.width: int | None = None
        self.first_cells: list[pd.Series] = []
        """Each distinct text where it first stands. They stop growing once they are too many to be categories."""

    def add(self, cells: pd.Series) -> None:
        numbers = np.full((len(cells), 1), np.nan) if self.is_codes else _numbers(cells, self.width)
        self.moments.add(numbers)
        self.width, self.rows = numbers.shape[1], self.rows + len(cells)
        may_be_words = self.is_codes or cells.dtype.kind not in "fiu"
        if may_be_words and self.width == 1 and sum(map(len, self.first_cells)) <= MAX_CATEGORIES:
            texts = cell.as_texts(cells[:1] if np.isfinite(numbers).all() else cells).drop_duplicates()
            self.first_cells = [pd.concat([*self.first_cells, texts]).drop_duplicates()]

    def recipe(self) -> Recipe:
        """A column of both words and numbers counts as numbers, so that its first word is refused."""
        texts = {*chain.from_iterable(self.first_cells)}
        words = texts - (blanks := cell.blanks_among(texts, and_programs=True))
        if not self.is_codes and (not words or any(map(_LIKE_A_NUMBER.fullmatch, words))):
            return {"name": self.name, **self.moments.scaling()}
        if len(words) > (MAX_CATEGORIES if self.is_codes else min(MAX_CATEGORIES, max(20, self.rows / 3))):
            raise InputError(
                f"the column {self.name!r} has too many distinct words to be categories: {len(words):,} or more.\n"
                "If it is an id, a date or free text, make it numbers or take it out of data.feature_columns. "
                "Save a vector as [0.1, 0.2], which its tolist() gives."
            )
        cell.refuse_alike(self.first_cells[0], [text for text in self.first_cells[0] if text in words])
        return {"name": self.name, "categories": cell.in_order(words) + ([""] if blanks else [])}


def _renamed_frames(sheet: Sheet, columns: Mapping[str, Mapping[str, Any]]) -> Iterator[pd.DataFrame]:
    for frame in sheet.frames(dict.fromkeys(columns, "")):
        for name in filter(columns.get, columns):
            frame[name] = cell.renamed(cell.as_texts(frame[name]), columns[name])
        yield frame


def _encoded(frames: Iterable[pd.DataFrame], columns: Sequence[Recipe], unseen: Counter[Any]) -> Iterator[np.ndarray]:
    """A category that training lacked is all zeros, and is counted in `unseen`."""
    step = max(1, CELLS_AT_ONCE // sum(map(_width, columns)))
    for frame in (whole[start : start + step] for whole in frames for start in range(0, len(whole), step)):
        yield np.hstack([_block(frame[column["name"]], column, unseen) for column in columns], dtype=np.float32)


def _block(cells: pd.Series, column: Recipe, unseen: Counter[Any]) -> np.ndarray:
    if "categories" not in column:
        block = (_numbers(cells, _width(column)) - column["mean"]) / column["scale"]
        cure = f"{fill_in()} If the column holds categories, list it in data.category_columns too."
        cell.refuse(cells, ~(abs(block) < 1e38).all(axis=1), "which is not a finite number", cure)
        return np.asarray(block)
    texts, known = cell.as_texts(cells), {cell.tidied(name): at for at, name in enumerate(column["categories"])}
    texts = texts.mask(texts.isin(cell.blanks_among({*texts, *known}, and_programs=True) - {*known}), "")
    if len(new := texts[~texts.isin(known)]):
        cell.refuse_alike(new, new.unique(), known)
        unseen.update((cells.name, text) for text in new)
    return np.asarray(texts.map(known).to_numpy(float)[:, None] == np.arange(_width(column)))


def _unseen_warnings(unseen: Counter[Any]) -> list[str]:
    names = [f"{column} {text or '(blank)'!r} ({count:,})" for (column, text), count in unseen.most_common()]
    return [f"Categories that the training rows lack, and which are all zeros: {some(names)}."] if names else []


def _width(column: Recipe) -> int:
    return len(column["categories"] if "categories" in column else column["mean"])


def _numbers(cells: pd.Series, width: int | None = None) -> np.ndarray:
    """(rows, width), with NaN for what is no number. A cell may hold a vector, as a list or as text in brackets."""
    first = next((each for each in cells if not isinstance(each, str | None) or each), "")
    if isinstance(first, bool | np.bool_) or cells.dtype.kind in "mM":  # Truths and times are words, as in CSV.
        return np.full((len(cells), 1), np.nan)
    if (width or 1) == 1 and pd.api.types.is_scalar(first) and not _VECTOR_AS_TEXT.fullmatch(str(first)):
        return cell.as_numbers(cells)[:, None]
    vectors = list(map(_vector, cells))
    lengths = np.array(list(map(len, vectors)))
    place = f"{cell.place_of(cells, int(lengths.argmax()))}: the vector"
    check_limit(place, lengths.max(), "or more numbers", MAX_FEATURES, "Use fewer features.")
    is_unlike = lengths != (width or max(1, lengths.max()))
    cure = f"Give each row a whole, flat list, as tolist() does: the limit is one level of brackets. {fill_in()}"
    cell.refuse(cells, is_unlike, "which is not a vector like the others", cure)
    return np.stack(vectors)


def _vector(given: Any) -> np.ndarray:
    """Empty if the cell is no flat list of numbers."""
    if isinstance(given, str) and _VECTOR_AS_TEXT.fullmatch(given):
        given = given.strip()[1:-1].replace(",", " ").split(maxsplit=MAX_FEATURES + 1)
    with suppress(TypeError, ValueError, OverflowError):
        if (
            isinstance(given, list | tuple | np.ndarray)
            and np.ndim(vector := np.asarray(given[: MAX_FEATURES + 1], float)) == 1
        ):
            return vector
    return np.zeros(0)
