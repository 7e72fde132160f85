"""From a finished sweep to rows of the leaderboard."""

from itertools import combinations

import numpy as np
from msgspec.structs import replace

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import without_folders
from shortcut_bench.leaderboard.joining import evidence_of, joined
from shortcut_bench.leaderboard.same_task import check_same_task, examples_digest, labelled_splits, tested_runs
from shortcut_bench.leaderboard.standings import figure_of, samplings
from shortcut_bench.leaderboard.stored import (
    Published,
    PublishedRow,
    PublishedSuite,
    PublishedTrial,
    packed_answers,
    published_suites,
    read_published,
    write_published,
)
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.sweeps import settings_of
from shortcut_bench.reporting.statistics.comparisons import p_values
from shortcut_bench.store.record import Record
from shortcut_bench.suites.panels import board_suites, command_for

_FREE_SETTINGS = ("protocol", "data.published_sample", "training.precision")
"""Any other `--set` may change the task or the search."""


def publish(found: Findings) -> list[str]:
    """Store the rows that finished by the board's protocol, and return their names.

    One replaces its namesake only if their settings differ, so that a lucky or unlucky repeat moves no figure. A new
    version of the suite or of the protocol replaces them all.
    """
    name, labelled, earlier = found.plan.suite, labelled_splits(found), _earlier(found)
    known = {each.row.name: settings_of(each.row) for each in earlier.rows}
    ready = [r for r in found.rows if follows_the_protocol(found, r) and settings_of(r.row) != known.get(r.row.name)]
    rows = {each.row.name: each for each in earlier.rows} | {r.row.name: _stored(found, r) for r in ready}
    if "naive_class" not in rows:
        raise InputError(f"{name} has no finished baseline.\nRun {command_for(name, ['naive_class'])}.")
    evidence = {row: evidence_of(stored, found.reader, labelled) for row, stored in rows.items()}
    tests = {}
    for key in dict.fromkeys(key for stored in rows.values() for key in stored.cells):
        scored = {row: evidence[row][key] for row, stored in rows.items() if key in stored.cells}
        # Three digits compress well.
        rounded = np.char.mod("%.3g", p_values(scored, list(combinations(scored, 2))))
        tests[key] = rounded.astype("<f4").tobytes()
    published = Published(replace(earlier.suite, rows=list(rows), p_values=tests), list(rows.values()))
    every = joined(published)
    for result in every.rows:
        result.scores.evidence = evidence[result.row.name]
    suite = replace(published.suite, sampling=samplings(every, figure_of(every)))
    write_published(Published(suite, published.rows))
    return [result.row.name for result in ready]


def follows_the_protocol(found: Findings, result: RowResult) -> bool:
    return (
        result.is_complete and bool(result.row.regime) and len(found.plan.seeds_of(result.row)) == len(found.plan.seeds)
    )


def _earlier(found: Findings) -> Published:
    """What is published of this sweep's task, which may be no row yet."""
    plan, labelled = found.plan, labelled_splits(found)
    is_usual = plan.protocol and plan.preset == "quick" and set(plan.settings) <= set(_FREE_SETTINGS)
    if plan.suite not in board_suites() or not (is_usual and found.info and labelled):
        raise InputError(
            f"sweep {plan.sweep_id} of {plan.suite} is no finished sweep of the leaderboard.\n"
            "Run it with --protocol board, and change nothing else."
        )
    if plan.suite in published_suites():
        published = read_published(plan.suite)
        if plan.suite_version <= published.suite.plan.suite_version and plan.protocol <= published.suite.plan.protocol:
            check_same_task(found, published)
            if (plan.protocol, plan.seeds) != (published.suite.plan.protocol, published.suite.plan.seeds):
                raise InputError(f"sweep {plan.sweep_id} has other seeds or an older protocol.\nRun it again.")
            return published
    bare = replace(plan, rows=[], overrides=[], settings={}, plugins=[], suite_files=[], sources=[], command="")
    bare = without_folders(replace(bare, origin="", started=0.0))
    examples = examples_digest(labelled)
    return Published(
        PublishedSuite(plan=bare, info=found.info, examples=examples, rows=[], p_values={}, sampling={}), []
    )


def _stored(found: Findings, result: RowResult) -> PublishedRow:
    trials = [
        PublishedTrial(
            records=list(map(_slim, trial.records)),
            unreported=list(map(_slim, trial.unreported)),
            scores=trial.scores,
            tie_breaks=trial.tie_breaks,
            expected=trial.expected,
        )
        for trial in result.trials
    ]
    scores = result.scores
    return PublishedRow(
        row=without_folders(result.row),
        rule=result.rule,
        trials=trials,
        chosen=next((at for at, trial in enumerate(result.trials) if trial is result.chosen and trial.records), None),
        not_applicable=list(map(_slim, result.unfinished)),
        answers=packed_answers(tested_runs(found, result, result.chosen)),
        cells=scores.cells,
        groups=scores.groups,
        collapsed=scores.collapsed,
        auroc_sampling={
            key: (float((each.influence**2).sum()), float(each.grain[0]))
            for key, each in scores.evidence.items()
            if key[1] == "auroc"
        },
    )


def _slim(record: Record) -> Record:
    stages = [replace(stage, curve=[], logged={}) for stage in record.stages]
    return without_folders(replace(record, stages=stages, checksums={}, warnings=[], log=""))
