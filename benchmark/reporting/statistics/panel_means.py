"""The plain mean of a row's scores on several suites, and the test of a difference between two such means.

Seeds and test examples both add variance. Welch's t has Satterthwaite's degrees of freedom, where the test examples'
part counts as known.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from shortcut_bench.reporting.statistics.estimates import Estimate, Evidence
from shortcut_bench.reporting.statistics.sampling import TAIL


class Sampling(NamedTuple):
    """The variance that the draw of the test examples gives a score in percent."""

    alone: float
    paired: float
    """Of its difference from the baseline's."""


class Score(NamedTuple):
    """A row's, on one suite."""

    seeds: Sequence[float]
    sampling: Sampling
    images: str
    """The same for suites that share their test images."""


def sampling_of(own: Evidence, baseline: Evidence) -> Sampling:
    influence, other = (100 * each.influence[0].astype(np.float64) for each in (own, baseline))
    return Sampling(*(float(f"{each @ each:.4g}") for each in (influence, influence - other)))


def panel_mean(scores: Sequence[Score]) -> Estimate:
    error, freedom = _standard_error(scores, [(score.images, score.sampling.alone) for score in scores])
    mean, margin = _mean(scores), float(special.stdtrit(freedom, 1 - TAIL)) * error / len(scores)
    return Estimate((mean,), max(0.0, mean - margin), min(100.0, mean + margin))


def p_against(scores: Sequence[Score], baseline: Sequence[Score]) -> float:
    """Two-sided, with no correction."""
    error, freedom = _standard_error([*scores, *baseline], [(score.images, score.sampling.paired) for score in scores])
    gap = len(scores) * abs(_mean(scores) - _mean(baseline))
    return float(2 * special.stdtr(freedom, -gap / error)) if error else float(gap == 0)


def _mean(scores: Sequence[Score]) -> float:
    return float(np.mean([np.mean(score.seeds) for score in scores]))


def _standard_error(scores: Sequence[Score], sampling: list[tuple[str, float]]) -> tuple[float, float]:
    """Of the scores' sum, with its degrees of freedom."""
    # The published runs hold no labels to give the covariance of suites that share images, so it is taken at its most.
    deviations = [sum(each**0.5 for own, each in sampling if own == images) for images in dict(sampling)]
    seeds = [(np.var(s.seeds, ddof=1) / len(s.seeds), len(s.seeds) - 1) for s in scores if len(s.seeds) > 1]
    variance = sum(each**2 for each in deviations) + sum(each for each, _ in seeds)
    shaky = sum(each**2 / freedom for each, freedom in seeds)
    return float(variance**0.5), float(min(variance**2 / shaky, 1e9) if shaky else 1e9)
