"""The options that several commands share."""

import textwrap
from argparse import ArgumentParser, Namespace, _ActionsContainer
from functools import partial
from pathlib import Path
from typing import Any

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import absolute
from shortcut_bench.store.packs import is_pack
from shortcut_bench.store.store import Store
from shortcut_bench.suites.names import DEFAULT_SUITE, default_suite, suite_name
from shortcut_bench.suites.panels import BOARD, board_suites


def add_suites(parser: ArgumentParser) -> None:
    meaning = f"the suite to use (default: {DEFAULT_SUITE}); may be repeated; `{BOARD}` stands for the leaderboard's"
    parser.add_argument("--suite", action="append", metavar="NAME|FILE.toml", help=meaning)


def each_suite(arguments: Namespace) -> list[Namespace]:
    """The arguments once for each suite. Those of the leaderboard get its protocol."""
    copies = {}
    for suite in arguments.suite or [default_suite(arguments.data_root, arguments.overrides)]:
        if suite != BOARD:
            copies[suite] = Namespace(**vars(arguments) | {"suite": suite})
            continue
        methods = vars(arguments).get("methods", ())
        if methods is None and arguments.plugins:
            raise InputError(f"--suite {BOARD} with a plugin needs --methods.\nName only your own.")
        for name, rows in board_suites().items():
            usual = {"suite": name, "protocol": BOARD} | ({"methods": rows} if methods is None else {})
            copies[name] = Namespace(**vars(arguments) | usual)
    return list(copies.values())


def suites_with_results(suites: list[str] | None, results: list[Path]) -> list[str]:
    """Their names. Here the leaderboard stands for those of its suites that were run."""

    def was_run(name: str) -> bool:
        return any((folder / name / "sweeps").is_dir() for folder in results)

    names = []
    for name in map(suite_name, suites or [DEFAULT_SUITE]):
        names += (list(filter(was_run, board_suites())) if name == BOARD and not was_run(name) else []) or [name]
    return list(dict.fromkeys(names))


def add_results(parser: ArgumentParser) -> None:
    parser.add_argument("--results", default="results", metavar="DIR", help="for records and tables (default: results)")


def result_folders(arguments: Namespace, must_exist: bool = True) -> tuple[list[Path], Path]:
    """Each --results, which may be a pack, and the folder for what is made from them."""
    results = list(dict.fromkeys(path.expanduser() for path in arguments.results or []))
    for path in results:
        if not (path.is_dir() or is_pack(path)) and (must_exist or path.exists() or len(results) > 1):
            raise InputError(f"there is no folder {path}.\nGive --results the folder that `run` wrote to.")
    first, *others = results or [Path("results")]
    return [first, *others], first.with_suffix("") if is_pack(first) else first


def add_cache(parser: ArgumentParser) -> None:
    parser.add_argument("--cache", metavar="DIR", help="for decoded data and checkpoints (default: RESULTS/.cache)")


def add_force(parser: _ActionsContainer) -> None:
    parser.add_argument("--force", action="store_true", help="replace files that this command did not write")


def add_sweep(parser: _ActionsContainer) -> None:
    parser.add_argument("--sweep", metavar="ID", help="a sweep's id, or its first characters (default: the latest)")


def stores_of(arguments: Namespace) -> list[Store]:
    results = absolute(arguments.results)
    return [Store(results / name) for name in suites_with_results(arguments.suite, [results])]


def add_data_options(parser: ArgumentParser, trains: bool = True) -> None:
    """All that decides which data a suite uses, and where it is kept."""
    add_suites(parser)
    add, repeated = parser.add_argument, partial(parser.add_argument, action="append", default=[])
    preset = "paper on SLURM or CUDA, else quick" if trains else "quick"
    add("--preset", metavar="quick|paper", help=f"the experiment's size (default: {preset})")
    add("--protocol", metavar=BOARD, help="split, search, select and seed as the leaderboard does")
    repeated("--set", dest="overrides", metavar="KEY=VALUE", help="change a key; a list is a grid; may be repeated")
    repeated("--plugin", dest="plugins", metavar="FILE.py", help="a file with your methods or data; may be repeated")
    add("--data-root", metavar="DIR", help="the folder with the data sets (default: $SHORTCUT_BENCH_DATA, or ./data)")
    add_results(parser)
    add_cache(parser)
    if trains:
        add(
            "--launcher", metavar="auto|local|slurm", help="auto, the default, uses SLURM if it is there, outside a job"
        )
        add("--device", metavar="cpu|cuda|mps", help="what to train on (default: cuda on SLURM, else the best here)")


def print_check(name: str, ok: bool | None, detail: str) -> None:
    head = f"{'ok' if ok else 'skipped' if ok is None else 'FAILED':8}{name:19}"
    print(head + textwrap.indent(detail, " " * len(head)).lstrip(), flush=True)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def as_fields(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if value is not None}
