"""Classes or groups: from a column of names, from one-hot columns, or from a column of numbers cut into bins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.key_names import key, setting
from shortcut_bench.core.notes import Sentence
from shortcut_bench.datasets.limits import MAX_CLASSES, MAX_GROUPS, check_limit
from shortcut_bench.datasets.reading import cells as cell


def fill_in() -> str:
    return f"Fill it in, or leave such rows out with {key('drop_rows')}."


def bin_names(edges: Sequence[str], under: str = "under", over: str = "over") -> list[str]:
    between = (f"{low} to {under} {high}" for low, high in pairwise(edges))
    return [f"{under} {edges[0]}", *between, f"{edges[-1]} and {over}"]


@dataclass(frozen=True)
class Categories:
    role: str
    """`label` or `group`, as in the names of the keys."""
    column: str | tuple[str, ...]
    bins: tuple[float, ...]
    given: Sequence[object]
    may_be_blank: bool = False

    @property
    def plural(self) -> str:
        return "classes" if self.role == "label" else "groups"

    def read(self, cells: pd.DataFrame, stated: Callable[[str], list[str]], warnings: list[Sentence]) -> pd.Categorical:
        """`stated` gives the names that a column's file lists, in its order."""
        given = list(map(cell.tidied, self.given))
        self._check_keys(given)
        if self.bins:
            texts, order = self._from_bins(cells, given, warnings)
        elif not isinstance(self.column, str):
            texts, order = self._from_one_hot(cells), list(map(cell.tidied, self.column))
        else:
            texts = self._without_blanks(cells[self.column], given, warnings)
            order = list(map(cell.tidied, stated(self.column)))
        present = [name for name in texts.value_counts().index if name]
        cure = f"Check {key(f'{self.role}_column')}. {key(f'{self.role}_bins')} can cut numbers into bins."
        limit = MAX_CLASSES if self.role == "label" else MAX_GROUPS
        check_limit(f"the column {texts.name!r}", len(present), self.plural, limit, cure)
        if unlisted := [name for name in present if name not in (given or order)]:
            is_control = [name for name in unlisted if any(ord(mark) < 32 or ord(mark) == 127 for mark in name)]
            cell.refuse(texts, texts.isin(is_control), "which has a control character", "Type the cell again.")
            cell.refuse_alike(texts, unlisted, given or order, f"list all the names in {key(self.plural)}")
            if given:
                cure = f"Add it there, or leave such rows out with {key('drop_rows')}."
                cell.refuse(texts, texts.isin(unlisted), f"which is not in {key(self.plural)}", cure)
        names = pd.Index(given or list(dict.fromkeys([*order, *cell.in_order(unlisted)])), object)
        return pd.Categorical.from_codes(names.get_indexer(texts), names)

    def _check_keys(self, given: list[str]) -> None:
        bins, column = key(f"{self.role}_bins"), key(f"{self.role}_column")
        if not np.isfinite(self.bins).all() or (np.diff(self.bins) <= 0).any():
            raise InputError(f"{bins} is not a list of rising numbers.\nWrite one such as [40, 60].")
        for name, names in ((key(self.plural), given), (column, () if isinstance(self.column, str) else self.column)):
            if len({*map(cell.tidied, names)}) < len(names):
                raise InputError(f"{name} has a name twice.\nList each once.")

    def _without_blanks(self, texts: pd.Series, given: list[str], warnings: list[Sentence]) -> pd.Series:
        """Whatever stands for no value is refused, or else made empty."""
        present = {*texts}
        blanks = cell.blanks_among(present, and_programs=True)
        blanks |= {text for text in present if self.may_be_blank and text.casefold() in cell.NO_VALUE}
        blanks -= {*given} - {""}
        if not self.may_be_blank:
            meaning = setting("rename_values", f'{{{cell.quoted(str(texts.name))} = {{"" = "NAME"}}}}')
            cure = f"If an empty cell means something, say what with {meaning}."
            if "" not in present:
                cure = f"If it is one of the {self.plural}, list them all in {key(self.plural)}."
            if self.role == "group":
                cure += f" If only some rows have a group, set {setting('allow_blank_groups')}."
            cell.refuse(texts, texts.isin(blanks), "which is no value", f"{fill_in()} {cure}")
        is_code = self.role == "group" and (self.may_be_blank or not self.bins) and "-1" not in given
        if is_code and "0" in present and {text for text in present - blanks if text.startswith("-")} == {"-1"}:
            blanks.add("-1")
            if not self.may_be_blank:
                warnings.append(f"The group -1 was read as no group. If it is one, list them all in {key('groups')}.")
        return texts.mask(texts.isin(blanks), "")

    def _from_one_hot(self, cells: pd.DataFrame) -> pd.Series:
        hint = ' If each is a shortcut of its own, use shortcut.kind = "several".' if self.role == "group" else ""
        for name in self.column:
            is_mark = cells[name].isin(["1", "True", "0", "False", ""])
            cell.refuse(cells[name], ~is_mark, "which is not 0 or 1", fill_in() + hint)
        marks = cells[list(self.column)].isin(["1", "True"]).to_numpy()
        for row in np.flatnonzero((marks.sum(axis=1) > 1) | ~(marks.any(axis=1) | self.may_be_blank))[:1]:
            marked = " and ".join(repr(self.column[at]) for at in np.flatnonzero(marks[row]))
            if self.role == "group" and not marked:
                hint = f" If only some rows have a group, set {setting('allow_blank_groups')}."
            raise InputError(
                f"{cell.place_of(cells, row)}: there is a 1 under {marked or 'none of the one-hot columns'}.\n"
                f"Mark exactly one column, or leave such rows out with {key('drop_rows')}.{hint}"
            )
        names = np.array([*map(cell.tidied, self.column), ""], object)
        return pd.Series(names[np.where(marks.any(axis=1), marks.argmax(axis=1), -1)], cells.index, object, self.role)

    def _from_bins(
        self, cells: pd.DataFrame, given: list[str], warnings: list[Sentence]
    ) -> tuple[pd.Series, list[str]]:
        names, largest = bin_names([cell.tidied(float(edge)) for edge in self.bins]), np.full(len(cells), np.nan)
        names = given if len(given) == len(names) and {*given}.isdisjoint(names) else names
        cure = f"Write a plain number, such as 58 or 1234.5, or make it one with {key('rename_values')}."
        for column in [self.column] if isinstance(self.column, str) else self.column:
            numbers = cell.as_numbers(texts := self._without_blanks(cells[column], given, warnings))
            cell.refuse(
                texts, np.isnan(numbers) & (texts != ""), f"so {key(f'{self.role}_bins')} cannot place it", cure
            )
            largest = np.fmax(largest, numbers)
        bins = np.where(np.isnan(largest), -1, np.searchsorted(self.bins, largest, side="right"))
        return pd.Series(np.array([*names, ""], object)[bins], texts.index, object, texts.name), names
