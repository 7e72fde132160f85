"""Making a task's classes from a source's ten: `["coat", "dress"]`, `["0-4", "5-9"]` or `["sandal+sneaker", "bag"]`."""

import re
from collections.abc import Sequence

import numpy as np

from shortcut_bench.core.errors import InputError, unknown_name

DIGIT_NAMES = tuple("0123456789")


def class_of_each(classes: Sequence[str | int], names: Sequence[str]) -> np.ndarray:
    """For each of the source's own classes, its index in `classes`, or -1 if it is left out."""
    if len(classes) < 2:
        raise InputError(f"data.classes cannot be {list(classes)}.\nName two classes or more.")
    mapping = np.full(len(names), -1)
    for label, entry in enumerate(classes):
        for member in (index for part in str(entry).split("+") for index in _members(part, names)):
            if mapping[member] >= 0:
                raise InputError(f"data.classes has {names[member]!r} twice.\nPut it in one class only.")
            mapping[member] = label
    return mapping


def _members(part: str, names: Sequence[str]) -> range:
    part = part.strip().casefold()
    if part in names:
        return range(names.index(part), names.index(part) + 1)
    if (span := re.fullmatch(r"([0-9])(?:[-–]([0-9]))?", part)) and span[1] <= (span[2] or span[1]):
        return range(int(span[1]), int(span[2] or span[1]) + 1)
    raise unknown_name("class", part, names, "data.classes")
