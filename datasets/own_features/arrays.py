"""Features in `.npy` files. They are stored as they are, and the networks standardise them."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.own_features.feature_rows import FILE, FeatureRows, Moments, Recipe
from shortcut_bench.store.cache.arrays import cached, read_chunks

_NUMBERS_AT_ONCE = 1 << 21
_SAVE = "Save one row of numbers for each example: np.save(FILE, np.asarray(features, np.float32))."


@dataclass(frozen=True)
class ArrayRows(FeatureRows):
    positions: Mapping[Path, np.ndarray]

    def __post_init__(self) -> None:
        if len(widths := {open_array(path).shape[1]: path for path in self.positions}) > 1:
            found = " and ".join(f"{path} has {width:,}" for width, path in widths.items())
            raise InputError(f"the files differ in their number of features: {found}.\nMake them with one encoder.")

    def chosen(self) -> Mapping[Path, np.ndarray]:
        return self.positions

    @property
    def rough_width(self) -> int:
        return int(open_array(next(iter(self.positions))).shape[1])

    def contents(self) -> np.ndarray:
        rows = (np.asarray(open_array(path)[row], float) for path, own in self.positions.items() for row in [own])
        return np.array([int.from_bytes(hashlib.sha256(row.tobytes()).digest()[:7]) for own in rows for row in own])

    def store(self, stem: Path, training: np.ndarray) -> tuple[Path, Recipe]:
        cached(stem, lambda writer: writer.stream(FILE, len(self), self.batches()))
        file = stem / f"{FILE}.npy"
        return file, {"features": self.rough_width, **Moments(read_chunks(file, np.sort(training))).scaling()}

    def batches(self) -> Iterator[np.ndarray]:
        step, done = max(1, _NUMBERS_AT_ONCE // self.rough_width), 0
        with counting("Reading features") as progress:
            for path, positions in self.positions.items():
                for rows in (positions[start : start + step] for start in range(0, len(positions), step)):
                    # Mapped anew each time, or all of the file would come to count as this process's memory.
                    yield finite(open_array(path)[rows], rows, str(path))
                    progress(done := done + len(rows), len(self))


def open_array(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"there is no file {path}.\nName a .npy file of features.")
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception:  # NumPy parses the header as Python, so damage raises many types.
        array = None
    if not isinstance(array, np.ndarray):
        raise InputError(f"{path} is cut short, or is not a .npy file of plain numbers.\n{_SAVE}")
    return as_matrix(array, str(path))


def as_matrix(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim != 2 or array.dtype.kind not in "fiub" or not array.shape[1]:
        raise InputError(f"{name} holds {array.dtype} of shape {array.shape}.\n{_SAVE}")
    return array


def finite(features: Any, rows: np.ndarray, name: str) -> np.ndarray:
    """As float32. `rows` are their positions in the whole."""
    with np.errstate(over="ignore"):
        single = np.asarray(features, np.float32)
    if not (known := np.isfinite(single)).all():
        row, column = np.argwhere(~known)[0]
        raise InputError(
            f"{name}: row {rows[row]}, column {column} (counting from 0) is {features[row, column]}.\n"
            "Put a finite number there, or leave that row out with data.drop_rows."
        )
    return single
