"""Where each method stands on a panel, in each regime: its mean over the suites, tested against Naive-Class's."""

from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.statistics.comparisons import LEVEL, holm
from shortcut_bench.reporting.statistics.estimates import Estimate, Key
from shortcut_bench.reporting.statistics.panel_means import Sampling, Score, p_against, panel_mean, sampling_of
from shortcut_bench.store.plan import REGIMES
from shortcut_bench.suites.panels import Panel, panels

BASELINE = "naive_class"
TRAIN_ACCURACY = "train", "accuracy"


@dataclass(eq=False)
class Standing:
    """One method in one regime."""

    method: str
    regime: str
    results: dict[str, RowResult] = field(default_factory=dict)
    """By suite."""
    mean: Estimate | None = None
    """None unless it has a figure on every suite."""
    train_accuracy: float | None = None
    difference: float | None = None
    """From Naive-Class's mean in the same regime."""
    p: float | None = None
    p_holm: float | None = None

    @property
    def result(self) -> RowResult:
        """The one that was given the most, which stands for all."""
        return max(self.results.values(), key=lambda result: result.privilege)

    @property
    def is_verified(self) -> bool:
        return all(result.published for result in self.results.values())

    @property
    def is_told_apart(self) -> bool:
        return self.p_holm is not None and self.p_holm <= LEVEL


@dataclass(frozen=True)
class Standings:
    name: str
    panel: Panel
    suites: dict[str, Findings]
    """Those of the panel's that are published."""
    rows: list[Standing]
    """By what they were given, and then from the highest mean down."""

    def estimate(self, standing: Standing, suite: str) -> Estimate | None:
        result = standing.results.get(suite)
        return result.scores.cells.get(figure_of(self.suites[suite])) if result else None


def figure_of(found: Findings) -> Key:
    own = {suite: key for panel in panels().values() for suite, key in panel.figures.items()}
    return own.get(found.plan.suite, found.headline)


def samplings(found: Findings, key: Key) -> dict[str, Sampling]:
    """Of the rows whose evidence is at hand."""
    tested = [result for result in found.rows if key in result.scores.evidence]
    baselines = {r.regime: r.scores.evidence[key] for r in tested if r.published and r.row.stem == BASELINE}
    return {
        result.row.name: sampling_of(result.scores.evidence[key], baselines[result.regime])
        for result in tested
        if result.regime in baselines
    }


def standings_on(name: str, suites: dict[str, Findings], published: dict[str, dict[str, Sampling]]) -> Standings:
    """`published` has the sampling variances of each suite's published rows."""
    standings, rows = Standings(name, panels()[name], suites, []), dict[tuple[str, str], Standing]()
    for suite, result in ((suite, result) for suite, found in suites.items() for result in found.rows):
        key = result.row.stem, result.regime
        rows.setdefault(key, Standing(*key)).results[suite] = result
    sampling = {suite: samplings(found, figure_of(found)) | published[suite] for suite, found in suites.items()}
    scores = {row: own for row in rows.values() if (own := _scores(standings, row, sampling))}
    for row, own in scores.items():
        row.mean = panel_mean(own)
        row.train_accuracy = fmean(result.scores.cells[TRAIN_ACCURACY].mean for result in row.results.values())
    for baseline in (rows[BASELINE, regime] for regime in REGIMES if rows.get((BASELINE, regime)) in scores):
        _test(baseline, scores)

    def place(row: Standing) -> tuple[object, ...]:
        figures = [each.mean for suite in suites if (each := standings.estimate(row, suite))]
        return row.result.privilege, -len(figures), -sum(figures)

    standings.rows.extend(sorted(rows.values(), key=place))
    return standings


def _scores(standings: Standings, row: Standing, sampling: dict[str, dict[str, Sampling]]) -> list[Score]:
    """Empty if any suite has none."""
    scores, shared = [], standings.panel.same_test_images
    for suite in standings.suites:
        if (estimate := standings.estimate(row, suite)) is None:
            return []
        own = sampling[suite][row.results[suite].row.name]
        scores.append(Score(estimate.values, own, shared[0] if suite in shared else suite))
    return scores


def _test(baseline: Standing, scores: dict[Standing, list[Score]]) -> None:
    """The ranked rows of one regime are one family, and the unranked another."""
    rivals = [row for row in scores if row.regime == baseline.regime and not (row is baseline or row.result.is_oracle)]
    for family in ([row for row in rivals if row.result.competes == ranked] for ranked in (True, False)):
        p = np.array([p_against(scores[row], scores[baseline]) for row in family])
        for row, own, corrected in zip(family, p.tolist(), holm(p).tolist(), strict=True):
            assert row.mean and baseline.mean
            row.difference, row.p, row.p_holm = row.mean.mean - baseline.mean.mean, own, corrected
