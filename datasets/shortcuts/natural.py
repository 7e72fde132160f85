"""A shortcut that the images already have, such as sex or hospital, made to agree with the label at a chosen rate."""

from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.data import TRAIN, VALIDATION
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import Natural, Probability
from shortcut_bench.datasets.shortcut import agreement_rates, register_shortcut
from shortcut_bench.datasets.splits.image_list import TRAINING, VALIDATING, Pool
from shortcut_bench.datasets.splits.natural_groups import (
    Mixture,
    add_group_halves,
    add_shortcut_free,
    add_tests,
    as_they_are,
    at_rates,
)
from shortcut_bench.datasets.splits.split_plan import Layout, capped


@register_shortcut("natural")
@dataclass(frozen=True, kw_only=True)
class NaturalShortcut(Mixture):
    probability: Probability = 0.9
    """The share of each class's training images that are of the group paired with it."""
    pairs: tuple[Natural, ...] = ()
    """The group that goes with each class, by index. By default class k goes with group k."""

    def layout(self, pool: Pool) -> Layout:
        pairs, groups = self._pairs(pool), len(pool.group_names)
        rates = agreement_rates(pairs, groups, self.probability, "train")
        for label, group in np.argwhere((rates > 0) & (pool.counts(pool.rows(TRAINING)) == 0))[:1]:
            raise InputError(
                f"no training image is of class {pool.class_names[label]!r} and group {pool.group_names[group]!r}, "
                f"so shortcut.probability = {self.probability:g} cannot be met.\n"
                'Change shortcut.pairs or shortcut.probability, or take the data as it is with shortcut.kind = "none".'
            )
        layout = Layout(pool.group_names)
        for name, split in ((TRAIN, TRAINING), (VALIDATION, VALIDATING)):
            layout.splits[name] = as_they_are(
                pool, capped(pool, at_rates(pool, pool.rows(split), rates), split, layout)
            )
        add_shortcut_free(pool, layout)
        add_group_halves(pool, layout)
        add_tests(pool, layout, rates, agreement_rates(pairs, groups, self.probability, "anti"))
        return layout

    def _pairs(self, pool: Pool) -> tuple[int, ...]:
        classes, groups = len(pool.class_names), len(pool.group_names)
        if groups < 2:
            raise InputError(
                'shortcut.kind = "natural" needs data with two groups or more.\n'
                "Name the groups (data.group for CelebA, data.group_column for a table), or draw a shortcut: "
                "patch, color or domino."
            )
        pairs = self.pairs or tuple(label % groups for label in range(classes))
        if len(pairs) != classes or max(pairs) >= groups:
            choices = ", ".join(f"{index} ({name})" for index, name in enumerate(pool.group_names))
            raise InputError(
                f"shortcut.pairs cannot be {list(pairs)}.\n"
                f"Give one group for each of the classes {', '.join(pool.class_names)}, from {choices}."
            )
        return pairs
