"""Which images each split shows, with which shortcut value and weight. A drawn shortcut's values are dealt out."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, SHORTCUT_FREE_TRAIN, TEST_PREFIX, TRAIN, VALIDATION
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Sentence
from shortcut_bench.core.parts import Part
from shortcut_bench.datasets.limits import MAX_PAIRINGS, check_limit
from shortcut_bench.datasets.shortcut import Shortcut
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, ImageList
from shortcut_bench.datasets.splits.sampling import cap, deal, take

DISTRIBUTIONS = ("train", "neutral", "anti")


@dataclass(frozen=True)
class Selection:
    rows: np.ndarray
    """Positions in the image list."""
    values: np.ndarray
    weights: np.ndarray | None = None


@dataclass
class SplitPlan:
    value_names: list[str]
    splits: dict[str, Selection] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    notes: list[Sentence] = field(default_factory=list)
    split_notes: dict[str, str] = field(default_factory=dict)
    whole_validation: bool = False
    balanced_validation: bool = False
    validation_was_cut: bool = False
    """Whether `validation` leaves images out to get training's mix of groups."""
    parts: list[Part] = field(default_factory=list)


def balanced(images: ImageList, rows: np.ndarray) -> np.ndarray:
    """With `data.balance_classes`, cut every class to the size of the smallest."""
    if not images.source.balance_classes:
        return rows
    counts = np.bincount(images.labels[rows])
    return rows[take(images.labels[rows], np.minimum(counts, counts[counts > 0].min()), images.random("balance"))]


def class_weights(images: ImageList, rows: np.ndarray) -> np.ndarray | None:
    if not images.source.balance_classes:
        return None
    counts = np.bincount(images.labels[rows])
    return len(rows) / (np.count_nonzero(counts) * counts[images.labels[rows]])


def capped(images: ImageList, rows: np.ndarray, split: int, plan: SplitPlan) -> np.ndarray:
    """Apply `data.max_train` or `data.max_eval`, and shuffle, so that any stretch of a split is a fair sample."""
    key = "max_train" if split == TRAINING else "max_eval"
    kept = rows[cap(images.cells(rows), getattr(images.source, key), images.random("cap", str(split)))]
    if len(np.unique(images.labels[kept])) < len(np.unique(images.labels[rows])):
        raise InputError(f"data.{key} = {len(kept)} leaves a class without examples.\nRaise it.")
    if len(kept) < len(rows):
        word = ("Training", "Validation", "Testing")[split]
        plan.notes.append(f"{word} uses {len(kept):,} of {len(rows):,} examples (data.{key}).")
    return images.random("order", str(split)).permutation(kept)


_VALUES_AN_IMAGE = 4
"""With more values than this, a validation image is shown with only some, unless a group would then be empty."""


def plan_drawn_splits(images: ImageList, shortcut: Shortcut) -> SplitPlan:
    """Every distribution shows the same images, and only the drawn values differ."""
    plan = SplitPlan([str(name) for name in shortcut.value_names(images.class_names)])
    shape = len(images.class_names), len(plan.value_names)
    cure = 'Use fewer classes, or shortcut.kind = "patch", which has two values.'
    check_limit("the data", shape[0] * shape[1], "pairings of class and shortcut value", MAX_PAIRINGS, cure)

    for name, plain in plain_splits(images, plan).items():
        rows = plain.rows
        if name in (GROUP_FIT, GROUP_SELECT):
            shown, values = every_value(images.labels[rows], shape[1], images.random("order", "groups"))
            plan.splits[name] = Selection(rows[shown], values)
            continue
        if name == SHORTCUT_FREE_TRAIN:
            rates = np.full(shape, 1 / shape[1])
        else:
            distribution = name.removeprefix(TEST_PREFIX) if name.startswith(TEST_PREFIX) else "training"
            rates = checked_rates(shortcut, images.class_names, distribution)
        values = deal(images.labels[rows], rates, images.random("values", name))
        plan.splits[name] = Selection(rows, values, plain.weights)
    if images.group_names:
        plan.notes.append("The drawn shortcut defines the groups; the data's own groups are not used.")
    return plan


def plain_splits(images: ImageList, plan: SplitPlan) -> dict[str, Selection]:
    """Each split's images, before they get their values."""
    train = capped(images, balanced(images, images.rows(TRAINING)), TRAINING, plan)
    validation = capped(images, balanced(images, images.rows(VALIDATING)), VALIDATING, plan)
    test = capped(images, images.rows(TESTING), TESTING, plan)
    rows = {TRAIN: train, SHORTCUT_FREE_TRAIN: train, VALIDATION: validation}
    rows |= dict(zip((GROUP_FIT, GROUP_SELECT), images.halves(validation), strict=True))
    tested = Selection(test, np.zeros_like(test), class_weights(images, test))
    splits = {name: Selection(own, np.zeros_like(own)) for name, own in rows.items()}
    return splits | {TEST_PREFIX + name: tested for name in DISTRIBUTIONS}


def checked_rates(shortcut: Shortcut, class_names: list[str], distribution: str) -> np.ndarray:
    rates, shape = shortcut.rates(class_names, distribution), (len(class_names), len(shortcut.value_names(class_names)))
    if np.shape(rates) != shape or np.min(rates) < 0 or not np.allclose(np.sum(rates, axis=1), 1):
        raise InputError(
            f"{type(shortcut).__name__}.rates() does not fit {shape[0]} classes and {shape[1]} values.\n"
            "Return a row for each class and a column for each of value_names(); each row must sum to 1."
        )
    return np.asarray(rates)


def every_value(strata: np.ndarray, values: int, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `strata`, repeated and shuffled, and a value for each, so that every stratum has every value."""
    smallest = min(np.unique(strata, return_counts=True)[1], default=1)
    shown = np.repeat(np.argsort(strata, kind="stable"), min(values, max(_VALUES_AN_IMAGE, ceil(values / smallest))))
    order = random.permutation(len(shown))
    return shown[order], order % values
