"""From a description of a user's data to a DataFrame of its classes, groups, splits and patients.

A table and a tree of folders both become columns of text, and all that follows is the same for the two.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.key_names import key, setting
from shortcut_bench.core.notes import Note, Sentence
from shortcut_bench.core.phrases import listed, some
from shortcut_bench.core.settings import Count
from shortcut_bench.datasets.own_data.categories import Categories, fill_in
from shortcut_bench.datasets.own_data.split_names import SKIP, known_splits, splits_of
from shortcut_bench.datasets.reading import cells as cell
from shortcut_bench.datasets.reading.delimited import folded
from shortcut_bench.datasets.source import LabelledImages, Source, Stored
from shortcut_bench.datasets.splits.image_list import SPLIT_WORDS

Value = str | bool | int | float
Condition = Value | tuple[Value, ...] | dict[Literal["min", "max"], float]
Inputs = Sequence[str | None] | Stored
"""Paths, with None for an image that may be missing and is; or examples inside large files."""


@dataclass(frozen=True)
class Listing:
    """What a table or a tree of folders holds, before any of it is interpreted."""

    cells: pd.DataFrame
    """Each row's index says where it came from."""
    inputs_of: Callable[[pd.DataFrame], Inputs] | None
    """The examples of the rows that are left."""
    files: Sequence[Path]
    """The table's files."""
    implied: Mapping[str, str]
    """The columns that are the `group`, `split` or `patient` though no key says so."""
    stated_classes: Callable[[str], list[str]] = lambda column: []
    notes: Sequence[Sentence] = ()


@dataclass(frozen=True)
class OwnRows:
    table: pd.DataFrame
    """`label`, and `group`, `split` and `patient` where the data has them.

    The first two are categorical, and a split is 0, 1 or 2. A blank group is NaN, and a blank patient a number.
    """
    cells: pd.DataFrame
    """The same rows' further columns."""
    inputs: Sequence[Any] | Stored
    files: Sequence[Path]
    missing: int = 0
    notes: list[Sentence] = field(default_factory=list)
    warnings: list[Sentence] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        return list(self.table["label"].cat.categories)

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.table["label"].cat.codes, np.int64)

    @property
    def patients(self) -> np.ndarray:
        """A number for each row's patient. Without patients, each row has its own."""
        return np.asarray(pd.factorize(self.table["patient"])[0] if "patient" in self.table else range(len(self.table)))


@dataclass(frozen=True, kw_only=True)
class OwnData(Source):
    """The keys that `table` and `folders` share."""

    label_column: str | tuple[str, ...] = "label"
    group_column: str | tuple[str, ...] | None = None
    """Either may list one-hot columns."""
    split_column: str | None = None
    patient_column: str | None = None
    """Rows with equal values here stay in one split."""
    column_pattern: str | None = None
    """A regular expression for each image's path, whose named groups become further columns."""
    classes: tuple[Value, ...] = ()
    groups: tuple[Value, ...] = ()
    """All the names, in the order wanted. By default they are sorted."""
    label_bins: tuple[float, ...] = ()
    group_bins: tuple[float, ...] = ()
    """Where to cut a column of numbers, or the largest of several. A number on an edge goes in the bin above it.

    `classes` or `groups` may then give the bins names of their own, in order.
    """
    split_names: dict[str, Literal["train", "val", "test", "skip"]] | None = None
    """What the user's own names for the splits mean."""
    rename_values: dict[str, dict[str, Value]] | None = None
    """For each column, new names for some of its values. Every other key sees the new names."""
    keep_rows: dict[str, Condition] | None = None
    drop_rows: dict[str, Condition] | None = None
    """Columns, and the values or the range of numbers in them that choose a row."""
    allow_blank_patients: bool = False
    """Take each example without a patient as a patient of its own."""
    allow_blank_groups: bool = False
    """Use the rows without a group too, for all that needs none."""
    expected_rows: dict[Literal["train", "val", "test", "all"], Count] | None = None
    """How many rows the data set's authors give. Any other count is warned of."""

    is_users_own = True

    def listing(self, wanted: dict[str, str], raw: Collection[str], with_inputs: bool) -> Listing:
        """`wanted` has each column's name and the key that asks for it. Those in `raw` need not become text."""
        raise NotImplementedError

    def read(self, more: Mapping[str, str] = {}, numbers: Collection[str] = (), with_inputs: bool = True) -> OwnRows:
        """`more` has further columns, each with the key that asks for it. Those in `numbers` keep their types."""
        found = self.listing({**more, **self._columns()}, numbers, with_inputs)
        roles = {"split": self.split_column, "patient": self.patient_column, **found.implied}
        cells = every = self._renamed(found.cells)
        notes, warnings = list(found.notes), list[Sentence]()
        for name in ("keep_rows", "drop_rows"):
            for column, condition in (getattr(self, name) or {}).items():
                cells = cells[_meets(cells[column], every[column], condition, key(name)) == (name == "keep_rows")]
        table = pd.DataFrame(index=cells.index)
        chosen_by = {*(self.keep_rows or {}), *(self.drop_rows or {})}
        if column := roles["split"]:
            table["split"] = splits_of(cells[column], self.known_splits(), self.split_names or {})
            if not (is_used := table["split"].to_numpy() != SKIP).all():
                table, cells, chosen_by = table[is_used].copy(), cells[is_used], chosen_by | {column}
        elif self.split_names:
            raise InputError(f"{key('split_names')} is set, and nothing gives the splits.\nSet {key('split_column')}.")
        if cells.empty:
            raise InputError(
                f"{key('keep_rows')}, {key('drop_rows')} and {key('split_names')} leave no row.\nLoosen them."
            )
        if len(cells) < len(every):  # The columns but not the values, which may be patients.
            notes.append(f"Rows chosen by {listed(sorted(chosen_by))}: {len(cells):,} of {len(every):,}.")

        labels = Categories("label", self.label_column, self.label_bins, self.classes)
        table["label"] = labels.read(cells, found.stated_classes, warnings)
        if group_column := self.group_column or roles.get("group"):
            groups = Categories("group", group_column, self.group_bins, self.groups, self.allow_blank_groups)
            table["group"] = groups.read(cells, found.stated_classes, warnings)
        elif self.group_bins or self.allow_blank_groups:
            raise InputError(f"{key('group_column')} is empty.\nSet it to the name of a column.")
        if column := roles["patient"]:
            table["patient"] = self._patients(cells[column], table.get("split"), warnings)
        inputs = found.inputs_of(cells) if found.inputs_of else []
        rows = OwnRows(table, cells[list(more)], inputs, found.files, 0, notes, warnings)
        return rows if isinstance(inputs, Stored) or not inputs else _each_image_once(rows, inputs)

    def load(self, data_root: Path) -> LabelledImages:
        rows = self.read()
        table, inputs = rows.table, rows.inputs
        if not isinstance(inputs, Stored):  # By name, so that sorting the spreadsheet changes nothing.
            order = sorted(range(len(table)), key=[(path.casefold(), path) for path in inputs].__getitem__)
            table, inputs = table.iloc[order], [inputs[row] for row in order]
        # A class or group may be in no row that is left, or in none whose image is on disk.
        labels, groups = (
            None if name not in table else table[name].array if given else table[name].array.remove_unused_categories()
            for name, given in (("label", self.classes), ("group", self.groups))
        )
        assert labels is not None
        if groups is not None and "split" in table and (table["split"] == 0).any():
            trained = {*groups[table["split"].to_numpy() == 0].dropna()}
            if trained and (unseen := [repr(name) for name in groups.dropna().unique() if name not in trained]):
                rows.notes.append(f"Groups that the training split lacks: {some(unseen)}.")
        sizes = np.bincount(table.get("split", [0]), minlength=3).tolist()
        have = {**dict(zip(("train", "val", "test"), sizes, strict=True)), "all": len(table)}
        if other := [
            f"{name} has {have[name]:,}, not {n:,}" for name, n in (self.expected_rows or {}).items() if have[name] != n
        ]:
            rows.warnings.append(f"The data differs from the published set: {'; '.join(other)}.")
        elif self.expected_rows:
            rows.notes.append("The data has as many rows as its authors give.")
        return LabelledImages(
            images=inputs,
            labels=labels.codes.tolist(),
            class_names=list(labels.categories),
            groups=None if groups is None else groups.codes.tolist(),
            group_names=() if groups is None else list(groups.categories),
            splits=table["split"].tolist() if "split" in table else None,
            patients=table["patient"].tolist() if "patient" in table else None,
            listed=len(table) + rows.missing,
            notes=rows.notes,
            warnings=rows.warnings,
        )

    def pattern(self, what: str, example: str = r"(?P<age>\d+)_") -> re.Pattern[str]:
        try:
            return re.compile(getattr(self, f"{what}_pattern") or "")
        except (re.error, RecursionError, OverflowError) as error:
            cause = f"{key(f'{what}_pattern')} is not a regular expression: {error}"
            raise InputError(f"{cause}.\nWrite one such as '{example}'.") from None

    def known_splits(self) -> dict[str, int]:
        return known_splits(self.split_names or {})

    def renamings(self, column: str) -> dict[str, Value]:
        return next((own for name, own in (self.rename_values or {}).items() if folded(name) == folded(column)), {})

    def _columns(self) -> dict[str, str]:
        if not self.label_column:
            raise InputError(f"{key('label_column')} is empty.\nSet it to the name of a column.")
        wanted: dict[str, str] = {}
        for name in ("rename_values", "keep_rows", "drop_rows", *(f"{role}_column" for role in _ROLES)):
            own: Iterable[str] = getattr(self, name) or ()
            wanted |= dict.fromkeys([own] if isinstance(own, str) else own, key(name))
        return wanted

    def _renamed(self, cells: pd.DataFrame) -> pd.DataFrame:
        for column in cells.columns:
            if names := self.renamings(column):
                texts = cell.as_texts(cells[column])
                cell.refuse_absent(map(cell.tidied, names), {*texts}, f"{key('rename_values')} ({column})")
                cells[column] = cell.renamed(texts, names)
        return cells

    def _patients(self, texts: pd.Series, splits: pd.Series | None, warnings: list[Sentence]) -> pd.Series:
        is_blank = texts.isin(cell.blanks_among({*texts}, and_programs=True) | {"None"}).to_numpy()
        if not self.allow_blank_patients:
            cure = f"Fill it in, or set {setting('allow_blank_patients')} to make each such row its own patient."
            cell.refuse(texts, is_blank, "which is no patient", cure)
        elif is_blank.any():
            warnings.append(f"Images with no patient, each taken as a patient of its own: {is_blank.sum():,}.")
        ids = texts[~is_blank].drop_duplicates()
        cell.refuse_alike(texts, ids[ids.str.lstrip("0").duplicated(keep=False)])  # A spreadsheet makes 007 a 7.
        codes = pd.factorize(texts.map(str.casefold))[0]
        first = np.unique(codes, return_index=True)[1][codes]
        if splits is not None and (wrong := (splits.to_numpy() != splits.to_numpy()[first]) & ~is_blank).any():
            row, other = wrong.argmax(), first[wrong.argmax()]
            raise InputError(
                f"{cell.place_of(texts, row)}: {texts.name} {texts.iloc[row]!r} is in the "
                f"{SPLIT_WORDS[splits.iloc[row]]} split here, and in the {SPLIT_WORDS[splits.iloc[other]]} split in "
                f"{cell.also_at(texts, other, row)}.\nPut each patient in one split, or have the splits made."
            )
        names = np.where(is_blank, np.arange(len(texts)).astype(object), texts.to_numpy(object)[first])
        return pd.Series(names, texts.index, object)


_ROLES = ("patient", "split", "group", "label")


def _meets(texts: pd.Series, every: pd.Series, condition: Condition, where: str) -> np.ndarray:
    """Whole cells are compared, in any letter case. `every` also has the rows that other conditions took out."""
    present = {*cell.as_texts(every)}
    if isinstance(condition, dict):
        numbers, is_blank = cell.as_numbers(texts), cell.as_texts(texts).isin(cell.blanks_among(present)).to_numpy()
        cure = f"Make it a number with {key('rename_values')}. {fill_in()}"
        cell.refuse(texts, np.isnan(numbers) & ~is_blank, f"so the range in {where} cannot place it", cure)
        return np.asarray((numbers >= condition.get("min", -np.inf)) & (numbers <= condition.get("max", np.inf)))
    values = [cell.tidied(value) for value in (condition if isinstance(condition, tuple) else [condition])]
    wanted, alike, texts = {value.casefold() for value in values}, {*map(cell.likeness, values)}, cell.as_texts(texts)
    matches = [text for text in cell.in_order(present) if text.casefold() in wanted]
    absent = [value for value in values if value.casefold() not in {text.casefold() for text in matches}]
    cell.refuse_absent(absent, present, f"{where} ({texts.name})")
    near = [text for text in present if text.casefold() not in wanted and cell.likeness(text) in alike]
    cell.refuse_alike(texts, near, matches)
    return np.asarray(texts.isin(matches))


def _each_image_once(rows: OwnRows, paths: Sequence[str | None]) -> OwnRows:
    """Without the rows whose image is missing, and those that repeat an earlier row."""
    images, table, warnings = pd.Series(paths, dtype=object), rows.table, rows.warnings
    is_missing, is_again = images.isna().to_numpy(), (images.duplicated() & images.notna()).to_numpy()
    if is_again.any():
        values = pd.concat([images, *(each.reset_index(drop=True) for each in (table, rows.cells))], axis=1)
        for row in np.flatnonzero(is_again & ~values.set_axis(range(values.shape[1]), axis=1).duplicated())[:1]:
            raise InputError(
                f"{cell.place_of(table, row)}: {Path(images[row]).name} is also in "
                f"{cell.also_at(table, paths.index(images[row]), row)}, with other values.\nKeep one of them."
            )
        warnings = [*warnings, Note("repeated_rows", {"count": int(is_again.sum())})]
    kept, missing = ~is_missing & ~is_again, int(is_missing.sum())
    return OwnRows(table[kept], rows.cells[kept], images[kept].tolist(), rows.files, missing, rows.notes, warnings)
