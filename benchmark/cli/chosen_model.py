"""The options with which `export` and `predict` name a finished run's model."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shortcut_bench.cli.arguments import add_force, add_results, add_sweep
from shortcut_bench.core.code_versions import imported_files
from shortcut_bench.core.folders import absolute
from shortcut_bench.core.overwriting import check_outputs
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.store.store import Store
from shortcut_bench.suites.names import DEFAULT_SUITE, is_file_name, suite_name

if TYPE_CHECKING:
    from shortcut_bench.models.model import Model


def add_model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--suite", default=DEFAULT_SUITE, metavar="NAME|FILE.toml", help="the suite to use (default: %(default)s)")
    add("--method", required=True, metavar="ROW", help="a row of the table, at its chosen setting")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_results(parser)
    add_sweep(parser)
    add("--selection", metavar="RULE", help="choose the setting by another rule, as for `report`")
    add("--plugin", action="append", default=[], metavar="FILE.py", help="one that the run used; may be repeated")
    add("--model", metavar="FILE.py:FUNCTION", help="your trained model (default: the suite file's model.trained)")
    add("--encoder", metavar="PATH", help="a frozen encoder's file or folder, if it has moved")
    add_force(parser)


def chosen_model(arguments: Namespace, is_ours: Callable[[Path], bool], inputs: Sequence[str] = ()) -> "Model":
    """The model, once --out is known to be free. Results never make us run code, but a named suite file may."""
    store, out = Store(absolute(arguments.results) / suite_name(arguments.suite)), absolute(arguments.out)
    plan = find_plan(store, arguments.sweep)

    from shortcut_bench.api import load_model
    from shortcut_bench.suites.loading import load_suite

    plugins, trained = arguments.plugin, arguments.model
    if is_file_name(arguments.suite):
        suite = load_suite(arguments.suite, plan.preset)[0]
        row = suite.rows.get(arguments.method, {})
        method = suite.methods.get(row.get("method", arguments.method), {})
        tables = [table for table in (row.get("model"), method.get("model"), suite.model) if isinstance(table, dict)]
        trained = trained or next((table["trained"] for table in tables if "trained" in table), None)
        plugins = [*suite.plugins, *plugins]
    named = [*inputs, *plan.users_files(), arguments.suite, *plugins, arguments.encoder or ""]
    check_outputs([out], is_ours, inputs=[*named, *_read_by(trained, out)], force=arguments.force)
    return load_model(
        store.folder,
        arguments.method,
        seed=arguments.seed,
        sweep=arguments.sweep,
        plugins=plugins,
        selection=arguments.selection,
        encoder=arguments.encoder,
        trained=trained,
    )


def _read_by(trained: str | None, out: Path) -> set[Path]:
    """The trained model's code, and `out` if that code names it: its weights may be an earlier export of ours."""
    file = absolute((trained or "").rpartition(":")[0])
    code = imported_files(file) if file.is_file() else set()
    return code | {out} if any(out.name.encode() in each.read_bytes() for each in code) else code
