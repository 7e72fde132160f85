"""A table's columns as features: numbers are standardised, and categories are one-hot."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.datasets.limits import MAX_CATEGORIES
from shortcut_bench.datasets.own_features.feature_rows import FILE, FeatureRows, Moments, Recipe
from shortcut_bench.datasets.reading.cells import PROGRAMS_GAPS, as_number, gaps_among_numbers, is_blank, tidied
from shortcut_bench.datasets.reading.names import in_order
from shortcut_bench.datasets.reading.rows import FILL_IN
from shortcut_bench.datasets.reading.stored import Lines
from shortcut_bench.store.cache.arrays import Writer, cached

_LIKE_A_NUMBER = re.compile(r"[-+−$€£]?\.?\d[\d.,' ]*(%|[eE][-+]?\d+)?")


@dataclass(frozen=True)
class ColumnRows(FeatureRows):
    lines: Lines
    names: tuple[str, ...]
    categories: tuple[str, ...]
    """Those of the names whose numbers are codes."""

    def __post_init__(self) -> None:
        for sheet in self.lines:
            next(sheet.frames(self.names), None)  # It refuses a column that is not there.

    def chosen(self) -> Mapping[Path, np.ndarray]:
        return {sheet.path: lines for sheet, lines in self.lines.items()}

    def settings(self) -> Any:
        return [self.names, self.categories, [sheet.encoding for sheet in self.lines]]

    @property
    def rough_width(self) -> int:
        return len(self.names)

    def store(self, stem: Path, training: np.ndarray) -> tuple[Path, Recipe]:
        def build(writer: Writer) -> Recipe:
            columns = self._fitted(np.isin(np.arange(len(self)), training))
            writer.stream(FILE, len(self), (encoded(frame, columns, origin) for origin, frame in self._frames()))
            return {"features": sum(map(_width, columns)), "columns": columns}

        folder = stem.with_name(f"decoded-{digest([stem.name, array_digest(np.sort(training))])}")
        return folder / f"{FILE}.npy", cached(folder, build)

    def _frames(self) -> Iterator[tuple[str, pd.DataFrame]]:
        for sheet, lines in self.lines.items():
            frames = (frame[frame.index.isin(lines)] for frame in sheet.frames(self.names))
            yield from ((sheet.origin, frame) for frame in frames if len(frame))

    def _fitted(self, is_training: np.ndarray) -> list[Recipe]:
        surveys, done = [_Survey(name, name in self.categories) for name in self.names], 0
        for origin, frame in self._frames():
            if (own := is_training[done : done + len(frame)]).any():
                trained_on = frame[own]
                for survey in surveys:
                    survey.add(trained_on[survey.name], origin)
            done += len(frame)
        if done != len(self):
            raise InputError("the table changed while it was read.\nRun the same command again.")
        return [survey.recipe() for survey in surveys]


@dataclass
class _Survey:
    """Of one column's training rows."""

    name: str
    is_codes: bool
    moments: Moments = field(default_factory=Moments)
    texts: set[str] = field(default_factory=set)
    """They stop growing once they are too many to be categories."""
    rows: int = 0
    width: int | None = None

    def add(self, cells: pd.Series, origin: str) -> None:
        numbers = _numbers(cells, origin, self.width)
        self.width = numbers.shape[1]
        self.moments.add(numbers)
        self.rows += len(cells)
        if (self.is_codes or cells.dtype.kind not in "fiu") and self.width == 1 and len(self.texts) <= MAX_CATEGORIES:
            self.texts.update(_texts(cells))

    def recipe(self) -> Recipe:
        """A column of both words and numbers counts as numbers, so that its first word is refused."""
        texts = {text for text in self.texts if not is_blank(text)}
        if not self.is_codes and (not texts or any(map(_LIKE_A_NUMBER.fullmatch, texts))):
            return {"name": self.name, **self.moments.scaling()}
        if len(texts) > (MAX_CATEGORIES if self.is_codes else min(MAX_CATEGORIES, max(20, self.rows / 3))):
            raise InputError(
                f"the column {self.name!r} has too many distinct words to be categories: {len(texts):,} or more.\n"
                "If it is an id, a date or free text, make it numbers or take it out of data.feature_columns."
            )
        return {"name": self.name, "categories": in_order(texts)}


def encoded(frame: pd.DataFrame, columns: Sequence[Recipe], origin: str) -> np.ndarray:
    """A category that training lacked is all zeros. The frame's index says where each row is in `origin`."""
    blocks = []
    for column in columns:
        cells = frame[column["name"]]
        if "categories" in column:
            texts = _texts(cells)
            gaps = [text for text in set(texts) if is_blank(text) or text in PROGRAMS_GAPS - {"None"}]
            gaps += gaps_among_numbers(texts)
            _refuse(cells, np.isin(texts, gaps), origin, "which is no value", FILL_IN)
            block = pd.Index(column["categories"]).get_indexer(texts)[:, None] == np.arange(_width(column))
        else:
            block = (_numbers(cells, origin, _width(column)) - column["mean"]) / column["scale"]
            cure = f"{FILL_IN} If the column holds categories, list it in data.category_columns too."
            _refuse(cells, ~(abs(block) < 1e38).all(axis=1), origin, "which is not a finite number", cure)
        blocks.append(block.astype(np.float32))
    return np.hstack(blocks)


def _width(column: Recipe) -> int:
    return len(column["categories"] if "categories" in column else column["mean"])


def _numbers(cells: pd.Series, origin: str, width: int | None) -> np.ndarray:
    """(rows, width), with NaN for what is no number. A cell may hold a vector, such as an embedding."""
    if cells.dtype.kind in "fiu" and width in (None, 1):
        return np.asarray(cells.to_numpy(float, na_value=np.nan))[:, None]
    lengths = np.array([len(cell) if isinstance(cell, list | np.ndarray) else 0 for cell in cells])
    if lengths.any() or (width or 1) > 1:
        width = width or int(lengths.max())
        _refuse(cells, lengths != width, origin, f"which is not {width:,} numbers like the others", FILL_IN)
        return np.asarray(pd.to_numeric(np.concatenate(cells.tolist()), errors="coerce"), float).reshape(-1, width)
    texts = cells.astype(object).map(str)
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float, copy=True)
    unread = np.isnan(numbers)  # They may have a decimal comma.
    numbers[unread] = texts[unread].map({text: as_number(text) for text in set(texts[unread])}).to_numpy(float)
    return np.asarray(numbers[:, None])


def _texts(cells: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(cells.astype(object).map(str, na_action="ignore"))
    return np.array([*map(tidied, distinct), ""], object)[codes]


def _refuse(cells: pd.Series, wrong: np.ndarray, origin: str, cause: str, cure: str) -> None:
    if wrong.any():
        at = int(wrong.argmax())
        cell = "empty" if cells.iloc[at] is None or not str(cells.iloc[at]) else repr(str(cells.iloc[at])[:40])
        raise InputError(f"{origin} {cells.index[at]}: the {cells.name!r} cell is {cell}, {cause}.\n{cure}")
