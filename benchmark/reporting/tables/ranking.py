"""Which cell of a column is bold, and which rows the tests cannot tell from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

from shortcut_bench.reporting.results.findings import Findings, Key, RowResult
from shortcut_bench.reporting.statistics.comparisons import Comparison, leaders

Given = Mapping[str, RowResult] | None
"""By row, the result whose information it counts as having had, where that is not its own in this sweep."""


@dataclass
class Ranking:
    """The names of rows."""

    bold: set[str] = field(default_factory=set)
    tied: set[str] = field(default_factory=set)
    """Not shown to be worse than the bold one."""
    denied: set[str] = field(default_factory=set)
    """The best mean on shifted data, but with a worst group no better than a guess."""


def rank(found: Findings, key: Key, rows: list[RowResult], given: Given = None) -> Ranking:
    ranking, tests = Ranking(), column_tests(found, key, rows, given)
    for peers in _peers(key, rows, given):
        rivals = {result.row.name: result for result in peers if not result.scores.collapsed}
        means = {name: round(result.scores.cells[key].mean, 8) for name, result in rivals.items()}
        best = {name for name, mean in means.items() if mean == max(means.values())}
        denied = {name for name in best if key[0] != "train" and _fails_a_group(found, rivals[name])}
        ranking.denied |= denied
        if bold := best - denied:
            ranking.bold |= bold
            ranking.tied |= leaders({name: means[name] for name in means if name not in denied}, tests) - bold
    return ranking


def column_tests(found: Findings, key: Key, rows: list[RowResult], given: Given = None) -> list[Comparison]:
    return found.comparisons(key, column_pairs(found, key, rows, given))


def column_pairs(found: Findings, key: Key, rows: list[RowResult], given: Given = None) -> list[tuple[str, str]]:
    """The one family of tests behind a column's marks and the report's answer.

    It has every pair of peers and, for the worst group, every row against the baseline.
    """
    pairs = [(a.row.name, b.row.name) for peers in _peers(key, rows, given) for a, b in combinations(peers, 2)]
    if key == found.headline and (baseline := found.baseline):
        rivals = [r.row.name for r in rows if key in r.scores.cells and r is not baseline and not r.is_oracle]
        tested = {name for pair in pairs if baseline.row.name in pair for name in pair}
        pairs += [(name, baseline.row.name) for name in rivals if name not in tested]
    return pairs


def against_baseline(found: Findings, rows: list[RowResult], given: Given = None) -> list[Comparison]:
    """The worst group's tests that involve the baseline, each with the baseline second."""
    name = found.baseline.row.name if found.baseline else None
    return [
        test
        if test.second == name
        else replace(test, first=test.second, second=test.first, difference=-test.difference)
        for test in column_tests(found, found.headline, rows, given)
        if name in (test.first, test.second)
    ]


def _peers(key: Key, rows: list[RowResult], given: Given) -> list[list[RowResult]]:
    """The sets of two or more rows that have this cell and were given the same information, but for oracles."""
    scored = [(result, (given or {}).get(result.row.name, result)) for result in rows if key in result.scores.cells]
    levels = sorted({counts_as.privilege for _, counts_as in scored if not counts_as.is_oracle})
    sets = [[result for result, counts_as in scored if counts_as.privilege == level] for level in levels]
    return [peers for peers in sets if len(peers) > 1]


def _fails_a_group(found: Findings, result: RowResult) -> bool:
    worst = result.scores.cells.get(found.headline)
    return worst is not None and round(worst.mean - found.chance, 8) <= 0
