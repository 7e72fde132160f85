"""`list`: the suites and the methods."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE", help="list its methods too")


def main(arguments: Namespace) -> int:
    from rich.console import Console
    from rich.table import Table

    from shortcut_bench.core.settings import field_types
    from shortcut_bench.methods.shared.method import METHODS
    from shortcut_bench.plugins.loading import load_plugins
    from shortcut_bench.suites.loading import load_suite
    from shortcut_bench.suites.names import built_in_suites

    load_plugins(arguments.plugin)
    suites, methods = Table("suite", "task", box=None), Table("method", "label", "is given", "settings", box=None)
    for name in built_in_suites():
        suites.add_row(name, load_suite(name, "quick")[0].title)
    for method in map(METHODS.get, METHODS.names()):
        given = ", ".join(need.replace("_", " ") for need in method.needs)
        methods.add_row(method.name, method.label, given, ", ".join(field_types(method)))
    for table in (suites, methods):
        table.columns[0].no_wrap = True
        table.columns[-1].overflow = "fold"
    Console(markup=False, highlight=False, emoji=False).print(suites, "", methods)
    return 0
