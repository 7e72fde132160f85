"""Which of a plan's runs still have to be trained."""

from collections.abc import Collection, Sequence

from shortcut_bench.core.errors import DamagedFile, unknown_name
from shortcut_bench.records.plan import Plan, PlannedRun, Variant
from shortcut_bench.records.store import Store
from shortcut_bench.running.packing import Job, key_of, longest_first, stage_groups


def distinct_runs(plan: Plan) -> list[PlannedRun]:
    """Two rows with equal settings are one run."""
    runs: dict[tuple[str, str], PlannedRun] = {}
    for run in plan.runs():
        runs.setdefault(key_of(run), run)
    return list(runs.values())


def known_fingerprint(store: Store, variant: Variant) -> str | None:
    """None until the data has been prepared. Preparing it also replaces a damaged description."""
    try:
        info = store.read_data_info(variant.data_key)
    except DamagedFile:
        return None
    return info.fingerprint if info else None


def ids_to_rerun(plan: Plan, names: Sequence[str]) -> set[str]:
    """The runs that --rerun names: by their row, by their method, or `all`."""
    known = {name for row in plan.rows for name in (row.name, row.method)}
    for name in names:
        if name not in known and name != "all":
            raise unknown_name("method", name, known, "--rerun (it must be one of this sweep's)")
    rows = [row for row in plan.rows if {"all", row.name, row.method} & set(names)]
    return {run_id for row in rows for candidate in row.candidates for run_id in candidate.run_ids}


def unfinished_runs(
    store: Store, plan: Plan, rerun: Collection[str], among: Sequence[PlannedRun] | None = None
) -> list[PlannedRun]:
    """The runs that are missing, failed, damaged (which are set aside) or to be rerun."""
    from shortcut_bench.running.execute import finished_record

    fingerprints = {variant.data_key: known_fingerprint(store, variant) for variant in plan.variants}
    return [
        run
        for run in (distinct_runs(plan) if among is None else among)
        if (fingerprint := fingerprints[run.variant.data_key]) is None
        or finished_record(store, fingerprint, run.run_id) is None
        or run.run_id in rerun
    ]


def grouped(runs: Sequence[PlannedRun], rerun: Collection[str], now: float) -> list[Job]:
    """Runs to be rerun get groups of their own, since only they may discard cached stages."""
    again = stage_groups((run for run in runs if run.run_id in rerun), rerun_after=now)
    return longest_first([*again, *stage_groups(run for run in runs if run.run_id not in rerun)])


def describe(run: PlannedRun) -> str:
    settings = "".join(f" {key}={value}" for key, value in (run.variant.varied | run.candidate.varied).items())
    return f"{run.row.name}{settings} seed {run.seed}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
