"""A shortcut that the images already have, such as sex or hospital, made to agree with the label at a chosen rate."""

from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.data import TEST_PREFIX, TRAIN, VALIDATION
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import Natural, Probability
from shortcut_bench.datasets.shortcut import agreement_rates, register_shortcut
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, ImageList
from shortcut_bench.datasets.splits.natural_groups import (
    NaturalGroups,
    add_group_halves,
    add_plain_test,
    add_shortcut_free,
    add_tests,
    as_they_are,
    at_rates,
    with_class_mix,
)
from shortcut_bench.datasets.splits.split_plan import DISTRIBUTIONS, SplitPlan, capped


@register_shortcut("natural")
@dataclass(frozen=True, kw_only=True)
class NaturalShortcut(NaturalGroups):
    probability: Probability = 0.9
    """The share of each class's training images that are of the group paired with it."""
    pairs: tuple[Natural, ...] = ()
    """The group that goes with each class, by index. By default class k goes with group k."""

    def plan_splits(self, images: ImageList) -> SplitPlan:
        pairs, groups = self.paired_groups(images), len(images.group_names)
        rates = agreement_rates(pairs, groups, self.probability, "train")
        for label, group in np.argwhere((rates > 0) & (images.counts(images.rows(TRAINING)) == 0))[:1]:
            raise InputError(
                f"no training image is of class {images.class_names[label]!r} and group {images.group_names[group]!r}, "
                f"so shortcut.probability = {self.probability:g} cannot be met.\n"
                'Change shortcut.pairs or shortcut.probability, or take the data as it is with shortcut.kind = "none".'
            )
        plan = SplitPlan(images.group_names)
        train = capped(images, at_rates(images, images.rows(TRAINING), rates), TRAINING, plan)
        validation = with_class_mix(images, at_rates(images, images.rows(VALIDATING), rates), train)
        plan.splits[TRAIN] = as_they_are(images, train)
        plan.splits[VALIDATION] = as_they_are(images, capped(images, validation, VALIDATING, plan))
        add_shortcut_free(images, plan)
        add_group_halves(images, plan)
        add_tests(images, plan, rates, agreement_rates(pairs, groups, self.probability, "anti"))
        # The worst group is taken over all the tests together, so between them they must show every group.
        shown = [images.counts(each.rows) for name, each in plan.splits.items() if name.startswith(TEST_PREFIX)]
        if len(shown) < len(DISTRIBUTIONS) and (images.counts(images.rows(TESTING)) * (sum(shown) == 0)).any():
            add_plain_test(images, plan)
        return plan

    def paired_groups(self, images: ImageList) -> tuple[int, ...]:
        classes, groups = len(images.class_names), len(images.group_names)
        if groups < 2:
            raise InputError(
                'shortcut.kind = "natural" needs data with two groups or more.\n'
                "Name the groups (data.group for CelebA, data.group_column for a table), or draw a shortcut: "
                "patch, mark, color and others."
            )
        if images.is_ungrouped.any():
            raise InputError(
                'shortcut.kind = "natural" chooses rows by their groups, and some have none.\n'
                'Take the data as it is with shortcut.kind = "none", or leave those rows out with data.drop_rows.'
            )
        pairs = self.pairs or tuple(label % groups for label in range(classes))
        if len(pairs) != classes or max(pairs) >= groups:
            choices = ", ".join(f"{index} ({name})" for index, name in enumerate(images.group_names))
            raise InputError(
                f"shortcut.pairs cannot be {list(pairs)}.\n"
                f"Give one group for each of the classes {', '.join(images.class_names)}, from {choices}."
            )
        return pairs
