"""Splits for several shortcuts at once. The natural ones choose the images, and the drawn ones are then dealt out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, SHORTCUT_FREE_TRAIN, TEST_PREFIX
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.parts import Part, combinations, combined_names, half_for, sizes_of
from shortcut_bench.datasets.shortcut import Shortcut, agreement_rates
from shortcut_bench.datasets.shortcuts.natural import (
    NaturalShortcut,
    NoShortcut,
    add_group_halves,
    add_plain_test,
    add_shortcut_free,
    add_tests,
    as_they_are,
    at_rates,
    hides_a_group,
    misleading_pairings,
    shares_of,
    with_class_mix,
)
from shortcut_bench.datasets.shortcuts.several import (
    CombinedImages,
    Member,
    Several,
    agreement,
    check_size,
    independent,
    naming_the_part,
)
from shortcut_bench.datasets.splits.image_list import LEFT_OUT, TESTING, TRAINING, VALIDATING, ImageList
from shortcut_bench.datasets.splits.sampling import deal
from shortcut_bench.datasets.splits.split_plan import Selection, SplitPlan, checked_rates, every_value, plain_splits

_HALVES = (GROUP_FIT, GROUP_SELECT)
_DEALT_AS = {SHORTCUT_FREE_TRAIN: "even", TEST_PREFIX + "anti": "anti"}
"""Any other split has the training rates: the test distribution `train` too, as a natural part's does."""
_WITH_EVERY_VALUE = (*_HALVES, TEST_PREFIX + "neutral", TEST_PREFIX + "test")


@dataclass(frozen=True)
class _Known:
    """A part, once the data is known."""

    part: Part
    rates: dict[str, np.ndarray]
    """By distribution: `training`, `anti` and, for a drawn part, `even`."""
    of_group: np.ndarray | None = None
    """A natural part's value in each of the image list's groups."""


def plan_combined_splits(images: ImageList, found: CombinedImages, several: Several) -> SplitPlan:
    plan, natural = SplitPlan([]), []
    if found.value_names:
        natural = _add_natural_splits(images, plan, found, [m for m in several.members if m.name in found.value_names])
    else:
        plan.splits = plain_splits(images, plan)
        if images.group_names:
            plan.notes.append("The drawn shortcuts define the groups; the data's own are not used.")
    by_name = {each.part.name: each for each in natural}
    known = [by_name.get(member.name) or _drawn(member, images.class_names) for member in several.members]
    plan.parts = [each.part for each in known]
    check_size(len(images.class_names), sizes_of(plan.parts))
    plan.value_names = combined_names([part.name for part in plan.parts], [part.value_names for part in plan.parts])

    chosen, everything = plan.splits, range(len(known))
    plan.splits = {
        name: _with_values(images, known, name, selection, everything if name in _WITH_EVERY_VALUE else ())
        for name, selection in chosen.items()
    }
    # Unless validation was cut to get training's mix, it has that mix already.
    was_cut = bool(natural) and plan.validation_was_cut
    for position, labelled in enumerate(known):
        others = [each for each in natural if each is not labelled and was_cut]
        for half in _HALVES:
            name, rows = half_for(half, position), _at_training_rates(images, chosen[half].rows, natural, others)
            rows = images.random("order", name).permutation(rows)
            plan.splits[name] = _with_values(images, known, name, as_they_are(images, rows), [position])
    return plan


def _drawn(member: Member, class_names: list[str]) -> _Known:
    assert isinstance(member.kind, Shortcut)
    with naming_the_part(member.name):
        names = [str(name) for name in member.kind.value_names(class_names)]
        rates = {name: checked_rates(member.kind, class_names, name) for name in ("training", "train", "anti")}
    rates["even"] = np.full((len(class_names), len(names)), 1 / len(names))
    agrees = agreement(rates.pop("train"), rates["anti"])
    return _Known(Part(name=member.name, value_names=names, agrees=agrees.tolist()), rates)


def _add_natural_splits(
    images: ImageList, plan: SplitPlan, found: CombinedImages, members: Sequence[Member]
) -> list[_Known]:
    values = combinations([len(found.value_names[member.name]) for member in members])
    natural = [_natural(images, m, found.value_names[m.name], own) for m, own in zip(members, values, strict=True)]
    imposed = [each for each, m in zip(natural, members, strict=True) if isinstance(m.kind, NaturalShortcut)]
    whole = [m.name for m in members if isinstance(m.kind, NoShortcut) and m.kind.validation == "whole"]
    if whole and imposed:
        raise InputError(
            f'shortcut.{whole[0]}.validation = "whole" keeps every validation image, and shortcut.'
            f'{imposed[0].part.name} must drop some.\nLeave that key out, or make both of kind "none".'
        )
    _check_attainable(images, imposed)
    # What the imposed rates leave is then taken as it is.
    train, validation = (_at_training_rates(images, images.rows(split), natural, imposed) for split in (0, 1))
    splits = np.where(images.splits == TESTING, TESTING, LEFT_OUT)
    splits[train] = TRAINING
    splits[with_class_mix(images, validation, train) if imposed else validation] = VALIDATING
    rest = replace(images, splits=splits)
    rates = NoShortcut(validation="whole" if whole else "like_training").add_training(rest, plan)
    plan.validation_was_cut |= bool(imposed)
    add_shortcut_free(images, plan)
    add_group_halves(images, plan)
    add_tests(images, plan, rates, independent(len(rates), [each.rates["anti"] for each in natural]))
    if not imposed or hides_a_group(images, plan):
        add_plain_test(images, plan)
    return natural


def _natural(images: ImageList, member: Member, names: list[str], of_group: np.ndarray) -> _Known:
    alone = replace(images, groups=of_group[images.groups], group_names=names)
    if isinstance(member.kind, NaturalShortcut):
        with naming_the_part(member.name):
            pairs = member.kind.paired_groups(alone)
        training, anti = (agreement_rates(pairs, len(names), member.kind.probability, at) for at in ("train", "anti"))
        agrees = agreement(training, anti, pairs)
    else:
        training = shares_of(alone.counts(alone.rows(TRAINING)))
        agrees = agreement(~misleading_pairings(training), np.zeros_like(training))
        anti = shares_of(~agrees)
    part = Part(name=member.name, value_names=names, agrees=agrees.tolist())
    return _Known(part, {"training": training, "anti": anti}, of_group)


def _check_attainable(images: ImageList, imposed: Sequence[_Known]) -> None:
    rows, sizes = images.rows(TRAINING), sizes_of([each.part for each in imposed])
    lacking = independent(len(images.class_names), [each.rates["training"] for each in imposed]) > 0
    lacking[images.labels[rows], _combined_by_group(images, imposed)[images.groups[rows]]] = False
    for label, value in np.argwhere(lacking)[:1]:
        own = zip(imposed, combinations(sizes)[:, value], strict=True)
        values = " and ".join(f"{each.part.name} {each.part.value_names[at]!r}" for each, at in own)
        keys = " and ".join(f"shortcut.{each.part.name}.probability" for each in imposed)
        raise InputError(
            f"no training image is of class {images.class_names[label]!r} with {values}, so {keys} cannot be met.\n"
            'Change pairs or probability, or take a shortcut as it is with kind = "none".'
        )


def _combined_by_group(images: ImageList, parts: Sequence[_Known]) -> np.ndarray:
    """For each of the image list's groups, one number for its values of these natural parts."""
    combined = np.zeros(max(len(images.group_names), 1), np.int64)
    for each in parts:
        assert each.of_group is not None
        combined = combined * len(each.part.value_names) + each.of_group
    return combined


def _at_training_rates(
    images: ImageList, rows: np.ndarray, natural: Sequence[_Known], bound: Sequence[_Known]
) -> np.ndarray:
    """The largest sample in which the `bound` parts have their training rates, whatever the other natural parts are."""
    if not bound:
        return rows
    rates = independent(len(images.class_names), [each.rates["training"] for each in bound])
    rates = rates[:, _combined_by_group(images, bound)]
    free = _combined_by_group(images, [each for each in natural if not any(each is other for other in bound)])
    samples = (at_rates(images, rows, rates * (free == value), may_balance=False) for value in np.unique(free))
    return np.sort(np.concatenate(list(samples)))


def _with_values(
    images: ImageList, known: Sequence[_Known], name: str, selection: Selection, spread: Collection[int]
) -> Selection:
    """Images are repeated to show every value of the drawn parts in `spread`. Other drawn parts keep their rates."""
    sizes, rows, weights = sizes_of([each.part for each in known]), selection.rows, selection.weights
    if not len(rows):
        return selection
    drawn = [at for at, each in enumerate(known) if each.of_group is None]
    every, dealt = [at for at in drawn if at in spread], [at for at in drawn if at not in spread]
    strata = images.cells(rows) if len(drawn) < len(known) else images.labels[rows]
    count = prod(sizes[at] for at in every)
    shown, combined = every_value(strata, count, images.random("order", name)) if every else (slice(None), 0)
    rows, strata = rows[shown], np.unique(strata[shown] * count + combined, return_inverse=True)[1]
    values = {at: each.of_group[images.groups[rows]] for at, each in enumerate(known) if each.of_group is not None}
    values |= dict(zip(every, combinations([sizes[at] for at in every])[:, combined], strict=True))
    # Dealt within each stratum, so that within a class no part says anything about another.
    rates = independent(len(images.class_names), [known[at].rates[_DEALT_AS.get(name, "training")] for at in dealt])
    label_of_stratum = images.labels[rows[np.unique(strata, return_index=True)[1]]]
    hand = deal(strata, rates[label_of_stratum], images.random("values", name))
    values |= dict(zip(dealt, combinations([sizes[at] for at in dealt])[:, hand], strict=True))
    combined_values = np.ravel_multi_index([values[at] for at in range(len(known))], sizes)
    return Selection(rows, combined_values, None if weights is None else weights[shown])
