"""Submitting to SLURM only the runs that are neither done nor queued."""

from shortcut_bench.cache.users import using_cache
from shortcut_bench.core.console import say
from shortcut_bench.core.phrases import counted
from shortcut_bench.launchers.launch import Launch
from shortcut_bench.launchers.packing import grouped, pack_by_cost
from shortcut_bench.launchers.slurm.commands import largest_array
from shortcut_bench.launchers.slurm.submission import Chain, check_submittable, without_hopeless_jobs
from shortcut_bench.launchers.slurm.submitted import SubmittedJobs
from shortcut_bench.records.plan import PlannedRun, key_of
from shortcut_bench.sweep.run_states import QUEUED, run_states
from shortcut_bench.sweep.unfinished import unfinished_runs


def submit_sweep(launch: Launch, unfinished: list[PlannedRun]) -> None:
    check_submittable(launch)
    chunk = largest_array()
    submitted = SubmittedJobs(launch.store)
    with using_cache(launch.folders.cache, launch.plan.suite), submitted.locked():
        submissions = submitted.read()
        queue = without_hopeless_jobs(submitted, submissions)
        # Records are read after the queue, so a job that ends in between is seen in one or the other.
        states = run_states(launch.store, launch.plan, submissions, queue, local=False)
        queued = {key_of(seen.run) for seen in states if seen.state in QUEUED}
        waiting = [run for run in unfinished if key_of(run) not in queued]
        runs = unfinished_runs(launch.store, launch.plan, launch.rerun, among=waiting)
        if queued:
            say(f"Already in the queue: {counted(len(queued), 'run')}.")
        now = launch.save_plan()
        jobs = pack_by_cost(grouped(runs, launch.rerun, now), launch.slurm.job_steps)
        Chain(launch, submitted, submissions, queue, now).submit(jobs, chunk)
