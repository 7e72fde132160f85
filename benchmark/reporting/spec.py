"""A paper's tables, figures and macros, rebuilt from pinned sweeps under names that never change."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.errors import InputError, check_names
from shortcut_bench.reporting.figures.charts import charts
from shortcut_bench.reporting.formats.latex import to_latex, to_latex_sentence
from shortcut_bench.reporting.formats.macros import to_macros
from shortcut_bench.reporting.outputs import Outputs
from shortcut_bench.reporting.references import bibliography
from shortcut_bench.reporting.results.findings import Findings, gather
from shortcut_bench.reporting.results.frame import Frame, frames_of
from shortcut_bench.reporting.results.sweeps import join, pick_plan
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.across import suites_table
from shortcut_bench.reporting.tables.details import DETAILS, compute_statement
from shortcut_bench.reporting.tables.scores import main_table, overview_table
from shortcut_bench.store.archive import Archive, warn_of_empty_folders
from shortcut_bench.store.store import Store

T = TypeVar("T", bound=Struct)
Joining = Callable[[list[Findings]], list[Findings]]
Files = dict[str, bytes | str]
_KINDS = {"scores": main_table, "overview": overview_table} | {kind: make for kind, (_, make) in DETAILS.items()}


class Pin(Struct, kw_only=True):
    suite: str
    id: str | list[str]
    selection: str | None = None
    with_published: bool = False


class Item(Style, frozen=True, kw_only=True):
    sweep: str | list[str]
    kind: str = "scores"
    x_label: str | None = None
    y_label: str | None = None


class Spec(Struct, kw_only=True):
    results: str | list[str] = []
    sweeps: dict[str, Any] = {}
    tables: dict[str, Any] = {}
    figures: dict[str, Any] = {}
    macros: dict[str, Any] = {}


def build_paper(
    contents: Mapping[str, Any], path: Path, results: Sequence[Path], out: Path, with_published: Joining, force: bool
) -> bool:
    """Write everything that the spec at `path` names, or nothing if it has a mistake. False if a cell is missing."""
    where = str(path)
    files: Files = {}
    sweeps, holes, shown = {}, list[str](), list[Frame]()
    try:
        spec = _convert(contents, Spec)
        if not (spec.tables or spec.figures or spec.macros):
            raise InputError("there is nothing to build.\nAdd a [tables.NAME], [figures.NAME] or [macros.NAME].")
        folders = list(results) or [path.parent / Path(each).expanduser() for each in _each(spec.results)]
        for name, pin in spec.sweeps.items():
            where = f"[sweeps.{name}] of {path}"
            sweeps[name] = _pinned(_convert(pin, Pin), folders or [Path("results")], with_published)
        for section, make in (("tables", _table), ("figures", _figure), ("macros", _macros)):
            for name, table in getattr(spec, section).items():
                where = f"[{section}.{name}] of {path}"
                if not re.fullmatch(r"\w[\w.-]{0,99}", name):
                    raise InputError("the name is also a file's.\nUse letters, digits, '_', '-' and '.' only.")
                (item := _convert(table, Item)).check("its keys")
                check_names("sweep", _each(item.sweep) or [""], sweeps)
                used = [(alias, found) for alias in dict.fromkeys(_each(item.sweep)) for found in sweeps[alias]]
                frames = frames_of([found for _, found in used], item)
                made = make(name, item, frames, [alias for alias, _ in used])
                if taken := {file.casefold() for file in files} & {file.casefold() for file in made}:
                    raise InputError(f"it would overwrite {min(taken)}.\nGive it another name.")
                files, shown = files | made, shown + frames
                missing = list(_holes(frames, item)) or ([] if made else ["there is nothing to show"])
                holes += [f"{name}: {hole}" for hole in missing]
    except InputError as error:
        raise InputError(f"in {where}: {error}") from None
    warn_of_empty_folders(folders, dict.fromkeys(sweep[0].plan.suite for sweep in sweeps.values()))
    files |= bibliography(shown, out)
    Outputs(out).write(files, [str(path)], force)
    for problem in dict.fromkeys([*(p for sweep in sweeps.values() for p in sweep[0].reader.archive.problems), *holes]):
        warn(problem)
    say(f"Wrote {', '.join(files)} in {out}.")
    return not holes


def _each(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _convert(table: Any, kind: type[T]) -> T:
    if isinstance(table, Mapping):
        check_names("key", table, kind.__struct_fields__)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.\ndocs/tables.md lists each key and what it takes.") from None


def _pinned(pin: Pin, folders: list[Path], with_published: Joining) -> list[Findings]:
    if not (pin.id and all(_each(pin.id))):
        raise InputError(f"the id is empty.\n`report --suite {pin.suite}` prints each sweep's id.")
    if pin.with_published and pin.selection:
        raise InputError("selection does not go with with_published.\nLeave one of them out.")
    archive = Archive([Store(folder / pin.suite) for folder in folders])
    first, *others = (pick_plan(archive, prefix) for prefix in _each(pin.id))
    sweep = join(archive, first, others)
    if strangers := [plan.sweep_id for plan in others if plan not in sweep.parts]:
        raise InputError(f"sweep {strangers[0]} has other settings or data than {first.sweep_id}.\nPin them apart.")
    findings = gather(archive, sweep, pin.selection)
    return with_published(findings) if pin.with_published else findings


def _holes(frames: list[Frame], item: Item) -> Iterator[str]:
    for frame in frames:
        suite, names = frame.found.plan.suite, [result.row.name for result in frame.rows]
        yield from (f"{r.row.name} is {r.status} in {suite}" for r in frame.rows if not r.is_complete)
        wanted = frame.counts_as if item.methods or item.kind == "suites" else names
        if absent := [name for name in wanted if name not in names]:
            yield f"the sweep of {suite} did not run {', '.join(absent)}"


def _check_one_sweep(aliases: list[str]) -> None:
    if len(set(aliases)) > 1:
        raise InputError('only macros and the kinds "suites" and "compute" take several sweeps.\nName one.')


def _table(name: str, item: Item, frames: list[Frame], aliases: list[str]) -> Files:
    check_names("kind", [item.kind], [*_KINDS, "suites", "compute"])
    item = msgspec.structs.replace(item, label=item.label or f"tab:{name.encode('ascii', 'ignore').decode()}")
    if item.kind == "compute":
        return {f"{name}.tex": to_latex_sentence(compute_statement(frames))}
    if item.kind == "suites":
        return {f"{name}.tex": to_latex([suites_table(frames, item, aliases)], item)}
    _check_one_sweep(aliases)
    tables = [table for frame in frames if (table := _KINDS[item.kind](frame, item))]
    return {f"{name}.tex": to_latex(tables, item)} if tables else {}


def _figure(name: str, item: Item, frames: list[Frame], aliases: list[str]) -> Files:
    from shortcut_bench.reporting.figures.drawing import draw

    _check_one_sweep(aliases)
    available = {chart.name: chart for chart in charts(frames, item)}
    kind = "distributions" if item.kind == "scores" else item.kind
    if kind not in available and any(_holes(frames, item)):
        return {}
    check_names("kind of figure", [kind], available)
    labels: Any = {axis: label for axis in ("x_label", "y_label") if (label := getattr(item, axis)) is not None}
    return {
        f"{name}.{ending}": content
        for ending, content in draw(available[kind]._replace(**labels), ["png", "pdf"]).items()
    }


def _macros(name: str, item: Item, frames: list[Frame], aliases: list[str]) -> Files:
    sweeps = {alias: [f for f, own in zip(frames, aliases, strict=True) if own == alias] for alias in aliases}
    return {f"{name}.tex": to_macros(sweeps, item)}
