"""Shortcuts that the images already have, such as sex or hospital. Their rates are set by choosing and weighing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shortcut_bench.core.data import (
    GROUP_FIT,
    GROUP_SELECT,
    NO_GROUP,
    SHORTCUT_FREE_TRAIN,
    TEST_PREFIX,
    TRAIN,
    VALIDATION,
)
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import Need
from shortcut_bench.core.notes import Note
from shortcut_bench.core.phrases import some
from shortcut_bench.core.settings import Natural, Probability
from shortcut_bench.datasets.shortcut import ShortcutKind, agreement_rates, register_shortcut
from shortcut_bench.datasets.splits.image_list import SPLIT_WORDS, TESTING, TRAINING, VALIDATING, ImageList
from shortcut_bench.datasets.splits.sampling import apportion, cap_largest, take
from shortcut_bench.datasets.splits.split_plan import (
    DISTRIBUTIONS,
    Selection,
    SplitPlan,
    balanced,
    capped,
    class_weights,
)

RARE = 0.75
"""A pairing is rare if the group's share of that class is under this much of its mean share of a class."""
UNLIKE = 0.1
"""How far a class's share, or its mix of groups, may be from training's in a set that counts as like training."""


@dataclass(frozen=True, kw_only=True)
class NaturalGroups(ShortcutKind, ABC):
    """The base of the kinds that draw nothing."""

    @abstractmethod
    def plan_splits(self, images: ImageList) -> SplitPlan: ...


def as_they_are(images: ImageList, rows: np.ndarray, weights: np.ndarray | None = None) -> Selection:
    return Selection(rows, np.where(images.is_ungrouped[rows], NO_GROUP, images.groups[rows]), weights)


def shares_of(counts: np.ndarray) -> np.ndarray:
    """Of each class."""
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def at_rates(images: ImageList, rows: np.ndarray, rates: np.ndarray, may_balance: bool = True) -> np.ndarray:
    """The largest sample in which class c has group g at rates[c, g]. A group without images is passed over."""
    have = images.counts(rows)
    rates = np.where(have > 0, rates, 0)
    usable = np.flatnonzero(rates.any(axis=1))
    sizes = np.zeros(len(have), np.int64)
    for label in usable:
        wanted = rates[label] > 0
        sizes[label] = np.min(have[label, wanted] / rates[label, wanted]) * rates[label].sum() + 1e-6
    if may_balance and images.source.balance_classes and len(usable):
        sizes[usable] = sizes[usable].min()
    counts = np.zeros_like(have)
    for label in usable:
        counts[label] = np.minimum(have[label], apportion(sizes[label], rates[label]))
    return rows[take(images.cells(rows), counts.ravel(), images.random("mixture"))]


def with_class_mix(images: ImageList, rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """`rows`, cut to the mix of classes in `training` unless they are near it. Each class keeps its mix of groups."""
    have = images.counts(rows)
    present = np.flatnonzero(have.any(axis=1))
    wanted = images.counts(training).sum(axis=1)[present].clip(1)
    ratios = have.sum(axis=1)[present] / wanted
    if ratios.max() <= (1 + UNLIKE) * ratios.min():
        return rows
    for label, size in zip(present, np.rint(ratios.min() * wanted).clip(1), strict=True):
        have[label] = apportion(int(size), have[label])
    return rows[take(images.cells(rows), have.ravel(), images.random("class mix"))]


def add_shortcut_free(images: ImageList, plan: SplitPlan) -> None:
    """As many images of each class as training has, spread equally over the groups. Scarce images are repeated."""
    rows = images.rows(TRAINING)
    shared = images.counts(rows).min(axis=0) > 0
    if len(images.group_names) < 2 or not shared.any():
        plan.unavailable[SHORTCUT_FREE_TRAIN] = "No group occurs with every class among the training examples."
        return
    counts = np.array([apportion(size, shared) for size in images.counts(plan.splits[TRAIN].rows).sum(axis=1)])
    chosen = rows[take(images.cells(rows), counts.ravel(), images.random("shortcut-free"))]
    plan.splits[SHORTCUT_FREE_TRAIN] = as_they_are(images, images.random("order", "free").permutation(chosen))
    distinct = images.counts(np.unique(chosen)).sum(axis=1)
    if not shared.all() or distinct.sum() < len(chosen):
        groups = [repr(images.group_names[group]) for group in np.flatnonzero(shared)]
        fewest_first = np.argsort(distinct, kind="stable")
        classes = [f"{distinct[label]:,} of {images.class_names[label]!r}" for label in fewest_first]
        plan.split_notes[SHORTCUT_FREE_TRAIN] = (
            f"trained on the groups that every class has ({some(groups)}), repeating scarce examples. "
            f"Distinct examples: {some(classes)}."
        )


def add_group_halves(images: ImageList, plan: SplitPlan) -> None:
    rows = _with_small_groups_whole(images, VALIDATING, plan)
    for name, half in zip((GROUP_FIT, GROUP_SELECT), images.halves(rows), strict=True):
        plan.splits[name] = as_they_are(images, half)


def add_tests(images: ImageList, plan: SplitPlan, train: np.ndarray, anti: np.ndarray) -> None:
    """Weigh the test images to rates[class, group]. Every distribution keeps the training set's mix of classes."""
    rows = _with_small_groups_whole(images, TESTING, plan)
    have, tested = images.counts(rows), images.counts(images.rows(TESTING)).any(axis=1)
    prior = images.counts(plan.splits[TRAIN].rows).sum(axis=1, keepdims=True)
    shared = have[have.any(axis=1)].all(axis=0)
    if shared.any() and not shared.all():
        plan.notes.append("The neutral distribution has only the groups that occur with every class in testing.")
    for name, wanted, otherwise in (
        ("train", train, "No test example has a pairing of class and group that occurs in training."),
        ("neutral", np.broadcast_to(shared, have.shape), "No group occurs with every class among the test examples."),
        ("anti", anti, "No test example has a pairing of class and group that was rare in training."),
    ):
        rates = np.where(have > 0, wanted, 0.0)
        if not rates.any():
            plan.unavailable[TEST_PREFIX + name] = otherwise
            continue
        # Without one class, a constant answer could score 100.
        if lacking := [repr(images.class_names[label]) for label in np.flatnonzero(tested & ~rates.any(axis=1))]:
            plan.unavailable[TEST_PREFIX + name] = f"Its groups have no test example of {some(lacking)}."
            continue
        if name != "neutral" and (missing := np.count_nonzero(wanted) - np.count_nonzero(rates)):
            plan.notes.append(f"The {name} distribution lacks {missing} of its groups, which have no test example.")
        mix = prior * rates / np.maximum(rates.sum(axis=1, keepdims=True), 1e-300)
        shown = rows[mix.ravel()[images.cells(rows)] > 0]
        weights = (len(shown) * mix / mix.sum() / np.maximum(have, 1)).ravel()[images.cells(shown)]
        # Rounded, so that the last bit of a sum, which can differ between machines, stays out of the fingerprint.
        plan.splits[TEST_PREFIX + name] = as_they_are(images, shown, np.round(weights, 12))
    plan.notes.append(
        "The train, neutral and anti distributions reweight the test examples, and keep training's mix of classes."
    )


def hides_a_group(images: ImageList, plan: SplitPlan) -> bool:
    """The worst group is taken over all the tests together, so between them they must show every group."""
    shown = sum(images.counts(each.rows) for name, each in plan.splits.items() if name.startswith(TEST_PREFIX))
    return bool((images.counts(images.rows(TESTING)) * (shown == 0)).any())


def add_plain_test(images: ImageList, plan: SplitPlan) -> None:
    """The test images as they are."""
    rows = capped(images, images.rows(TESTING), TESTING, plan)
    plan.splits[TEST_PREFIX + "test"] = as_they_are(images, rows, class_weights(images, rows))


def _with_small_groups_whole(images: ImageList, split: int, plan: SplitPlan) -> np.ndarray:
    rows = images.rows(split)
    kept = rows[cap_largest(images.cells(rows), images.source.max_eval, images.random("cap groups", str(split)))]
    if len(kept) < len(rows) and split == TESTING:
        plan.notes.append(
            f"The reweighted tests use {len(kept):,} of {len(rows):,} examples, cut from the largest groups "
            "(data.max_eval)."
        )
    return images.random("order", str(split)).permutation(kept)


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
                f"no training example has class {images.class_names[label]!r} and group {images.group_names[group]!r}, "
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
        if not {TEST_PREFIX + name for name in DISTRIBUTIONS} <= plan.splits.keys() and hides_a_group(images, plan):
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


@register_shortcut("none")
@dataclass(frozen=True, kw_only=True)
class NoShortcut(NaturalGroups):
    """Train on the data as it is, and test on other mixes of its own groups."""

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
        tested = [{*images.labels[each.rows(TESTING)]} for each in (grouped, images)]
        if len(images.group_names) < 2 or tested[0] != tested[1]:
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
    add_tests(images, plan, rates, misleading_pairings(rates) if rare.any() else rare)
    if not rare.any():
        plan.unavailable[TEST_PREFIX + "anti"] = "No pairing of class and group was rare in training."
    elif names := some([repr(images.class_names[label]) for label in np.flatnonzero(~rare.any(axis=1))]):
        plan.notes.append(f"No group was rare with {names} in training, so anti has the group that goes with it least.")


def rare_pairings(rates: np.ndarray) -> np.ndarray:
    """A group that training lacks altogether is rare with every class."""
    return (rates < RARE * rates.mean(axis=0)) | ~rates.any(axis=0)


def misleading_pairings(rates: np.ndarray) -> np.ndarray:
    """The rare ones. A class with none takes the groups that go with it least, or `anti` would lack that class."""
    rare, lift = rare_pairings(rates), (rates / np.maximum(rates.mean(axis=0), 1e-300)).round(12)
    return np.where(rare.any(axis=1, keepdims=True), rare, lift == lift.min(axis=1, keepdims=True))


def _like_training(images: ImageList, train: np.ndarray, plan: SplitPlan) -> np.ndarray:
    """Waterbirds' validation split has its groups balanced, which would tell every method about them."""
    rows, rates = images.rows(VALIDATING), shares_of(images.counts(train))
    if not _is_unlike_training(images, rates):
        return rows
    kept = at_rates(images, rows, rates)
    if set(images.labels[kept]) != set(images.labels[rows]):
        plan.notes.append("The validation examples have another mix of groups than training, and cannot be cut to it.")
        return rows
    kept = with_class_mix(images, kept, train)
    if len(kept) < len(rows):
        plan.notes.append(
            f"Methods without group labels validate on {len(kept):,} of the {len(rows):,} validation examples, "
            "chosen to have training's mix of classes and groups."
        )
    return kept


def _is_unlike_training(images: ImageList, rates: np.ndarray) -> bool:
    counts = images.counts(images.rows(VALIDATING))
    distance = np.abs(shares_of(counts) - rates)[counts.any(axis=1)].sum(axis=1).max() / 2
    return not images.validation_is_from_training and bool(distance > UNLIKE)
