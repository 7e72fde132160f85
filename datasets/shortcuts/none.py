"""No added shortcut: train on the data as it is, and test on other mixes of its own groups."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shortcut_bench.core.data import SHORTCUT_FREE_TRAIN, TEST_PREFIX, TRAIN, VALIDATION
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import Need
from shortcut_bench.core.notes import Note
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.shortcut import register_shortcut
from shortcut_bench.datasets.splits.image_list import SPLIT_WORDS, TESTING, TRAINING, VALIDATING, ImageList
from shortcut_bench.datasets.splits.natural_groups import (
    UNLIKE,
    NaturalGroups,
    add_group_halves,
    add_plain_test,
    add_shortcut_free,
    add_tests,
    as_they_are,
    at_rates,
    shares_of,
    with_class_mix,
)
from shortcut_bench.datasets.splits.split_plan import DISTRIBUTIONS, SplitPlan, balanced, capped

RARE = 0.75
"""A pairing is rare if the group's share of that class is under this much of its mean share of a class."""


@register_shortcut("none")
@dataclass(frozen=True, kw_only=True)
class NoShortcut(NaturalGroups):
    validation: Literal["like_training", "whole"] = "like_training"
    """`whole` selects on the validation set as it is, as the literature does, even if its groups are balanced."""

    def plan_splits(self, images: ImageList) -> SplitPlan:
        if images.is_ungrouped.any():
            return self._plan_partly_grouped(images)
        plan = SplitPlan(images.group_names or ["all"])
        rates = self.add_training(images, plan)
        add_group_halves(images, plan)
        if len(images.group_names) > 1:
            add_shortcut_free(images, plan)
            _add_mixes(images, plan, rates)
        else:
            reason = "The data has neither groups nor a shortcut."
            plan.unavailable[SHORTCUT_FREE_TRAIN] = reason
            plan.unavailable.update({TEST_PREFIX + name: reason for name in DISTRIBUTIONS})
            plan.notes.append(Note("no_groups"))
        add_plain_test(images, plan)
        return plan

    def _plan_partly_grouped(self, images: ImageList) -> SplitPlan:
        """Every image is used wherever its group plays no part."""
        plan = SplitPlan(images.group_names)
        grouped = replace(images, splits=np.where(images.is_ungrouped, -1, images.splits))
        have, total = ([len(each.rows(split)) for split in range(3)] for each in (grouped, images))
        if len(images.group_names) < 2 or {*images.labels[grouped.rows(TESTING)]} != {
            *images.labels[images.rows(TESTING)]
        }:
            raise InputError(
                "too few rows have a group to measure anything by it.\n"
                "Give a group to some test rows of every class, and use two groups or more."
            )
        if have[:TESTING] == total[:TESTING]:
            rates = self.add_training(images, plan)
        else:
            self.add_training(replace(images, groups=0 * images.groups, group_names=[]), plan)
            plan.splits = {name: as_they_are(images, chosen.rows) for name, chosen in plan.splits.items()}
            plan.notes.append(
                "Validation is taken to have training's mix of groups, since some rows do not say theirs."
            )
            rates = shares_of(images.counts(grouped.rows(TRAINING)))
        if have[TRAINING] == total[TRAINING]:
            add_shortcut_free(images, plan)
        else:
            reason = f"it needs every training row's group, and {total[TRAINING] - have[TRAINING]:,} have none"
            plan.unavailable |= dict.fromkeys((Need.TRAINING_GROUPS.value, SHORTCUT_FREE_TRAIN), reason)
        can_halve = len({*images.patient_ids[grouped.rows(VALIDATING)]}) > 1
        add_group_halves(grouped if can_halve else images, plan)
        if not can_halve:
            plan.unavailable[Need.VALIDATION_GROUPS.value] = "it needs validation rows that have a group"
        if rates.any(axis=1).all():
            _add_mixes(grouped, plan, rates)
        else:
            add_tests(grouped, plan, 0 * rates, 0 * rates)
            reason = "The training rows do not say how the groups are mixed."
            plan.unavailable |= dict.fromkeys((TEST_PREFIX + "train", TEST_PREFIX + "anti"), reason)
        add_plain_test(images, plan)
        shares = (f"{own:,} of {whole:,}" for own, whole in zip(have, total, strict=True))
        plan.notes.append(Note("some_groups", dict(zip(SPLIT_WORDS, shares, strict=True))))
        return plan

    def add_training(self, images: ImageList, plan: SplitPlan) -> np.ndarray:
        """Add the training and validation sets. Return each group's share of its class in training."""
        train = capped(images, balanced(images, images.rows(TRAINING)), TRAINING, plan)
        rates = shares_of(images.counts(train))
        plan.whole_validation = self.validation == "whole"
        rows = images.rows(VALIDATING) if plan.whole_validation else _like_training(images, train, plan)
        plan.validation_was_cut = len(rows) < len(images.rows(VALIDATING))
        plan.balanced_validation = not plan.validation_was_cut and _is_unlike_training(images, rates)
        validation = capped(images, balanced(images, rows), VALIDATING, plan)
        plan.splits.update({TRAIN: as_they_are(images, train), VALIDATION: as_they_are(images, validation)})
        return rates


def _add_mixes(images: ImageList, plan: SplitPlan, rates: np.ndarray) -> None:
    rare = rare_pairings(rates)
    add_tests(images, plan, rates, _for_every_class(rare, rates, images, plan))
    if not rare.any():
        plan.unavailable[TEST_PREFIX + "anti"] = "No pairing of class and group was rare in training."


def rare_pairings(rates: np.ndarray) -> np.ndarray:
    """A group that training lacks altogether is rare with every class."""
    return (rates < RARE * rates.mean(axis=0)) | ~rates.any(axis=0)


def _for_every_class(rare: np.ndarray, rates: np.ndarray, images: ImageList, plan: SplitPlan) -> np.ndarray:
    """A class with no rare pairing takes the groups that go with it least, or `anti` would lack that class."""
    lacking = ~rare.any(axis=1)
    if lacking.all() or not lacking.any():
        return rare
    # No group is absent from training here, since such a group is rare with every class.
    lift = (rates / rates.mean(axis=0)).round(12)
    names = [repr(images.class_names[label]) for label in np.flatnonzero(lacking)]
    plan.notes.append(
        f"No group was rare with {some(names)} in training, so anti has the group that goes with it least."
    )
    return np.where(lacking.reshape(-1, 1), lift == lift.min(axis=1, keepdims=True), rare)


def _like_training(images: ImageList, train: np.ndarray, plan: SplitPlan) -> np.ndarray:
    """Waterbirds' validation split has its groups balanced, which would tell every method about them."""
    rows, rates = images.rows(VALIDATING), shares_of(images.counts(train))
    if not _is_unlike_training(images, rates):
        return rows
    kept = at_rates(images, rows, rates)
    if set(images.labels[kept]) != set(images.labels[rows]):
        plan.notes.append("The validation images have another mix of groups than training, and cannot be cut to it.")
        return rows
    kept = with_class_mix(images, kept, train)
    if len(kept) < len(rows):
        plan.notes.append(
            f"Methods without group labels validate on {len(kept):,} of the {len(rows):,} validation images, "
            "chosen to have training's mix of classes and groups."
        )
    return kept


def _is_unlike_training(images: ImageList, rates: np.ndarray) -> bool:
    counts = images.counts(images.rows(VALIDATING))
    distance = np.abs(shares_of(counts) - rates)[counts.any(axis=1)].sum(axis=1).max() / 2
    return not images.validation_is_from_training and bool(distance > UNLIKE)
