"""Splits for a shortcut that the images already have: its rate is set by choosing and weighing them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, NO_GROUP, SHORTCUT_FREE_TRAIN, TEST_PREFIX, TRAIN
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.shortcut import ShortcutKind
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, ImageList
from shortcut_bench.datasets.splits.sampling import apportion, cap_largest, take
from shortcut_bench.datasets.splits.split_plan import Selection, SplitPlan, capped, class_weights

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
        plan.unavailable[SHORTCUT_FREE_TRAIN] = "No group occurs with every class among the training images."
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
            f"trained on the groups that every class has ({some(groups)}), repeating scarce images. "
            f"Distinct images: {some(classes)}."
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
        ("train", train, "No test image has a pairing of class and group that occurs in training."),
        ("neutral", np.broadcast_to(shared, have.shape), "No group occurs with every class among the test images."),
        ("anti", anti, "No test image has a pairing of class and group that was rare in training."),
    ):
        rates = np.where(have > 0, wanted, 0.0)
        if not rates.any():
            plan.unavailable[TEST_PREFIX + name] = otherwise
            continue
        # Without one class, a constant answer could score 100.
        if lacking := [repr(images.class_names[label]) for label in np.flatnonzero(tested & ~rates.any(axis=1))]:
            plan.unavailable[TEST_PREFIX + name] = f"Its groups have no test image of {some(lacking)}."
            continue
        if name != "neutral" and (missing := np.count_nonzero(wanted) - np.count_nonzero(rates)):
            plan.notes.append(f"The {name} distribution lacks {missing} of its groups, which have no test image.")
        mix = prior * rates / np.maximum(rates.sum(axis=1, keepdims=True), 1e-300)
        shown = rows[mix.ravel()[images.cells(rows)] > 0]
        weights = (len(shown) * mix / mix.sum() / np.maximum(have, 1)).ravel()[images.cells(shown)]
        # Rounded, so that the last bit of a sum, which can differ between machines, stays out of the fingerprint.
        plan.splits[TEST_PREFIX + name] = as_they_are(images, shown, np.round(weights, 12))
    plan.notes.append(
        "The train, neutral and anti distributions reweight the test images, and keep training's mix of classes."
    )


def add_plain_test(images: ImageList, plan: SplitPlan) -> None:
    """The test images as they are."""
    rows = capped(images, images.rows(TESTING), TESTING, plan)
    plan.splits[TEST_PREFIX + "test"] = as_they_are(images, rows, class_weights(images, rows))


def _with_small_groups_whole(images: ImageList, split: int, plan: SplitPlan) -> np.ndarray:
    rows = images.rows(split)
    kept = rows[cap_largest(images.cells(rows), images.source.max_eval, images.random("cap groups", str(split)))]
    if len(kept) < len(rows) and split == TESTING:
        plan.notes.append(
            f"The reweighted tests use {len(kept):,} of {len(rows):,} images, cut from the largest groups "
            "(data.max_eval)."
        )
    return images.random("order", str(split)).permutation(kept)
