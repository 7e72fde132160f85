"""Cancelling a sweep's SLURM jobs, and no others."""

from shortcut_bench.launch.slurm.commands import cancel_jobs, read_queue
from shortcut_bench.launch.slurm.submitted import SubmittedJobs
from shortcut_bench.store.plan import Plan, distinct_runs, key_of
from shortcut_bench.store.store import Store


def cancel_sweep(store: Store, plan: Plan | None) -> tuple[int, set[str]]:
    """None means all of the suite's sweeps. Returns the number of tasks cancelled, and the sweeps that still have jobs.

    An earlier sweep's task belongs to this one too if it trains nothing else, as after `--seeds 2`, then `--seeds 5`.
    """
    submitted = SubmittedJobs(store)
    if not submitted.read():
        return 0, set()
    keys = {key_of(run) for run in distinct_runs(plan)} if plan else set()
    with submitted.locked():
        queue = read_queue()
        live = [submission for submission in submitted.read() if submission.name in queue]
        training, spared, tasks = [], set(), 0
        for submission in (entry for entry in live if entry.kind == "train"):
            queued = queue[submission.name]
            chosen = [
                task
                for task in queued
                if plan is None
                or submission.sweep_id == plan.sweep_id
                or keys.issuperset(submission.assignments[task.position].keys)
            ]
            tasks += len(chosen)
            if len(chosen) == len(queued):
                training.append(queued[0].job_id)
            else:
                training += [f"{task.job_id}_{task.position}" for task in chosen]
                spared.add(submission.sweep_id)
        emptied = {entry.sweep_id for entry in live if entry.kind == "train"} - spared
        ends = [entry for entry in live if plan is None or entry.sweep_id in {plan.sweep_id, *emptied}]
        reports = [queue[entry.name][0].job_id for entry in ends if entry.kind == "report"]
        prepares = [queue[entry.name][0].job_id for entry in ends if entry.kind == "prepare"]
        # The reports go first, since they would start as soon as the training is gone.
        cancel_jobs(reports)
        cancel_jobs(training + prepares)
    return tasks + len(reports) + len(prepares), spared
