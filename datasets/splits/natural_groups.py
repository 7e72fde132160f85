"""Splits for a shortcut that the images already have: its rate is set by choosing and weighing them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, SHORTCUT_FREE_TRAIN, TEST_PREFIX, TRAIN
from shortcut_bench.datasets.shortcut import ShortcutKind
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, Pool
from shortcut_bench.datasets.splits.sampling import apportion, cap_largest, take
from shortcut_bench.datasets.splits.split_plan import Layout, Selection


@dataclass(frozen=True, kw_only=True)
class Mixture(ShortcutKind, ABC):
    """The base of the kinds that draw nothing."""

    @abstractmethod
    def layout(self, pool: Pool) -> Layout: ...


def as_they_are(pool: Pool, rows: np.ndarray, weights: np.ndarray | None = None) -> Selection:
    return Selection(rows, pool.groups[rows], weights)


def at_rates(pool: Pool, rows: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The largest sample in which class c has group g at rates[c, g]. A group without images is passed over."""
    have = pool.counts(rows)
    rates = np.where(have > 0, rates, 0)
    usable = np.flatnonzero(rates.any(axis=1))
    sizes = np.zeros(len(have), np.int64)
    for label in usable:
        wanted = rates[label] > 0
        sizes[label] = np.min(have[label, wanted] / rates[label, wanted]) * rates[label].sum() + 1e-6
    if pool.source.balance_classes and len(usable):
        sizes[usable] = sizes[usable].min()
    counts = np.zeros_like(have)
    for label in usable:
        counts[label] = np.minimum(have[label], apportion(sizes[label], rates[label]))
    return rows[take(pool.cells(rows), counts.ravel(), pool.random("mixture"))]


def add_shortcut_free(pool: Pool, layout: Layout) -> None:
    """As many images of each class as training has, spread equally over the groups. Scarce images are repeated."""
    rows = pool.rows(TRAINING)
    shared = pool.counts(rows).min(axis=0) > 0
    if len(pool.group_names) < 2 or not shared.any():
        layout.unavailable[SHORTCUT_FREE_TRAIN] = "No group occurs with every class among the training images."
        return
    counts = np.array([apportion(size, shared) for size in pool.counts(layout.splits[TRAIN].rows).sum(axis=1)])
    chosen = rows[take(pool.cells(rows), counts.ravel(), pool.random("shortcut-free"))]
    layout.splits[SHORTCUT_FREE_TRAIN] = as_they_are(pool, pool.random("order", "free").permutation(chosen))


def add_group_halves(pool: Pool, layout: Layout) -> None:
    rows = _with_small_groups_whole(pool, VALIDATING, layout)
    for name, half in zip((GROUP_FIT, GROUP_SELECT), pool.halves(rows), strict=True):
        layout.splits[name] = as_they_are(pool, half)


def add_tests(pool: Pool, layout: Layout, train: np.ndarray, anti: np.ndarray) -> None:
    """Weigh the test images to rates[class, group]. Every distribution keeps the training set's mix of classes."""
    rows = _with_small_groups_whole(pool, TESTING, layout)
    have = pool.counts(rows)
    prior = pool.counts(layout.splits[TRAIN].rows).sum(axis=1, keepdims=True)
    shared = have[have.any(axis=1)].all(axis=0)
    if shared.any() and not shared.all():
        layout.notes.append("The neutral distribution has only the groups that occur with every class in testing.")
    for name, wanted, otherwise in (
        ("train", train, "No test image has a pairing of class and group that occurs in training."),
        ("neutral", np.broadcast_to(shared, have.shape), "No group occurs with every class among the test images."),
        ("anti", anti, "No test image has a pairing of class and group that was rare in training."),
    ):
        rates = np.where(have > 0, wanted, 0.0)
        if not rates.any():
            layout.unavailable[TEST_PREFIX + name] = otherwise
            continue
        if name != "neutral" and (missing := np.count_nonzero(wanted) - np.count_nonzero(rates)):
            layout.notes.append(f"The {name} distribution lacks {missing} of its groups, which have no test image.")
        mix = prior * rates / np.maximum(rates.sum(axis=1, keepdims=True), 1e-300)
        shown = rows[mix.ravel()[pool.cells(rows)] > 0]
        weights = (len(shown) * mix / mix.sum() / np.maximum(have, 1)).ravel()[pool.cells(shown)]
        # Rounded, so that the last bit of a sum, which can differ between machines, stays out of the fingerprint.
        layout.splits[TEST_PREFIX + name] = as_they_are(pool, shown, np.round(weights, 12))
    layout.notes.append(
        "The train, neutral and anti distributions reweight the test images, and keep training's mix of classes."
    )


def _with_small_groups_whole(pool: Pool, split: int, layout: Layout) -> np.ndarray:
    rows = pool.rows(split)
    kept = rows[cap_largest(pool.cells(rows), pool.source.max_eval, pool.random("cap groups", str(split)))]
    if len(kept) < len(rows) and split == TESTING:
        layout.notes.append(
            f"The reweighted tests use {len(kept):,} of {len(rows):,} images, cut from the largest groups "
            "(data.max_eval)."
        )
    return pool.random("order", str(split)).permutation(kept)
