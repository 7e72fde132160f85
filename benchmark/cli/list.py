"""`list`: the suites and the methods."""

import shutil
from argparse import ArgumentParser, Namespace
from textwrap import TextWrapper

_LEAST_WIDTH = 24


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE", help="also list this file's methods")


def main(arguments: Namespace) -> int:
    from shortcut_bench.core.settings import field_types
    from shortcut_bench.methods.shared.method import METHODS
    from shortcut_bench.suites.loading import load_suite
    from shortcut_bench.suites.names import built_in_suites
    from shortcut_bench.suites.plugins import load_plugins

    load_plugins(arguments.plugin)
    suites = {name: load_suite(name, "quick")[0] for name in built_in_suites()}
    _print("Suites, for --suite:", {name: [suite.title, suite.caution] for name, suite in suites.items()})
    methods = {}
    for method in map(METHODS.get, METHODS.names()):
        needs = " and ".join(sorted(need.replace("_", " ") for need in method.needs))
        settings = ", ".join(field_types(method))
        methods[method.name] = [f"{method.label} (needs {needs})" if needs else method.label]
        if settings:
            methods[method.name].append(f"settings: {settings}")
    _print("\nMethods, for --methods:", methods)
    return 0


def _print(heading: str, entries: dict[str, list[str]]) -> None:
    """Each name with its paragraphs beside it. Lines break only at spaces, so that a name can be copied."""
    from rich.console import Console

    console, margin = Console(markup=False, highlight=False, emoji=False), max(map(len, entries)) + 4
    width = max(shutil.get_terminal_size().columns - margin, _LEAST_WIDTH)
    wrapper = TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    console.print(heading, style="bold", soft_wrap=True)
    for name, paragraphs in entries.items():
        lines = [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]
        console.print((f"  {name}".ljust(margin) + f"\n{' ' * margin}".join(lines)).rstrip(), soft_wrap=True)
