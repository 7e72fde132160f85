"""Submitting to SLURM only the runs that are neither done nor queued."""

from shortcut_bench.core.console import say
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.launch import Launch
from shortcut_bench.launch.packing import grouped, pack_by_cost
from shortcut_bench.launch.preparing import lacks_features
from shortcut_bench.launch.run_states import QUEUED, run_states
from shortcut_bench.launch.slurm.commands import largest_array
from shortcut_bench.launch.slurm.submission import Chain, check_submittable, without_hopeless_jobs
from shortcut_bench.launch.slurm.submitted import SubmittedJobs
from shortcut_bench.launch.unfinished import unfinished_runs
from shortcut_bench.store.cache.users import using_cache
from shortcut_bench.store.plan import PlannedRun, key_of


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
        jobs, repeats = (
            pack_by_cost(grouped(part, launch.rerun, now), launch.slurm.job_steps)
            for part in ([run for run in runs if not run.awaits_choice], [run for run in runs if run.awaits_choice])
        )
        encodes = lacks_features(launch.store, launch.folders.cache, runs)
        Chain(launch, submitted, submissions, queue, now, encodes).submit(jobs, chunk, repeats)
