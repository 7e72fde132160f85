"""`run`: train or submit a sweep, and write its table."""

import atexit
import gc
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from shortcut_bench.cli.arguments import add_data_options, as_fields, each_suite, names
from shortcut_bench.core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add_data_options(parser)
    parser.add_argument(
        "--methods",
        type=names,
        action="extend",
        metavar="a,b|all",
        help="the rows to train (default: the suite's list)",
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="train seeds 0 to N-1 (default: the suite's number)")
    parser.add_argument("--trials", type=int, metavar="N", help="try N settings of each method")
    parser.add_argument("--protocol", metavar="board", help="search, select and seed as the leaderboard does")
    parser.add_argument("--selection", metavar="RULE", help="the rule that chooses each method's setting")
    parser.add_argument(
        "--search",
        metavar="all_seeds|first_seed",
        help="first_seed compares settings on one seed, and repeats only the best",
    )
    parser.add_argument(
        "--split", metavar="test|validation", help="validation shows how each setting did, and hides the test scores"
    )
    parser.add_argument(
        "--rerun",
        type=names,
        action="extend",
        metavar="METHOD",
        help="train these methods again, even if they are done",
    )
    parser.add_argument("--log", metavar="tensorboard", help="write the curves as event files while the runs train")
    parser.add_argument("--notes", action="store_true", help="print every note under the table, as table.md has them")
    parser.add_argument("--wait", action="store_true", help="on SLURM, show progress until the table is there")
    parser.add_argument("--dry-run", action="store_true", help="list the runs and estimate their cost; write nothing")


def main(arguments: Namespace) -> int:
    with _without_collecting():
        from shortcut_bench.launch.running import RunOptions, run_sweeps

    for option in ("methods", "rerun"):
        if getattr(arguments, option) == []:
            raise InputError(f"--{option} names no method.\nGive names with commas between them, or `all`.")
    atexit.register(gc.freeze)  # Spares the exit a collection over all of torch's objects.
    return max(each.status for each in run_sweeps([RunOptions(**as_fields(own)) for own in each_suite(arguments)]))


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Importing torch makes a million objects that live for good. Searching them for garbage would take a second."""
    is_first = "torch" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
        gc.enable()
