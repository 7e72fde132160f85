"""A user's rows among the published ones. Nothing is trained, and the labels come from the user's records."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import asdict, replace

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import as_sentences, codes_of
from shortcut_bench.core.phrases import listed
from shortcut_bench.leaderboard.departures import departures
from shortcut_bench.leaderboard.same_task import check_same_task, labelled_splits, note_on_pixels
from shortcut_bench.leaderboard.stored import (
    Published,
    PublishedRow,
    published_suites,
    read_published,
    unpacked_answers,
)
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.scoring import RunReader, Scores, Splits
from shortcut_bench.reporting.results.sweeps import Sweep, named_apart, settings_of, source_of
from shortcut_bench.reporting.statistics.estimates import Evidence, Key
from shortcut_bench.selection.rules import Trial
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Plan
from shortcut_bench.suites.panels import command_for

_MOST_PAIRS_FOR_HOLM = 45
"""Those of ten rows. Among the board's hundreds of pairs, Holm's correction cannot tell 7 from 97 with three seeds."""


def with_published(findings: list[Findings]) -> list[Findings]:
    """InputError unless the sweep is the published task."""
    published = _published(findings[0].plan.suite)
    for found in findings:
        check_same_task(found, published)
    if repeated := [result.row.name for result in _own_rows(findings, published) if _repeats(result, published)]:
        say(f"Shown as published, since they have the same settings: {listed(repeated)}.")
        say("Your own scores for them may differ. Leave out --with published to see those.")
    return [joined(published, findings)]


def published_alone(suite: str) -> list[Findings]:
    return [joined(_published(suite))]


def _published(suite: str) -> Published:
    if suite not in published_suites():
        raise InputError(
            f"no rows are published for the suite {suite}.\nChoose from {', '.join(published_suites())}, "
            "or leave out --with published."
        )
    return read_published(suite)


def joined(published: Published, own: Sequence[Findings] = (), baselines_only: bool = False) -> Findings:
    """`own` are sweeps of the same task, the latest first. Without any, these are the published rows alone.

    With `baselines_only`, the user's rows can be tested against no other published row, which is much quicker.
    """
    suite, names = published.suite, [each.row.name for each in published.rows]
    plan, info = (own[0].plan, own[0].info or suite.info) if own else (suite.plan, suite.info)
    notes = [note for found in own for note in note_on_pixels(found, published)][:1]
    info = replace(info, notes=[*info.notes, *as_sentences(notes)], codes=info.codes | codes_of(notes))
    reader = RunReader(own[0].reader.archive if own else Archive([]), info)
    rows = [result for result in _own_rows(own, published) if not _repeats(result, published)]
    for at, row in enumerate(result.row for result in rows):
        if row.name in names:  # A published row is never replaced.
            renamed = replace(row, name=row.named(f"{row.stem}_own"), label=f"{row.label}, own")
            rows[at] = dataclasses.replace(rows[at], row=renamed)
    labelled = next(filter(None, map(labelled_splits, own)), {})
    labelled = labelled if rows else {}
    for stored in published.rows:
        is_tested = not baselines_only or stored.row.method == "naive_class"
        rows.append(_result(stored, reader, labelled if is_tested else {}, suite.plan))
    tests = {}
    for key, packed in suite.p_values.items():
        pairs = combinations([each.row.name for each in published.rows if key in each.cells], 2)
        p_values = np.frombuffer(packed, "<f4").reshape(-1, 2).tolist()
        tests[key] = dict(zip(map(frozenset, pairs), p_values, strict=False))
    plan = replace(plan, rows=[result.row for result in rows], protocol=suite.plan.protocol)
    sweep = Sweep(plan, [p for found in own for p in found.sweep.parts])
    return Findings(sweep, plan.variants[0], plan.rule, reader, rows, tests, _MOST_PAIRS_FOR_HOLM)


def evidence_of(stored: PublishedRow, reader: RunReader, labelled: Splits) -> dict[Key, Evidence]:
    """What a new paired test needs, from the stored answers and these labels."""
    if stored.chosen is None or not labelled:
        return {}
    evidence = reader.on_test(unpacked_answers(stored.answers, labelled)).evidence
    for key, (variance, grain) in stored.auroc_sampling.items():
        values = np.array([stored.cells[key].values]) / 100
        evidence[key] = Evidence(values, 0 * evidence[key].influence, np.array([grain]), unpaired_variance=variance)
    return evidence


def _result(stored: PublishedRow, reader: RunReader, labelled: Splits, plan: Plan) -> RowResult:
    trials = [
        Trial(candidate, **asdict(each)) for candidate, each in zip(stored.row.candidates, stored.trials, strict=True)
    ]
    return RowResult(
        stored.row,
        stored.rule,
        trials,
        reader.info,
        command_for(plan.suite, [stored.row.method]),
        plan.protocol,
        runs=Counter(
            done=sum(len(trial.records + trial.unreported) for trial in trials),
            not_applicable=len(stored.not_applicable),
        ),
        unfinished=stored.not_applicable,
        chosen=None if stored.chosen is None else trials[stored.chosen],
        scores=Scores(stored.cells, evidence_of(stored, reader, labelled), stored.groups, stored.collapsed),
        published=True,
    )


def _own_rows(own: Sequence[Findings], published: Published) -> list[RowResult]:
    """Each source's latest row of a name. Of those with the same settings, the one with the most runs."""
    kept: dict[str, RowResult] = {}
    latest: dict[object, object] = {}
    for found, result in ((each, result) for each in own for result in each.rows):
        archive, settings = found.reader.archive, settings_of(result.row)
        if latest.setdefault((source_of(archive, found.plan), result.row.name), settings) == settings:
            row = named_apart(archive, found.plan, result.row, {name: each.row for name, each in kept.items()})
            if row.name not in kept or result.runs["done"] > kept[row.name].runs["done"]:
                differs = departures(found, result, published)
                kept[row.name] = dataclasses.replace(result, row=row, differs=differs, among_published=True)
    return list(kept.values())


def _repeats(result: RowResult, published: Published) -> bool:
    namesakes = (each.row for each in published.rows if each.row.name == result.row.name)
    return settings_of(result.row) in map(settings_of, namesakes)
