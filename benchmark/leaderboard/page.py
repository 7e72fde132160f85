"""leaderboard.html: one file that works offline."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from shortcut_bench.leaderboard.tracks import tracks
from shortcut_bench.reporting.formats.templates import template
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.across import in_the_mean
from shortcut_bench.reporting.tables.details import training_seconds
from shortcut_bench.reporting.tables.scores import average_and_worst
from shortcut_bench.reporting.tables.table import Table


def to_html(board: Sequence[tuple[str, list[Frame], Table]]) -> str:
    shown = [_track(*each) for each in board]
    return template(Path(__file__).parent, "leaderboard.html").render(tracks=shown, givens=captions.GIVEN_TITLES)


def _track(name: str, frames: list[Frame], table: Table) -> dict[str, Any]:
    suites, given = [{result.row.name: result for result in frame.rows} for frame in frames], frames[0].counts_as
    rows = {
        row: {
            "label": result.row.label,
            "given": result.given,
            "own": not result.published,
            "runs": [
                _run(f.found, suite[row]) if row in suite else None for f, suite in zip(frames, suites, strict=True)
            ],
        }
        for row, result in given.items()
    }
    return {
        "name": name,
        "title": tracks()[name].title,
        "table": table,
        "rows": rows,
        "averaged": list(map(frames.index, in_the_mean(frames))),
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
    average, worst = (result.scores.cells[key].mean for key in average_and_worst(found).values())
    seconds = fmean(training_seconds([record]) for record in result.chosen.records)
    setting = captions.choice_text(result.chosen, result.rule)
    return {
        "command": result.command,
        "setting": f"Chosen by {result.rule}: {setting}." if result.selects else "",
        **{name: round(value, 2) for name, value in {"average": average, "worst": worst, "seconds": seconds}.items()},
    }
