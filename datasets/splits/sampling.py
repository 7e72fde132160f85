"""Seeded, stratified choices of rows. Rates are met by counting, not by chance, so they hold in small sets too."""

from collections.abc import Iterator, Sequence

import numpy as np

from shortcut_bench.core.hashing import seed_from


def random_for(seed: int, *purpose: str) -> np.random.RandomState:
    """An independent stream for each purpose. NumPy promises that RandomState, unlike Generator, never changes."""
    return np.random.RandomState(divmod(seed_from(seed, *purpose), 2**32))


def shuffled_strata(strata: np.ndarray, random: np.random.RandomState) -> Iterator[tuple[int, np.ndarray]]:
    """Each stratum, with its positions in random order."""
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    values, starts = np.unique(strata[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=False)


def apportion(total: int, shares: Sequence[float] | np.ndarray, at_least_one: bool = False) -> np.ndarray:
    """Whole numbers that sum to `total`, by largest remainders. `at_least_one` spares a one for each positive share."""
    exact = np.round(total * np.asarray(shares, float) / np.sum(shares), 6)
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    if at_least_one:
        for empty in np.flatnonzero((counts == 0) & (exact > 0))[::-1]:
            if counts.max() > 1:
                counts[counts.argmax()] -= 1
                counts[empty] = 1
    return counts


def take(strata: np.ndarray, counts: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """The positions of counts[s] rows of each stratum s. A stratum that has too few is gone through again."""
    chosen = [np.resize(rows, counts[stratum]) for stratum, rows in shuffled_strata(strata, random)]
    return np.sort(np.concatenate(chosen)) if chosen else np.zeros(0, np.int64)


def cap(strata: np.ndarray, limit: int | None, random: np.random.RandomState) -> np.ndarray:
    """The positions of at most `limit` rows, with the strata in their old proportions."""
    if limit is None or len(strata) <= limit:
        return np.arange(len(strata))
    return take(strata, apportion(limit, np.bincount(strata), at_least_one=True), random)


def cap_largest(strata: np.ndarray, limit: int | None, random: np.random.RandomState) -> np.ndarray:
    """The positions of at most `limit` rows, cut from the largest strata so that the small ones stay whole."""
    if limit is None or len(strata) <= limit:
        return np.arange(len(strata))
    counts = np.bincount(strata)
    for done, stratum in enumerate(np.argsort(counts, kind="stable")):
        counts[stratum] = min(counts[stratum], limit // (len(counts) - done))
        limit -= counts[stratum]
    return take(strata, counts, random)


def deal(strata: np.ndarray, rates: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """A value for each row, such that stratum s has value v at rates[s, v]."""
    values = np.zeros(len(strata), np.int64)
    for stratum, rows in shuffled_strata(strata, random):
        values[rows] = np.repeat(np.arange(rates.shape[1]), apportion(len(rows), rates[stratum]))
    return values


def divide(strata: np.ndarray, units: np.ndarray, shares: Sequence[float], random: np.random.RandomState) -> np.ndarray:
    """A part for each row. A unit (a patient) stays whole, and each stratum reaches every part if it has the units."""
    _, unit_of_row = np.unique(units, return_inverse=True)
    # A unit counts under the rarest stratum that it has, since that is the one that could miss a part.
    by_rarity = np.lexsort((strata, np.bincount(strata)[strata], unit_of_row))
    unit_strata = strata[by_rarity[np.unique(unit_of_row[by_rarity], return_index=True)[1]]]
    parts = np.zeros(len(unit_strata), np.int64)
    for _, members in shuffled_strata(unit_strata, random):
        counts = apportion(len(members), shares, at_least_one=True)
        # Of three parts the second is validation, which is halved later and so needs two.
        if len(counts) == 3 and counts[1] == 1 and counts[0] > 2:
            counts += (-1, 1, 0)
        parts[members] = np.repeat(np.arange(len(shares)), counts)
    return parts[unit_of_row]
