"""What the user says of some images: a table with `file` and `group`, be it `--labels` or our own answers.csv."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import absolute
from shortcut_bench.datasets.reading.cells import blanks_among, likeness, refuse, tidied
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.diagnose.discover.suite import files_of, folder_of
from shortcut_bench.diagnose.subject import Subject

Answers = dict[int, str]
"""By each image's row. The value is empty where the user could not tell."""
CANNOT_TELL = ("?", "n/a", "cannot tell")
MOST_VALUES = 9
"""One for each digit key."""


def read_answers(source: Any, subject: Subject, is_ours: bool = False) -> Answers:
    """From a file or a DataFrame. Our own may have just been begun, and only its empty cells stand for no value."""
    sheet = Sheet(source if isinstance(source, pd.DataFrame) else absolute(source), what="the table of labels")
    table = sheet.read({"file": "", "group": ""}, as_they_are=["file"])
    rows, groups = _rows_named(table["file"], sheet.folder, subject), table["group"]
    cure = "Give --out another folder" if is_ours else "Give its path from the images' folder"
    refuse(table["file"], rows < 0, "which is not exactly one of the images", f"{cure}, or delete the row.")
    if not is_ours:
        # "None" is a likely value of a mark, even beside numbered ones.
        is_blank = groups.isin(blanks_among(groups.unique(), and_programs=True) - {"None"})
        groups = groups.mask(is_blank | groups.str.casefold().isin(CANNOT_TELL), "")
    cause = "but an earlier row gives that image another group"
    refuse(groups, groups != groups.groupby(rows).transform("first"), cause, "Keep one row for each image.")
    spellings = groups.groupby(groups.map(likeness).to_numpy()).transform("first")
    refuse(groups, groups != spellings, "which may be another spelling of an earlier group", "Spell them alike.")
    if (count := len(set(groups) - {""})) > MOST_VALUES or (count < 2 and not is_ours):
        raise InputError(
            f"the column group of {sheet} has {count:,} different {'value' if count == 1 else 'values'}.\n"
            f"Label images with 2 to {MOST_VALUES} values of one attribute, such as the background."
        )
    return dict(zip(rows.tolist(), groups, strict=True))


def _rows_named(cells: pd.Series, home: Path, subject: Subject) -> np.ndarray:
    """-1 for none. A path starts from the images' folder, the table's or this one; a unique file name will do too."""
    files, folder = files_of(subject), folder_of(subject) or home
    paths = [os.path.normpath(folder / file) for file in files]
    row_of: dict[str, int] = {}
    for names in ([Path(path).name for path in paths], list(map(tidied, paths)), paths):
        counts = Counter(names)
        row_of |= {name: row for row, name in enumerate(names) if counts[name] == 1}

    def row_named(cell: str) -> int:
        spellings = [cell, tidied(cell).replace("\\", "/")]
        readings = [os.path.normpath(start / path) for start in (folder, home, Path.cwd()) for path in spellings]
        return next((row_of[each] for each in [*readings, *spellings] if each in row_of), -1)

    return np.array([row_named(str(cell)) for cell in cells])
