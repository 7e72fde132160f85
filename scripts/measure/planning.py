"""Time and memory of planning a sweep, and of `status` over it, as the number of runs grows.

    python scripts/measure/planning.py [--runs 2500 5000 10000] [--json]

Each figure comes from a fresh process, after its imports. For `status`, every run has a full-sized record, copied
from one real run. With --slurm, the sweep is also submitted, held, to the cluster that answers, and then cancelled.
"""

import argparse
import contextlib
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SEEDS = 10
STEPS = ("plan", "status", "submit", "status_queued")


def overrides(runs: int) -> list[str]:
    upweights = list(range(2, 2 + runs // SEEDS))
    return ["methods.jtt.identify_epochs=1", f"methods.jtt.upweight={upweights}", "data.train_size=512"]


def plan(runs: int, results: Path, launcher: str = "local"):  # noqa: ANN201 (its type would import torch)
    from shortcut_bench.launch.options import RunOptions
    from shortcut_bench.launch.planning import plan_launch

    changes = [*overrides(runs), "slurm.options.hold=true"]
    options = RunOptions(
        methods=["jtt"],
        seeds=SEEDS,
        overrides=changes,
        results=results,
        launcher=launcher,
        device="cpu",
        preset="quick",
    )
    return plan_launch(options)


def fill_with_records(runs: int, results: Path) -> None:
    import msgspec

    from shortcut_bench.launch.options import RunOptions
    from shortcut_bench.launch.preparing import prepare_variant
    from shortcut_bench.launch.sweep import run_sweeps

    options = RunOptions(
        methods=["jtt"], seeds=1, overrides=overrides(SEEDS), results=results, launcher="local", preset="quick"
    )
    [(one, _)] = run_sweeps([options])
    launch = plan(runs, results)
    launch.save_plan()
    fingerprint = prepare_variant(launch.store, launch.plan.variants[0], launch.folders).fingerprint
    record = one.store.read_record(fingerprint, next(one.plan.runs()).run_id)
    assert record
    for run in launch.plan.runs():
        copy = msgspec.structs.replace(record, run_id=run.run_id, seed=run.seed, config=run.candidate.config)
        launch.store.run_path(fingerprint, run.run_id).write_bytes(msgspec.json.encode(copy))


def prepared_step(step: str, runs: int, results: Path) -> Callable[[], object]:
    """Does the step's imports, and returns the rest of it."""
    from shortcut_bench.cli import main
    from shortcut_bench.launch.packing import grouped, pack_by_cost
    from shortcut_bench.launch.states import unfinished_runs

    def plan_and_pack() -> None:
        launch = plan(runs, results)
        jobs = pack_by_cost(grouped(unfinished_runs(launch.store, launch.plan, ()), (), 0), launch.slurm.job_steps)
        assert sum(len(job.runs) for job in jobs) == runs

    def submit() -> None:
        from shortcut_bench.launch.slurm_launcher import submit_sweep

        launch = plan(runs, results, "slurm")
        submit_sweep(launch, unfinished_runs(launch.store, launch.plan, ()))

    if step.startswith("status"):
        return lambda: main(["status", "--results", str(results)])
    plan(SEEDS, results)
    return plan_and_pack if step == "plan" else submit


def measure(step: str, runs: int, results: Path) -> dict[str, object]:
    work = prepared_step(step, runs, results)
    calls: list[str] = []
    sys.addaudithook(lambda event, details: calls.append(str(details[0])) if event == "subprocess.Popen" else None)
    wall, cpu = time.perf_counter(), time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return {
        "step": step,
        "runs": runs,
        "wall_s": round(time.perf_counter() - wall, 2),
        "cpu_s": round(time.process_time() - cpu, 2),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10),
        "squeue_calls": calls.count("squeue"),
    }


def in_fresh_process(step: str, runs: int, results: Path) -> str:
    command = [sys.executable, __file__, "--step", step, "--runs", str(runs), "--results", str(results)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, nargs="+", default=[2500, 5000, 10_000], help=f"multiples of {SEEDS}")
    parser.add_argument("--slurm", action="store_true", help="also submit, held, and measure status over the queue")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    parser.add_argument("--results", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step == "fill":
        return fill_with_records(arguments.runs[0], arguments.results)
    if arguments.step:
        return print(json.dumps(measure(arguments.step, arguments.runs[0], arguments.results)))

    rows = []
    for runs in arguments.runs:
        with tempfile.TemporaryDirectory() as temporary:
            done, queued = Path(temporary, "done"), Path(temporary, "queued")
            rows.append(json.loads(in_fresh_process("plan", runs, done)))
            in_fresh_process("fill", runs, done)
            rows.append(json.loads(in_fresh_process("status", runs, done)))
            if arguments.slurm:
                from shortcut_bench.cli import main as command

                try:
                    rows += [json.loads(in_fresh_process(step, runs, queued)) for step in ("submit", "status_queued")]
                finally:
                    with contextlib.redirect_stdout(sys.stderr):
                        command(["cancel", "--results", str(queued)])
    if arguments.json:
        return print(json.dumps(rows, indent=2))
    for row in (dict(zip(rows[0], rows[0], strict=True)), *sorted(rows, key=lambda row: STEPS.index(row["step"]))):
        print("".join(f"{value!s:>14}" for value in row.values()))


if __name__ == "__main__":
    main()
