"""The tidy frame: an entry for each row, distribution and metric, with its place among its peers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, groupby

import msgspec
import numpy as np

from shortcut_bench.core.data import TEST_PREFIX
from shortcut_bench.core.errors import check_names
from shortcut_bench.core.table_6 import ALIASES, TABLE_6
from shortcut_bench.reporting.results.findings import USUAL_DISTRIBUTIONS, Findings, RowResult
from shortcut_bench.reporting.results.scoring import ALL, RULE_KEYS
from shortcut_bench.reporting.statistics import gaps
from shortcut_bench.reporting.statistics.comparisons import Comparison, corrected, leaders, p_values
from shortcut_bench.reporting.statistics.estimates import Estimate, Key
from shortcut_bench.reporting.style import Style
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.selection.rules import Trial

_SMALLEST_GAP = 2.0
"""In points. A model that ignores a shortcut has a gap near 0, on either side of it."""


@dataclass
class Entry:
    result: RowResult
    trial: Trial | None
    key: Key
    estimate: Estimate | None
    status: str
    """Says why, if there is no estimate."""
    collapsed: bool
    bold: bool = False
    tied: bool = False
    """Not shown to be worse than the bold one."""
    denied: bool = False
    """The best mean on shifted data, but with a worst group no better than a guess."""
    change: int = 0
    """1 for a gap that is shown to be narrower than the baseline's, and -1 for a wider one."""


@dataclass(eq=False)
class Frame:
    """Of one data set. A column is tested when it is first asked for."""

    found: Findings
    rows: list[RowResult]
    """Those that are shown, in order."""
    counts_as: dict[str, RowResult]
    """The rows of all the report's data sets, in order. Each counts as given the most that any data set gave it."""
    _columns: dict[Key, dict[str, Entry]] = field(default_factory=dict)
    _tests: dict[tuple[Key, tuple[tuple[str, str], ...]], list[Comparison]] = field(default_factory=dict)

    @property
    def distributions(self) -> list[str]:
        """Those that the data cannot have keep their column, as n/a."""
        names, unavailable = self.found.distributions, self.found.info.unavailable if self.found.info else {}
        if not set(names) <= set(USUAL_DISTRIBUTIONS):
            return names
        return [name for name in USUAL_DISTRIBUTIONS if name in names or TEST_PREFIX + name in unavailable]

    @property
    def test_keys(self) -> list[Key]:
        return [(name, metric) for name in [*self.distributions, ALL] for metric in METRICS]

    def entries(self) -> Iterator[Entry]:
        """Of each row's choice on test data, or of every candidate on validation data."""
        for result in self.rows:
            if self.found.split == "test":
                keys = [*self.test_keys, *gaps.all_keys(self.found.parts)]
                yield from (self.column(key)[result.row.name] for key in keys)
                continue
            for trial in result.trials:
                rules = [rule for rule in RULE_KEYS if rule in [*trial.scores, "train_accuracy", result.rule]]
                yield from (self.entry(result, trial, result.rule, RULE_KEYS[rule]) for rule in rules)

    def entry(self, result: RowResult, trial: Trial | None, rule: str, key: Key) -> Entry:
        """Of any candidate, at the checkpoints that the rule chooses. It is not ranked."""
        is_own_choice = trial is result.chosen and rule == result.rule
        scores = result.scores if is_own_choice else self.found.reader.scores(trial, rule)
        status = result.status_of(trial) if trial and self.found.split != "test" else result.status
        if key not in scores.cells and status in ("done", "partial"):
            status = "not_applicable"
        return Entry(result, trial, key, scores.cells.get(key), status, bool(scores.collapsed))

    def column(self, key: Key) -> dict[str, Entry]:
        """By the row's name."""
        if key not in self._columns:
            self._columns[key] = {r.row.name: self.entry(r, r.chosen, r.rule, key) for r in self.rows}
            if key in gaps.gap_keys(self.found.parts):
                self._mark_changes(key)
            elif key in self.test_keys:
                self._mark_leaders(key)
        return self._columns[key]

    def pairs(self, key: Key) -> list[tuple[str, str]]:
        """A column's family of tests: every pair of peers, each unranked row with those that were given the same and,
        for the worst group, every row against the baseline."""
        pairs = [(a.row.name, b.row.name) for peers in self._peers(key) for a, b in combinations(peers, 2)]
        scored = [result for result in self.rows if key in result.scores.cells and not result.is_oracle]
        for own in (result for result in scored if result.apart):
            pairs += [(own.row.name, r.row.name) for r in scored if r.competes and r.given == own.given]
        if key == self.found.headline:
            tested = set(map(frozenset, pairs))
            pairs += [pair for pair in self._with_baselines(key) if frozenset(pair) not in tested]
        return pairs

    def tests(self, key: Key, pairs: list[tuple[str, str]]) -> list[Comparison]:
        """Of these pairs of rows, as one family."""
        if (key, tuple(pairs)) not in self._tests:
            scores = {r.row.name: r.scores for r in self.found.rows if key in r.scores.cells}
            known = dict(self.found.known_p_values.get(key, {}))
            new = [pair for pair in pairs if frozenset(pair) not in known]
            evidence = {name: scores[name].evidence[key] for pair in new for name in pair}
            known |= zip(map(frozenset, new), p_values(evidence, new).tolist(), strict=True)
            p = np.array([known[frozenset(pair)] for pair in pairs], float).reshape(-1, 2)
            means = {name: each.cells[key].mean for name, each in scores.items()}
            self._tests[key, tuple(pairs)] = corrected(pairs, means, p, len(pairs) > self.found.most_pairs_for_holm)
        return self._tests[key, tuple(pairs)]

    @property
    def bounds_false_share(self) -> bool:
        """Whether the largest family has Benjamini and Hochberg's correction, in place of Holm's."""
        return len(self.pairs(self.found.headline)) > self.found.most_pairs_for_holm

    @property
    def verdict_keys(self) -> list[Key]:
        """Where a row may beat the baseline. A small group can hide what a whole shifted distribution shows."""
        found = self.found
        is_shifted = found.has_groups and found.shifted not in ("train", found.headline[0])
        return [found.headline, (found.shifted, "accuracy")] if is_shifted else [found.headline]

    def against_baseline(self, key: Key) -> dict[str, Comparison]:
        """By row. The worst group's tests are those of its column; any other's are a family of their own."""
        pairs = self._with_baselines(key)
        if key == self.found.headline and pairs:
            tests = [each for test in self.tests(key, self.pairs(key)) for each in (test, test.reversed())]
        else:  # A constant answer has no gap and can score well on shifted data, with no merit in either.
            collapsed = {result.row.name for result in self.found.rows if result.scores.collapsed}
            tests = self.tests(key, [pair for pair in pairs if collapsed.isdisjoint(pair)])
        baselines = dict(pairs)
        return {test.first: test for test in tests if baselines.get(test.first) == test.second}

    def changed_gaps(self, result: RowResult, change: int) -> dict[str, Key]:
        """By shortcut."""
        keys = {part.name: gaps.own_gap(part) for part in self.found.parts}
        return {name: key for name, key in keys.items() if self.column(key)[result.row.name].change == change}

    def trades(self, result: RowResult) -> bool:
        """Whether it narrows one shortcut's gap and widens another's."""
        return self.found.split == "test" and bool(self.changed_gaps(result, 1) and self.changed_gaps(result, -1))

    def _with_baselines(self, key: Key) -> list[tuple[str, str]]:
        rivals = ((r, self.found.baseline_for(r)) for r in self.rows if key in r.scores.cells and not r.is_oracle)
        return [(r.row.name, b.row.name) for r, b in rivals if b and b is not r and key in b.scores.cells]

    def _peers(self, key: Key) -> list[list[RowResult]]:
        def level(result: RowResult) -> tuple[str, int, bool, str]:
            return self.counts_as[result.row.name].privilege

        scored = [r for r in self.rows if key in r.scores.cells and self.counts_as[r.row.name].competes]
        return [peers for _, run in groupby(sorted(scored, key=level), level) if len(peers := list(run)) > 1]

    def _mark_leaders(self, key: Key) -> None:
        column, tests = self._columns[key], self.tests(key, self.pairs(key))
        for peers in self._peers(key):
            means = {r.row.name: round(r.scores.cells[key].mean, 8) for r in peers if not r.scores.collapsed}
            best = [column[name] for name, mean in means.items() if mean == max(means.values())]
            for entry in best:
                worst = entry.result.scores.cells.get(self.found.headline)
                entry.denied = bool(key[0] != "train" and worst and round(worst.mean - self.found.chance, 8) <= 0)
                entry.bold = not entry.denied
            if any(entry.bold for entry in best):
                for name in leaders({name: means[name] for name in means if not column[name].denied}, tests):
                    column[name].tied = not column[name].bold

    def _mark_changes(self, key: Key) -> None:
        """A model that leans on one shortcut alone has a positive gap for the other; to fall from that is no loss."""
        for name, test in self.against_baseline(key).items():
            own = self._columns[key][name].result.scores.cells[key].mean
            if test.told_apart and min(own, own - test.difference) < -_SMALLEST_GAP:
                self._columns[key][name].change = 1 if test.difference > 0 else -1


def frames_of(findings: Sequence[Findings], style: Style) -> list[Frame]:
    """With the rows that the user asks for, under the user's labels."""
    every = [result for found in findings for result in found.rows]
    known = [result.row.name for result in every]
    methods = [name if name in known else ALIASES.get(name, name) for name in style.methods or []]
    check_names("method", [*methods, *style.row_labels, *style.row_labels_latex], known, "these results")
    varied = {key for result in every for key in result.row.candidates[0].varied}
    varied |= {key for found in findings for key in found.variant.varied}
    check_names("setting", style.setting_labels, varied, "setting_labels")

    def relabelled(result: RowResult) -> RowResult:
        row = result.row
        is_second_twin = row.stem != row.name and row.stem in (methods or known)
        label = style.row_labels.get(row.name, f"{row.label} by groups" if is_second_twin else row.label)
        return replace(result, row=msgspec.structs.replace(row, label=label))

    counts_as: dict[str, RowResult] = {}
    frames = [Frame(replace(found, rows=list(map(relabelled, found.rows))), [], counts_as) for found in findings]
    for frame in frames:
        by_name = {result.row.name: result for result in frame.found.rows}
        usual = TABLE_6 if set(by_name) <= set(TABLE_6) else sorted(by_name, key=lambda name: by_name[name].privilege)
        frame.rows = [by_name[name] for name in dict.fromkeys(methods or usual) if name in by_name]
        for result in frame.rows:
            rivals = counts_as.get(result.row.name, result), result
            counts_as[result.row.name] = max(rivals, key=lambda each: (each.privilege, not each.published))
    for name in dict.fromkeys(methods) or sorted(counts_as, key=lambda name: counts_as[name].privilege):
        counts_as[name] = counts_as.pop(name)
    return frames
