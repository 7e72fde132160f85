"""Scores of one model on one split, from 0 to 1. Every one honours the examples' weights."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from shortcut_bench.core.data import NO_GROUP
from shortcut_bench.store.record import Predictions

METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "worst_group_accuracy": "Worst-group accuracy",
    "auroc": "AUROC",
}
COLLAPSE_SHARE = 0.9


def union(splits: Iterable[Predictions]) -> Predictions:
    """The union of several splits."""
    parts = list(splits)
    names = [field.name for field in dataclasses.fields(Predictions)]
    return Predictions(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def only(seen: Predictions, kept: np.ndarray) -> Predictions:
    return seen if kept.all() else Predictions(*(getattr(seen, each.name)[kept] for each in dataclasses.fields(seen)))


def grouped(seen: Predictions) -> Predictions:
    """The examples whose group is known."""
    return only(seen, seen.shortcuts != NO_GROUP)


def correct(seen: Predictions) -> np.ndarray:
    return np.asarray(seen.scores.argmax(axis=1) == seen.labels)


def group_codes(seen: Predictions) -> np.ndarray:
    """One number for each (label, shortcut) pair."""
    return seen.labels.astype(np.int64) * (int(seen.shortcuts.max(initial=0)) + 1) + seen.shortcuts


def accuracy(seen: Predictions) -> float:
    return float(np.average(correct(seen), weights=seen.weights))


def has_every_class(seen: Predictions) -> bool:
    return bool(np.bincount(seen.labels, seen.weights, seen.scores.shape[1]).all())


def balanced_accuracy(seen: Predictions) -> float:
    """NaN if the split lacks a class: a constant answer would then not score chance."""
    return float(_accuracy_by(seen.labels, seen).mean()) if has_every_class(seen) else float("nan")


def worst_class_accuracy(seen: Predictions) -> float:
    return float(_accuracy_by(seen.labels, seen).min())


def worst_group_accuracy(seen: Predictions) -> float:
    """A group with no example in the split is left out."""
    return float(_accuracy_by(group_codes(known := grouped(seen)), known).min())


def mean_group_accuracy(seen: Predictions) -> float:
    return float(_accuracy_by(group_codes(seen), seen).mean())


def mean_class_accuracy(seen: Predictions) -> float:
    """Over the classes that occur."""
    return float(_accuracy_by(seen.labels, seen).mean())


def auroc(seen: Predictions) -> float:
    """With more than two classes, the mean of each against the rest. NaN if the split has only one class."""
    areas = [np.average(placed[own], weights=seen.weights[own]) for own, placed in placements(seen)]
    return float(np.mean(areas)) if areas else float("nan")


def score(seen: Predictions) -> dict[str, float]:
    """Every metric of the tables, by its name in table.csv."""
    return {metric.__name__: metric(seen) for metric in (accuracy, balanced_accuracy, worst_group_accuracy, auroc)}


def is_collapsed(seen: Predictions) -> bool:
    """Whether one answer is given to nearly all examples of every class, however rare."""
    answers = seen.scores.argmax(axis=1)
    commonest = answers == np.bincount(answers).argmax()
    shares = _mean_by(seen.labels, commonest, seen.weights)
    return len(shares) > 1 and bool(shares.min() >= COLLAPSE_SHARE)


def placements(seen: Predictions) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each class against the rest: who is in it, and the share of the other side that each example is ranked
    rightly against, a tie counting half (DeLong's placement values). Either side's mean is the AUROC."""
    present = np.flatnonzero(np.bincount(seen.labels, seen.weights))
    if len(present) < 2:
        return
    scores = np.nan_to_num(seen.scores).astype(np.float64)
    binary = scores.shape[1] == 2
    if not binary:
        scores -= scores.max(axis=1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
    for label in [1] if binary else present:
        own = seen.labels == label
        _, rank = np.unique(scores[:, 1] - scores[:, 0] if binary else scores[:, label], return_inverse=True)
        inside, outside = (np.bincount(rank, seen.weights * side) for side in (own, ~own))
        beaten = (outside.cumsum() - outside / 2) / outside.sum()
        beaten_by = 1 - (inside.cumsum() - inside / 2) / inside.sum()
        yield own, np.where(own, beaten[rank], beaten_by[rank])


def _accuracy_by(codes: np.ndarray, seen: Predictions) -> np.ndarray:
    return _mean_by(codes, correct(seen), seen.weights)


def _mean_by(codes: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.bincount(codes, weights)
    return np.bincount(codes, weights * values)[totals > 0] / totals[totals > 0]
