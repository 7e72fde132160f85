"""Paired tests between methods on the same test examples, corrected for their number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from shortcut_bench.reporting.statistics.estimates import Evidence

LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    difference: float
    """First less second, in points."""
    p: float
    p_welch: float
    p_holm: float
    p_fdr: float | None = None
    """By Benjamini and Hochberg's correction, in a family where that decides."""

    @property
    def told_apart(self) -> bool:
        return (self.p_holm if self.p_fdr is None else self.p_fdr) <= LEVEL

    def reversed(self) -> "Comparison":
        return replace(self, first=self.second, second=self.first, difference=-self.difference)


def compare(evidence: Mapping[str, Evidence], pairs: Sequence[tuple[str, str]], fdr: bool = False) -> list[Comparison]:
    """Test each pair. The pairs are one family, for the correction."""
    means = {name: 100 * each.values[0].mean() for name, each in evidence.items()}
    return corrected(pairs, means, p_values(evidence, pairs), fdr)


def p_values(evidence: Mapping[str, Evidence], pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """(pairs, 2): by Student and by Welch, with no correction."""
    if not pairs:
        return np.zeros((0, 2))
    place = {name: at for at, name in enumerate(dict.fromkeys(name for pair in pairs for name in pair))}
    scores = [evidence[name] for name in place]
    first, second = np.array([place[a] for a, _ in pairs]), np.array([place[b] for _, b in pairs])
    means = np.array([score.values[0].mean() for score in scores])
    ahead = means[first] >= means[second]
    return _p_values(scores, np.where(ahead, first, second), np.where(ahead, second, first)).T


def corrected(
    pairs: Sequence[tuple[str, str]], means: Mapping[str, float], p: np.ndarray, fdr: bool = False
) -> list[Comparison]:
    """The correction is applied to Student's p.

    Welch's, with as few as two degrees of freedom, is so heavy in its tail that three seeds could not then tell 45 from
    80. But Student's is too bold where one method's seeds vary far more than the other's, so the corrected p is never
    less than the pair's own by Welch.
    """
    corrections = (holm, benjamini_hochberg) if fdr else (holm,)
    figures = np.column_stack([p, *(np.maximum(correct(p[:, 0]), p[:, 1]) for correct in corrections)]).tolist()
    return [Comparison(a, b, float(means[a] - means[b]), *row) for (a, b), row in zip(pairs, figures, strict=True)]


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p, kind="stable")
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return adjusted


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    from scipy.stats import false_discovery_control  # Slow to import, and few tables need it.

    return np.asarray(false_discovery_control(p))


def leaders(means: Mapping[str, float], comparisons: Sequence[Comparison]) -> set[str]:
    """The best of these, and whatever cannot be told from it."""
    best = max(means, key=lambda name: means[name])
    beaten = {name for c in comparisons if c.told_apart and best in (c.first, c.second) for name in (c.first, c.second)}
    return (set(means) - beaten) | {best}


def _p_values(scores: Sequence[Evidence], better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """With Student's degrees of freedom, and with Welch's.

    One minimum is above another only if each of its parts is, so the least convincing part decides.
    """
    seeds = np.array([score.values.shape[1] for score in scores])
    means = np.array([score.values.mean(axis=1) for score in scores])
    spread = np.array([s.values.var(axis=1, ddof=min(1, s.values.shape[1] - 1)) for s in scores])
    grains = np.array([score.grain for score in scores])
    worst = np.array([score.influence[0] for score in scores], np.float64)
    unpaired = np.array([score.unpaired_variance for score in scores])
    p, pooled = np.zeros((2, len(better))), 2 * np.minimum(seeds[better], seeds[worse]) - 2
    for part in range(means.shape[1]):
        own = np.array([score.influence[part] for score in scores], np.float64)
        paired = (own**2).sum(axis=1)[better] + (worst**2).sum(axis=1)[worse] - 2 * (own @ worst.T)[better, worse]
        paired += unpaired[better] + unpaired[worse]
        gap = np.maximum(means[better, part] - means[worse, 0], 0)
        grain = np.maximum(grains[better, part], grains[worse, 0])
        # With one seed and independent examples, this variance and continuity correction give McNemar's test.
        test_variance = np.maximum(paired + gap**2 * grain, gap * grain)
        seed_variance, welch = _welch(spread[better, part], seeds[better], spread[worse, 0], seeds[worse])
        freedom = np.stack([np.maximum(pooled, welch), welch])
        p = np.maximum(p, _two_sided(np.maximum(gap - grain, 0), test_variance, seed_variance, freedom))
    # The worse method's lowest group was picked for being low.
    return np.minimum(1, p * np.array([score.contenders for score in scores])[worse])


def _welch(a: np.ndarray, n_a: np.ndarray, b: np.ndarray, n_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance that seeds give a difference of means, and its degrees of freedom."""
    a, b = np.where(n_a > 1, a, b) / n_a, np.where(n_b > 1, b, a) / n_b  # A lone seed borrows the other's spread.
    shaky = a**2 / np.maximum(n_a - 1, 1) + b**2 / np.maximum(n_b - 1, 1)
    return a + b, np.maximum(1, (a + b) ** 2 / np.maximum(shaky, 1e-300))


def _two_sided(
    gap: np.ndarray, test_variance: np.ndarray, seed_variance: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """The level at which the gap equals the normal and Student margins added in squares, as an interval's are."""
    low, high = np.zeros(freedom.shape), np.full(freedom.shape, 8.0)  # Bisect on the normal quantile: 8 is 1e-15.
    for _ in range(24):
        z = (low + high) / 2
        t = special.stdtrit(freedom, special.ndtr(-z))
        inside = z**2 * test_variance + t**2 * seed_variance >= gap**2
        low, high = np.where(inside, low, z), np.where(inside, z, high)
    return np.asarray(2 * special.ndtr(-low))
