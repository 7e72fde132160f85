"""Real jobs on a real SLURM, disturbed in every way. A job costs seconds of imports, so a test tries several ways."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from small_sweeps import PLUGIN, obedient, until

from shortcut_bench.launch.slurm.sbatch import CodeCopy
from shortcut_bench.runs.environment import git_commit

pytestmark = pytest.mark.slurm

HELD = ["--set", "slurm.options.hold=true"]


def release(sweep, cluster):
    cluster("scontrol", "release", ",".join(task["id"] for task in sweep.queue()))


def restarts(cluster, job):
    return int(cluster("scontrol", "show", "job", job).split("Restarts=")[1].split()[0])


def test_preemption_requeue_and_the_time_limit_need_no_second_command(on_slurm, own_cluster, undisturbed):
    seeds = range(3)
    for seed in seeds:
        on_slurm.order(seed, "wait")
    assert on_slurm.run(*obedient(3)) == 0
    jobs = [on_slurm.waiting(seed)[1] for seed in seeds]

    # Five of the node's eight CPUs are free, so one job must give way.
    own_cluster("sbatch", "--partition=urgent", "--cpus-per-task=6", "--mem=1G", "--output=/dev/null", "--wrap=true")
    preempted, *_ = until(lambda: [job for job in jobs if restarts(own_cluster, job)], "a preemption")
    requeued, timed_out = (job for job in jobs if job != preempted)
    own_cluster("scontrol", "requeue", requeued)
    # SLURM signals a job a minute before its limit, and looks at the limits twice a minute.
    minutes, seconds = own_cluster("squeue", "--noheader", f"--jobs={timed_out}", "--format=%M").split(":")
    own_cluster("scontrol", "update", f"JobId={timed_out}", f"TimeLimit={int(minutes) + 1 + (int(seconds) > 20)}")
    until(lambda: restarts(own_cluster, timed_out), "the time limit")
    own_cluster("scontrol", "update", f"JobId={timed_out}", "TimeLimit=30")
    until(lambda: all(len(on_slurm.beginnings(seed)) == 2 for seed in seeds), "the restarts")

    on_slurm.release()
    on_slurm.drain()
    assert [on_slurm.beginnings(seed) for seed in seeds] == [[0, 25]] * 3
    assert on_slurm.numbers() == undisturbed(3)
    assert {record.git_commit.removesuffix("-dirty") for record in on_slurm.records().values()} == {
        git_commit().removesuffix("-dirty")
    }


ENDINGS = {
    "was cancelled": ["scancel"],
    "ended before the run did": ["scancel", "--full", "--signal=KILL"],
    "reached its time limit too often": ["scancel", "--signal=USR2"],
    "its process was killed (SIGKILL)": None,
}
"""What `status` should say, and the command that brings it about. The last worker kills itself."""


@pytest.mark.parametrize(("cluster", "ways"), [("no accounting", 4), ("accounting", 2)], indirect=["cluster"])
def test_after_scancel_or_sigkill_the_same_command_submits_only_what_is_missing(
    on_slurm, cluster, undisturbed, capsys, ways
):
    endings = list(ENDINGS.items())[:ways]
    for seed, (_, command) in enumerate(endings):
        on_slurm.order(seed, "wait" if command else "die")
    # In a job of ten minutes, submitit takes any USR2 for the time limit.
    sweep = [*obedient(ways + 1), "--set", "slurm.time=10", "--set", "slurm.max_requeues=0"]
    assert on_slurm.run(*sweep) == 0
    for seed, (_, command) in enumerate(endings):
        if command:
            cluster(*command, on_slurm.waiting(seed)[1])
    on_slurm.drain()
    assert on_slurm.table()

    on_slurm.run(command="status")
    shown = capsys.readouterr().out
    assert "1 done, 0 running, 0 pending" in shown
    for seed, (cause, _) in enumerate(endings):
        _, cause_line, log_line, *_ = shown.split(f"obedient seed {seed}")[1].splitlines()
        assert cause in cause_line or (seed == 1 and "was cancelled" in cause_line)  # SLURM may log a KILL as that.
        assert Path(log_line.removeprefix("  log: ")).is_file()

    on_slurm.release()
    # One job for them all saves imports of torch; slurm.* does not make it another sweep.
    assert on_slurm.run(*sweep, "--wait", "--set", "slurm.job_steps=1000") == 0
    assert f"Submitted {ways} runs" in capsys.readouterr().err
    assert [on_slurm.beginnings(seed) for seed in range(ways + 1)] == [[0, 25]] * ways + [[0]]
    assert on_slurm.numbers() == undisturbed(ways + 1)


def test_a_run_that_hangs_is_stopped_and_its_job_trains_the_others(on_slurm, capsys):
    on_slurm.order(0, "wait")
    assert on_slurm.run(*obedient(2), "--set", "slurm.job_steps=1000", "--set", "slurm.stall_minutes=0.2") == 0
    on_slurm.waiting(0)
    on_slurm.run(command="status")
    assert "running: obedient seed 0: last progress" in capsys.readouterr().out
    on_slurm.drain()
    stalled, other = on_slurm.records().values()
    assert (stalled.status, other.status) == ("failed", "done")
    assert "obedient_plugin.py, line" in stalled.reason and "slurm.stall_minutes" in stalled.reason
    assert "in loss" in (on_slurm.store.folder / stalled.log).read_text()


def test_a_submitter_killed_as_sbatch_returns_leaves_a_state_that_the_same_command_completes(on_slurm, undisturbed):
    command = [*obedient(2), "--set", "slurm.job_steps=1000"]
    sbatch = on_slurm.folder / "bin" / "sbatch"
    sbatch.parent.mkdir()
    sbatch.write_text(f'#!/bin/sh\n"{shutil.which("sbatch")}" "$@"\ncase "$1" in */train-*) kill -9 $PPID;; esac\n')
    sbatch.chmod(0o755)
    assert on_slurm.finish(*command, PATH=f"{sbatch.parent}:{os.environ['PATH']}")[0] == -signal.SIGKILL
    assert "train" in [task["kind"] for task in on_slurm.queue()]

    assert on_slurm.run(*command) == 0
    assert len(on_slurm.queued_runs()) == 2
    on_slurm.drain()
    assert (on_slurm.beginnings(0), on_slurm.beginnings(1)) == ([0], [0])
    assert on_slurm.numbers() == undisturbed(2)


def test_edits_made_while_jobs_wait_never_reach_a_record(on_slurm, cluster):
    checkout = CodeCopy(on_slurm.folder / "checkout")
    checkout.write()
    plugin = shutil.copy(PLUGIN, on_slurm.folder)
    on_slurm.results = on_slurm.folder / "it's a folder: #1"
    command = ["--plugin", plugin, "--methods", "majority,obedient", "--seeds", "1", "--set", "slurm.job_steps=1000"]
    assert on_slurm.finish(*command, *HELD, PYTHONPATH=str(checkout.folder))[0] == 0

    (checkout.folder / "shortcut_bench/methods/majority.py").write_text("raise SystemExit('half-edited')")
    on_slurm.suite.write_text(on_slurm.suite.read_text().replace("steps = 60", "steps = 5"))
    with Path(plugin).open("a") as file:
        file.write("STOPPING_STEP = 31\n")
    release(on_slurm, cluster)
    on_slurm.drain()

    built_in, edited = on_slurm.records()["majority", 0], on_slurm.records()["obedient", 0]
    assert (built_in.status, built_in.config["training"]["steps"]) == ("done", 60)
    assert edited.status == "failed" and "edited" in edited.reason
    assert on_slurm.beginnings(0) == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA works here")
def test_a_job_with_a_gpu_but_no_cuda_fails_clearly(on_slurm, own_cluster, capsys):
    on_slurm.launch = ["--launcher", "slurm", "--preset", "quick"]
    assert on_slurm.run("--methods", "majority", "--seeds", "1", "--wait") == 1
    assert "asked for a GPU, but CUDA does not work" in capsys.readouterr().err
    assert "--device cpu" in on_slurm.records()["majority", 0].reason


def test_when_prepare_fails_training_is_cancelled_and_the_report_still_runs(on_slurm, cluster, capsys):
    pixels = np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(on_slurm.folder / f"{index}.png")
    (on_slurm.folder / "labels.csv").write_text("file,label\n" + "".join(f"{i}.png,{i % 2}\n" for i in range(60)))
    on_slurm.suite.write_text('name = "tiny"\n[data]\nsource = "table"\nfile = "labels.csv"\nsize = 8\n')
    assert on_slurm.run("--methods", "majority", "--seeds", "1", *HELD) == 0
    (on_slurm.folder / "labels.csv").write_text("file,label\n" + "".join(f"{i}.png,{i % 3}\n" for i in range(60)))
    release(on_slurm, cluster)
    on_slurm.drain()

    assert not list(on_slurm.store.folder.glob("jobs/*/train-*/*_log.out"))
    assert "Majority" in (on_slurm.store.folder / "table.md").read_text()
    on_slurm.run(command="status")
    shown = capsys.readouterr().out
    assert "1 failed" in shown and "the data was not prepared" in shown and "changed after this sweep" in shown


def test_a_job_without_srun_or_ntasks_still_requeues_itself_at_its_time_limit(on_slurm, own_cluster, undisturbed):
    on_slurm.order(0, "wait")
    settings = ["--set", "slurm.use_srun=false", "--set", "slurm.options.ntasks=false"]
    assert on_slurm.run(*obedient(1), *settings, "--log", "tensorboard") == 0
    job = on_slurm.waiting(0)[1]
    assert list(on_slurm.store.folder.glob("tensorboard/obedient/*/events.*"))
    own_cluster("scontrol", "update", f"JobId={job}", "TimeLimit=1")
    until(lambda: restarts(own_cluster, job), "the time limit")
    own_cluster("scontrol", "update", f"JobId={job}", "TimeLimit=30")
    on_slurm.release()
    on_slurm.drain()
    assert on_slurm.beginnings(0) == [0, 25] and on_slurm.numbers() == undisturbed(1)
