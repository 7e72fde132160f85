"""leaderboard.html: one file that works offline."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from shortcut_bench.leaderboard.tracks import tracks
from shortcut_bench.reporting.formats.templates import template
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.across_suites import rows_across
from shortcut_bench.reporting.tables.score_tables import average_and_worst_keys
from shortcut_bench.reporting.tables.standings import in_the_mean
from shortcut_bench.reporting.tables.table import Style, Table


def to_html(board: Sequence[tuple[str, list[Findings], Table]]) -> str:
    shown = [_track(*each) for each in board]
    return template(Path(__file__).parent, "leaderboard.html").render(tracks=shown, givens=captions.GIVEN_TITLES)


def _track(name: str, findings: list[Findings], table: Table) -> dict[str, Any]:
    suites, given = rows_across(findings, [line.name for line in table.lines], Style())
    rows = {
        row: {
            "label": result.row.label,
            "given": result.given,
            "own": not result.published,
            "runs": [
                _run(found, suite[row]) if row in suite else None for found, suite in zip(findings, suites, strict=True)
            ],
        }
        for row, result in given.items()
    }
    return {
        "name": name,
        "title": tracks()[name].title,
        "table": table,
        "rows": rows,
        "averaged": [findings.index(found) for found in in_the_mean(findings)],
        "attributes": {
            row: {"data-given": r.given, "data-own": None if r.published else ""} for row, r in given.items()
        },
        "links": {
            row: {at: f"#{name}-{at + 1}-{row}" for at, suite in enumerate(suites) if row in suite} for row in given
        },
    }


def _run(found: Findings, result: RowResult) -> dict[str, Any]:
    if result.chosen is None or found.headline not in result.scores.cells:
        return {"command": result.command}
    average, worst = (result.scores.cells[key].mean for key in average_and_worst_keys(found).values())
    seconds = fmean(sum(stage.seconds for stage in record.stages) for record in result.chosen.records)
    setting = captions.choice_text(found, result.chosen, result.rule)
    return {
        "command": result.command,
        "setting": f"Chosen by {result.rule}: {setting}." if result.selects else "",
        **{name: round(value, 2) for name, value in {"average": average, "worst": worst, "seconds": seconds}.items()},
    }
