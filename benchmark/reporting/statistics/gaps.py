"""Whac-A-Mole's metrics (Li et al., 2023): what a model loses where one of several shortcuts misleads it, or all do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shortcut_bench.core.data import TRAIN, DataInfo
from shortcut_bench.core.parts import Part, combinations, misled_groups, sizes_of
from shortcut_bench.reporting.statistics.estimates import Estimate, Evidence, Key, measure, weighted_sum
from shortcut_bench.reporting.statistics.sampling import Sample
from shortcut_bench.selection import metrics
from shortcut_bench.store.record import Predictions

IN_DISTRIBUTION: Key = "in_distribution", "balanced_accuracy"
GAP = "gap"


def own_gap(part: Part) -> Key:
    return f"only_{part.name}", GAP


def joint_gap(parts: Sequence[Part]) -> Key:
    return "both" if len(parts) == 2 else "every_shortcut", GAP


def own_worst_group(part: Part) -> Key:
    return f"by_{part.name}", "worst_group_accuracy"


def gap_keys(parts: Sequence[Part]) -> list[Key]:
    return [*map(own_gap, parts), joint_gap(parts)] if parts else []


def all_keys(parts: Sequence[Part]) -> list[Key]:
    return [IN_DISTRIBUTION, *gap_keys(parts), *map(own_worst_group, parts)] if parts else []


def measure_gaps(
    info: DataInfo, sample: Sample, runs: Sequence[Predictions]
) -> Iterator[tuple[Key, tuple[Estimate, Evidence]]]:
    """`runs` have every test group. A figure that would lack a class is left out: a constant answer could earn it."""
    labels, values = np.array(sample.group_keys).T
    usual = _class_balanced(np.array(info.counts[TRAIN])[labels, values], labels)
    if usual is None:
        return
    yield IN_DISTRIBUTION, weighted_sum(usual, sample, runs)
    for key, misled in zip(gap_keys(info.parts), misled_groups(info.parts), strict=True):
        if (cell := _class_balanced(misled[labels, values], labels)) is not None:
            yield key, weighted_sum(cell - usual, sample, runs, is_difference=True)


def measure_own_worst_groups(
    parts: Sequence[Part], neutral: Sequence[Predictions]
) -> Iterator[tuple[Key, tuple[Estimate, Evidence]]]:
    """A group is a class with one shortcut's value. On `neutral`, the other shortcuts neither help nor mislead."""
    for part, values in zip(parts, combinations(sizes_of(parts)), strict=True):
        runs = [replace(run, shortcuts=values[run.shortcuts]) for run in neutral]
        if measured := measure(metrics.worst_group_accuracy.__name__, Sample(runs[0]), runs):
            yield own_worst_group(part), measured


def _class_balanced(weights: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """The groups' weights, scaled so that each class has an equal share of 1. None if a class has no weight."""
    totals = np.bincount(labels, weights)[labels]
    return np.asarray(weights / totals / len(np.unique(labels))) if totals.all() else None
