"""leaderboard.html: one file that works offline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shortcut_bench.leaderboard import tables
from shortcut_bench.leaderboard.standings import BASELINE, Standings
from shortcut_bench.reporting.formats.templates import template
from shortcut_bench.reporting.tables import captions


def to_html(board: Sequence[Standings], compute: str) -> str:
    page = template(Path(__file__).parent, "leaderboard.html")
    panels = list(map(_panel, board))
    return page.render(panels=panels, regimes=tables.REGIME_TITLES, given=captions.given_words, compute=compute)


def _panel(standings: Standings) -> dict[str, Any]:
    links: dict[str, dict[int, str]] = {}
    commands = {}
    for row in standings.rows:
        for at, suite in enumerate(standings.suites):
            if result := row.results.get(suite):
                anchor = f"{suite}-{tables.row_name(row)}"
                links.setdefault(tables.row_name(row), {})[at] = f"#{anchor}"
                setting = captions.choice_text(result.chosen, result.rule) if result.chosen and result.selects else ""
                chosen = f"Chosen by {result.rule}: {setting}." if setting else ""
                commands[anchor] = f"{result.row.label} on {suite}", result.command, chosen
    plotted = {
        title: own
        for title, methods in tables.by_method(standings).items()
        if (own := [method for method in methods if any(row.mean for row in method.values())])
    }
    return {
        "name": standings.name,
        "title": standings.panel.title,
        "short": tables.short_table(standings),
        "full": tables.full_table(standings),
        "plotted": plotted,
        "baselines": {row.regime: row.mean.mean for row in standings.rows if row.method == BASELINE and row.mean},
        "attributes": {tables.row_name(row): {"data-own": ""} for row in standings.rows if not row.is_verified},
        "links": links,
        "commands": commands,
    }
