"""The tidy frame as rows of table.csv, with the tests and the curves behind it."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shortcut_bench.reporting.escaping import spreadsheet
from shortcut_bench.reporting.results.frame import Entry, Frame
from shortcut_bench.reporting.statistics import gaps
from shortcut_bench.reporting.tables.captions import setting_text, stopped_at
from shortcut_bench.reporting.tables.marks import SELF_REPORTED
from shortcut_bench.store.curves import curves_of

COLUMNS = (
    *("suite", "method", "distribution", "metric", "mean", "std", "ci_low", "ci_high", "n"),
    *("label", "status", "collapsed", "bold", "given", "class_balanced", "rule", "candidates", "setting", "chosen"),
    *("interval_covers", "variant", "preset", "sweep", "warnings", "stopped_at", "tied", "seeds_far_apart"),
    *("group_labels", "trades_shortcuts", "published", "provenance", "differs", "suite_version", "protocol"),
)
COMPARISON_COLUMNS = (
    *("suite", "variant", "distribution", "metric", "family", "method", "other"),
    *("difference", "p", "p_welch", "p_holm", "told_apart", "p_fdr"),
)
CURVE_COLUMNS = ("row", "setting", "seed", "stage", "step", "name", "value")
Fields = dict[str, Any]


def score_rows(frame: Frame) -> Iterator[Fields]:
    """A hole has a row too, with no figures and n = 0."""
    return (_fields(frame, entry) for entry in frame.entries())


def worst_group_rows(frames: Sequence[Frame]) -> Iterator[Fields]:
    return (_fields(frame, entry) for frame in frames for entry in frame.column(frame.found.headline).values())


def provenance(is_verified: bool) -> str:
    return "verified" if is_verified else SELF_REPORTED


def comparison_rows(frame: Frame) -> Iterator[Fields]:
    found = frame.found
    given = {r.row.name: f"{r.given} of {r.group_labels}" if r.group_labels else r.given for r in frame.rows}
    keys = [*frame.verdict_keys, *gaps.gap_keys(found.parts)]
    tests = [(key, "against the baseline", test) for key in keys for test in frame.against_baseline(key).values()]
    for key in frame.test_keys:
        own = frame.tests(key, frame.pairs(key))
        tests += [(key, f"given {given[t.first]}", t) for t in own if given[t.first] == given.get(t.second)]
    for key, family, test in tests:
        *usual, fdr = (None if p is None else f"{p:.3g}" for p in (test.p, test.p_welch, test.p_holm, test.p_fdr))
        pair = found.plan.suite, setting_text(found.variant.varied), *key, family, test.first, test.second
        yield dict(zip(COMPARISON_COLUMNS, (*pair, test.difference, *usual, test.told_apart, fdr), strict=True))


def curve_rows(frame: Frame) -> Iterator[Fields]:
    """Of every finished run, chosen or not."""
    for result in frame.found.own_rows:
        for trial, record in ((each, own) for each in result.trials for own in each.records):
            run = result.row.name, setting_text(frame.found.variant.varied | trial.candidate.varied), record.seed
            for stage, curves in curves_of(record):
                points = ((step, name, f"{value:.6g}") for name, curve in curves.items() for step, value in curve)
                yield from (dict(zip(CURVE_COLUMNS, (*run, stage, *point), strict=True)) for point in points)


def to_csv(columns: Sequence[str], rows: Iterable[Fields]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_text(row[column]) for column in columns] for row in rows)
    return text.getvalue()


def _fields(frame: Frame, entry: Entry) -> Fields:
    found, result, trial, cell = frame.found, entry.result, entry.trial, entry.estimate
    figures = (cell.mean, cell.std, cell.low, cell.high, cell.n) if cell else (None, None, None, None, 0)
    covers = f"seeds and {found.split} sampling" if cell and cell.n > 1 else f"{found.split} sampling"
    return dict(zip(COLUMNS, (found.plan.suite, result.row.name, *entry.key, *figures), strict=False)) | {
        "label": result.row.label,
        "status": entry.status,
        "collapsed": entry.collapsed,
        "bold": entry.bold,
        "tied": entry.tied,
        "seeds_far_apart": bool(cell and cell.seeds_far_apart),
        "given": result.given,
        "group_labels": result.group_labels,
        "trades_shortcuts": frame.trades(result),
        "class_balanced": result.class_balanced,
        "rule": result.rule if result.selects else "",
        "candidates": result.candidates,
        "setting": setting_text(trial.candidate.varied) if trial else "",
        "chosen": trial is not None and trial is result.chosen,
        "interval_covers": covers if cell and cell.low is not None else "",
        "variant": setting_text(found.variant.varied),
        "preset": found.plan.preset,
        "sweep": "" if result.published else found.plan.sweep_id,
        "published": result.published,
        "provenance": provenance(result.published),
        "differs": "; ".join(result.differs),
        "suite_version": found.plan.suite_version,
        "protocol": result.protocol,
        "warnings": " ".join(found.info.warnings) if found.info else "",
        "stopped_at": " ".join(map(str, stopped_at(trial, result.rule))) if trial else "",
    }


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:z.4f}"
    return "" if value is None else spreadsheet(str(value))
