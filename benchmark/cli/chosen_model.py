"""The options with which `export` and `predict` name a finished run's model."""

import zipfile
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from shortcut_bench.cli.arguments import add_results, add_suite, add_sweep, store_of
from shortcut_bench.core.code_versions import imported_files
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import absolute
from shortcut_bench.core.overwriting import Targets
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.suites.names import is_file_name

if TYPE_CHECKING:
    from shortcut_bench.models.model import Model


def add_model_options(parser: ArgumentParser) -> None:
    add_suite(parser)
    parser.add_argument("--method", required=True, metavar="ROW", help="a row of the table, at its chosen setting")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_results(parser)
    add_sweep(parser)
    parser.add_argument("--selection", metavar="RULE", help="choose the setting by another rule, as for `report`")
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="a plugin file that the run used; may be repeated",
    )
    parser.add_argument(
        "--model", metavar="FILE.py:FUNCTION", help="your trained model (default: the suite file's model.trained)"
    )
    parser.add_argument("--encoder", metavar="PATH", help="a frozen encoder's file or folder, if it has moved")


def checked_out(arguments: Namespace, example: str) -> Targets:
    out, cure = absolute(arguments.out), f"Give --out another name, such as {example}."
    if out.is_dir():
        raise InputError(f"--out is {arguments.out}, which is a folder.\nName a file, such as {example}.")
    targets = Targets.at([out], cure)
    targets.refuse_among(find_plan(store_of(arguments), arguments.sweep).users_files())
    return targets


def _spare_weights(out: Path, trained: str) -> None:
    """Native code may read them, unseen by `Targets`: any binary file but an export, or one that the code names."""
    if not out.is_file():
        return
    code = b"".join(file.read_bytes() for file in imported_files(absolute(trained.rpartition(":")[0])))
    with out.open("rb") as file:
        is_binary = b"\0" in file.read(1024)
    if is_binary and (out.name.encode() in code or not _is_an_export(out)):
        raise InputError(f"{out} may hold your model's weights, and would be overwritten.\nGive --out another name.")


def _is_an_export(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith("/model.json") for name in archive.namelist())
    return False


def chosen_model(arguments: Namespace) -> "Model":
    """Results never make us run code, but a suite file that the user names may."""
    store = store_of(arguments)
    preset = find_plan(store, arguments.sweep).preset

    from shortcut_bench.api import load_model
    from shortcut_bench.suites.loading import load_suite

    plugins, trained = arguments.plugin, arguments.model
    if is_file_name(arguments.suite):
        suite = load_suite(arguments.suite, preset)[0]
        row = suite.rows.get(arguments.method, {})
        method = suite.methods.get(row.get("method", arguments.method), {})
        tables = [table for table in (row.get("model"), method.get("model"), suite.model) if isinstance(table, dict)]
        trained = trained or next((table["trained"] for table in tables if "trained" in table), None)
        plugins = [*suite.plugins, *plugins]
    model = load_model(
        store.folder,
        arguments.method,
        seed=arguments.seed,
        sweep=arguments.sweep,
        plugins=plugins,
        selection=arguments.selection,
        encoder=arguments.encoder,
        trained=trained,
    )
    if trained and Path(trained.rpartition(":")[0]).is_file():
        _spare_weights(absolute(arguments.out), trained)
    return model
