"""Texts that a user brings in place of images: one column of their table, or two for a pair."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import seed_from
from shortcut_bench.core.texts import MOST_BYTES, packed
from shortcut_bench.datasets.own_data.categories import fill_in
from shortcut_bench.datasets.reading import cells as cell
from shortcut_bench.datasets.reading.delimited import TextOptions
from shortcut_bench.datasets.reading.tables import Sheet, read_text
from shortcut_bench.datasets.source import FeatureRows, Recipe
from shortcut_bench.store.cache.arrays import cached

_AT_ONCE, _SCORED_AT_ONCE = 4096, 64
Texts = list[tuple[str, ...]]


@dataclass(frozen=True)
class TextRows(FeatureRows):
    texts: Texts
    recipe: Recipe
    """`texts` names the columns, `strip` is as in `[data]`, and `text` has the options for reading a table."""

    def settings(self) -> Any:
        return self.recipe

    @property
    def width(self) -> int:
        return min(MOST_BYTES, max(len(text.encode(errors="replace")) for example in self.texts for text in example))

    @property
    def rough_width(self) -> int:
        return len(self.recipe["texts"]) * self.width // 4

    def contents(self) -> np.ndarray:
        """Texts that differ only in letter case, spacing or Unicode form are copies, as most tokenizers have it."""
        return np.array([seed_from(*map(_plain, example)) for example in self.texts])

    def store(self, stem: Path, training: np.ndarray) -> tuple[Path, Recipe, list[str]]:
        width = self.width
        chunks = (packed(self.texts[start : start + _AT_ONCE], width) for start in range(0, len(self), _AT_ONCE))
        cached(stem, lambda writer: writer.stream("texts", len(self), chunks))
        return stem / "texts.npy", self.recipe, []


def texts_in(cells: pd.DataFrame, strip: str = "") -> Texts:
    """Each row's texts, without the spaces and the characters of `strip` at their ends."""
    columns = []
    for name in cells:
        texts = cell.as_texts(cells[name], lambda text: str(text).strip().strip(f"{strip} ")[:MOST_BYTES])
        cell.refuse(cells[name], texts == "", "which is no text", fill_in())
        columns.append(texts)
    return list(zip(*columns, strict=True))


def new_texts(given: Any, recipe: Recipe) -> Texts:
    """For a finished model: a list of texts or of pairs, a table like its data, or a .txt file with a text a line."""
    names, options = recipe["texts"], TextOptions(**recipe["text"])
    if isinstance(given, os.PathLike) and Path(given).suffix.lower() == ".txt" and len(names) == 1:
        lines = read_text(Path(given), "a file of texts", options.encoding)[0].rstrip().split("\n")
        index = pd.MultiIndex.from_product([[f"{given}, line "], range(1, len(lines) + 1)])
        return texts_in(pd.DataFrame({names[0]: lines}, index), recipe["strip"])
    if not isinstance(given, os.PathLike | pd.DataFrame):
        examples = [
            (each,) if isinstance(each, str) else each for each in ([given] if isinstance(given, str) else given)
        ]
        if not all(_is_example(each, len(names)) for each in examples):
            each = "strings" if len(names) == 1 else "pairs of strings"
            raise InputError(f"this model reads texts.\nGive a list of {each}, a DataFrame, or a table's Path.")
        given = pd.DataFrame(examples, columns=names, dtype=object)
    frames = Sheet(given if isinstance(given, pd.DataFrame) else Path(given), options).frames(dict.fromkeys(names, ""))
    return [example for frame in frames for example in texts_in(frame, recipe["strip"])]


def text_batches(texts: Texts) -> Iterator[np.ndarray]:
    with counting("Scoring texts") as progress:
        for start in range(0, len(texts), _SCORED_AT_ONCE):
            progress(start, len(texts))
            yield packed(texts[start : start + _SCORED_AT_ONCE])


def _is_example(given: Any, size: int) -> bool:
    return isinstance(given, Sequence) and len(given) == size and all(isinstance(text, str) for text in given)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
