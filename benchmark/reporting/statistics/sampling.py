"""How much a score owes to the draw of the test set.

The unit that is drawn is the patient, or the source image where there are no patients. A score's variance is the sum
of its units' squared influences: what resampling whole units converges to, with no random numbers.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from shortcut_bench.selection.metrics import group_codes
from shortcut_bench.store.record import Predictions

TAIL = 0.025
"""Of a two-sided 95% interval."""


class Strata:
    """A split's examples, parted by class, by group or not at all. Every method gives one value a stratum."""

    def __init__(self, codes: np.ndarray, units: np.ndarray, weights: np.ndarray) -> None:
        # Hashing is several times as fast as np.unique's sort.
        self.index, values = pd.factorize(codes, sort=True)
        self.count, self.first = len(values), np.full(len(values), len(codes))
        np.minimum.at(self.first, self.index, np.arange(len(codes)))
        self.examples = np.bincount(self.index)
        self.shares = weights / np.bincount(self.index, weights)[self.index]
        self._pair, pairs = pd.factorize(units * self.count + self.index)
        self._pair_stratum = pairs % self.count
        self.unit_counts = np.bincount(self._pair_stratum)
        unit_shares = np.bincount(self._pair, self.shares)
        squares = np.bincount(self._pair_stratum, unit_shares**2)
        self.effective_units = 1 / squares
        self.grain = np.bincount(self._pair_stratum, unit_shares**3) / squares
        """How far one of the heavier units can move the stratum's mean."""

    def means(self, values: np.ndarray) -> np.ndarray:
        # Rounding keeps a perfect score at exactly 1, and equal scores equal.
        return np.bincount(self.index, self.shares * values).round(11)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Each example's pull on its stratum's mean."""
        return self.shares * (values - self.means(values)[self.index])

    def variances(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._pair_stratum, np.bincount(self._pair, self.residuals(values)) ** 2)

    def sizes(self, values: np.ndarray) -> np.ndarray:
        """How many independent examples each stratum's mean is worth."""
        sizes = effective_size(self.means(values), self.variances(values), self.effective_units)
        return sizes * self._few_units

    @cached_property
    def _few_units(self) -> np.ndarray:
        # Korn and Graubard's allowance for a variance that was estimated from few units.
        many, few = (special.stdtrit(np.maximum(n - 1, 1), TAIL) for n in (self.examples, self.unit_counts))
        return np.asarray((many / few) ** 2)


class Sample:
    """One split's examples, which every run on the same data shares."""

    def __init__(self, seen: Predictions) -> None:
        self.labels, self.weights = seen.labels, seen.weights
        self.units = np.unique(seen.patient_ids, return_inverse=True)[1]
        self.whole = Strata(np.zeros_like(seen.labels), self.units, seen.weights)
        self.classes = Strata(seen.labels, self.units, seen.weights)
        self.groups = Strata(group_codes(seen), self.units, seen.weights)
        self.group_keys = [(int(seen.labels[first]), int(seen.shortcuts[first])) for first in self.groups.first]

    def influence(self, residuals: np.ndarray) -> np.ndarray:
        """Each unit's pull on a score, from its examples'."""
        return np.bincount(self.units, residuals)


def effective_size(mean: np.ndarray, variance: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The n at which a binomial proportion has this variance.

    One imagined unit that disagrees with the rest is added, so a score of 0 or 1 is worth its units and no more.
    For independent, unweighted examples this is exactly their number.
    """
    return (mean * (1 - mean) + 1 / units) / (variance + 1 / units**2)


def lower_bound(mean: np.ndarray, size: np.ndarray, tail: float = TAIL) -> np.ndarray:
    """Clopper and Pearson's, for a size that need not be whole."""
    right = np.clip(mean, 0, 1) * size
    return np.where(right > 0, special.betaincinv(np.maximum(right, 1e-9), size - right + 1, tail), 0.0)


def upper_bound(mean: np.ndarray, size: np.ndarray, tail: float = TAIL) -> np.ndarray:
    return 1 - lower_bound(1 - mean, size, tail)


def bounds_of_lowest(means: np.ndarray, sizes: np.ndarray) -> tuple[float, float, int]:
    """For the least of several true means, and how many could be it.

    Any may be the true worst, even one that scored well; and the least of several flatters none of them.
    """
    lower = lower_bound(means, sizes)
    contenders = int((lower <= upper_bound(means, sizes).min()).sum())
    return float(lower.min()), float(upper_bound(means, sizes, TAIL / contenders).min()), contenders
