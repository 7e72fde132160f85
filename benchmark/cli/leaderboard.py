"""`leaderboard`: the methods on each panel, from the published runs and the user's."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from shortcut_bench.cli.arguments import add_force, result_folders
from shortcut_bench.core.console import warn


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--results", action="append", type=Path, metavar="DIR|FILE.zip", help="your own runs; default ./results")
    add("--out", type=Path, metavar="DIR", help="where to write; default RESULTS")
    add_force(parser)


def main(arguments: Namespace) -> int:
    from shortcut_bench.leaderboard.leaderboard import gather_board, write_leaderboard
    from shortcut_bench.store.packs import opened

    results, home = result_folders(arguments, must_exist=False)
    if arguments.results and not results[0].exists():
        warn(f"there is no folder {results[0]}, so it adds no rows.")
    with opened(results) as folders:
        write_leaderboard(gather_board(folders), arguments.out or home, arguments.force)
    return 0
