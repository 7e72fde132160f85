"""The leaderboard as rows of CSV files."""

from collections.abc import Iterator

from shortcut_bench.leaderboard.standings import TRAIN_ACCURACY, Standings, figure_of
from shortcut_bench.reporting.formats.tidy import Fields, provenance
from shortcut_bench.reporting.tables.captions import setting_text, stopped_at

COLUMNS = (
    *("panel", "suite", "method", "regime", "given", "metric", "mean", "std", "n", "candidates"),
    *("ci_low", "ci_high", "distribution", "train_accuracy", "label", "status", "reason", "collapsed"),
    *("provenance", "ranked", "differs", "rule", "setting", "stopped_at", "suite_version", "protocol", "published"),
)
MEAN_COLUMNS = (
    *("panel", "method", "regime", "given", "mean", "ci_low", "ci_high", "train_accuracy", "suites"),
    *("difference", "p", "p_holm", "label", "provenance", "ranked"),
)


def cell_rows(standings: Standings) -> Iterator[Fields]:
    for suite, found in standings.suites.items():
        for row in (row for row in standings.rows if suite in row.results):
            result, cell, key = row.results[suite], standings.estimate(row, suite), figure_of(found)
            figures = (cell.mean, cell.std, cell.n, cell.low, cell.high) if cell else (None, None, 0, None, None)
            train, chosen = result.scores.cells.get(TRAIN_ACCURACY), result.chosen
            yield dict(zip(("mean", "std", "n", "ci_low", "ci_high"), figures, strict=True)) | {
                "panel": standings.name,
                "suite": suite,
                "method": row.method,
                "regime": row.regime,
                "given": result.given,
                "distribution": key[0],
                "metric": key[1],
                "candidates": result.candidates,
                "train_accuracy": train and train.mean,
                "label": result.row.label,
                "status": result.status,
                "reason": "" if cell else next((record.reason for record in result.unfinished), ""),
                "collapsed": bool(result.scores.collapsed),
                "provenance": provenance(result.published),
                "published": result.published,
                "ranked": result.competes,
                "differs": "; ".join(result.differs),
                "rule": result.rule if result.selects else "",
                "setting": setting_text(chosen.candidate.varied) if chosen else "",
                "stopped_at": " ".join(map(str, stopped_at(chosen, result.rule))) if chosen else "",
                "suite_version": found.plan.suite_version,
                "protocol": result.protocol,
            }


def mean_rows(standings: Standings) -> Iterator[Fields]:
    for row in standings.rows:
        if mean := row.mean:
            p, p_holm = (None if each is None else f"{each:.3g}" for each in (row.p, row.p_holm))
            figures = (
                mean.mean,
                mean.low,
                mean.high,
                row.train_accuracy,
                len(standings.suites),
                row.difference,
                p,
                p_holm,
            )
            words = row.result.row.label, provenance(row.is_verified), row.result.competes
            names = standings.name, row.method, row.regime, row.result.given
            yield dict(zip(MEAN_COLUMNS, (*names, *figures, *words), strict=True))
