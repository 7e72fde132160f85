"""`--wait`: following a sweep's jobs until they have all left the queue."""

import time
from contextlib import nullcontext

from shortcut_bench.core.console import console, say, warn
from shortcut_bench.launch.local.progress import make_bars
from shortcut_bench.launch.run_states import QUEUED, RunState, counts, run_states
from shortcut_bench.launch.slurm.commands import SlurmUnreachable, read_queue
from shortcut_bench.launch.slurm.submitted import SubmittedJobs
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import Store

_LONGEST_PAUSE = 30.0
_SECONDS_WITHOUT_SLURM = 1800.0


def wait_for_jobs(store: Store, plan: Plan) -> list[RunState]:
    say("Waiting for the jobs. Ctrl-C leaves them running.")
    bars = make_bars()
    bar = bars.add_task("")
    start = answered = time.monotonic()
    shown = ""
    with bars if console.is_terminal else nullcontext():
        while True:
            submissions = SubmittedJobs(store).read()
            try:
                queue = read_queue()
            except SlurmUnreachable as error:
                if time.monotonic() - answered > _SECONDS_WITHOUT_SLURM:
                    raise
                warn(f"{str(error).splitlines()[0]} Asking again in {_LONGEST_PAUSE:g} seconds.")
                time.sleep(_LONGEST_PAUSE)
                continue
            answered = time.monotonic()
            states = run_states(store, plan, submissions, queue, local=False)
            summary = counts(states)
            left = sum(seen.state in QUEUED for seen in states)
            bars.update(bar, description=summary, completed=len(states) - left, total=len(states), refresh=True)
            if summary != shown and not console.is_terminal:
                say(shown := summary)
            if not left and not any(entry.sweep_id == plan.sweep_id and entry.name in queue for entry in submissions):
                return states
            # The controller serves everyone, so a long sweep asks less often.
            time.sleep(min(1 + (answered - start) / 30, _LONGEST_PAUSE))
