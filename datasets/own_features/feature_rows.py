"""What both kinds of features have in common."""

from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.datasets.reading.stored import Stored

Recipe = dict[str, Any]
"""The data's `preprocessing`. It has `features`, their number."""
FILE = "features"


class FeatureRows(Stored):
    @property
    @abstractmethod
    def rough_width(self) -> int:
        """For estimates."""

    def contents(self) -> np.ndarray | None:
        """A number for each row that is equal for copies. None if equal rows may be different examples."""
        return None

    @abstractmethod
    def store(self, stem: Path, training: np.ndarray) -> tuple[Path, Recipe]:
        """A cached file of float32 rows, whose folder's name starts as `stem`. Only `training`'s rows are fitted on."""


class Moments:
    """Each column's mean and standard deviation, a batch at a time. What is not finite is left out."""

    def __init__(self, batches: Iterable[np.ndarray] = ()) -> None:
        self._count = self._mean = self._squares = np.zeros(1)
        for batch in batches:
            self.add(batch)

    def add(self, batch: np.ndarray) -> None:
        known = np.isfinite(batch)
        count = known.sum(axis=0)
        mean = batch.sum(axis=0, dtype=float, where=known) / count.clip(1)
        total, shift = (self._count + count).clip(1), mean - self._mean
        squares = np.square(batch - mean).sum(axis=0, where=known)
        self._squares = self._squares + squares + shift**2 * self._count * count / total
        self._mean, self._count = self._mean + shift * count / total, self._count + count

    def scaling(self) -> Recipe:
        """A constant column gets the scale 1. Rounding keeps the last bits, which vary by machine, out of the data."""
        spread = np.sqrt(self._squares / self._count.clip(1))
        scale = np.where(spread > 1e-12 * abs(self._mean), spread, 1)
        return {name: [float(f"{x:.12g}") for x in each] for name, each in (("mean", self._mean), ("scale", scale))}
