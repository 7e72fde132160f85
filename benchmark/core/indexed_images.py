"""A split's images as indices into a file that holds each of the source's images once."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

_MOST_BYTES_MAPPED = 1 << 29


def read_rows(path: Path, rows: np.ndarray) -> np.ndarray:
    """Rows of a saved array. A large one is not mapped, since it would come to count as this process's memory."""
    stored = np.load(path, mmap_mode="r")
    if stored.nbytes <= _MOST_BYTES_MAPPED // 8:
        return np.asarray(stored).take(rows, axis=0)
    chunk = np.empty((len(rows), *stored.shape[1:]), stored.dtype)
    order, (start, length) = np.argsort(rows), (stored.offset, stored.strides[0])
    with path.open("rb", buffering=0) as file:
        for position, row in zip(order.tolist(), rows[order].tolist(), strict=True):
            file.seek(start + row * length)
            file.readinto(chunk[position].data)
    return chunk


class IndexedImages:
    """Reads like an array. Whatever is taken from it is a copy, which leads to no other image of the file."""

    def __init__(self, file: Path, rows: np.ndarray) -> None:
        self.file, self.rows = file, rows
        self._stored = np.load(file, mmap_mode="r")
        self.shape: tuple[int, ...] = (len(rows), *self._stored.shape[1:])
        self.dtype = self._stored.dtype
        self.nbytes = prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: int | slice | list[int] | np.ndarray) -> np.ndarray:
        rows = self.rows[positions]
        if rows.ndim and self._stored.nbytes > _MOST_BYTES_MAPPED:
            return read_rows(self.file, rows)
        return np.asarray(self._stored).take(rows, axis=0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[type, tuple[Path, np.ndarray]]:
        # A DataLoader that spawns its workers would otherwise send each of them the whole file.
        return IndexedImages, (self.file, self.rows)
