"""The audited table's columns, from a file or a DataFrame, as numbers."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.phrases import counted, some
from shortcut_bench.datasets.limits import MAX_CLASSES
from shortcut_bench.datasets.reading.cells import PROGRAMS_GAPS, as_number, gaps_among_numbers, is_blank, tidied
from shortcut_bench.datasets.reading.names import in_order
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.diagnose.audit.score_columns import in_class_order, with_its_class_last

_FILL_IN = "Fill it in, or take such rows out of the table."
_ROUNDING = 0.01
"""How far a probability that was rounded for saving may be off."""


class Named(NamedTuple):
    """A column as an index into its distinct cells. A cell with no value is called ''."""

    codes: np.ndarray
    names: list[str]


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    """The index holds the files' line numbers, or the user's own index."""
    sheets: Sequence[Sheet] = ()
    ends: Sequence[int] = ()
    """How many rows there are up to the end of each file."""

    @classmethod
    def of(cls, table: pd.DataFrame | Sequence[Path], columns: Sequence[str]) -> "Table":
        if isinstance(table, pd.DataFrame):
            table = table.rename(columns=str)
            for name in columns:
                if name not in table.columns:
                    raise unknown_name("column", name, table.columns)
                if list(table.columns).count(name) > 1:
                    raise InputError(f"two columns are called {name!r}.\nRename one of them.")
            made = cls(table[list(columns)])
        else:
            sheets, ends = [Sheet(path, "the table to audit (--table)") for path in table], []
            lines: list[int] = []
            cells: list[str] = []
            for sheet in sheets:
                for row in sheet.rows({name: name for name in columns}):
                    lines.append(row.line)
                    cells += row.cells.values()
                ends.append(len(lines))
            rows = np.array(cells, object).reshape(-1, len(columns))
            made = cls(pd.DataFrame(rows, np.array(lines), list(columns), dtype=object), sheets, ends)
        if made.cells.empty:
            raise InputError(
                f"{made.sheets[0].path if made.sheets else 'the table'} has no rows.\nAdd a row for each image."
            )
        return made

    def sheet_of(self, row: int) -> Sheet | None:
        return self.sheets[bisect_right(self.ends, row)] if self.sheets else None

    def place(self, row: int) -> str:
        return f"{sheet.origin if (sheet := self.sheet_of(row)) else 'row'} {self.cells.index[row]}"

    def error(self, wrong: np.ndarray, column: str, cause: str, cure: str) -> InputError:
        """At the first of the rows that are `wrong`."""
        row, others = int(wrong.argmax()), int(wrong.sum()) - 1
        cell = str(self.cells[column].iloc[row])[:60]
        more = f" ({counted(others, 'more row')} like it)" if others else ""
        return InputError(f"{self.place(row)}: the {column!r} cell is {cell!r}, {cause}{more}.\n{cure}")

    def named(self, column: str) -> Named:
        codes, distinct = pd.factorize(self.cells[column])
        texts = [text if text.isascii() and text.isalnum() else tidied(text) for text in map(str, distinct.tolist())]
        texts.append("")  # pandas codes a gap as -1, which is the last of these.
        gaps = gaps_among_numbers(texts) | (PROGRAMS_GAPS - {"None"})
        merged, names = pd.factorize(np.array(["" if is_blank(t) or t in gaps else t for t in texts], object))
        codes, used = pd.factorize(merged[codes])
        return Named(codes, names[used].tolist())

    def filled(self, column: str) -> Named:
        named = self.named(column)
        if "" in named.names:
            raise self.error(named.codes == named.names.index(""), column, "which is no value", _FILL_IN)
        return named

    def labels(self, column: str, given: Sequence[str] | None, scores: Sequence[str] = ()) -> Named:
        codes, names = self.filled(column)
        if given:
            classes = [tidied(name) for name in given]
            if len(set(classes)) < len(classes):
                raise InputError("--classes has a name twice.\nList each once.")
            if (unknown := np.array([name not in classes for name in names])).any():
                raise self.error(unknown[codes], column, "which is not in --classes", "Add it there, or mend the row.")
        else:
            stated = list(map(tidied, self.sheets[0].stated_classes(column))) if self.sheets else []
            classes = list(dict.fromkeys([*stated, *sorted_values(names)]))
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"the {column!r} column has {len(classes):,} distinct values: {some(classes)}.\n"
                "Name the column of true classes. If the table lacks a class, list them all in --classes."
            )
        if len(scores) == 1 and len(classes) == 2:
            classes = with_its_class_last(scores[0], classes)
        return Named(np.array([classes.index(name) for name in names])[codes], classes)

    def patients(self, column: str | None) -> np.ndarray:
        if not column:
            return np.arange(len(self.cells))
        codes, names = self.filled(column)
        return np.asarray(pd.factorize(np.array([name.casefold() for name in names], object))[0][codes])

    def probabilities(self, columns: Sequence[str], classes: list[str]) -> np.ndarray:
        """(rows, classes)."""
        if len(columns) != len(classes) and (len(columns), len(classes)) != (1, 2):
            raise InputError(
                f"--score-column names {counted(len(columns), 'column')}, and there are {len(classes)} classes: "
                f"{some(classes)}.\nName a column for each class, in that order, with commas between them. "
                "For two classes, the probability of the last is enough."
            )
        if len(columns) == 1:
            last = self._probability(columns[0])
            return np.column_stack([1 - last, last])
        scores = np.column_stack([self._probability(name) for name in in_class_order(columns, classes)])
        if (wrong := abs(scores.sum(axis=1) - 1) > _ROUNDING * len(columns)).any():
            raise InputError(
                f"{self.place(int(wrong.argmax()))}: the scores add up to {scores[wrong][0].sum():.3g}, not 1.\n"
                "Give a softmax over the classes. Audit findings that can occur together one at a time."
            )
        return scores

    def _probability(self, column: str) -> np.ndarray:
        cells = self.cells[column]
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
        unread = np.isnan(values)
        # 0,125 cannot be a hundred and twenty-five here.
        values[unread] = np.array([as_number(str(cell).replace(",", ".")) for cell in cells[unread]], float)
        if np.isnan(values).any():
            raise self.error(np.isnan(values), column, "which is not a number", _FILL_IN)
        if (wrong := (values < -1e-6) | (values > 1 + 1e-6)).any():
            cure = "Give a number from 0 to 1: put logits through a sigmoid or a softmax, and divide percent by 100."
            raise self.error(wrong, column, "which is not a probability", cure)
        return np.asarray(values.clip(0, 1))


def sorted_values(names: Sequence[str]) -> list[str]:
    """As a suite sorts its classes, but with -1 before 1."""
    numbers: Mapping[str, float] = {name: number for name in names if (number := as_number(name)) is not None}
    return sorted(names, key=numbers.__getitem__) if len(numbers) == len(names) else in_order(names)
