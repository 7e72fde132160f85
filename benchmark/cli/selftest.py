"""`selftest`: try everything that uses a GPU, and write one file to send to us."""

import json
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from shortcut_bench.cli.arguments import add_force, print_check
from shortcut_bench.core.errors import check_count
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.folders import absolute
from shortcut_bench.core.overwriting import check_outputs, opens_with


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda", help="default: cuda")
    add("--minutes", type=int, default=10, metavar="N", help="the most that it may take (default 10)")
    add("--methods", default="all", metavar="a,b", help="those to train both ways (default: all)")
    add("--out", type=absolute, default="selftest.json", metavar="FILE", help="default: ./selftest.json")
    add_force(parser)


def main(arguments: Namespace) -> int:
    check_count("--minutes", arguments.minutes)
    check_outputs([arguments.out], opens_with('{\n "selftest":'), force=arguments.force)
    from shortcut_bench.checks.selftest import SelfTest
    from shortcut_bench.runs.environment import git_commit, versions
    from shortcut_bench.training.devices import choose_device

    about, findings = {"device": choose_device(arguments.device), "commit": git_commit(), **versions()}, []
    with tempfile.TemporaryDirectory() as scratch:
        for finding in SelfTest(arguments.device, arguments.minutes, Path(scratch), arguments.methods).findings():
            findings.append(finding)
            print_check(finding["part"], finding["ok"], finding["summary"])
            text = json.dumps({"selftest": about, "findings": findings}, indent=1)
            write_atomically(arguments.out, text.replace(f"{Path.home()}/", "~/"))
    print(f"\nPlease send us {arguments.out}. It holds versions, timings and logs, and none of your data.")
    return int(any(finding["ok"] is False for finding in findings))
