"""A paper's tables, figures and macros, rebuilt from pinned sweeps under names that never change."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.needs import SELECTION_RULES
from shortcut_bench.reporting.figures.charts import charts
from shortcut_bench.reporting.formats.latex import to_latex
from shortcut_bench.reporting.formats.macros import to_macros
from shortcut_bench.reporting.outputs import write_if_changed
from shortcut_bench.reporting.references import bibliography
from shortcut_bench.reporting.results.findings import Findings, RowResult, gather
from shortcut_bench.reporting.results.sweeps import join, pick_plan
from shortcut_bench.reporting.tables import detail_tables
from shortcut_bench.reporting.tables.across_suites import shown_names, suites_table
from shortcut_bench.reporting.tables.gap_table import gaps_table
from shortcut_bench.reporting.tables.score_tables import main_table, overview_table
from shortcut_bench.reporting.tables.table import Style, Table, check_style
from shortcut_bench.store.archive import Archive, warn_of_empty_folders
from shortcut_bench.store.store import Store

T = TypeVar("T", bound=Struct)
Joining = Callable[[list[Findings]], list[Findings]]

_KINDS: dict[str, Callable[[Findings, Style], Table | None]] = {
    "scores": main_table,
    "overview": overview_table,
    "gaps": gaps_table,
    "selection": detail_tables.rules_table,
    "settings": detail_tables.settings_table,
    "leakage": detail_tables.leakage_table,
    "groups": detail_tables.group_match_table,
    "cost": detail_tables.cost_table,
}


class Pin(Struct, kw_only=True):
    suite: str
    id: str | list[str]
    selection: str | None = None
    with_published: bool = False


class Item(Style, frozen=True, kw_only=True):
    sweep: str | list[str]
    kind: str = "scores"

    @property
    def sweeps(self) -> list[str]:
        return [self.sweep] if isinstance(self.sweep, str) else self.sweep


class Spec(Struct, kw_only=True):
    results: str | list[str] | None = None
    sweeps: dict[str, Any] = {}
    tables: dict[str, Any] = {}
    figures: dict[str, Any] = {}
    macros: dict[str, Any] = {}


def build_paper(
    contents: Mapping[str, Any], path: Path, results: Sequence[Path], out: Path, with_published: Joining
) -> bool:
    """Write everything that the spec at `path` names, or nothing if it has a mistake. False if a cell is missing."""
    spec = _convert(contents, Spec, str(path))
    named = [spec.results] if isinstance(spec.results, str) else spec.results or []
    folders = list(results) or [path.parent / Path(folder).expanduser() for folder in named] or [Path("results")]
    if not (spec.tables or spec.figures or spec.macros):
        raise InputError(f"{path} names nothing to build.\nAdd a [tables.NAME], [figures.NAME] or [macros.NAME].")
    sweeps = {
        name: _pinned(pin, folders, f"[sweeps.{name}] of {path}", with_published) for name, pin in spec.sweeps.items()
    }
    warn_of_empty_folders(folders, dict.fromkeys(sweep[0].plan.suite for sweep in sweeps.values()))
    files: dict[str, bytes | str] = {}
    holes: list[str] = []
    cited: list[tuple[Findings, list[RowResult]]] = []
    for section, make in (("tables", _table), ("figures", _figure), ("macros", _macros)):
        for name, table in getattr(spec, section).items():
            where = f"[{section}.{name}] of {path}"
            item = _item(name, table, sweeps, where)
            used = {alias: sweeps[alias] for alias in item.sweeps}
            findings = [found for sweep in used.values() for found in sweep]
            missing = _holes(findings, item)
            try:
                made = make(name, item, used)
            except InputError as error:
                raise InputError(f"in {where}: {error}") from None
            if taken := {file.casefold() for file in files} & {file.casefold() for file in made}:
                raise InputError(f"{where} would overwrite {min(taken)}.\nGive it another name.")
            files |= made
            cited += [(f, [r for r in f.rows if not item.methods or r.row.name in item.methods]) for f in findings]
            holes += [f"{name}: {hole}" for hole in missing or ["there is nothing to show"] * (not made)]
    files |= bibliography(cited, out)
    for name, content in files.items():
        write_if_changed(out / name, content)
    for problem in dict.fromkeys(problem for sweep in sweeps.values() for problem in sweep[0].archive.problems):
        warn(problem)
    for hole in holes:
        warn(hole)
    say(f"Wrote {', '.join(files) or 'nothing'} in {out}.")
    return not holes


def _convert(table: Any, kind: type[T], where: str) -> T:
    for key in table if isinstance(table, Mapping) else []:
        if key not in kind.__struct_fields__:
            raise unknown_name("key", key, kind.__struct_fields__, where)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"in {where}: {error}.\ndocs/tables.md lists each key and what it takes.") from None


def _pinned(table: Any, folders: list[Path], where: str, with_published: Joining) -> list[Findings]:
    pin = _convert(table, Pin, where)
    if pin.selection not in (None, *SELECTION_RULES):
        raise unknown_name("selection rule", str(pin.selection), SELECTION_RULES, where)
    ids = [pin.id] if isinstance(pin.id, str) else pin.id
    if not ids or not all(ids):
        raise InputError(f"the id in {where} is empty.\n`report --suite {pin.suite}` prints each sweep's id.")
    archive = Archive([Store(folder / pin.suite) for folder in folders])
    first, *others = (pick_plan(archive, prefix) for prefix in dict.fromkeys(ids))
    sweep = join(archive, first, others)
    if strangers := [plan.sweep_id for plan in others if plan not in sweep.parts]:
        raise InputError(
            f"in {where}, sweep {strangers[0]} has other settings or data than {first.sweep_id}.\nPin them apart."
        )
    if pin.with_published and pin.selection:
        raise InputError(f"selection does not go with with_published in {where}.\nLeave one of them out.")
    findings = gather(archive, sweep, pin.selection)
    return with_published(findings) if pin.with_published else findings


def _item(name: str, table: Any, sweeps: Mapping[str, list[Findings]], where: str) -> Item:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f"the name of {where} is also a file's.\nUse letters, digits, '_', '-' and '.' only.")
    item = _convert(table, Item, where)
    check_style(item, where)
    for alias in item.sweeps or [""]:
        if alias not in sweeps:
            raise unknown_name("sweep", alias, sweeps, where)
    return item


def _holes(findings: list[Findings], item: Item) -> list[str]:
    holes = []
    for found in findings:
        statuses = {result.row.name: result.status for result in found.rows}
        names = item.methods or shown_names(findings if item.kind == "suites" else [found], item)
        for name in names:
            if (status := statuses.get(name, "done")) not in ("done", "not_applicable"):
                holes.append(f"{name} is {status} in {found.plan.suite}")
        if absent := [name for name in names if name not in statuses]:
            holes.append(f"the sweep of {found.plan.suite} did not run {', '.join(absent)}")
    return holes


def _only(used: Mapping[str, list[Findings]]) -> list[Findings]:
    if len(used) > 1:
        raise InputError('only macros and tables of kind "suites" take several sweeps.\nName one.')
    return next(iter(used.values()))


def _table(name: str, item: Item, used: Mapping[str, list[Findings]]) -> dict[str, bytes | str]:
    item = msgspec.structs.replace(item, label=item.label or f"tab:{name.encode('ascii', 'ignore').decode()}")
    if item.kind == "suites":
        aliases = [alias for alias, sweep in used.items() for _ in sweep]
        tables = [suites_table([found for sweep in used.values() for found in sweep], item, aliases)]
    elif item.kind in _KINDS:
        tables = [table for found in _only(used) if (table := _KINDS[item.kind](found, item))]
    else:
        raise unknown_name("kind", item.kind, [*_KINDS, "suites"])
    return {f"{name}.tex": to_latex(tables, item)} if tables else {}


def _figure(name: str, item: Item, used: Mapping[str, list[Findings]]) -> dict[str, bytes | str]:
    from shortcut_bench.reporting.figures.drawing import draw

    available = {chart.name: chart for chart in charts(_only(used), item)}
    kind = "distributions" if item.kind == "scores" else item.kind
    if kind not in available:
        if _holes(_only(used), item):
            return {}
        raise unknown_name("kind of figure", kind, available)
    return {f"{name}.{ending}": content for ending, content in draw(available[kind], ["png", "pdf"]).items()}


def _macros(name: str, item: Item, used: Mapping[str, list[Findings]]) -> dict[str, bytes | str]:
    return {f"{name}.tex": to_macros(used, item)}
