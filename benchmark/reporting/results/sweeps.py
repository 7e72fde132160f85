"""Which sweep a report is about."""

from dataclasses import dataclass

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
    if matches and (id_prefix is None or len({plan.sweep_id for plan in matches}) == 1):
        return matches[0]
    cause = "several sweeps' ids start" if matches else "no sweep's id starts"
    listing = "\n".join(dict.fromkeys(f"  {describe(plan)}" for plan in matches or plans))
    raise InputError(f"in {folders}, {cause} with {id_prefix!r}.{unread}\nChoose from:\n{listing}")


def describe(plan: Plan) -> str:
    changes = "".join(f", {override}" for override in plan.overrides)
    return plain(f"{plan.sweep_id}  preset {plan.preset}, methods: {len(plan.rows)}, seeds: {len(plan.seeds)}{changes}")


def pick_sweep(archive: Archive, id_prefix: str | None) -> Sweep:
    """Exactly the one named; or else the latest, with what other machines added to it."""
    plan = pick_plan(archive, id_prefix)
    return with_copied_plans(archive, plan) if id_prefix is None else join(archive, plan, [])


def with_copied_plans(archive: Archive, plan: Plan) -> Sweep:
    return join(archive, plan, [other for other in archive.plans() if other.origin != plan.origin])


def join(archive: Archive, plan: Plan, others: list[Plan]) -> Sweep:
    """Add the rows and seeds of those other plans that have the same settings and the same data."""
    rows, seeds = {row.name: row for row in plan.rows}, {row.name: plan.seeds_of(row) for row in plan.rows}
    parts, data = [plan], _fingerprints(archive, plan)
    for other in others:
        if (other.settings_id, other.rule) != (plan.settings_id, plan.rule):
            continue
        if None in data or _fingerprints(archive, other) != data or other.sweep_id in {p.sweep_id for p in parts}:
            continue
        fitting = [row for row in other.rows if settings_of(rows.get(row.name, row)) == settings_of(row)]
        parts += [other] if fitting else []
        for row in fitting:
            their_seeds = other.seeds_of(row)
            known, known_seeds = rows.get(row.name, row), seeds.get(row.name, their_seeds)
            seeds[row.name] = sorted({*known_seeds, *their_seeds})
            candidates = []
            for ours, theirs in zip(known.candidates, row.candidates, strict=True):
                ids = dict(zip([*their_seeds, *known_seeds], [*theirs.run_ids, *ours.run_ids], strict=True))
                candidates.append(replace(ours, run_ids=[ids[seed] for seed in seeds[row.name]]))
            rows[row.name] = replace(known, candidates=candidates)
    return Sweep(replace(plan, rows=list(rows.values())), parts)


def settings_of(row: Row) -> object:
    """By the ids of seed 0. The configs would not do, since they gain fields from release to release."""
    return row.method, row.version, row.rule, [candidate.run_ids[0] for candidate in row.candidates]


def _fingerprints(archive: Archive, plan: Plan) -> list[str | None]:
    return [info.fingerprint if (info := archive.data_info(variant.data_key)) else None for variant in plan.variants]
