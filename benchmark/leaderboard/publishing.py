"""From a finished sweep to rows of the leaderboard."""

from itertools import combinations

import numpy as np
from msgspec.structs import replace

from shortcut_bench.core.data import TEST_PREFIX
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import without_folders
from shortcut_bench.leaderboard.joining import evidence_of
from shortcut_bench.leaderboard.same_task import check_same_task, examples_digest, labelled_splits
from shortcut_bench.leaderboard.stored import (
    Published,
    PublishedRow,
    PublishedRun,
    PublishedSuite,
    PublishedTrial,
    published_suites,
    read_published,
    write_published,
)
from shortcut_bench.leaderboard.tracks import PROTOCOL
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.sweeps import settings_of
from shortcut_bench.reporting.statistics.comparisons import p_values
from shortcut_bench.selection import metrics
from shortcut_bench.store.record import Predictions, Record


def publish(found: Findings) -> list[str]:
    """Store the rows that finished by the board's protocol, and return their names.

    One replaces its namesake only if their settings differ, so that a lucky or unlucky repeat moves no figure.
    """
    name, labelled = found.plan.suite, labelled_splits(found)
    ready = [result for result in found.rows if follows_the_protocol(found, result)]
    if found.info is None or not (ready and labelled):
        raise InputError(
            f"no row of {name} has finished by the leaderboard's protocol.\n"
            "Finish one with " + " ".join(f"--{option} {value}" for option, value in PROTOCOL.items()) + "."
        )
    plan = replace(
        found.plan, rows=[], overrides=[], settings={}, plugins=[], suite_files=[], command="", origin="", started=0.0
    )
    if name in published_suites():
        check_same_task(found, earlier := read_published(name))
    else:
        suite = PublishedSuite(plan=plan, info=found.info, examples=examples_digest(labelled), rows=[], p_values={})
        earlier = Published(suite, [])
    known = {each.row.name: settings_of(each.row) for each in earlier.rows}
    ready = [result for result in ready if settings_of(result.row) != known.get(result.row.name)]
    rows = {each.row.name: each for each in earlier.rows} | {r.row.name: _stored(found, r) for r in ready}
    evidence = {row: evidence_of(stored, found.reader, labelled) for row, stored in rows.items()}
    tests = {}
    for key in dict.fromkeys(key for stored in rows.values() for key in stored.cells):
        scored = {row: evidence[row][key] for row, stored in rows.items() if key in stored.cells}
        # Three digits compress well.
        rounded = np.char.mod("%.3g", p_values(scored, list(combinations(scored, 2))))
        tests[key] = rounded.astype("<f4").tobytes()
    write_published(Published(replace(earlier.suite, rows=list(rows), p_values=tests), list(rows.values())))
    return [result.row.name for result in ready]


def follows_the_protocol(found: Findings, result: RowResult) -> bool:
    plan = found.plan
    options = {"preset": plan.preset, "seeds": len(plan.seeds_of(result.row)), "search": plan.search}
    return options == PROTOCOL and result.status in ("done", "not_applicable")


def _stored(found: Findings, result: RowResult) -> PublishedRow:
    trials = [
        PublishedTrial(
            runs=[
                _run(record, splits)
                for record, splits in zip(trial.records, found.reader.runs(trial, result.rule), strict=True)
            ],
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
        chosen=next((at for at, trial in enumerate(result.trials) if trial is result.chosen), None),
        not_applicable=list(map(_slim, result.unfinished)),
        cells=scores.cells,
        groups=scores.groups,
        collapsed=scores.collapsed,
        auroc_sampling={
            key: (float((each.influence**2).sum()), float(each.grain[0]))
            for key, each in scores.evidence.items()
            if key[1] == "auroc"
        },
    )


def _run(record: Record, splits: dict[str, Predictions]) -> PublishedRun:
    tested = {split: seen for split, seen in splits.items() if split.startswith(TEST_PREFIX)}
    return PublishedRun(
        record=_slim(record),
        test_scores={split: metrics.score(seen) for split, seen in tested.items()},
        answers={split: seen.scores.argmax(1).astype(np.uint8).tobytes() for split, seen in tested.items()},
    )


def _slim(record: Record) -> Record:
    stages = [replace(stage, curve=[], logged={}) for stage in record.stages]
    return without_folders(replace(record, stages=stages, checksums={}, warnings=[], log=""))
