"""What `audit` and `discover` examine: a user's examples, read as a suite reads them, and a model or its scores."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import absolute
from shortcut_bench.core.key_names import key, naming_options
from shortcut_bench.core.phrases import some
from shortcut_bench.core.settings import Share, field_types, parse_field
from shortcut_bench.datasets.own_data.reader import OwnData, OwnRows
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.datasets.source import Source
from shortcut_bench.datasets.sources.folders import ImageFolders
from shortcut_bench.datasets.sources.table import TableSource
from shortcut_bench.diagnose.score_columns import probabilities_in, with_its_class_last

Names = str | Sequence[str] | None
"""A list, or one text with commas between the names."""
_ONLY_IN_SUITES = {each.name for each in fields(Source)} - {"size", "channels", "crop", "interpolation", "white_level"}
_ONLY_IN_SUITES |= {"file", "features", "feature_columns", "category_columns", "allow_equal_rows"}


@dataclass(frozen=True)
class ScoreOptions:
    """The options that say where the scores come from. All others are keys of a suite's `[data]` table."""

    model: Any = None
    """`FILE.py:FUNCTION`, or a torch module."""
    score_column: tuple[str, ...] = ()
    outputs: Literal["auto", "logits", "probabilities"] = "auto"
    threshold: Share | None = None
    device: str | None = None


@dataclass(frozen=True)
class Subject:
    data: OwnData
    stated: set[str]
    """The keys of `data` that the user gave."""
    scores: ScoreOptions
    rows: OwnRows
    probabilities: np.ndarray | None
    """(rows, classes), where the table has the scores."""

    def check_order(self, probabilities: np.ndarray, rows: np.ndarray, units: np.ndarray) -> list[str]:
        """Stop if the scores of these rows fit the classes far better in another order, unless the user gave one."""
        from scipy.optimize import linear_sum_assignment

        labels, classes = self.rows.labels[rows], self.rows.classes
        ranks = pd.DataFrame(probabilities).rank().groupby(labels).mean()
        present, sizes = ranks.index.to_numpy(), np.bincount(labels)[ranks.index, None]
        aurocs = (ranks.to_numpy() - (sizes + 1) / 2) / (len(labels) - sizes).clip(1)  # [true class, score]
        best = linear_sum_assignment(aurocs, maximize=True)[1]
        moved = np.flatnonzero(best != present)
        gains = aurocs[moved, best[moved]] - aurocs[moved, present[moved]]
        chance = 2 / np.sqrt(pd.Series(units).groupby(labels).nunique().to_numpy()[moved])
        if (gains - chance - 0.2).sum() <= 0:
            return []
        if self.data.classes:
            return [f"The model is far below chance, with its classes in the order given: {some(classes)}."]
        order = [classes[label] for label in present[best.argsort()]]
        raise InputError(
            f"the model is far below chance if its classes are {some(classes)}, in that order, and its scores fit "
            f"{some(order)}.\nList the classes in the model's order with --classes, even if the first is right. "
            "A lone score is the last class's."
        )


@dataclass(frozen=True, kw_only=True)
class _InMemory(TableSource):
    frame: Any = field(default=None, compare=False)

    def sheets(self) -> dict[Sheet, str]:
        return {Sheet(self.frame): ""}


@contextmanager
def examining(
    table: Any,
    options: Mapping[str, Any],
    columns: Mapping[str, str] = {},
    needs_images: bool = False,
    needs_scores: bool = True,
) -> Iterator[Subject]:
    """Within it, messages name options and not a suite's keys. `columns` are further ones, each with its option."""
    options = {name: value for name, value in options.items() if value is not None}
    with naming_options(), ExitStack() as stack:
        own = {name: options.pop(name) for name in field_types(ScoreOptions) if name in options}
        scores = ScoreOptions(**_typed(ScoreOptions, own))
        if needs_scores and bool(scores.score_column) == (scores.model is not None):
            found = "both are" if scores.score_column else "neither is"
            raise InputError(f"the scores come from --score-column or from --model, and {found} given.\nGive one.")
        if (datasets := options.pop("data", None)) is not None:
            from shortcut_bench.suites.given_data import write_examples

            folder = Path(stack.enter_context(TemporaryDirectory()))
            keys = {k: v for k, v in write_examples(datasets, folder).items() if k not in ("size", "channels", "crop")}
            table, options = folder / keys.pop("file"), keys | options
        data = _described(table, options)
        if needs_images and data.gives_texts():
            raise InputError("this command looks at images, and the data has texts.\nUse `audit`.")
        wanted = {**columns, **dict.fromkeys(scores.score_column, "--score-column")}
        rows = data.read(wanted, scores.score_column, with_inputs=needs_images or not scores.score_column)
        if len(rows.classes) < 2:
            raise InputError(
                f"there is only the class {rows.classes[0]}.\nIf others exist, list them all in --classes."
            )
        if scores.threshold is not None and len(rows.classes) > 2:
            raise InputError("--threshold is for two classes.\nLeave it out: the answer is then the likeliest class.")
        if len(scores.score_column) == 1 and len(rows.classes) == 2:
            order = pd.Index(with_its_class_last(scores.score_column[0], rows.classes), object)
            rows.table["label"] = rows.table["label"].cat.reorder_categories(order)
        given = probabilities_in(rows.cells[list(scores.score_column)], rows.classes) if scores.score_column else None
        yield Subject(data, set(options), scores, rows, given)


def names_in(given: Names) -> list[str]:
    parts = given.split(",") if isinstance(given, str) else map(str, () if given is None else given)
    return [name for name in map(str.strip, parts) if name]


def _described(table: Any, options: dict[str, Any]) -> OwnData:
    kind, other = (ImageFolders, TableSource) if table is None else (TableSource, ImageFolders)
    for name in options.keys() - (field_types(kind).keys() - _ONLY_IN_SUITES):
        if name in field_types(other).keys() - _ONLY_IN_SUITES:
            found = "there is no table" if table is None else "there is a table, in place of class folders"
            raise InputError(f"{key(name)} is given, and {found}.\nLeave it out, or change --table.")
        raise unknown_name("keyword", name, (field_types(kind).keys() - _ONLY_IN_SUITES) | {*field_types(ScoreOptions)})
    if isinstance(options.get("images"), str | os.PathLike):
        options = options | {"images": str(absolute(options["images"]))}
    if table is None and "images" not in options:
        raise InputError("there are no examples.\nGive --table with its columns, or --images with class folders.")
    if table is None:
        return ImageFolders(**_typed(ImageFolders, options))
    if isinstance(table, pd.DataFrame):
        return _InMemory(file=(), frame=table, **_typed(TableSource, options))
    files = [table] if isinstance(table, str | os.PathLike) else table
    paths = table if isinstance(table, dict) else [str(Path(file).expanduser()) for file in files]
    return TableSource(**_typed(TableSource, options | {"file": paths}))


def _typed(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The command line gives text, which may stand for a TOML value, or for a list with commas."""
    typed: dict[str, Any] = {}
    for name, value in options.items():
        readings = [names_in(value) if name == "classes" and not isinstance(value, str) else value]
        if isinstance(value, str):
            as_toml = _from_toml(value)
            readings = [*as_toml, value] if value.startswith('["') else [value, *as_toml]
            readings += [names_in(value), *_from_toml(f"[{value}]")]
        for reading in readings:
            with suppress(InputError):
                typed.setdefault(name, parse_field(kind, name, reading, ""))
        if name not in typed:
            parse_field(kind, name, value, "")
    return typed


def _from_toml(text: str) -> list[Any]:
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return [tomllib.loads(f"value = {text}")["value"]]
    return []
