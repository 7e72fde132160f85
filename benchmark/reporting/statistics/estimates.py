"""A cell of a table: a metric's mean over seeds, with an interval that covers both the seeds and the test examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from shortcut_bench.reporting.statistics.sampling import (
    TAIL,
    Sample,
    Strata,
    bounds_of_lowest,
    effective_size,
    lower_bound,
    upper_bound,
)
from shortcut_bench.selection import metrics
from shortcut_bench.store.record import Predictions

Key = tuple[str, str]
"""(distribution, metric)."""
_WORST_GROUPS_COMPARED = 8
_HEADROOM = 0.01
"""Added beyond 0 and 1, so that a perfect score has finite log-odds."""
_FAR_APART = 10.0


@dataclass(frozen=True)
class Estimate:
    """In percent."""

    values: tuple[float, ...]
    """One for each seed."""
    low: float | None
    high: float | None

    @property
    def n(self) -> int:
        return len(self.values)

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def std(self) -> float | None:
        return float(np.std(self.values, ddof=1)) if self.n > 1 else None

    @property
    def seeds_far_apart(self) -> bool:
        """In simulation, the interval then covers the truth less often than it should."""
        return (self.std or 0) > _FAR_APART


@dataclass(frozen=True)
class Evidence:
    """What a paired test needs of a score, from 0 to 1. A score that is a minimum has one part for each of the
    groups that it is the minimum of, the worst first; any other has one part."""

    values: np.ndarray
    """(parts, seeds)."""
    influence: np.ndarray
    """(parts, units): each unit's pull on the mean over seeds."""
    grain: np.ndarray
    """(parts,): how far one unit can move it."""
    contenders: float = 1.0
    """How many groups could be the worst."""
    unpaired_variance: float = 0.0
    """Stands in for `influence` where that was not kept."""


def measure(metric: str, sample: Sample, runs: Sequence[Predictions]) -> tuple[Estimate, Evidence] | None:
    """One setting's seeds on one split. None if the metric has no meaning there."""
    if metric == "auroc":
        return _auroc(sample, runs)
    if metric == "balanced_accuracy" and not metrics.has_every_class(runs[0]):
        return None
    right = np.array([metrics.correct(run) for run in runs])
    if metric in ("accuracy", "balanced_accuracy"):
        return _mean_of(sample.whole if metric == "accuracy" else sample.classes, sample, right)
    return _worst_of(
        {"worst_group_accuracy": sample.groups, "worst_class_accuracy": sample.classes}[metric], sample, right
    )


def by_group(sample: Sample, runs: Sequence[Predictions]) -> dict[tuple[int, int], Estimate]:
    """Accuracy by (label, shortcut)."""
    groups = sample.groups
    right = np.array([metrics.correct(run) for run in runs])
    values = np.array([groups.means(seed) for seed in right])
    mean, size = values.mean(axis=0), groups.sizes(right.mean(axis=0))
    low, high = lower_bound(mean, size), upper_bound(mean, size)
    return {key: _with_seeds(values[:, at], low[at], high[at]) for at, key in enumerate(sample.group_keys)}


def weighted_sum(
    weights: np.ndarray, sample: Sample, runs: Sequence[Predictions], is_difference: bool = False
) -> tuple[Estimate, Evidence]:
    """Of the groups' accuracies, with a weight for each. A difference has weights below 0, and lies from -1 to 1."""
    groups, right = sample.groups, np.array([metrics.correct(run) for run in runs])
    values, share_right = np.array([groups.means(seed) @ weights for seed in right]).round(11), right.mean(axis=0)
    means, sizes = groups.means(share_right), groups.sizes(share_right)
    influence = sample.influence(groups.residuals(share_right) * weights[groups.index])
    apart = groups.variances(share_right) @ weights**2
    scale = np.sqrt(max(1.0, influence @ influence / apart) if apart > 1e-18 else 1.0)
    moves = weights * (np.array([lower_bound(means, sizes), upper_bound(means, sizes)]) - means)
    low, high = values.mean() + scale * np.linalg.norm([moves.min(axis=0), moves.max(axis=0)], axis=1) * [-1, 1]
    evidence = _evidence(values, influence, (abs(weights) * groups.grain).max())
    if not is_difference:
        return _with_seeds(values, low, high), evidence
    # The margins over seeds are made for scores from 0 to 1.
    shifted = _with_seeds((values + 1) / 2, (low + 1) / 2, (high + 1) / 2)
    assert shifted.low is not None and shifted.high is not None
    return Estimate(tuple((100 * values).tolist()), 2 * shifted.low - 100, 2 * shifted.high - 100), evidence


def _mean_of(strata: Strata, sample: Sample, right: np.ndarray) -> tuple[Estimate, Evidence]:
    values = np.array([strata.means(seed).mean() for seed in right])
    share_right = right.mean(axis=0)
    means, sizes = strata.means(share_right), strata.sizes(share_right)
    influence = sample.influence(strata.residuals(share_right)) / strata.count
    # The strata's margins add in squares; more, if one patient's images in two classes go wrong together.
    apart = strata.variances(share_right).sum() / strata.count**2
    scale = np.sqrt(max(1.0, influence @ influence / apart) if apart > 1e-18 else 1.0) / strata.count
    low = values.mean() - scale * np.linalg.norm(means - lower_bound(means, sizes))
    high = values.mean() + scale * np.linalg.norm(upper_bound(means, sizes) - means)
    return _with_seeds(values, low, high), _evidence(values, influence, strata.grain.max() / strata.count)


def _worst_of(strata: Strata, sample: Sample, right: np.ndarray) -> tuple[Estimate, Evidence]:
    parts = min(strata.count, _WORST_GROUPS_COMPARED)
    values, grain = np.empty((parts, len(right))), np.zeros(parts)
    influence = np.zeros((parts, sample.whole.unit_counts[0]), np.float32)
    bounds = []
    for at, seed in enumerate(right):
        means, sizes, residuals = strata.means(seed), strata.sizes(seed), strata.residuals(seed)
        bounds.append(bounds_of_lowest(means, sizes))
        for part, stratum in enumerate(np.argsort(means, kind="stable")[:parts]):
            values[part, at] = means[stratum]
            influence[part] += sample.influence(residuals * (strata.index == stratum)) / len(right)
            grain[part] += strata.grain[stratum] / len(right)
    low, high, contenders = (float(np.mean(each)) for each in zip(*bounds, strict=True))
    return _with_seeds(values[0], low, high), Evidence(values, influence, grain, contenders)


def _auroc(sample: Sample, runs: Sequence[Predictions]) -> tuple[Estimate, Evidence] | None:
    if sample.classes.count < 2:
        return None
    weights, residuals, values = sample.weights, np.zeros(len(sample.labels)), np.empty(len(runs))
    for at, run in enumerate(runs):
        areas, pulls = [], np.zeros_like(residuals)
        for own, placed in metrics.placements(run):
            areas.append(np.average(placed[own], weights=weights[own]))
            pulls += weights / np.where(own, weights[own].sum(), weights[~own].sum()) * (placed - areas[-1])
        values[at] = round(float(np.mean(areas)), 11)
        residuals += pulls / len(areas) / len(runs)
    influence = sample.influence(residuals)
    mean = np.asarray(values.mean())
    size = effective_size(mean, influence @ influence, sample.classes.effective_units.min())
    estimate = _with_seeds(values, float(lower_bound(mean, size)), float(upper_bound(mean, size)))
    return estimate, _evidence(values, influence, sample.classes.grain.max() / sample.classes.count)


def _evidence(values: np.ndarray, influence: np.ndarray, grain: float) -> Evidence:
    return Evidence(values[None], influence[None].astype(np.float32), np.array([grain]))


def _with_seeds(values: np.ndarray, low: float, high: float) -> Estimate:
    """Widen the test examples' interval by the margins over seeds. The two add in squares."""
    mean, (below, above) = values.mean(), _seed_margins(values)
    low, high = max(0.0, mean - np.hypot(mean - low, below)), min(1.0, mean + np.hypot(high - mean, above))
    return Estimate(tuple(float(100 * value) for value in values), float(100 * low), float(100 * high))


def _seed_margins(values: np.ndarray) -> tuple[float, float]:
    """Below and above the mean: Student's margin on the scores or on their log-odds, whichever is wider.

    Scores bunch against 0 and 1, so a few lucky seeds look steadier than they are. Their log-odds do not bunch.
    """
    if (n := len(values)) == 1:
        return 0.0, 0.0
    student, mean, span = special.stdtrit(n - 1, 1 - TAIL) / np.sqrt(n), values.mean(), 1 + 2 * _HEADROOM
    margin = student * values.std(ddof=1)
    reach = student * special.logit((values + _HEADROOM) / span).std(ddof=1)
    centre = special.logit((mean + _HEADROOM) / span)
    low, high = special.expit([centre - reach, centre + reach]) * span - _HEADROOM
    return max(margin, mean - low), max(margin, high - mean)
