"""`audit`: find what a trained model's score moves with."""

from argparse import ArgumentParser, Namespace

from shortcut_bench.cli.arguments import as_fields
from shortcut_bench.cli.own_model import add_subject_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--attributes", required=True, metavar="a,b", help="what the model might lean on; without any, use `discover`"
    )
    parser.add_argument("--unbinned", metavar="a,b", help="attributes whose numbers are codes, such as a site's")
    parser.add_argument("--out", default="audit", metavar="DIR", help="for the page and the tables (default: ./audit)")
    add_subject_options(parser)


def main(arguments: Namespace) -> int:
    from rich.console import Console
    from rich.table import Column, Table

    from shortcut_bench.core.console import say, warn
    from shortcut_bench.core.folders import absolute
    from shortcut_bench.diagnose.audit.audit import audit
    from shortcut_bench.diagnose.audit.findings import CAUTION
    from shortcut_bench.reporting.escaping import plain

    found = audit(**as_fields(arguments))
    figures = (Column(name, justify="right") for name in ("points", "95% interval"))
    table = Table("attribute", *figures, "flagged", "", box=None, pad_edge=False)
    for effect in found.effects:
        gap = effect.held_fixed
        cells = (f"{100 * gap.size:.1f}", f"{100 * gap.low:.1f} to {100 * gap.high:.1f}") if gap else ("n/a", "")
        table.add_row(
            plain(effect.attribute.name), *cells, "yes" if effect.flagged else "", plain(found.remark(effect))
        )
    print(plain(found.answer), plain(found.worst_group), "", sep="\n")
    Console(markup=False, highlight=False, emoji=False).print(table)
    print(f"\n{CAUTION}", flush=True)
    if found.example_word == "image" and not any(effect.flagged for effect in found.effects):
        say("A shortcut that is in none of these columns may still be found by `discover`.")
    for note in found.notes:
        say(plain(note))
    for warning in found.warnings:
        warn(plain(warning))
    say(f"Open {absolute(arguments.out) / 'audit.html'}; audit.csv and groups.csv lie beside it.")
    return 0
