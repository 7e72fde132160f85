"""leaderboard.csv, .tex, .md and .html, from the published runs and the user's."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some
from shortcut_bench.leaderboard import tables, tidy
from shortcut_bench.leaderboard.joining import joined
from shortcut_bench.leaderboard.page import to_html
from shortcut_bench.leaderboard.same_task import check_same_task
from shortcut_bench.leaderboard.standings import Standings, standings_on
from shortcut_bench.leaderboard.stored import Published, published_suites, read_published
from shortcut_bench.reporting.escaping import markdown, plain
from shortcut_bench.reporting.formats import terminal
from shortcut_bench.reporting.formats.latex import to_latex, to_latex_sentence
from shortcut_bench.reporting.formats.markdown import MARKDOWN_HEADER, to_markdown
from shortcut_bench.reporting.formats.tidy import to_csv
from shortcut_bench.reporting.outputs import Outputs
from shortcut_bench.reporting.references import bibliography
from shortcut_bench.reporting.results.findings import Findings, gather
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.results.sweeps import join, source_of
from shortcut_bench.reporting.tables.details import compute_statement
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.store import Store
from shortcut_bench.suites.panels import panels


def gather_board(results: Sequence[Path]) -> list[Standings]:
    board = []
    for name, panel in panels().items():
        if published := {suite: read_published(suite) for suite in panel.suites if suite in published_suites()}:
            own = {suite: list(_sweeps_of_the_same_task(each, results)) for suite, each in published.items()}
            found = {suite: joined(each, own[suite], baselines_only=True) for suite, each in published.items()}
            board.append(standings_on(name, found, {suite: each.suite.sampling for suite, each in published.items()}))
    return board


def leaderboard_texts(board: list[Standings], folder: Path) -> dict[str, str]:
    frames = [Frame(found, found.rows, {}) for each in board for found in each.suites.values()]
    compute = compute_statement(frames)
    sections = [f"## {each.panel.title}\n\n{to_markdown(tables.full_table(each))}" for each in board]
    return {
        "leaderboard.csv": to_csv(tidy.COLUMNS, (row for each in board for row in tidy.cell_rows(each))),
        "leaderboard-means.csv": to_csv(tidy.MEAN_COLUMNS, (row for each in board for row in tidy.mean_rows(each))),
        "leaderboard.tex": to_latex(list(map(tables.paper_table, board)), tables.STYLE),
        "leaderboard-compute.tex": to_latex_sentence(compute),
        "leaderboard.md": MARKDOWN_HEADER + "\n".join(["# Leaderboard\n", *sections, f"{markdown(compute)}\n"]),
        "leaderboard.html": to_html(board, compute),
        **bibliography(frames, folder),
    }


def write_leaderboard(board: list[Standings], folder: Path, force: bool) -> None:
    Outputs(folder).write(leaderboard_texts(board, folder), force=force)
    for each in board:
        terminal.show(tables.short_table(each))
    own = dict.fromkeys(row.result.row.label for each in board for row in each.rows if not row.is_verified)
    say(plain(f"Your rows: {some(list(own))}." if own else "These are the published rows: --results added none."))
    say(plain(f"Every row is in leaderboard.html, .md, .tex and .csv, in {folder}"))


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
