"""`doctor`: will a sweep work here?"""

from argparse import ArgumentParser, Namespace
from itertools import chain

import msgspec

from shortcut_bench.cli.arguments import add_data_options, as_fields, each_suite, print_check
from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.launch.options import RunOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_data_options(parser)
    add = parser.add_argument
    add("--json", action="store_true", help='print a list of {"check", "ok", "detail"}')
    add("--minutes", type=float, default=10, metavar="N", help="how long the SLURM job may wait to start (default 10)")


def main(arguments: Namespace) -> int:
    as_json, minutes = vars(arguments).pop("json"), vars(arguments).pop("minutes")
    if not minutes >= 0:
        raise InputError(f"--minutes cannot be {minutes}.\nGive a number that is at least 0.")
    return max(_examine(RunOptions(**as_fields(each)), as_json, minutes) for each in each_suite(arguments))


def _examine(options: RunOptions, as_json: bool, minutes: float) -> int:
    from shortcut_bench.checks.doctor.compute_node import node_checks
    from shortcut_bench.checks.doctor.examination import all_checks, storage_checks
    from shortcut_bench.launch.planning import choose

    site, request = choose(options, check_device=False)
    say(f"Checking {request.suite}: launcher {site.launcher}, preset {request.preset}, device {site.device}.")
    checks, with_slurm = [], chain(storage_checks(site, request), node_checks(site, request, minutes))
    for check in with_slurm if site.launcher == "slurm" else all_checks(site, request):
        checks.append(check)
        if not as_json:
            print_check(check.check, check.ok, check.detail)
    failed = [check.check for check in checks if not check.ok]
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(checks).decode()))
    else:
        print(f"\nFix these before a sweep: {', '.join(failed)}." if failed else "\nA sweep should work here.")
    return int(bool(failed))
