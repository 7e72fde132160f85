"""What reaches a real SLURM's queue. The jobs are held there, so these tests train nothing."""

import os
import shutil
from collections import Counter

import pytest
from small_sweeps import ended, obedient, until

from shortcut_bench.launch.planning import choose_launcher
from shortcut_bench.reporting.results.sweeps import find_plan

pytestmark = pytest.mark.slurm

HELD = ["--set", "slurm.cpu_jobs.hold=true"]
"""The prepare job is held, and the others wait for it."""


def kinds(sweep):
    return dict(Counter(task["kind"] for task in sweep.queue()))


def run_ids(sweep):
    return sorted(run.run_id for run in find_plan(sweep.store).runs())


def test_auto_is_slurm_only_where_a_controller_answers_outside_an_allocation(own_cluster, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    assert choose_launcher("auto") == "slurm"
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    assert choose_launcher("auto") == "local"
    monkeypatch.delenv("SLURM_JOB_ID")
    monkeypatch.delenv("SLURM_CONF")
    assert choose_launcher("auto") == "local"


def test_asking_for_slurm_where_there_is_none_is_an_error(sweep, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(sweep.folder))
    assert sweep.run(*obedient(1), "--launcher", "slurm") == 2
    assert "sbatch is not on the PATH" in capsys.readouterr().err
    assert not sweep.results.exists()


def test_two_terminals_and_a_repeat_submit_no_run_twice(on_slurm, capsys):
    terminals = [on_slurm.start(*obedient(3), *HELD) for _ in range(2)]
    assert [ended(terminal)[0] for terminal in terminals] == [0, 0]
    queue = on_slurm.queue()
    assert kinds(on_slurm) == {"prepare": 1, "train": 3, "report": 1}
    assert on_slurm.queued_runs() == run_ids(on_slurm)

    assert on_slurm.run(*obedient(3), *HELD) == 0
    assert [task["id"] for task in on_slurm.queue()] == [task["id"] for task in queue]
    assert on_slurm.run(*obedient(4), *HELD) == 0
    assert on_slurm.queued_runs() == run_ids(on_slurm)

    assert on_slurm.run(command="status") == 0
    assert "0 done, 0 running, 4 pending" in capsys.readouterr().out
    assert on_slurm.run(command="clean") == 2
    assert on_slurm.run(command="cancel") == 0
    on_slurm.drain()
    assert on_slurm.run(command="clean") == 0


def test_a_sweep_larger_than_max_array_size_goes_in_chained_chunks(on_slurm, own_cluster):
    assert on_slurm.run(*obedient(5), *HELD, "--set", "slurm.array_parallelism=1") == 0
    queue = on_slurm.queue()
    prepare, report = (next(task for task in queue if task["kind"] == kind) for kind in ("prepare", "report"))
    training = [task for task in queue if task["kind"] == "train"]
    arrays = Counter(sorted((task["id"].split("_")[0] for task in training), key=int))
    assert list(arrays.values()) == [2, 2, 1]
    assert on_slurm.queued_runs() == run_ids(on_slurm)
    assert all(f"afterok:{prepare['id']}(" in task["after"] for task in training)
    first, second, third = arrays
    assert report["after"].replace("(unfulfilled)", "") == f"afterany:{first}_*,afterany:{second}_*,afterany:{third}"
    assert f"afterany:{second}_*" in next(task["after"] for task in training if task["id"] == third)


def test_cancel_stops_this_sweep_and_no_other(on_slurm, cluster):
    stranger = cluster("sbatch", "--hold", "--parsable", "--job-name=tiny-train-0123456789", "--wrap=true").strip()
    try:
        assert on_slurm.run(*obedient(2), *HELD) == 0
        other = {task["id"] for task in on_slurm.queue()}
        assert on_slurm.run(*obedient(2), *HELD, "--set", "training.steps=61") == 0
        assert len(on_slurm.queue()) == 2 * len(other)
        assert on_slurm.run(command="cancel") == 0
        assert {task["id"] for task in on_slurm.queue()} == other
        assert on_slurm.run("--all", command="cancel") == 0
        assert on_slurm.queue() == []
        assert cluster("squeue", "--noheader", f"--jobs={stranger}", "--format=%T").strip() == "PENDING"
    finally:
        cluster("scancel", stranger)


def test_a_refusal_shows_sbatchs_message_and_the_corrected_command_completes(on_slurm, capsys):
    assert on_slurm.run(*obedient(2), *HELD, "--set", "slurm.partition=nowhere") == 2
    assert "sbatch: error: invalid partition specified: nowhere" in capsys.readouterr().err
    assert on_slurm.run(*obedient(2), *HELD, "--set", "slurm.gres=gpu:nosuch:1") == 2
    assert kinds(on_slurm) == {"prepare": 1}
    assert on_slurm.run(*obedient(2), *HELD) == 0
    assert kinds(on_slurm) == {"prepare": 1, "train": 2, "report": 1}


@pytest.mark.parametrize("cluster", ["accounting"], indirect=True)
def test_under_a_submit_limit_each_command_submits_what_fits(on_slurm, own_cluster, capsys):
    def limit(jobs):
        own_cluster("sacctmgr", "--immediate", "modify", "user", "root", "set", f"MaxSubmitJobs={jobs}")
        shown = f"MaxSubmitJobs={jobs}(" if jobs > 0 else "MaxSubmitJobs= "
        until(lambda: shown in own_cluster("scontrol", "show", "assoc_mgr", "flags=assoc", "users=root"), "the limit")

    limit(2)
    try:
        assert on_slurm.run(*obedient(3), *HELD) == 2
        assert "AssocMaxSubmitJobLimit" in capsys.readouterr().err
        assert kinds(on_slurm) == {"prepare": 1, "train": 1}
        limit(5)
        assert on_slurm.run(*obedient(3), *HELD) == 0
    finally:
        limit(-1)
    assert kinds(on_slurm) == {"prepare": 1, "train": 3, "report": 1}
    assert on_slurm.queued_runs() == run_ids(on_slurm)


def test_variables_of_an_enclosing_job_do_not_reach_sbatch(on_slurm, monkeypatch):
    variables = {"SBATCH_PARTITION": "nowhere", "SBATCH_JOB_NAME": "renamed", "SLURM_JOB_ID": "999"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    assert on_slurm.run(*obedient(1), *HELD) == 0
    assert kinds(on_slurm) == {"prepare": 1, "train": 1, "report": 1}
    assert dict(os.environ) == before


def test_the_users_squeue_settings_do_not_hide_queued_runs(on_slurm, monkeypatch):
    assert on_slurm.run(*obedient(2), *HELD) == 0
    with monkeypatch.context() as patch:
        patch.setenv("SQUEUE_STATES", "RUNNING")
        assert on_slurm.run(*obedient(2), *HELD) == 0
    assert on_slurm.queued_runs() == run_ids(on_slurm)


def test_status_calls_squeue_once(on_slurm, monkeypatch):
    assert on_slurm.run(*obedient(5), *HELD) == 0
    counter = on_slurm.folder / "squeue"
    counter.write_text(f'#!/bin/sh\necho called >> "$0.calls"\nexec "{shutil.which("squeue")}" "$@"\n')
    counter.chmod(0o755)
    monkeypatch.setenv("PATH", f"{on_slurm.folder}:{os.environ['PATH']}")
    assert on_slurm.run(command="status") == 0
    assert (on_slurm.folder / "squeue.calls").read_text() == "called\n"


def test_runs_that_wait_for_a_cancelled_prepare_job_are_submitted_again(on_slurm, cluster):
    assert on_slurm.run(*obedient(2), *HELD) == 0
    before = on_slurm.queue()
    cluster("scancel", next(task["id"] for task in before if task["kind"] == "prepare"))
    assert on_slurm.run(*obedient(2), *HELD) == 0
    assert kinds(on_slurm) == {"prepare": 1, "train": 2, "report": 1}
    assert not {task["id"] for task in before} & {task["id"] for task in on_slurm.queue()}


def test_a_dry_run_shows_the_script_that_is_then_submitted(on_slurm, capsys):
    def lines(script):
        varying = ("--job-name", "--dependency", "--output")
        return [line for line in script.splitlines() if line.startswith("#SBATCH") and not line[8:].startswith(varying)]

    assert on_slurm.run(*obedient(2), *HELD, "--dry-run") == 0
    shown = capsys.readouterr().out
    assert not on_slurm.results.exists()
    assert on_slurm.run(*obedient(2), *HELD) == 0
    (script,) = on_slurm.store.folder.glob("jobs/*/train-*/*_submission.sh")
    assert "#SBATCH --array=0-1%2" in lines(shown)
    assert lines(shown) == lines(script.read_text())
