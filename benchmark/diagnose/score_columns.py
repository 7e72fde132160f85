"""A table's columns of scores. Names such as p_dog and p_cat say whose each is; others are taken in order."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import counted, some
from shortcut_bench.datasets.own_data.categories import fill_in
from shortcut_bench.datasets.reading.cells import as_numbers, place_of, refuse

_WORD = re.compile(r"[^\W\d_]+|(?<![^\W_])-?\d+|\d+|[^\w\s.()\[\]=:-]")
_NEGATIONS = {"no", "non", "not"}
_PROBABILITY = {"p", "pr", "prob", "probs", "proba", "probability", "class", "score", "pred", "confidence"}
_ROUNDING = 0.01
"""How far a probability that was rounded for saving may be off."""


def probabilities_in(cells: pd.DataFrame, classes: list[str]) -> np.ndarray:
    """(rows, classes)."""
    columns = list(cells)
    if len(columns) != len(classes) and (len(columns), len(classes)) != (1, 2):
        raise InputError(
            f"--score-column names {counted(len(columns), 'column')}, and there are {len(classes)} classes: "
            f"{some(classes)}.\nName a column for each class, in that order, with commas between them. "
            "For two classes, the probability of the last is enough."
        )
    found = {name: as_numbers(cells[name]) for name in (in_class_order(columns, classes) if columns[1:] else columns)}
    for name, own in found.items():
        refuse(cells[name], np.isnan(own), "which is not a number", fill_in())
        cure = "Give a number from 0 to 1: put logits through a sigmoid or a softmax, and divide percent by 100."
        refuse(cells[name], abs(own - 0.5) > 0.5 + 1e-6, "which is not a probability", cure)
    scores = np.column_stack(list(found.values())).clip(0, 1)
    scores = scores if columns[1:] else np.hstack([1 - scores, scores])
    for row in np.flatnonzero(abs(scores.sum(axis=1) - 1) > _ROUNDING * len(columns))[:1]:
        raise InputError(
            f"{place_of(cells, row)}: the scores add up to {scores[row].sum():.3g}, not 1.\n"
            "Give a softmax over the classes. Audit findings that can occur together one at a time."
        )
    return scores


def in_class_order(columns: Sequence[str], classes: Sequence[str]) -> Sequence[str]:
    if alike := _by_template(columns, classes):
        return alike
    options = {column: _classes_in(column, classes) for column in columns}
    if all(name in options[column] for column, name in zip(columns, classes, strict=True)):
        return columns
    matched: dict[str, str] = {}
    # p_big_cat could be either class's, until p_cat has taken its own.
    while sure := next((column for column, names in options.items() if len(names - matched.keys()) == 1), None):
        matched[(options.pop(sure) - matched.keys()).pop()] = sure
    are_numbers = all(name.lstrip("-").isdigit() for name in classes)
    if len(options) == 1 and not are_numbers and not any(options.values()):  # Such as p_other.
        matched[next(name for name in classes if name not in matched)] = options.popitem()[0]
    if not options:
        return [matched[name] for name in classes]
    # Numbers that are not all the classes' only count the columns.
    if are_numbers or all(columns[classes.index(name)] == column for name, column in matched.items()):
        return columns
    raise InputError(
        f"--score-column names classes, but does not say which of {some(list(options))} is which class's.\n"
        f"Give each column its class's name: {some([f'p_{name}' for name in classes])}."
    )


def with_its_class_last(column: str, classes: Sequence[str]) -> list[str]:
    """One column of scores is the last of two classes', so the class that it names goes there."""
    first, whole = "".join(_words(classes[0])), "".join(_words(column))
    before, found, after = whole.partition(first or " ")
    # Any further word could turn the meaning round, as in cancer_free. A lone letter or digit could mean anything.
    is_plain = found and re.fullmatch(f"({'|'.join(_PROBABILITY)})*", before + after) and (before or after or first[2:])
    return list(classes[::-1] if is_plain and "".join(_words(classes[1])) not in (whole, before + after) else classes)


def _by_template(columns: Sequence[str], classes: Sequence[str]) -> list[str] | None:
    """If the columns are the classes' names with the same text around each, such as dogprob and catprob."""
    by_folded = {column.casefold(): column for column in columns}
    for folded in by_folded:
        for found in re.finditer(re.escape(classes[0].casefold()), folded):
            named = [folded[: found.start()] + name.casefold() + folded[found.end() :] for name in classes]
            if sorted(named) == sorted(by_folded):
                return [by_folded[name] for name in named]
    return None


def _classes_in(column: str, classes: Sequence[str]) -> set[str]:
    words = _words(column)
    starts = [at for at in range(len(words)) if not at or words[at - 1] not in _NEGATIONS]
    phrases = {"".join(words[start:end]) for start in starts for end in range(start + 1, len(words) + 1)}
    return {name for name in classes if "".join(_words(name)) in phrases}


def _words(text: str) -> list[str]:
    return _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
