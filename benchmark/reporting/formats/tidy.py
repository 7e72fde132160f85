"""The findings as tidy rows: table.csv, comparisons.csv, curves.csv and `load_results`."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shortcut_bench.reporting.escaping import spreadsheet
from shortcut_bench.reporting.results.findings import ALL, Findings, Key, RowResult
from shortcut_bench.reporting.statistics import gaps
from shortcut_bench.reporting.tables.captions import setting_text, stopped_at
from shortcut_bench.reporting.tables.detail_tables import RULE_KEYS, trial_status
from shortcut_bench.reporting.tables.gap_table import gap_tests, trades
from shortcut_bench.reporting.tables.ranking import Ranking, against_baseline, column_tests, rank
from shortcut_bench.reporting.tables.score_tables import shown_distributions, shown_rows
from shortcut_bench.reporting.tables.table import Style
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.selection.rules import Trial
from shortcut_bench.store.curves import curves_of

COLUMNS = (
    *("suite", "method", "distribution", "metric", "mean", "std", "ci_low", "ci_high", "n"),
    *("label", "status", "collapsed", "bold", "given", "class_balanced", "rule", "candidates", "setting", "chosen"),
    *("interval_covers", "variant", "preset", "sweep", "warnings", "stopped_at", "tied", "seeds_far_apart"),
    *("group_labels", "trades_shortcuts", "published"),
)
COMPARISON_COLUMNS = (
    *("suite", "variant", "distribution", "metric", "family", "method", "other"),
    *("difference", "p", "p_welch", "p_holm", "told_apart", "p_fdr"),
)
STANDING_COLUMNS = (
    *("track", "suite", "method", "given", "metric", "mean", "std", "n", "ci_low", "ci_high"),
    *("label", "status", "variant", "published"),
)
CURVE_COLUMNS = ("row", "setting", "seed", "stage", "step", "name", "value")


def score_rows(found: Findings, style: Style) -> Iterator[dict[str, Any]]:
    """A hole has a row too, with no figures and n = 0."""
    rows = shown_rows(found, style)
    if found.split == "test":
        rankings = {key: rank(found, key, rows) for key in _test_keys(found)}
        rankings |= {key: Ranking() for key in gaps.all_keys(found.parts)}
        trading = {trade.result.row.name for trade in trades(found, rows)}
        for result in rows:
            for key, ranking in rankings.items():
                marks = {"bold": result.row.name in ranking.bold, "tied": result.row.name in ranking.tied}
                marks["trades_shortcuts"] = result.row.name in trading
                yield _row(found, result, result.chosen, key, result.status) | marks
        return
    for result in rows:
        for trial in result.trials:
            for rule, key in RULE_KEYS.items():
                if rule in trial.scores or rule in ("train_accuracy", result.rule):
                    yield _row(found, result, trial, key, trial_status(result, trial))


def standing_rows(track: str, findings: Sequence[Findings], style: Style) -> Iterator[dict[str, Any]]:
    """The worst group of each method that was run on each data set."""
    for found in findings:
        for result in shown_rows(found, style):
            yield _row(found, result, result.chosen, found.headline, result.status) | {"track": track}


def comparison_rows(found: Findings, style: Style) -> Iterator[dict[str, Any]]:
    rows = shown_rows(found, style)
    given = {r.row.name: r.given + (f" of {r.group_labels}" if r.group_labels else "") for r in rows}
    tests = [(found.headline, "against the baseline", test) for test in against_baseline(found, rows)] + [
        (key, f"given {given[test.first]}", test)
        for key in _test_keys(found)
        for test in column_tests(found, key, rows)
        if given[test.first] == given.get(test.second)
    ]
    tests += [(key, "against the baseline", test) for key, own in gap_tests(found, rows).items() for test in own]
    for key, family, c in tests:
        where = found.plan.suite, setting_text(found.variant.varied), *key, family
        *usual, fdr = (None if p is None else f"{p:.3g}" for p in (c.p, c.p_welch, c.p_holm, c.p_fdr))
        outcome = c.first, c.second, c.difference, *usual, c.told_apart, fdr
        yield dict(zip(COMPARISON_COLUMNS, (*where, *outcome), strict=True))


def curve_rows(found: Findings) -> Iterator[dict[str, Any]]:
    """Of every finished run, chosen or not."""
    for result in found.own_rows:
        for trial, record in ((each, own) for each in result.trials for own in each.records):
            run = result.row.name, setting_text(found.variant.varied | trial.candidate.varied), record.seed
            for stage, curves in curves_of(record):
                points = ((step, name, f"{value:.6g}") for name, curve in curves.items() for step, value in curve)
                yield from (dict(zip(CURVE_COLUMNS, (*run, stage, *point), strict=True)) for point in points)


def to_csv(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_field(row[column]) for column in columns] for row in rows)
    return text.getvalue()


def _test_keys(found: Findings) -> list[Key]:
    return [(name, metric) for name in [*shown_distributions(found), ALL] for metric in METRICS]


def _row(found: Findings, result: RowResult, trial: Trial | None, key: Key, status: str) -> dict[str, Any]:
    scores = found.scores(trial, result.rule)
    cell = scores.cells.get(key)
    figures = (cell.mean, cell.std, cell.low, cell.high, cell.n) if cell else (None, None, None, None, 0)
    covers = "" if cell is None or cell.low is None else f"{'seeds and ' * (cell.n > 1)}{found.split} sampling"
    return dict(zip(COLUMNS, (found.plan.suite, result.row.name, *key, *figures), strict=False)) | {
        "label": result.row.label,
        "status": "not_applicable" if cell is None and status in ("done", "partial") else status,
        "collapsed": bool(scores.collapsed),
        "bold": False,
        "tied": False,
        "seeds_far_apart": bool(cell and cell.seeds_far_apart),
        "given": result.given,
        "group_labels": result.group_labels,
        "trades_shortcuts": False,
        "class_balanced": result.class_balanced,
        "rule": result.rule if result.selects else "",
        "candidates": len(result.trials),
        "setting": setting_text(trial.candidate.varied) if trial else "",
        "chosen": trial is not None and trial is result.chosen,
        "interval_covers": covers,
        "variant": setting_text(found.variant.varied),
        "preset": found.plan.preset,
        "sweep": "" if result.published else found.plan.sweep_id,
        "published": result.published,
        "warnings": " ".join(found.info.warnings) if found.info else "",
        "stopped_at": " ".join(map(str, stopped_at(trial, result.rule))) if trial else "",
    }


def _field(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:z.4f}"
    return "" if value is None else spreadsheet(str(value))
