"""Which validation images a method may fit on, and which choose its setting and its stopping point."""

from dataclasses import fields, replace

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, NO_GROUP, VALIDATION, DataInfo, Examples, PreparedData
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.needs import Need
from shortcut_bench.core.parts import combinations, half_for, sizes_of

_COLUMNS = [column.name for column in fields(Examples) if column.name != "images"]


def in_fitting_half(data: PreparedData) -> np.ndarray:
    """For each example of the `validation` split. It has `group_fit`'s patients, and half of the ungrouped."""
    patients, is_ungrouped = data.splits[VALIDATION].patient_ids, data.splits[VALIDATION].shortcuts == NO_GROUP
    fitting = data.splits[GROUP_FIT].patient_ids
    if is_ungrouped.any():
        others = np.setdiff1d(patients[is_ungrouped], data.splits[GROUP_SELECT].patient_ids)
        fitting = np.union1d(fitting, np.random.RandomState(0).permutation(others)[::2])
    return np.isin(patients, fitting)


def selection_splits(data: PreparedData, only_the_other_half: bool, labelled: int | None = None) -> dict[str, Examples]:
    """What the rules read, under the names that a record gives them.

    A report chooses from the record alone, so the record of a row with one shortcut's labels holds no others here.
    """
    validation = data.splits[VALIDATION]
    splits = {VALIDATION: subset(validation, ~in_fitting_half(data)) if only_the_other_half else validation}
    if Need.VALIDATION_GROUPS not in data.info.unavailable:
        fitting, other = (data.splits[half_for(half, labelled)] for half in (GROUP_FIT, GROUP_SELECT))
        splits[GROUP_SELECT] = other if only_the_other_half else joined(fitting, other)
    return {name: with_labels_of(examples, data.info, labelled) for name, examples in splits.items()}


def with_labels_of(examples: Examples, info: DataInfo, position: int | None) -> Examples:
    """With the values of one of several shortcuts in place of the combined values. None changes nothing."""
    if position is None:
        return examples
    return replace(examples, shortcuts=combinations(sizes_of(info.parts))[position, examples.shortcuts])


def subset(examples: Examples, kept: np.ndarray) -> Examples:
    images = examples.images
    images = IndexedImages(images.file, images.rows[kept]) if isinstance(images, IndexedImages) else images[kept]
    return Examples(images, **{column: getattr(examples, column)[kept] for column in _COLUMNS})


def joined(first: Examples, second: Examples) -> Examples:
    images: np.ndarray | IndexedImages
    if isinstance(first.images, IndexedImages) and isinstance(second.images, IndexedImages):
        images = IndexedImages(first.images.file, np.concatenate([first.images.rows, second.images.rows]))
    else:
        images = np.concatenate([first.images, second.images])
    columns = {column: np.concatenate([getattr(first, column), getattr(second, column)]) for column in _COLUMNS}
    return Examples(images, **columns)
