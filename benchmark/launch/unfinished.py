"""Which of a plan's runs still have to be trained."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from shortcut_bench.core.errors import unknown_name
from shortcut_bench.runs.recording import finished_record, known_fingerprint
from shortcut_bench.selection.search import Choices
from shortcut_bench.store.plan import Plan, PlannedRun, distinct_runs
from shortcut_bench.store.store import Store


def ids_to_rerun(plan: Plan, names: Sequence[str]) -> set[str]:
    """The runs that --rerun names: by their row, by their method, or `all`."""
    known = {name for row in plan.rows for name in (row.name, row.method)}
    for name in names:
        if name not in known and name != "all":
            raise unknown_name("method", name, known, "--rerun (it must be one of this sweep's)")
    rows = [row for row in plan.rows if {"all", row.name, row.method} & set(names)]
    stand_ins = {run.run_id for run in replace(plan, rows=rows).runs()}
    return stand_ins | {run_id for row in rows for candidate in row.candidates for run_id in candidate.run_ids}


def unfinished_runs(
    store: Store, plan: Plan, rerun: Collection[str], among: Sequence[PlannedRun] | None = None
) -> list[PlannedRun]:
    """The runs that are missing, failed, damaged (which are set aside) or to be rerun."""
    fingerprints = {variant.data_key: known_fingerprint(store, variant) for variant in plan.variants}
    choices = Choices(store, plan)

    def is_finished(run: PlannedRun) -> bool:
        fingerprint = fingerprints[run.variant.data_key]
        settled = choices.settled(run) if fingerprint and choices.is_final(run) else None
        return bool(fingerprint and settled and finished_record(store, fingerprint, settled.run_id))

    runs = distinct_runs(plan) if among is None else among
    return [run for run in runs if not is_finished(run) or run.run_id in rerun]
