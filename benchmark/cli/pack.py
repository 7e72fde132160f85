"""`pack`: put results into one zip file, to hand on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from shortcut_bench.cli.arguments import add_force, add_results, stores_of
from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import absolute
from shortcut_bench.core.overwriting import check_outputs
from shortcut_bench.core.phrases import listed
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.store.packs import holds_a_pack, is_pack, write_pack
from shortcut_bench.store.store import Store


def add_arguments(parser: ArgumentParser) -> None:
    add_results(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.zip", help="the file to write")
    parser.add_argument("--suite", action="append", metavar="NAME", help="may be repeated (default: all that were run)")
    add_force(parser)


def main(arguments: Namespace) -> int:
    out, results = absolute(arguments.out), absolute(arguments.results)
    if not is_pack(out):
        raise InputError(f"--out must name a file that ends in .zip.\nGive --out {out.stem or 'results'}.zip.")
    check_outputs([out], holds_a_pack, force=arguments.force)
    every = [Store(path.parent) for path in sorted(results.glob("*/sweeps"))]
    if not (stores := stores_of(arguments) if arguments.suite else every):
        raise InputError(f"there are no results in {results}.\nGive --results the folder that `run` wrote to.")
    names = [find_plan(store).suite for store in stores]
    write_pack(stores, out)
    say(f"{out} holds {listed(names)}, in {out.stat().st_size / 1e6:.1f} MB.")
    say("It has no image and no model. It does have the label and the group of each validation and test example.")
    return 0
