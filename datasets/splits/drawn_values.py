"""Splits for a shortcut that is drawn on the images: its rate is set by dealing out its values."""

from math import ceil

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, SHORTCUT_FREE_TRAIN, TEST_PREFIX, TRAIN, VALIDATION
from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.limits import MAX_PAIRINGS
from shortcut_bench.datasets.shortcut import Shortcut
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, ImageList
from shortcut_bench.datasets.splits.sampling import deal
from shortcut_bench.datasets.splits.split_plan import (
    DISTRIBUTIONS,
    Selection,
    SplitPlan,
    balanced,
    capped,
    class_weights,
)

_VALUES_AN_IMAGE = 4
"""With more values than this, a validation image is shown with only some, unless a group would then be empty."""


def plan_drawn_splits(images: ImageList, shortcut: Shortcut) -> SplitPlan:
    """Every distribution shows the same images, and only the drawn values differ."""
    plan = SplitPlan([str(name) for name in shortcut.value_names(images.class_names)])
    shape = len(images.class_names), len(plan.value_names)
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
        values = deal(images.labels[rows], np.asarray(rates), images.random("values", name))
        plan.splits[name] = Selection(rows, values, weights)

    train = capped(images, balanced(images, images.rows(TRAINING)), TRAINING, plan)
    validation = capped(images, balanced(images, images.rows(VALIDATING)), VALIDATING, plan)
    test = capped(images, images.rows(TESTING), TESTING, plan)
    select(TRAIN, train, shortcut.rates(images.class_names, "training"))
    select(SHORTCUT_FREE_TRAIN, train, np.full(shape, 1 / shape[1]))
    select(VALIDATION, validation, shortcut.rates(images.class_names, "training"))
    for name, half in zip((GROUP_FIT, GROUP_SELECT), images.halves(validation), strict=True):
        plan.splits[name] = _with_every_value(images, half, shape[1])
    for name in DISTRIBUTIONS:
        select(TEST_PREFIX + name, test, shortcut.rates(images.class_names, name), class_weights(images, test))
    if images.group_names:
        plan.notes.append("The drawn shortcut defines the groups; the data's own groups are not used.")
    return plan


def _with_every_value(images: ImageList, rows: np.ndarray, values: int) -> Selection:
    rows = rows[np.argsort(images.labels[rows], kind="stable")]
    smallest = min(np.unique(images.labels[rows], return_counts=True)[1], default=1)
    rows = np.repeat(rows, min(values, max(_VALUES_AN_IMAGE, ceil(values / smallest))))
    order = images.random("order", "groups").permutation(len(rows))
    return Selection(rows[order], order % values)
