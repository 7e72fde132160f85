"""No added shortcut: train on the data as it is, and test on other mixes of its own groups."""

from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.data import SHORTCUT_FREE_TRAIN, TEST_PREFIX, TRAIN, VALIDATION
from shortcut_bench.datasets.shortcut import register_shortcut
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, Pool
from shortcut_bench.datasets.splits.natural_groups import (
    Mixture,
    add_group_halves,
    add_shortcut_free,
    add_tests,
    as_they_are,
    at_rates,
)
from shortcut_bench.datasets.splits.split_plan import DISTRIBUTIONS, Layout, balanced, capped, class_weights

RARE = 0.75
"""A pairing is rare if the group's share of that class is under this much of its mean share of a class."""
_UNLIKE = 0.1
"""A given validation split is unlike training if, in some class, more than this share is in the wrong group."""


@register_shortcut("none")
@dataclass(frozen=True, kw_only=True)
class Unchanged(Mixture):
    def layout(self, pool: Pool) -> Layout:
        layout = Layout(pool.group_names or ["all"])
        train = capped(pool, balanced(pool, pool.rows(TRAINING)), TRAINING, layout)
        rates = _shares(pool.counts(train))
        validation = capped(pool, balanced(pool, _like_training(pool, rates, layout)), VALIDATING, layout)
        layout.splits.update({TRAIN: as_they_are(pool, train), VALIDATION: as_they_are(pool, validation)})
        add_group_halves(pool, layout)
        if len(pool.group_names) > 1:
            add_shortcut_free(pool, layout)
            # A group that training lacks altogether is rare with every class.
            rare = (rates < RARE * rates.mean(axis=0)) | ~rates.any(axis=0)
            add_tests(pool, layout, rates, rare)
            if not rare.any():
                layout.unavailable[TEST_PREFIX + "anti"] = "No pairing of class and group was rare in training."
        else:
            reason = "The data has neither groups nor a shortcut."
            layout.unavailable[SHORTCUT_FREE_TRAIN] = reason
            layout.unavailable.update({TEST_PREFIX + name: reason for name in DISTRIBUTIONS})
            layout.notes.append(
                f"{reason} There is one test distribution, and a group is a class. "
                "Name a group column or add a [shortcut] to measure more."
            )
        test = capped(pool, pool.rows(TESTING), TESTING, layout)
        layout.splits[TEST_PREFIX + "test"] = as_they_are(pool, test, class_weights(pool, test))
        return layout


def _like_training(pool: Pool, rates: np.ndarray, layout: Layout) -> np.ndarray:
    """Waterbirds' validation split has its groups balanced, which would tell every method about them."""
    rows = pool.rows(VALIDATING)
    counts = pool.counts(rows)
    distance = np.abs(_shares(counts) - rates)[counts.any(axis=1)].sum(axis=1).max() / 2
    if VALIDATING in pool.carved or distance <= _UNLIKE:
        return rows
    kept = at_rates(pool, rows, rates)
    if set(pool.labels[kept]) != set(pool.labels[rows]):
        layout.notes.append("The validation images have another mix of groups than training, and cannot be cut to it.")
        return rows
    if len(kept) < len(rows):
        layout.notes.append(
            f"Methods without group labels validate on {len(kept):,} of the {len(rows):,} validation images, "
            "chosen to have training's mix of groups."
        )
    return kept


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
