"""leaderboard.csv, .tex, .md and .html: a table for each track."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some
from shortcut_bench.leaderboard.joining import WithPublished
from shortcut_bench.leaderboard.page import to_html
from shortcut_bench.leaderboard.same_task import check_same_task
from shortcut_bench.leaderboard.stored import Published, published_suites, read_published
from shortcut_bench.leaderboard.tracks import board_suites, tracks
from shortcut_bench.reporting.escaping import plain
from shortcut_bench.reporting.formats import terminal, tidy
from shortcut_bench.reporting.formats.latex import to_latex
from shortcut_bench.reporting.formats.markdown import to_markdown
from shortcut_bench.reporting.outputs import write_if_changed
from shortcut_bench.reporting.references import bibliography
from shortcut_bench.reporting.results.findings import Findings, gather
from shortcut_bench.reporting.results.sweeps import with_copied_plans
from shortcut_bench.reporting.tables.captions import short_title
from shortcut_bench.reporting.tables.standings import standings_table
from shortcut_bench.reporting.tables.table import Style, Table
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import Store

_STYLE = Style(decimals=1)


@dataclass(frozen=True)
class Standings:
    track: str
    findings: list[Findings]
    table: Table


def gather_board(results: Sequence[Path]) -> list[Standings]:
    published = {suite: read_published(suite) for suite in board_suites() if suite in published_suites()}
    own = {suite: list(_sweeps_of_the_same_task(each, results)) for suite, each in published.items()}
    joined = {suite: WithPublished(each, own[suite], any(own.values())) for suite, each in published.items()}
    board = []
    for name, track in tracks().items():
        findings: list[Findings] = [joined[suite] for suite in track.suites if suite in joined]
        if findings:
            titles = list(map(column_title, findings))
            table = standings_table(findings, titles, track.title, f"leaderboard-{name}", _STYLE)
            board.append(Standings(name, findings, table))
    return board


def column_title(found: Findings) -> str:
    return short_title(found).removesuffix(", frozen features")


def leaderboard_texts(board: list[Standings], folder: Path) -> dict[str, str]:
    tables = [each.table for each in board]
    rows = (row for each in board for row in tidy.standing_rows(each.track, each.findings, _STYLE))
    sections = [f"## {tracks()[each.track].title}\n\n{to_markdown(each.table)}\n" for each in board]
    return {
        "leaderboard.csv": tidy.to_csv(tidy.STANDING_COLUMNS, rows),
        "leaderboard.tex": to_latex(tables, _STYLE),
        "leaderboard.md": "\n".join(["# Leaderboard\n", *sections]),
        "leaderboard.html": to_html([(each.track, each.findings, each.table) for each in board]),
        **bibliography([(found, found.rows) for each in board for found in each.findings], folder),
    }


def write_leaderboard(board: list[Standings], folder: Path) -> None:
    for name, text in leaderboard_texts(board, folder).items():
        write_if_changed(folder / name, text)
    for each in board:
        terminal.show(each.table)
    own = dict.fromkeys(result.row.label for each in board for found in each.findings for result in found.own_rows)
    say(plain(f"Your rows: {some(list(own))}." if own else "These are the published rows: --results added none."))
    say(plain(f"leaderboard.html, .md, .tex and .csv are in {folder}"))


def _sweeps_of_the_same_task(published: Published, results: Sequence[Path]) -> Iterator[Findings]:
    """Those that add a row or a seed to the later ones. Of a grid, the point that is the published task."""
    archive, seen = Archive([Store(folder / published.suite.plan.suite) for folder in results]), set[tuple[str, int]]()
    for plan in archive.plans():
        if seen >= _rows_and_seeds(plan):
            continue
        refusals = []
        for found in gather(archive, with_copied_plans(archive, plan)):
            try:
                check_same_task(found, published)
            except InputError as refusal:
                refusals.append(refusal)
            else:
                seen |= _rows_and_seeds(found.plan)
                yield found
        if len(refusals) == len(plan.variants):
            warn(plain(f"left out, since {refusals[0]}"))
    for problem in archive.problems:
        warn(plain(f"skipped: {problem}."))


def _rows_and_seeds(plan: Plan) -> set[tuple[str, int]]:
    return {(row.name, seed) for row in plan.rows for seed in plan.seeds_of(row)}
