"""Which images each split shows, with which shortcut value and weight. No pixel is touched here."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, SHORTCUT_FREE_TRAIN, TEST_PREFIX, TRAIN, VALIDATION
from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.limits import MAX_PAIRINGS
from shortcut_bench.datasets.shortcut import Shortcut
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, Pool
from shortcut_bench.datasets.splits.sampling import cap, deal, take

DISTRIBUTIONS = ("train", "neutral", "anti")
_VALUES_AN_IMAGE = 4
"""With more values than this, a validation image is shown with only some, unless a group would then be empty."""


@dataclass(frozen=True)
class Selection:
    rows: np.ndarray
    """Positions in the pool."""
    values: np.ndarray
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Layout:
    value_names: list[str]
    splits: dict[str, Selection] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def drawn_layout(pool: Pool, shortcut: Shortcut) -> Layout:
    """Every distribution shows the same images, and only the drawn values differ."""
    layout = Layout([str(name) for name in shortcut.value_names(pool.class_names)])
    shape = len(pool.class_names), len(layout.value_names)
    if shape[0] * shape[1] > MAX_PAIRINGS:
        raise InputError(
            f"{shape[0]:,} classes with {shape[1]:,} shortcut values make over {MAX_PAIRINGS:,} groups.\n"
            'Use fewer classes, or shortcut.kind = "patch", which has two values.'
        )

    def select(name: str, rows: np.ndarray, rates: np.ndarray, weights: np.ndarray | None = None) -> None:
        if np.shape(rates) != shape or np.min(rates) < 0 or not np.allclose(np.sum(rates, axis=1), 1):
            raise InputError(
                f"{type(shortcut).__name__}.rates() does not fit {shape[0]} classes and {shape[1]} values.\n"
                "Return a row for each class and a column for each of value_names(); each row must sum to 1."
            )
        values = deal(pool.labels[rows], np.asarray(rates), pool.random("values", name))
        layout.splits[name] = Selection(rows, values, weights)

    train = capped(pool, balanced(pool, pool.rows(TRAINING)), TRAINING, layout)
    validation = capped(pool, balanced(pool, pool.rows(VALIDATING)), VALIDATING, layout)
    test = capped(pool, pool.rows(TESTING), TESTING, layout)
    select(TRAIN, train, shortcut.rates(pool.class_names, "training"))
    select(SHORTCUT_FREE_TRAIN, train, np.full(shape, 1 / shape[1]))
    select(VALIDATION, validation, shortcut.rates(pool.class_names, "training"))
    for name, half in zip((GROUP_FIT, GROUP_SELECT), pool.halves(validation), strict=True):
        layout.splits[name] = _with_every_value(pool, half, shape[1])
    for name in DISTRIBUTIONS:
        select(TEST_PREFIX + name, test, shortcut.rates(pool.class_names, name), class_weights(pool, test))
    if pool.group_names:
        layout.notes.append("The drawn shortcut defines the groups; the data's own groups are not used.")
    return layout


def balanced(pool: Pool, rows: np.ndarray) -> np.ndarray:
    """With `data.balance_classes`, cut every class to the size of the smallest."""
    if not pool.source.balance_classes:
        return rows
    counts = np.bincount(pool.labels[rows])
    return rows[take(pool.labels[rows], np.minimum(counts, counts[counts > 0].min()), pool.random("balance"))]


def class_weights(pool: Pool, rows: np.ndarray) -> np.ndarray | None:
    if not pool.source.balance_classes:
        return None
    counts = np.bincount(pool.labels[rows])
    return len(rows) / (np.count_nonzero(counts) * counts[pool.labels[rows]])


def capped(pool: Pool, rows: np.ndarray, split: int, layout: Layout) -> np.ndarray:
    """Apply `data.max_train` or `data.max_eval`, and shuffle, so that any stretch of a split is a fair sample."""
    key = "max_train" if split == TRAINING else "max_eval"
    kept = rows[cap(pool.cells(rows), getattr(pool.source, key), pool.random("cap", str(split)))]
    if len(np.unique(pool.labels[kept])) < len(np.unique(pool.labels[rows])):
        raise InputError(f"data.{key} = {len(kept)} leaves a class without images.\nRaise it.")
    if len(kept) < len(rows):
        word = ("Training", "Validation", "Testing")[split]
        layout.notes.append(f"{word} uses {len(kept):,} of {len(rows):,} images (data.{key}).")
    return pool.random("order", str(split)).permutation(kept)


def _with_every_value(pool: Pool, rows: np.ndarray, values: int) -> Selection:
    rows = rows[np.argsort(pool.labels[rows], kind="stable")]
    smallest = min(np.unique(pool.labels[rows], return_counts=True)[1], default=1)
    rows = np.repeat(rows, min(values, max(_VALUES_AN_IMAGE, ceil(values / smallest))))
    order = pool.random("order", "groups").permutation(len(rows))
    return Selection(rows[order], order % values)
