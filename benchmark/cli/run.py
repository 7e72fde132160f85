"""`run`: train or submit a sweep, and write its table."""

import atexit
import gc
import sys
from argparse import ArgumentParser, Namespace

from shortcut_bench.cli.arguments import add_data_options, add_force, as_fields, each_suite, names
from shortcut_bench.core.errors import InputError
from shortcut_bench.launch.options import RunOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_data_options(parser)
    add = parser.add_argument
    add("--methods", type=names, action="extend", metavar="a,b|all", help="the rows to train (default: the suite's)")
    add("--seeds", type=int, metavar="N", help="train seeds 0 to N-1 (default: the suite's number)")
    add("--trials", type=int, metavar="N", help="try N settings of each method")
    add("--selection", metavar="RULE", help="the rule that chooses each method's setting")
    add("--search", metavar="all_seeds|own_seed|first_seed", help="the last two tune on one seed, and repeat the best")
    add("--split", metavar="test|validation", help="validation shows how each setting did, and hides the test scores")
    add("--rerun", type=names, action="extend", metavar="METHOD", help="train these again, even if they are done")
    add("--log", metavar="tensorboard", help="write the curves as event files while the runs train")
    add("--notes", action="store_true", help="print every note under the table, as table.md has them")
    add("--wait", action="store_true", help="on SLURM, show progress until the table is there")
    add("--dry-run", action="store_true", help="list the runs and estimate their cost; write nothing")
    add_force(parser)


def main(arguments: Namespace) -> int:
    for option in ("methods", "rerun"):
        if getattr(arguments, option) == []:
            raise InputError(f"--{option} names no method.\nGive names with commas between them, or `all`.")
    sweeps = [RunOptions(**as_fields(each)) for each in each_suite(arguments)]

    # Importing torch makes a million objects that live for good. Searching them for garbage would take a second.
    is_first = "torch" not in sys.modules
    gc.disable()
    from shortcut_bench.launch.sweep import run_sweeps

    if is_first:
        gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    return max(status for _, status in run_sweeps(sweeps))
