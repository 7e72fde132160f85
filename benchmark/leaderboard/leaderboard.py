"""leaderboard.csv, .tex, .md and .html: a table for each track."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some
from shortcut_bench.leaderboard.joining import joined
from shortcut_bench.leaderboard.page import to_html
from shortcut_bench.leaderboard.same_task import check_same_task
from shortcut_bench.leaderboard.stored import Published, published_suites, read_published
from shortcut_bench.leaderboard.tracks import board_suites, tracks
from shortcut_bench.reporting.escaping import plain
from shortcut_bench.reporting.formats import terminal, tidy
from shortcut_bench.reporting.formats.latex import to_latex
from shortcut_bench.reporting.formats.markdown import MARKDOWN_HEADER, to_markdown
from shortcut_bench.reporting.outputs import Outputs
from shortcut_bench.reporting.references import bibliography
from shortcut_bench.reporting.results.findings import Findings, gather
from shortcut_bench.reporting.results.frame import Frame, frames_of
from shortcut_bench.reporting.results.sweeps import join, source_of
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.across import standings_table
from shortcut_bench.reporting.tables.captions import subject
from shortcut_bench.reporting.tables.table import Table
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.store import Store

_STYLE = Style(decimals=1)


@dataclass(frozen=True)
class Standings:
    track: str
    frames: list[Frame]
    table: Table


def gather_board(results: Sequence[Path]) -> list[Standings]:
    published = {suite: read_published(suite) for suite in board_suites() if suite in published_suites()}
    own = {suite: list(_sweeps_of_the_same_task(each, results)) for suite, each in published.items()}
    found = {suite: joined(each, own[suite], any(own.values())) for suite, each in published.items()}
    board = []
    for name, track in tracks().items():
        if frames := frames_of([found[suite] for suite in track.suites if suite in found], _STYLE):
            titles = [column_title(frame.found) for frame in frames]
            table = standings_table(frames, titles, track.title, f"leaderboard-{name}", _STYLE)
            board.append(Standings(name, frames, table))
    return board


def column_title(found: Findings) -> str:
    return subject(found, is_short=True).removesuffix(", frozen features")


def leaderboard_texts(board: list[Standings], folder: Path) -> dict[str, str]:
    tables = [each.table for each in board]
    rows = (row for each in board for row in tidy.standing_rows(each.track, each.frames))
    sections = [f"## {tracks()[each.track].title}\n\n{to_markdown(each.table)}" for each in board]
    return {
        "leaderboard.csv": tidy.to_csv(tidy.STANDING_COLUMNS, rows),
        "leaderboard.tex": to_latex(tables, _STYLE),
        "leaderboard.md": MARKDOWN_HEADER + "\n".join(["# Leaderboard\n", *sections]),
        "leaderboard.html": to_html([(each.track, each.frames, each.table) for each in board]),
        **bibliography([frame for each in board for frame in each.frames], folder),
    }


def write_leaderboard(board: list[Standings], folder: Path, force: bool) -> None:
    Outputs(folder).write(leaderboard_texts(board, folder), force=force)
    for each in board:
        terminal.show(each.table)
    own = dict.fromkeys(r.row.label for each in board for frame in each.frames for r in frame.found.own_rows)
    say(plain(f"Your rows: {some(list(own))}." if own else "These are the published rows: --results added none."))
    say(plain(f"leaderboard.html, .md, .tex and .csv are in {folder}"))


def _sweeps_of_the_same_task(published: Published, results: Sequence[Path]) -> Iterator[Findings]:
    """Those that add a row or a seed to their source's later ones. Of a grid, the point that is the task."""
    archive, seen = Archive([Store(folder / published.suite.plan.suite) for folder in results]), set[object]()
    for plan in archive.plans():
        runs = {(source_of(archive, plan), row.name, seed) for row in plan.rows for seed in plan.seeds_of(row)}
        if seen >= runs:
            continue
        refusals = []
        for found in gather(archive, join(archive, plan, [])):
            try:
                check_same_task(found, published)
            except InputError as refusal:
                refusals.append(refusal)
            else:
                seen |= runs
                yield found
        if len(refusals) == len(plan.variants):
            warn(plain(f"left out, since {refusals[0]}"))
    for problem in archive.problems:
        warn(plain(f"skipped: {problem}."))
