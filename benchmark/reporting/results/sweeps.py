"""Which sweep a report is about."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from msgspec.structs import replace

from shortcut_bench.core.errors import InputError
from shortcut_bench.reporting.escaping import plain
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Plan, Row
from shortcut_bench.store.store import Store


@dataclass(frozen=True)
class Sweep:
    """A plan, with whatever was joined to it."""

    plan: Plan
    parts: list[Plan]


def find_plan(store: Store, id_prefix: str | None = None) -> Plan:
    """The plan whose id starts so, or else the latest. InputError if there is none."""
    return pick_plan(Archive([store]), id_prefix)


def pick_plan(archive: Archive, id_prefix: str | None) -> Plan:
    plans = archive.plans()
    folders = " or ".join(str(store.folder) for store in archive.stores)
    unread = "".join(f"\n{problem}." for problem in archive.problems)
    if not plans:
        nearby = sorted({p.parent.name for store in archive.stores for p in store.folder.parent.glob("*/sweeps")})
        others = f" Suites with results there: {', '.join(nearby)}." if nearby and not unread else ""
        raise InputError(
            f"there is no sweep in {folders}.{unread}\nRun the suite, or check --suite and --results.{others}"
        )
    matches = [plan for plan in plans if plan.sweep_id.startswith(id_prefix or "")]
    if id_prefix is None:
        # Imported rows join the latest sweep on their data.
        trained = (plan for plan in plans if not plan.is_import and _is_compatible(archive, plans[0], plan))
        return next(trained, plans[0]) if plans[0].is_import else plans[0]
    if len({plan.sweep_id for plan in matches}) == 1:
        return matches[0]
    cause = "several sweeps' ids start" if matches else "no sweep's id starts"
    listing = "\n".join(dict.fromkeys(f"  {describe(plan)}" for plan in matches or plans))
    raise InputError(f"in {folders}, {cause} with {id_prefix!r}.{unread}\nChoose from:\n{listing}")


def describe(plan: Plan) -> str:
    changes = "".join(f", {key}={value}" for key, value in plan.settings.items())
    return plain(f"{plan.sweep_id}  preset {plan.preset}, methods: {len(plan.rows)}, seeds: {len(plan.seeds)}{changes}")


def pick_sweep(archive: Archive, id_prefix: str | None) -> Sweep:
    """Exactly the one named; or else the latest, with what other machines added to it."""
    plan = pick_plan(archive, id_prefix)
    return with_copied_plans(archive, plan) if id_prefix is None else join(archive, plan, [])


def with_copied_plans(archive: Archive, plan: Plan) -> Sweep:
    """Within one source, only the latest row of a name counts. Imports are a source of their own."""
    own, others, latest = source_of(archive, plan), [], dict[object, object]()
    for other in archive.plans():
        source = source_of(archive, other)
        if (source != own or other.is_import) and _is_compatible(archive, plan, other):
            rows = [r for r in other.rows if latest.setdefault((source, r.name), settings_of(r)) == settings_of(r)]
            others.append(replace(other, rows=rows))
    return join(archive, plan, others)


def source_of(archive: Archive, plan: Plan) -> tuple[str, ...]:
    """The machine that ran it, and the folders or packs that hold it."""
    return plan.origin, *(str(store.folder) for store in archive.stores if store.plan_path(plan.sweep_id).exists())


def join(archive: Archive, plan: Plan, others: list[Plan]) -> Sweep:
    """Add the rows and seeds of those other plans that have the same settings and the same data."""
    rows, parts = {row.name: row for row in plan.rows}, {plan.sweep_id: plan}
    for other in others:
        if other.rows and other.sweep_id not in parts and _is_compatible(archive, plan, other):
            parts[other.sweep_id] = other
            for row in (named_apart(archive, other, row, rows) for row in other.rows):
                # Every plan's seeds count up from 0, so the longer list holds the shorter.
                rows[row.name] = max(rows.get(row.name, row), row, key=lambda each: len(each.candidates[0].run_ids))
    seeds = max((part.seeds for part in parts.values()), key=len)
    return Sweep(replace(plan, rows=list(rows.values()), seeds=seeds), list(parts.values()))


def named_apart(archive: Archive, plan: Plan, row: Row, known: Mapping[str, Row]) -> Row:
    """If a known row has its name and other settings, it gets a number, and a label that says where it is from.

    A method's rows in the two regimes get the same number.
    """
    twins = [each for each in plan.rows if each.stem == row.stem]
    stems = chain([row.stem], (f"{row.stem}_{number}" for number in count(2)))

    def is_free(stem: str) -> bool:
        return all(settings_of(known.get(twin.named(stem), twin)) == settings_of(twin) for twin in twins)

    if (name := row.named(next(filter(is_free, stems)))) == row.name:
        return row
    folders = source_of(archive, plan)[1:]
    where = Path(folders[0]).parent.name if 0 < len(folders) < len(archive.stores) else f"sweep {plan.sweep_id[:6]}"
    return replace(row, name=name, label=f"{row.label} ({where})")


def settings_of(row: Row) -> object:
    """By the ids of seed 0. The configs would not do, since they gain fields from release to release."""
    return row.method, row.version, row.rule, [candidate.run_ids[0] for candidate in row.candidates]


def _is_compatible(archive: Archive, plan: Plan, other: Plan) -> bool:
    if not (plan.is_import or other.is_import) and (other.settings_id, other.rule) != (plan.settings_id, plan.rule):
        return False
    infos = ((archive.data_info(variant.data_key) for variant in each.variants) for each in (plan, other))
    ours, theirs = ([info and info.fingerprint for info in each] for each in infos)
    return ours == theirs and None not in ours
