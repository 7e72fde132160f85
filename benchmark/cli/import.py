"""`import`: turn predictions into a row."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from shortcut_bench.cli.arguments import add_data_options, add_force, as_fields, each_suite
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import Need
from shortcut_bench.launch.options import RunOptions

_NOTHING = "nothing"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="for each seed, a table of distribution, id and prediction")
    add("--name", required=True, help="the row's name; importing it again replaces it")
    add("--label", help="what tables call it (default: its name)")
    given = [_NOTHING, *map(str, Need)]
    add("--given", choices=given, default=_NOTHING, help="the most that training or selection used (default: nothing)")
    add_data_options(parser, trains=False)
    add_force(parser)


def main(arguments: Namespace) -> int:
    from shortcut_bench.core.console import say
    from shortcut_bench.launch.importing import import_row
    from shortcut_bench.launch.planning import plan_launch
    from shortcut_bench.reporting.build import build_report
    from shortcut_bench.reporting.results.sweeps import find_plan

    files, name, label, given = (vars(arguments).pop(key) for key in ("files", "name", "label", "given"))
    suite, *others = each_suite(arguments)
    if others:
        raise InputError("predictions belong to one suite.\nName it with one --suite.")
    suite.preset = suite.preset or "quick"  # As in `load_splits`, whatever the machine has.
    options = RunOptions(**as_fields(suite), methods=["majority"], launcher="local", device="cpu")
    launch = plan_launch(options)
    import_row(launch, name, label or name, [] if given == _NOTHING else [given], [file.expanduser() for file in files])
    build_report(launch.store, find_plan(launch.store), force=options.force).print()
    if given == _NOTHING:
        say("The row counts as given no group labels. If it was selected or trained with any, say so with --given.")
    return 0
