"""A user's own data: a table with one row an example."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shortcut_bench.core.data import NO_GROUP
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Note, Sentence
from shortcut_bench.core.phrases import listed
from shortcut_bench.datasets.limits import MAX_CLASSES, MAX_GROUPS
from shortcut_bench.datasets.own_features.arrays import ArrayRows, open_array
from shortcut_bench.datasets.reading.cells import PROGRAMS_GAPS, gaps_among_numbers, is_blank, tidied
from shortcut_bench.datasets.reading.finding import is_image_name
from shortcut_bench.datasets.reading.image_paths import ImageFinder
from shortcut_bench.datasets.reading.path_pattern import PathPattern
from shortcut_bench.datasets.reading.rows import FILL_IN, Row, folded
from shortcut_bench.datasets.reading.stored import ImagesInTable, Stored
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.datasets.reading.unreadable import Unreadable
from shortcut_bench.datasets.source import LabelledImages, register_source
from shortcut_bench.datasets.sources.own_data.categories import Categories
from shortcut_bench.datasets.sources.own_data.keys import SKIP, SPLIT_NAMES_EXAMPLE, OwnData
from shortcut_bench.datasets.sources.own_data.listed_images import PATH, rows_by_image
from shortcut_bench.datasets.sources.own_data.row_filter import Conditions, filter_columns, filtered
from shortcut_bench.datasets.sources.own_data.split_paths import BySplit, Paths, arrays_of, files_and_splits
from shortcut_bench.datasets.splits.image_list import SPLIT_WORDS

LABEL, GROUP, SPLIT, PATIENT = (f"data.{name}_column" for name in ("label", "group", "split", "patient"))
_PATTERN = "data.path_pattern"
_NO_PATHS = "\nIf no column has the paths, set data.path_pattern, image_column, features or feature_columns."
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")


@register_source("given")  # The same under another name, so that a suite's own keys give way to `sb.run(data=...)`.
@register_source("table")
@dataclass(frozen=True, kw_only=True)
class Table(OwnData):
    file: Paths | BySplit
    """A file, a pattern or a list of them, or a table of those by split."""
    images: str | None = None
    """The folder that the table's paths start from. By default, the table's own."""
    path_column: str = "file"
    label_column: str | tuple[str, ...] = "label"
    group_column: str | tuple[str, ...] | None = None
    """Either may list one-hot columns."""
    split_column: str | None = None
    patient_column: str | None = None
    """Rows with equal values here stay in one split."""
    classes: tuple[str | int | float, ...] = ()
    groups: tuple[str | int | float, ...] = ()
    """All the names, in the order wanted. By default they are sorted."""
    encoding: str | None = None
    """The table's, by Python's name for it. UTF-8, UTF-16, UTF-32 and Windows-1252 are read without it."""
    label_bins: tuple[float, ...] = ()
    group_bins: tuple[float, ...] = ()
    """Where to cut a column of numbers. A number on an edge goes in the bin above it."""
    keep_rows: Conditions | None = None
    drop_rows: Conditions | None = None
    """Columns, and the values in them that choose a row."""
    allow_blank_patients: bool = False
    """Take each image without a patient as a patient of its own."""
    allow_missing_images: bool = False
    """Use the images that are on disk, and say how many of how many."""
    allow_multiline_cells: bool = False
    """Accept a quoted cell whose lines look like rows."""
    allow_blank_groups: bool = False
    """Use the rows without a group too, for all that needs none."""
    allow_equal_rows: bool = False
    """Take equal rows of features for different examples, and not for copies."""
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

    path_keys = ("file", "images", "features")
    group_keys = ("group_column", "group_bins", "groups")

    def __post_init__(self) -> None:
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"data.encoding cannot be {self.encoding!r}.\n"
                'Set it to Python\'s name for an encoding, such as "cp1251", "shift_jis" or "gbk".'
            ) from None
        for key, column, needed in (
            (PATH, self.path_column, not self._other_inputs()),
            (LABEL, self.label_column, True),
            (GROUP, self.group_column, self.group_bins or self.allow_blank_groups),
        ):
            if needed and not column:
                raise InputError(f"{key} is empty.\nSet it to the name of a column.")
        if len(inputs := self._other_inputs()) > 1:
            raise InputError(f"{listed(inputs)} each say what the examples are.\nKeep one of them.")
        if self.path_pattern:
            PathPattern(self.path_pattern, _PATTERN)
        labels = [self.label_column] if isinstance(self.label_column, str) else self.label_column
        if given_away := {*map(folded, self.feature_columns)} & {*map(folded, labels)}:
            raise InputError(f"data.feature_columns has the label, {min(given_away)!r}.\nTake it out.")
        if len({*self.feature_columns}) < len(self.feature_columns) or {*self.category_columns} - {
            *self.feature_columns
        }:
            raise InputError(
                "data.feature_columns has a name twice, or lacks one of data.category_columns.\nList each once."
            )

    def gives_features(self) -> bool:
        return bool(self.features or self.feature_columns)

    def load(self, data_root: Path) -> LabelledImages:
        files = files_and_splits(self.file, self.known_splits(), "data.file", by_name=not self.split_column)
        finders = {file: ImageFinder(Path(self.images or file.parent), file.parent) for file in files}
        sheets = {self._sheet(file, finders[file]): split for file, split in files.items()}
        categories = self._categories(next(iter(sheets)))
        columns = self._columns(categories)
        every_row = self._read(sheets, columns)
        rows, notes = self._chosen([row for own in every_row.values() for row in own], columns)
        names = {each.key: each.read(rows) for each in categories}
        if self.patient_column:
            self._read_patients(rows)

        warnings: list[Sentence] = []
        examples: list[str] | Stored
        if self.image_column or self.gives_features():
            examples, missing = self._stored(files, every_row, rows), 0
        else:
            by_origin = {sheet.origin: finders[sheet.path] for sheet in sheets}
            by_path, missing = rows_by_image(rows, by_origin, self.allow_missing_images, self.preprocessing())
            if repeats := len(rows) - len(by_path) - missing:
                warnings.append(Note("repeated_rows", {"count": repeats}))
            # By name, so that sorting the spreadsheet changes nothing.
            examples = sorted(by_path, key=lambda path: (path.casefold(), path))
            rows = [by_path[path] for path in examples]
        cells = [row.cells for row in rows]
        for each in categories:
            if not each.given:  # A class or group may be in no row that is left, or in none whose image is on disk.
                used = {row[each.key] for row in cells}
                names[each.key] = {name: index for index, name in enumerate(filter(used.__contains__, names[each.key]))}
        if blank := sum(row.get(PATIENT) == "" for row in cells):
            warnings.append(f"Images with no patient, each taken as a patient of its own: {blank:,}.")
        return LabelledImages(
            images=examples,
            labels=[names[LABEL][row[LABEL]] for row in cells],
            class_names=list(names[LABEL]),
            groups=[names[GROUP].get(row[GROUP], NO_GROUP) for row in cells] if self.group_column else None,
            group_names=list(names.get(GROUP, ())),
            splits=[SPLIT_WORDS.index(row[SPLIT]) for row in cells] if SPLIT in cells[0] else None,
            patients=[row[PATIENT].casefold() or at for at, row in enumerate(cells)] if self.patient_column else None,
            listed=len(rows) + missing if missing else None,
            notes=notes,
            warnings=warnings,
        )

    def _other_inputs(self) -> list[str]:
        return [
            f"data.{key}"
            for key in ("path_pattern", "image_column", "features", "feature_columns")
            if getattr(self, key)
        ]

    def _sheet(self, file: Path, finder: ImageFinder) -> Sheet:
        what = "the table of labels (data.file)"
        return Sheet(file, what, self.encoding, self.allow_multiline_cells, partial(_names_image, finder))

    def _categories(self, sheet: Sheet) -> list[Categories]:
        labels = Categories(sheet, "label", "classes", self.label_column, self.label_bins, self.classes, MAX_CLASSES)
        if not self.group_column:
            return [labels]
        own = self.group_column, self.group_bins, self.groups, MAX_GROUPS, self.allow_blank_groups
        return [labels, Categories(sheet, "group", "groups", *own)]

    def _columns(self, categories: list[Categories]) -> dict[str, str]:
        columns = {} if self._other_inputs() else {PATH: self.path_column}
        if self.path_pattern:
            columns |= {f"{_PATTERN}.{name}": name for name in PathPattern(self.path_pattern, _PATTERN).columns}
        columns |= {key: name for each in categories for key, name in each.columns().items()}
        columns |= {key: name for key, name in ((SPLIT, self.split_column), (PATIENT, self.patient_column)) if name}
        return columns | filter_columns(self.keep_rows or {}, self.drop_rows or {})

    def _read(self, sheets: Mapping[Sheet, int | None], columns: dict[str, str]) -> dict[Sheet, list[Row]]:
        files_give_splits = None not in sheets.values()
        if self.split_column and files_give_splits:
            raise InputError("data.file and data.split_column both give the splits.\nKeep one of them.")
        if self.split_names and not (self.split_column or files_give_splits):
            raise InputError(f"{SPLIT} is empty.\nSet it to the name of a column.")
        try:
            every_row = {sheet: list(sheet.rows(columns)) for sheet in sheets}
        except InputError as error:
            raise InputError(f"{error}{_NO_PATHS * (f'({PATH})' in str(error))}") from None
        for sheet, split in sheets.items():
            if not every_row[sheet]:
                raise InputError(f"{sheet.path} has a header and no rows.\nAdd a row for each image.")
            for row in every_row[sheet] if split is not None else ():
                row.cells[SPLIT] = SPLIT_WORDS[split or 0]
        return every_row

    def _chosen(self, every_row: list[Row], columns: dict[str, str]) -> tuple[list[Row], list[str]]:
        """The rows to use, tidied, and a note if they are not all."""
        keep, drop = self.keep_rows or {}, self.drop_rows or {}
        rows = filtered(every_row, keep, drop)
        pattern = PathPattern(self.path_pattern, _PATTERN) if self.path_pattern else None
        for row in rows:
            if pattern:
                try:
                    row.cells[PATH] = pattern.filled(
                        {name: row.cells.pop(f"{_PATTERN}.{name}") for name in pattern.columns}
                    )
                except ValueError as cause:
                    raise row.error(str(cause), f"Mend the cell or {_PATTERN}.") from None
            _tidy(row, columns)
        chosen_by = [*keep, *drop]
        if self.split_column:
            rows = self._in_splits(rows)
            chosen_by += [self.split_column] * ("skip" in (self.split_names or {}).values())
        if len(rows) == len(every_row):
            return rows, []
        # The columns but not the values, which may be patients.
        return rows, [f"Rows chosen by {listed(sorted(set(chosen_by)))}: {len(rows):,} of {len(every_row):,}."]

    def _stored(self, files: Mapping[Path, int | None], every_row: dict[Sheet, list[Row]], rows: list[Row]) -> Stored:
        chosen = set(map(id, rows))
        if self.features:
            is_used = {sheet.path: [id(row) in chosen for row in own] for sheet, own in every_row.items()}
            return self._arrays(arrays_of(self.features, self.file, files, self.known_splits()), is_used)
        lines = {
            sheet: np.array([row.line for row in own if id(row) in chosen], int) for sheet, own in every_row.items()
        }
        if self.image_column:
            return ImagesInTable(lines, self.image_column, Path(self.images) if self.images else None)
        from shortcut_bench.datasets.own_features.columns import ColumnRows  # It imports pandas.

        return ColumnRows(lines, self.feature_columns, self.category_columns)

    def _arrays(self, arrays: Mapping[Path, list[Path]], is_used: Mapping[Path, list[bool]]) -> ArrayRows:
        """`is_used` has an entry for each row of each of the table's files."""
        positions = {}
        for array, tables in sorted(arrays.items(), key=lambda item: list(is_used).index(item[1][0])):
            used = np.concatenate([is_used[table] for table in tables])
            if (count := len(open_array(array))) != len(used):
                raise InputError(
                    f"{array} has {count:,} rows, and its table has {len(used):,}.\n"
                    "Give a row of features for each row of the table, in its order, even those that are left out."
                )
            positions[array] = np.flatnonzero(used)
        return ArrayRows(positions)

    def _in_splits(self, rows: list[Row]) -> list[Row]:
        known = self.known_splits()
        if {row.cells[SPLIT] for row in rows} == {"0", "1"} and not {"0", "1"} <= known.keys():
            cause = "the splits are only 0 and 1, which could mean several things"
            raise rows[0].error(cause, 'Set data.split_names, such as {0 = "train", 1 = "test"}.')
        # Once one number has a stated meaning, the usual meanings of the others would be a guess.
        known |= {} if any(map(str.isdigit, known)) else {"0": 0, "1": 1, "2": 2}
        for row in rows:
            if (split := known.get(row.cells[SPLIT].casefold())) is None:
                cure = f"Write train, val or test, or say what it is with {SPLIT_NAMES_EXAMPLE}."
                raise row.error(f"{row.cells[SPLIT]!r} is not a split", cure)
            row.cells[SPLIT] = "" if split == SKIP else SPLIT_WORDS[split]
        if not (kept := [row for row in rows if row.cells[SPLIT]]):
            raise InputError('data.split_names skips every row.\nMake one of the splits "train".')
        return kept

    def _read_patients(self, rows: list[Row]) -> None:
        gaps = gaps_among_numbers(row.cells[PATIENT] for row in rows) | PROGRAMS_GAPS
        first: dict[str, Row] = {}
        for row in rows:
            if is_blank(patient := row.cells[PATIENT]) or patient in gaps:
                if not self.allow_blank_patients:
                    raise row.error(
                        f"the {self.patient_column!r} cell is {patient or 'empty'}",
                        "Fill it in, or set data.allow_blank_patients = true to make each such image its own patient.",
                    )
                row.cells[PATIENT] = ""
            elif (other := first.setdefault(patient.casefold(), row)).cells.get(SPLIT) != row.cells.get(SPLIT):
                raise row.error(
                    f"{self.patient_column} {patient!r} is in the {row.cells[SPLIT]} split here, "
                    f"and in the {other.cells[SPLIT]} split on {other.seen_from(row)}",
                    "Put each in one split, or leave out data.split_column and have the splits made.",
                )


def _tidy(row: Row, columns: dict[str, str]) -> None:
    for key, cell in row.cells.items():
        if key in (PATH, SPLIT) and is_blank(cell):
            cause = f"the {columns.get(key, key)!r} cell is {cell or 'empty'}"
            raise row.error(cause, FILL_IN)
        if _CONTROL.search(cell):
            raise row.error(f"{cell!r} has a control character", "Type the cell again.")
        if key != PATH:
            row.cells[key] = tidied(cell)


def _names_image(finder: ImageFinder, cell: str) -> bool:
    with suppress(Unreadable):
        return is_image_name(cell) or is_image_name(finder.find(cell))
    return False
