"""What users stored with earlier releases, brought up to date as it is read. No other module knows of those releases.

Format 1 is that of releases up to 0.1.0.
"""

from pathlib import Path
from typing import Any

from shortcut_bench.core.code_versions import imported_files, source_version
from shortcut_bench.core.files import content_digest
from shortcut_bench.core.overrides import flat_settings

Table = dict[str, Any]

_FIRST_BALANCED_METHODS = ("afr", "chroma_swap", "xrm")
_FIRST_PATH_KEYS = {"table": ["file", "images"], "folders": ["images"]}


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
