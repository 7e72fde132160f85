"""`doctor`: will a sweep work here?"""

import textwrap
from argparse import ArgumentParser, Namespace
from itertools import chain

from shortcut_bench.cli.arguments import add_data_options, as_fields, each_suite
from shortcut_bench.core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add_data_options(parser)
    parser.add_argument("--json", action="store_true", help='print a list of {"check", "ok", "detail"}')
    parser.add_argument(
        "--minutes", type=float, default=10, metavar="N", help="how long the SLURM job may wait to start (default 10)"
    )


def main(arguments: Namespace) -> int:
    return max(map(_examine, each_suite(arguments)))


def _examine(arguments: Namespace) -> int:
    import msgspec

    from shortcut_bench.core.console import say
    from shortcut_bench.launch.launching import choose
    from shortcut_bench.launch.options import RunOptions

    fields = as_fields(arguments)
    as_json, minutes = fields.pop("json"), fields.pop("minutes")
    if not minutes >= 0:
        raise InputError(f"--minutes cannot be {minutes}.\nGive a number that is at least 0.")
    site, request = choose(RunOptions(**fields), check_device=False)
    say(f"Checking {request.suite}: launcher {site.launcher}, preset {request.preset}, device {site.device}.")

    from shortcut_bench.checks.doctor.examination import Examination

    examination = Examination(site, request, device_was_chosen=arguments.device is not None or site.launcher == "slurm")
    if site.launcher == "slurm":
        from shortcut_bench.checks.doctor.compute_node import examine_a_node

        pending = chain(examination.of_storage(), examine_a_node(examination, minutes))
    else:
        pending = chain(examination.of_everything())
    checks = []
    for check in pending:
        checks.append(check)
        if not as_json:
            head = f"{'ok' if check.ok else 'FAILED':7}{check.check:19}"
            print(head + textwrap.indent(check.detail, " " * len(head)).lstrip(), flush=True)
    failed = [check.check for check in checks if not check.ok]
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(checks).decode()))
    else:
        print(f"\nMend these before a sweep: {', '.join(failed)}." if failed else "\nA sweep should work here.")
    return int(bool(failed))
