"""A table of predictions, as the class given to each example of each test distribution."""

from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_bench.core.data import TEST_PREFIX, PreparedData
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import counted, listed, some
from shortcut_bench.datasets.reading.cells import refuse
from shortcut_bench.datasets.reading.tables import Sheet

_COLUMNS = "distribution", "id", "prediction"
_SAME_DATA = "Take the ids from sb.load_splits(...)[split].ids, with this suite, preset, protocol and settings."


def read_predictions(path: Path, data: PreparedData) -> dict[str, np.ndarray]:
    """By test split, in the order of its examples."""
    table = Sheet(path, what="a table of predictions").read(dict.fromkeys(_COLUMNS, ""))
    info, names = data.info, table["distribution"].str.removeprefix(TEST_PREFIX)
    cure = f"Give only the test distributions: {listed(info.distributions)}."
    refuse(table["distribution"], ~names.isin(info.distributions), "which is no test distribution", cure)
    table = table.assign(answer=_classes(table["prediction"], info.class_names), number=_numbers(table["id"]))
    answers = {}
    for name in info.distributions:
        own, split = table[names == name], TEST_PREFIX + name
        ids = info.example_ids(split, len(data.splits[split].labels))
        refuse(own["id"], ~own["number"].isin(ids), f"which is no example of {split}", _SAME_DATA)
        cure = "Give each example once, and each seed a file of its own."
        refuse(own["id"], own["number"].duplicated(), f"which an earlier row of {split} has too", cure)
        if missing := np.setdiff1d(ids, own["number"]).tolist():
            raise InputError(
                f"{path} lacks {counted(len(missing), 'id')} of the {len(ids):,} in {split}: "
                f"{some(list(map(str, missing)), 3)}.\nPredict every example of {listed(info.distributions)}."
            )
        answers[split] = own.sort_values("number")["answer"].to_numpy(np.int64)
    return answers


def _numbers(cells: pd.Series) -> pd.Series:
    """NaN for any other text."""
    return pd.to_numeric(cells, errors="coerce")


def _classes(cells: pd.Series, classes: list[str]) -> pd.Series:
    """The cells are all names, or all positions."""
    by_name, numbers = cells.map({name: at for at, name in enumerate(classes)}), _numbers(cells)
    by_position = numbers.where(numbers.isin(range(len(classes))))
    if by_name.notna().all() and by_position.notna().all():
        cause = "which is the name of one class and the position of another"
        refuse(cells, by_name != by_position, cause, "Give the classes names that are not numbers.")
    read = max(by_name, by_position, key=lambda each: each.count())
    cure = f"Give each row its class's position, from 0 to {len(classes) - 1}, or each its name: {some(classes)}."
    refuse(cells, read.isna(), "which is no class", cure)
    return read
