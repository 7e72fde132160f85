"""chosen.toml: a suite file that runs each row again with the setting that was chosen for it, and no search."""

import os
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from shortcut_bench.core.folders import absolute, each_path, prefix_and_path
from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.reporting.escaping import plain
from shortcut_bench.reporting.results.findings import Findings, RowResult


def chosen_suites(findings: list[Findings], folder: Path) -> dict[str, str]:
    """One for each data set, by file name. There is none where no row had a choice to make."""
    files = {}
    for number, found in enumerate(findings, 1):
        suffix = f"_{number}" if len(findings) > 1 else ""
        if any(result.selects and result.chosen for result in found.own_rows):
            name = f"chosen{suffix}.toml"
            files[name] = _header(found, name) + tomli_w.dumps(_without_none(_suite(found, suffix, folder)))
    return files


def _trained_rows(found: Findings) -> list[RowResult]:
    return [result for result in found.own_rows if result.chosen and not result.row.is_imported]


def _header(found: Findings, name: str) -> str:
    rows = _trained_rows(found)
    # Without this, every method of a plugin would join the table.
    only = f" --methods {','.join(result.row.name for result in rows)}" if found.plan.plugins else ""
    lines = [
        f"The settings that sweep {found.plan.sweep_id} chose. The preset changes nothing in these rows.",
        f"    python run_all.py --suite {name}{only}",
    ]
    if partial := [result.row.name for result in rows if result.status == "partial"]:
        lines.append(f"These had not finished every run, so their choice may change: {', '.join(partial)}.")
    return "".join(f"# {plain(line)}\n" for line in lines)


def _suite(found: Findings, suffix: str, folder: Path) -> dict[str, Any]:
    plan, rows = found.plan, _trained_rows(found)
    own = [result for result in rows if result.row.name != result.row.method]
    counts = {result.row.name: len(plan.seeds_of(result.row)) for result in rows}
    fewer = {name: count for name, count in counts.items() if count < len(plan.seeds)}
    return {
        "name": f"{plan.suite[:40]}_chosen{suffix}",
        "title": plan.title,
        "default_methods": [result.row.name for result in rows],
        "seeds": len(plan.seeds),
        **({"row_seeds": fewer} if fewer else {}),
        "selection": found.rule,
        "metric": plan.metric,
        "layout": plan.layout,
        "also_show": plan.also_show,
        "notes": plan.notes,
        "quoted": msgspec.to_builtins(plan.quoted),
        "plugins": [_relative(file, folder) for file in plan.plugins],
        **plan.shared,
        **({"model": _with_relative_paths(plan.shared["model"], folder)} if "model" in plan.shared else {}),
        "data": found.variant.data | each_path(found.variant.paths, lambda path: _relative(path, folder)),
        "shortcut": found.variant.shortcut,
        "methods": {result.row.name: _row(result, plan.shared, folder) for result in rows if result not in own},
        "rows": {result.row.name: {"method": result.row.method} | _row(result, plan.shared, folder) for result in own},
    }


def _row(result: RowResult, shared: dict[str, Any], folder: Path) -> dict[str, Any]:
    assert result.chosen
    config = result.chosen.candidate.config

    def own(table: str) -> dict[str, Any]:
        """`steps` without `epochs` would cancel the latter."""
        stated = shared.get(table, {})
        return {key: value for key, value in config[table].items() if key == "epochs" or stated.get(key) != value}

    keys = {
        "label": result.row.label,
        "selection": result.rule if result.selects or result.rule != INFERRED_GROUPS else None,
        # So that the new table still says what information went into the choice.
        "chosen_by": result.rule if len(result.trials) > 1 else result.row.chosen_by,
        "group_labels": result.row.group_labels or None,
        "training": own("training"),
        "model": _with_relative_paths(own("model"), folder),
    }
    return keys | config["method"]


def _with_relative_paths(model: dict[str, Any], folder: Path) -> dict[str, Any]:
    """And without what the planner fills in."""
    stated = {key: value for key, value in model.items() if key not in ("contents", "answers")}
    return stated | {key: _relative(stated[key], folder) for key in ("encoder", "weights", "trained") if key in stated}


def _relative(text: str, folder: Path) -> str:
    """So that the file names no home folder, and works in any copy of the project."""
    prefix, path = prefix_and_path(text)
    if not path.is_absolute():
        return text
    relative = Path(os.path.relpath(absolute(path.parent) / path.name, absolute(folder))).as_posix()
    return prefix + (relative if relative.startswith(".") else f"./{relative}")


def _without_none(table: dict[str, Any]) -> dict[str, Any]:
    """TOML has no such value, and it is the default of every key that can take it."""
    kept = {key: value for key, value in table.items() if value is not None}
    return {key: _without_none(value) if isinstance(value, dict) else value for key, value in kept.items()}
