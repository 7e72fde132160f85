"""Whether a fresh process could find all the code that a plan names."""

import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from shortcut_bench.core.code_versions import imported_files
from shortcut_bench.core.parts import kind_names
from shortcut_bench.core.registry import Registry
from shortcut_bench.datasets.preparation import SHORTCUTS, SOURCES
from shortcut_bench.methods.shared.group_sources import GROUP_SOURCES
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.methods.shared.pairs import PAIR
from shortcut_bench.nets.encoders import ENCODERS
from shortcut_bench.store.plan import Plan
from shortcut_bench.suites.plugins import ENTRY_POINT_GROUP


def only_in_this_process(plan: Plan) -> list[str]:
    """The names that a notebook or a script registered, as opposed to a plugin."""
    names: list[tuple[Registry[Any], set[str]]] = [
        (METHODS, {row.method.rpartition(PAIR)[2] for row in plan.rows}),
        (GROUP_SOURCES, {row.method.rpartition(PAIR)[0] for row in plan.rows}),
        (ENCODERS, {row.candidates[0].config["model"]["encoder"] for row in plan.rows}),
        (SOURCES, {variant.data["source"] for variant in plan.variants}),
        (SHORTCUTS, {kind for variant in plan.variants for kind in kind_names(variant.shortcut)}),
    ]
    users = [
        (name, registry.get(name).__module__)
        for registry, used in names
        for name in sorted(used & set(registry.names()) - set(registry.built_in))
    ]
    if not users:
        return []
    files = {file for plugin in plan.plugins for file in imported_files(Path(plugin))}
    packages = {"shortcut_bench", *(entry.module.split(".")[0] for entry in entry_points(group=ENTRY_POINT_GROUP))}

    def is_loaded_by_workers(module: str) -> bool:
        file = getattr(sys.modules.get(module), "__file__", None)
        return module.split(".")[0] in packages or (file is not None and Path(file).resolve() in files)

    return [name for name, module in users if not is_loaded_by_workers(module)]
