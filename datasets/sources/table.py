"""A user's own data: a table with one row an image."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import added_later
from shortcut_bench.datasets.limits import MAX_CLASSES, MAX_GROUPS
from shortcut_bench.datasets.reading.delimited import Row, read_rows
from shortcut_bench.datasets.reading.image_paths import ImageFinder
from shortcut_bench.datasets.reading.images import Unreadable, read_image, unreadable_images
from shortcut_bench.datasets.reading.names import SPLIT_NAMES, in_order
from shortcut_bench.datasets.source import LabelledImages, Source, register_source
from shortcut_bench.datasets.splits.image_list import SPLIT_WORDS

PATH, LABEL, GROUP, SPLIT, PATIENT = (f"data.{name}_column" for name in ("path", "label", "group", "split", "patient"))
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_OPENED_AT_ONCE = 5_000
"""When files are missing from a table no longer than this, the rest are opened too, for one complete list."""


@register_source("table")
@dataclass(frozen=True, kw_only=True)
class Table(Source):
    file: str
    images: str | None = None
    """The folder that the table's paths start from. By default, the table's own."""
    path_column: str = "file"
    label_column: str = "label"
    group_column: str | None = None
    split_column: str | None = None
    patient_column: str | None = None
    """Rows with equal values here stay in one split."""
    classes: tuple[str | int, ...] = ()
    groups: tuple[str | int, ...] = ()
    """All the names, in the order wanted. By default they are sorted."""
    encoding: str | None = added_later(None)
    """The table's, by Python's name for it. UTF-8, UTF-16, UTF-32 and Windows-1252 are read without it."""

    path_keys = ("file", "images")

    def __post_init__(self) -> None:
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"data.encoding cannot be {self.encoding!r}.\n"
                'Set it to Python\'s name for an encoding, such as "cp1251", "shift_jis" or "gbk".'
            ) from None

    def load(self, data_root: Path) -> LabelledImages:
        names = self.path_column, self.label_column, self.group_column, self.split_column, self.patient_column
        columns = {key: name for key, name in zip((PATH, LABEL, GROUP, SPLIT, PATIENT), names, strict=True) if name}
        if PATH not in columns or LABEL not in columns:
            raise InputError(f"{PATH if LABEL in columns else LABEL} is empty.\nSet it to the name of a column.")
        rows = list(read_rows(Path(self.file), columns, "the table of labels (data.file)", self.encoding))
        if not rows:
            raise InputError(f"{self.file} has a header and no rows.\nAdd a row for each image.")
        for row in rows:
            self._tidy(row, columns)
        class_names = self._names(rows, LABEL, "classes", MAX_CLASSES)
        group_names = self._names(rows, GROUP, "groups", MAX_GROUPS) if GROUP in columns else {}
        if SPLIT in columns:
            self._read_splits(rows)
        by_path = self._by_path(rows)
        repeats = len(rows) - len(by_path)
        # By name, so that sorting the spreadsheet changes nothing.
        paths = sorted(by_path, key=lambda path: (path.casefold(), path))
        cells = [by_path[path].cells for path in paths]
        return LabelledImages(
            images=paths,
            labels=[class_names[row[LABEL]] for row in cells],
            class_names=list(class_names),
            groups=[group_names[row[GROUP]] for row in cells] if GROUP in columns else None,
            group_names=list(group_names),
            splits=[SPLIT_WORDS.index(row[SPLIT]) for row in cells] if SPLIT in columns else None,
            patients=[row[PATIENT].casefold() for row in cells] if PATIENT in columns else None,
            warnings=[f"Rows that repeat an earlier one, and count once: {repeats:,}."] if repeats else [],
        )

    def _error(self, row: Row, cause: str, cure: str) -> InputError:
        return InputError(f"{self.file}, line {row.line}: {cause}.\n{cure}")

    def _tidy(self, row: Row, columns: dict[str, str]) -> None:
        for key, cell in row.cells.items():
            if not cell or _SPREADSHEET_ERROR.fullmatch(cell):
                cause = f"the {columns[key]!r} cell is {cell or 'empty'}"
                raise self._error(row, cause, "Fill it in, or delete the row if it does not describe an image.")
            if _CONTROL.search(cell):
                raise self._error(row, f"{cell!r} has a control character", "Type the cell again.")
            if key != PATH:
                # pandas writes whole numbers as 1.0 once their column has had a gap.
                whole = _WHOLE_NUMBER.fullmatch(cell)
                row.cells[key] = whole[1] if whole else " ".join(cell.split())

    def _names(self, rows: list[Row], key: str, setting: str, limit: int) -> dict[str, int]:
        first = {row.cells[key]: row for row in reversed(rows)}
        if len(first) > limit:
            raise InputError(
                f"{self.file} has {len(first):,} {setting}, and the limit is {limit:,}.\n"
                f"Check that {key} names the right column."
            )
        given: Sequence[str] = [str(name) for name in getattr(self, setting)]
        if len(set(given)) < len(given):
            raise InputError(f"data.{setting} has a name twice.\nList each once.")
        spellings: dict[str, str] = {}
        for name, row in sorted(first.items(), key=lambda item: item[1].line):
            if given and name not in given:
                raise self._error(row, f"{name!r} is not in data.{setting}", "Add it there, or mend the row.")
            if not given and (other := spellings.setdefault(name.casefold(), name)) != name:
                raise self._error(
                    row,
                    f"{name!r} differs only in letter case from {other!r} on line {first[other].line}",
                    f"Spell them alike. If they really are two, list all the names in data.{setting}.",
                )
        return {name: index for index, name in enumerate(given or in_order(first))}

    def _read_splits(self, rows: list[Row]) -> None:
        if {row.cells[SPLIT] for row in rows} == {"0", "1"}:
            cause = "the splits are only 0 and 1, which could mean several things"
            raise self._error(rows[0], cause, "Write train, val or test.")
        known = SPLIT_NAMES | {"0": 0, "1": 1, "2": 2}
        patients: dict[str, Row] = {}
        for row in rows:
            if (split := known.get(row.cells[SPLIT].casefold())) is None:
                raise self._error(
                    row, f"{row.cells[SPLIT]!r} is not a split", "Write train, val or test, or 0, 1 or 2."
                )
            row.cells[SPLIT] = SPLIT_WORDS[split]
            other = patients.setdefault(row.cells[PATIENT].casefold(), row) if PATIENT in row.cells else row
            if other.cells[SPLIT] != row.cells[SPLIT]:
                raise self._error(
                    row,
                    f"{self.patient_column} {row.cells[PATIENT]!r} is in the {row.cells[SPLIT]} split here, "
                    f"and in the {other.cells[SPLIT]} split on line {other.line}",
                    "Put each in one split, or leave out data.split_column and have the splits made.",
                )

    def _by_path(self, rows: list[Row]) -> dict[str, Row]:
        folder = Path(self.images or Path(self.file).parent)
        if not folder.is_dir():
            raise InputError(f"data.images is {folder}, which is not a folder.\nGive it relative to the suite file.")
        finder = ImageFinder(folder, Path(self.file).parent)
        by_path: dict[str, Row] = {}
        problems = {}
        for row in rows:
            try:
                other = by_path.setdefault(os.path.normpath(finder.find(row.cells[PATH])), row)
            except Unreadable as cause:
                problems[row.line] = f"{row.cells[PATH]!r} {cause}"
                continue
            if other.cells | {PATH: ""} != row.cells | {PATH: ""}:
                cause_text = f"{row.cells[PATH]!r} is also on line {other.line}, with other values"
                raise self._error(row, cause_text, "Keep one row for each image.")
        if not by_path:
            raise InputError(
                f"{self.file}: none of its {len(rows):,} images is in {folder}; "
                f"on line {rows[0].line}, {problems[rows[0].line]}.\n"
                "Set data.images to the folder that the paths start from, and check data.path_column."
            )
        if problems:
            for path, row in by_path.items() if len(by_path) <= _OPENED_AT_ONCE else ():
                try:
                    read_image(path, self.preprocessing())
                except Unreadable as cause:
                    problems[row.line] = f"{row.cells[PATH]!r} {cause}"
            raise unreadable_images([f"{self.file}, line {line}: {problems[line]}" for line in sorted(problems)])
        return by_path
