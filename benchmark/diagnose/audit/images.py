"""The audited rows' images: files that a column or a pattern names, or a column that holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import absolute
from shortcut_bench.datasets.reading.image_paths import ImageFinder
from shortcut_bench.datasets.reading.path_pattern import PathPattern
from shortcut_bench.datasets.reading.stored import ImagesInTable, image_in
from shortcut_bench.datasets.reading.unreadable import Unreadable, unreadable_images
from shortcut_bench.diagnose.audit.table import Table

Images = Sequence[Any] | ImagesInTable


@dataclass(frozen=True)
class ImagesAt:
    path_column: str | None
    path_pattern: str | None
    image_column: str | None
    folder: Path | None
    """Where paths start from. By default, the folder of each row's table."""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.path_column, self.path_pattern, self.image_column))) != 1:
            raise InputError(
                "--model needs the images.\n"
                "Say where they are with one of --path-column, --path-pattern and --image-column."
            )
        if self.folder and not self.folder.is_dir():
            raise InputError(
                f"--images is {self.folder}, which is not a folder.\nGive the folder that the paths start from."
            )

    def columns(self, in_files: bool) -> list[str]:
        """To read with the table. Images in files are read later, a batch at a time."""
        if self.path_pattern:
            return PathPattern(self.path_pattern, "--path-pattern").columns
        return [] if self.image_column and in_files else [str(self.path_column or self.image_column)]

    def find(self, table: Table) -> Images:
        if not self.image_column:
            return self._files(table)
        if table.sheets:
            lines = np.split(table.cells.index.to_numpy(), table.ends[:-1])
            return ImagesInTable(dict(zip(table.sheets, lines, strict=True)), self.image_column, self.folder)
        cells = enumerate(table.cells[self.image_column])
        return [image_in(cell, table.place(row), self.folder or Path()) for row, cell in cells]

    def _files(self, table: Table) -> list[str]:
        pattern = PathPattern(self.path_pattern, "--path-pattern") if self.path_pattern else None
        finder_in, paths, problems = cache(lambda folder: ImageFinder(absolute(folder))), [], []
        for row, cells in enumerate(table.cells[self.columns(True)].astype(object).map(str).to_dict("records")):
            folder = self.folder or (sheet.path.parent if (sheet := table.sheet_of(row)) else Path())
            try:
                name = pattern.filled(cells) if pattern else cells[self.path_column]
            except ValueError as cause:
                raise InputError(f"{table.place(row)}: {cause}.\nMend the cell or --path-pattern.") from None
            try:
                paths.append(finder_in(folder).find(name))
            except Unreadable as cause:
                problems.append(f"{table.place(row)}: {name!r} {cause}")
        if not paths:
            raise InputError(
                f"none of the images is in {absolute(folder)}; {problems[0]}.\n"
                "Set --images to the folder that the paths start from, and check --path-column."
            )
        if problems:
            raise unreadable_images(problems)
        return paths
