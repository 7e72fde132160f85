"""What users stored with earlier releases, brought up to date as it is read. No other module knows of those releases.

Format 1 is that of releases up to 0.1.0.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from shortcut_bench.core.code_versions import imported_files, source_version
from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import content_digest
from shortcut_bench.core.overrides import flat_settings
from shortcut_bench.core.registry import Registry

Table = dict[str, Any]

_FIRST_BALANCED_METHODS = ("afr", "chroma_swap", "xrm")
_FIRST_PATH_KEYS = {"table": ["file", "images"], "folders": ["images"]}
_FIRST_METHODS = (
    *("invariant", "naive_class", "naive_vae_class", "naive_independent", "class_conditional", "jtt", "chroma_z1"),
    *("chroma_z2", "majority", "chroma_swap", "afr", "lff", "xrm", "sitar", "dfr", "group_dro", "subg", "rwg"),
)
_FIRST_ENCODERS = ("conv", "conv2", "conv4", "densenet121", "resnet18", "resnet50")

_REMOVED_KEYS = {
    "afr": ["refit"],
    "dfr": ["features", "scaling", "refit_on_both"],
    "dpe": ["centre"],
    "fg_ccdb": ["identify_rate"],
    "george": ["erm_rate"],
    "lff": ["as_released"],
    "shallow_first": ["traces"],
    "spare": ["identify_rate"],
    "xrm": ["check_twins", "own_twin_rates", "twin_batch_size"],
}
"""By method, or by source of groups."""
_TUNED_GRIDS: dict[str, Table] = {
    "naive_class": {"training": {"class_balanced": [False, True]}},
    "jtt": {"upweight": [2, 5, 10, 20, 50, "balanced"]},
    "afr": {"gamma": [1, 2, 3, 4, 8, 16], "pull": [0, 0.1]},
    "lff": {"q": [0.1, 0.3, 0.5, 0.7]},
    "masktune": {"tune_rate": [0.1, 1.0]},
    "xrm": {"eta": [0.001, 0.01, 0.1], "selection": "inferred_groups"},
    "dfr": {"inverse_strength": [10, 3, 1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01]},
    "group_dro": {"adjustment": [0, 2], "training": {"weight_decay": [0, 0.01]}},
    "subg": {"training": {"weight_decay": [0, 0.01]}},
    "rwg": {"training": {"weight_decay": [0, 0.01]}},
}
"""What the rows `METHOD_tuned` searched."""
_REMOVED_ROWS = {
    "tuned": "A method is now selected on validation data by default, and --trials N searches its ranges.",
    "balanced": "The classes are now balanced by default. On Table 6's suites, add --set training.class_balanced=true.",
    "augmented": "Give every row the same, with --set training.augmentation=flip_shift --set training.schedule=cosine.",
}
_REMOVED_ROW = re.compile(rf"(.+)_({'|'.join(_REMOVED_ROWS)})")


def upgraded_plan(plan: Table) -> Table:
    for row in plan["rows"]:
        if row.get("always_balanced") is None:
            row["always_balanced"] = row["method"] in _FIRST_BALANCED_METHODS
    for variant in plan["variants"]:
        if variant.get("path_keys") is None:
            variant["path_keys"] = _FIRST_PATH_KEYS.get(variant["data"].get("source"), [])
    return plan | {"settings": flat_settings(plan.get("overrides", [])), "sources": _sources_of(plan)}


def _sources_of(plan: Table) -> list[tuple[str, str]]:
    """Format 1 knew a plugin only by the digest in its rows. One that no longer has that digest gets none."""
    sources = []
    for file in map(Path, [*plan.get("suite_files", []), *plan.get("plugins", [])]):
        if file.is_absolute() and file.is_file() and (file.suffix != ".py" or source_version(file) in str(plan)):
            sources += [(str(each), content_digest(each)) for each in imported_files(file)]
        else:
            sources.append((str(file), ""))
    return sources


def upgraded_record(record: Table) -> Table:
    trained = sum(stage["seconds"] for stage in record.get("stages", []) if not stage["reused"])
    return record | {"fit_seconds": max(0.0, record.get("wall_seconds", 0.0) - trained)}


def upgraded_model(weights: Table, notes: Table) -> tuple[Table, Table]:
    """A finished model's tensors and notes."""
    method, model = notes["method"], notes["model"]
    notes = {
        "users_method": method not in _FIRST_METHODS,
        "users_encoder": model["encoder"] not in _FIRST_ENCODERS,
        "input_shape": notes["image_shape"],
    } | notes
    parts = method.split("+")
    if notes["users_method"] and len(parts) == 1:
        return weights, notes
    if "dfr" in parts and notes["settings"].get("features") == "encoder":
        notes["model"] = model | {"head_width": 0}
    if method == "dpe":
        weights = {"head.last_layer.origin": weights["head.last_layer.scales"].new_zeros(())} | weights
    removed = [key for part in parts for key in _REMOVED_KEYS.get(part, [])]
    return weights, notes | {"settings": {key: each for key, each in notes["settings"].items() if key not in removed}}


def first_feed(folder: Path, contents: str) -> tuple[Any, Any] | None:
    """The mean and deviation with which format 1 fed an `hf:` encoder whose `contents` are its files' digest alone."""
    if len(contents) == 16:
        with suppress(OSError, ValueError, KeyError):
            stated = json.loads((folder / "preprocessor_config.json").read_bytes())
            return (stated["image_mean"], stated["image_std"]) if stated.get("do_normalize", True) else (0, 1)
    return None


def upgraded_suite(suite: Table, registry: Registry[Any], our_rows: Collection[str]) -> Table:
    """The user's suite files, merged. They state no version, so we go by the keys and the rows that they name.

    `registry` has today's methods.
    """
    known, stops = {*registry.names(), *our_rows}, suite.get("training", {}).get("stops")
    rows = {name: dict(row) for name, row in suite.get("rows", {}).items()}
    for name in (*suite.get("default_methods", []), *suite.get("row_seeds", {}), *list(rows)):
        if name not in known and "method" not in (own := rows.get(name, {})) and (old := _old_row(name, rows, known)):
            shown = {"shown": "named" if "default_methods" in suite else "default"}
            base, *kinds = re.split(rf"_({'|'.join(_REMOVED_ROWS)})", name)
            old["label"] = ", ".join([registry.get(base).label if base in registry.names() else base, *kinds[::2]])
            if stops and "stops" in old["training"]:
                old["training"]["stops"] = stops
            rows[name] = old | shown | own | {"training": old["training"] | own.get("training", {})}
    methods = {name: dict(table) for name, table in suite.get("methods", {}).items()}
    upgraded, dropped = suite | {"methods": methods, "rows": rows}, set()
    for method, table in (("", upgraded), *methods.items(), *((row.get("method"), row) for row in rows.values())):
        parts = [part for part in str(method).split("+") if part in registry.built_in]
        if "dfr" in parts and table.get("features") == "encoder":
            table["model"] = table.get("model", {}) | {"head_width": 0}
        dropped |= {key for part in parts for key in _REMOVED_KEYS.get(part, []) if table.pop(key, None) is not None}
        if isinstance(table.get("training"), dict):
            table["training"] = {key: value for key, value in table["training"].items() if key != "test_blind"}
    if dropped and (keys := ", ".join(sorted(dropped))) not in _warned_of:
        _warned_of.add(keys)
        warn(f"each method now runs as its authors made it. CHANGELOG.md says what replaces the suite's {keys}.")
    return upgraded


_warned_of: set[str] = set()


def check_not_removed(row: str, is_defined: bool) -> None:
    """For a row that the command line names."""
    if not is_defined and (found := _REMOVED_ROW.fullmatch(row)):
        method = row.split("_tuned")[0] if "_tuned" in row else found[1]
        raise InputError(f"there is no row {row!r}: use {method}.\n{_REMOVED_ROWS[found[2]]}")


def _old_row(name: str, rows: Table, known: Collection[str]) -> Table | None:
    """A row that 0.1.0 had built in, as a row of the suite's own."""
    if not (found := _REMOVED_ROW.fullmatch(name)):
        return None
    base, kind = found.groups()
    row: Table = {"method": base} if base in known else _old_row(base, rows, known) or {}
    row |= rows.get(base, {})
    if "method" not in row or (kind == "tuned" and base not in _TUNED_GRIDS):
        return None
    training = row.get("training", {})
    if kind == "tuned":
        row |= {"selection": "auto"} | _TUNED_GRIDS[base]
        training = {"stops": 12} | row.get("training", {})
    if kind == "balanced" or name in ("naive_class_augmented", "invariant_augmented"):
        training = training | {"class_balanced": True}
    if kind == "augmented":
        training = training | {"schedule": "cosine", "augmentation": "flip_shift"}
    return row | {"training": training}
