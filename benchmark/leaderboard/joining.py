"""A user's rows among the published ones. Nothing is trained, and the labels come from the user's records."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Note, as_sentences, codes_of
from shortcut_bench.core.phrases import listed, some
from shortcut_bench.leaderboard.same_task import check_same_task, labelled_splits, note_on_pixels
from shortcut_bench.leaderboard.stored import Published, PublishedRow, published_suites, read_published
from shortcut_bench.leaderboard.tracks import command_for
from shortcut_bench.reporting.results.findings import Findings, Key, RowResult, Scores
from shortcut_bench.reporting.results.sweeps import Sweep, settings_of
from shortcut_bench.reporting.statistics.estimates import Evidence
from shortcut_bench.reporting.tables import marks
from shortcut_bench.selection.rules import Trial
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Row
from shortcut_bench.store.record import Predictions


class WithPublished(Findings):
    """`own` are sweeps of the same task, the latest first. Without any, these are the published rows alone.

    Published rows are `marked` as such wherever a user's rows stand beside them.
    """

    # Those of ten rows. Among the board's hundreds of pairs, Holm's correction cannot tell 7 from 97 with three seeds.
    most_pairs_for_holm = 45

    def __init__(self, published: Published, own: Sequence[Findings] = (), marked: bool = True) -> None:
        suite, first = published.suite, own[0] if own else None
        plan, info = (first.plan, first.info or suite.info) if first else (suite.plan, suite.info)
        sweep = Sweep(replace(plan, rows=[]), [part for found in own for part in found.sweep.parts])
        super().__init__(first.archive if first else Archive([]), sweep, plan.variants[0], None, "test", info)
        self._published = published
        theirs = {each.row.name: each.row for each in published.rows}
        latest = _fullest([result for found in own for result in found.rows])
        self.repeated = [
            name
            for name, result in latest.items()
            if name in theirs and settings_of(result.row) == settings_of(theirs[name])
        ]
        """The user's rows that are left out, since they repeat a published one."""
        new = [_apart_from(theirs, result) for name, result in latest.items() if name not in self.repeated]
        labelled = next(filter(None, map(labelled_splits, own)), {})
        self.rows = [*new, *(self._result(row, labelled, marks.PUBLISHED * marked) for row in published.rows)]
        self.plan = replace(plan, rows=[result.row for result in self.rows])
        notes = [note for found in own for note in note_on_pixels(found, published)][:1] + self._note_on_steps()
        self.info = replace(info, notes=[*info.notes, *as_sentences(notes)], codes=info.codes | codes_of(notes))

    def scores(self, trial: Trial | None, rule: str) -> Scores:
        stored = (result.scores for result in self.rows if result.published and trial is result.chosen)
        return next(stored, None) or super().scores(trial, rule)

    def p_values(self, key: Key, pairs: list[tuple[str, str]]) -> np.ndarray:
        names = [each.row.name for each in self._published.rows if key in each.cells]
        stored = np.frombuffer(self._published.suite.p_values.get(key, b""), "<f4").reshape(-1, 2)
        known = dict(zip(map(frozenset, combinations(names, 2)), stored, strict=False))
        new = [pair for pair in pairs if frozenset(pair) not in known]
        known |= zip(map(frozenset, new), super().p_values(key, new), strict=True)
        return np.array([known[frozenset(pair)] for pair in pairs], float).reshape(-1, 2)

    def _note_on_steps(self) -> list[Note]:
        """A method sets the length of its own stages, which no setting shows."""
        if not (baseline := self.baseline):
            return []
        usual, own = _steps(baseline), [result for result in self.own_rows if result.chosen]
        longer = [f"{result.row.label} {_steps(result):,}" for result in own if _steps(result) > usual]
        values: dict[str, int | str] = {"rows": some(longer, 3), "baseline": f"{baseline.row.label} has {usual:,}"}
        return [Note("trained_longer", values)] * bool(longer)

    def _result(self, stored: PublishedRow, labelled: dict[str, Predictions], signs: str) -> RowResult:
        trials = [
            Trial(candidate, [run.record for run in each.runs], each.scores, each.tie_breaks, each.expected)
            for candidate, each in zip(stored.row.candidates, stored.trials, strict=True)
        ]
        runs = Counter(done=sum(len(trial.records) for trial in trials), not_applicable=len(stored.not_applicable))
        scores = Scores(stored.cells, self.evidence_of(stored, labelled), stored.groups, stored.collapsed)
        chosen = None if stored.chosen is None else trials[stored.chosen]
        command = command_for(self.plan.suite, [stored.row.name])
        return RowResult(
            stored.row,
            stored.rule,
            trials,
            runs,
            stored.not_applicable,
            chosen,
            scores,
            self.info,
            True,
            signs,
            command,
        )

    def evidence_of(self, stored: PublishedRow, labelled: dict[str, Predictions]) -> dict[Key, Evidence]:
        """What a new paired test needs, from the stored answers and these labels."""
        if stored.chosen is None or not labelled:
            return {}
        runs = [
            {split: _answering(seen, run.answers[split]) for split, seen in labelled.items()}
            for run in stored.trials[stored.chosen].runs
        ]
        evidence = self.measure_test(runs).evidence
        for key, (variance, grain) in stored.auroc_sampling.items():
            values = np.array([stored.cells[key].values]) / 100
            evidence[key] = Evidence(values, 0 * evidence[key].influence, np.array([grain]), unpaired_variance=variance)
        return evidence


def with_published(findings: list[Findings]) -> list[Findings]:
    """InputError unless the sweep is the published task."""
    suite = findings[0].plan.suite
    if suite not in published_suites():
        raise InputError(
            f"no rows are published for the suite {suite}.\nChoose from {', '.join(published_suites())}, "
            "or leave out --with published."
        )
    published = read_published(suite)
    for found in findings:
        check_same_task(found, published)
    joined = WithPublished(published, findings)
    if joined.repeated:
        say(f"Shown as published, since they have the same settings: {listed(joined.repeated)}.")
        say("Your own scores for them may differ. Leave out --with published to see those.")
    return [joined]


def _steps(result: RowResult) -> int:
    return max(sum(stage.steps for stage in run.stages) for run in result.records)


def _fullest(results: list[RowResult]) -> dict[str, RowResult]:
    """By name: the latest, unless an earlier one has the same settings and more seeds."""
    kept: dict[str, RowResult] = {}
    for result in results:
        known = kept.setdefault(result.row.name, result)
        if settings_of(known.row) == settings_of(result.row) and result.runs["done"] > known.runs["done"]:
            kept[result.row.name] = result
    return kept


def _apart_from(published: dict[str, Row], result: RowResult) -> RowResult:
    """A published row is never replaced, so a namesake with other settings gets another name."""
    if (row := result.row).name not in published:
        return result
    return dataclasses.replace(result, row=replace(row, name=f"{row.name}_own", label=f"{row.label}, own"))


def _answering(seen: Predictions, answers: bytes) -> Predictions:
    return dataclasses.replace(seen, scores=np.eye(seen.scores.shape[1], dtype="f4")[np.frombuffer(answers, np.uint8)])
