"""How runs are packed into jobs, and how a supervisor's workers get through them."""

import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from small_sweeps import until

from shortcut_bench.core.errors import DeviceLost
from shortcut_bench.launch.launch import Setup
from shortcut_bench.launch.launching import plan_launch
from shortcut_bench.launch.local import worker
from shortcut_bench.launch.local.launcher import worker_devices
from shortcut_bench.launch.local.progress import Progress
from shortcut_bench.launch.local.supervisor import Supervisor
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.packing import Job, pack_by_cost, pack_by_count, stage_groups
from shortcut_bench.launch.preparing import prepare_variant
from shortcut_bench.launch.settings import LocalSettings
from shortcut_bench.runs.recording import new_record
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.plan import Candidate, PlannedRun, Row, Variant, distinct_runs, key_of

forks = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for training reaches a worker by fork")


def planned(name, cost, shares="", seed=0, data="d"):
    candidate = Candidate(varied={}, config={}, run_ids=[name], shares=shares, cost=cost)
    row = Row(name=name, method=name, label=name, version="1", needs=[], rule=None, candidates=[candidate])
    return PlannedRun(Variant(varied={}, data={}, shortcut={}, data_key=data), row, candidate, seed, name)


def names(jobs):
    return ["".join(run.run_id for run in job.runs) for job in jobs]


def test_runs_that_share_stages_stay_together_and_the_longest_group_is_first():
    runs = [planned("a", 5), planned("b", 11, "vae"), planned("c", 2, "vae"), planned("d", 11, "vae", seed=1)]
    groups = stage_groups(runs)
    assert (names(groups), [group.cost for group in groups]) == (["bc", "d", "a"], [13, 11, 5])


def test_short_runs_are_packed_and_a_long_one_stays_alone():
    runs = [planned(name, cost) for name, cost in zip("abcde", (25, 6, 5, 4, 3), strict=True)]
    assert names(pack_by_cost(stage_groups(runs), 10)) == ["a", "be", "cd"]


@settings(derandomize=True, max_examples=50, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.integers(0, 50), st.sampled_from(["", "x", "y"]), st.integers(0, 2), st.sampled_from("pq"))),
    st.integers(1, 100),
    st.sampled_from([pack_by_cost, pack_by_count]),
)
def test_packing_keeps_every_run_once_and_never_splits_a_stage_or_mixes_data(facts, size, pack):
    runs = [planned(str(i), cost, shares, seed, data) for i, (cost, shares, seed, data) in enumerate(facts)]
    jobs = pack(stage_groups(runs), size)
    assert sorted(key_of(run) for job in jobs for run in job.runs) == sorted(map(key_of, runs))
    assert all(len({run.variant.data_key for run in job.runs}) == 1 for job in jobs)
    homes = {}
    for index, job in enumerate(jobs):
        for run in (run for run in job.runs if run.candidate.shares):
            assert homes.setdefault((run.candidate.shares, run.seed, run.variant.data_key), index) == index


def test_jtt_with_16_settings_and_five_seeds_is_at_most_five_jobs(sweep):
    grid = ["methods.jtt.identify_epochs=[1,2,3,4]", "methods.jtt.upweight=[2,5,50,100]"]
    options = RunOptions(suite=str(sweep.suite), launcher="local", methods=["jtt"], seeds=5, overrides=grid)
    groups = stage_groups(distinct_runs(plan_launch(options).plan))
    assert [len(job.runs) for job in pack_by_cost(groups, 1)] == [16] * 5
    assert [len(job.runs) for job in pack_by_cost(groups, 100_000)] == [80]


@pytest.mark.parametrize(
    ("device", "local", "expected"),
    [
        ("cpu", {}, ["cpu"] * 8),
        ("cpu", {"threads": 3}, ["cpu"] * 2),
        ("cpu", {"threads": 16}, ["cpu"]),
        ("cuda", {}, ["cuda:0", "cuda:1", "cuda:2"]),
        ("cuda", {"workers": 2}, ["cuda:0", "cuda:1"]),
        ("mps", {"workers": 2}, ["mps"]),
    ],
)
def test_there_is_a_worker_for_each_core_or_gpu(device, local, expected):
    assert worker_devices(device, LocalSettings(**local), cores=8, gpus=[0, 1, 2]) == expected


@pytest.fixture
def train_with(sweep, monkeypatch):
    """Runs a real supervisor over one job of four seeds, with `act(seed)` in place of training on a GPU.

    Returns each seed's record, and the (pid, device, seeds) of each job that a worker was sent.
    """
    options = RunOptions(suite=str(sweep.suite), results=sweep.results, launcher="local", methods=["majority"], seeds=4)
    launch = plan_launch(options)
    launch.save_plan()
    fingerprint = prepare_variant(launch.store, launch.plan.variants[0], launch.folders).fingerprint
    log = sweep.folder / "sent"

    def train_with(act, devices, runs_at_once=1, run_by_run=False, stall_minutes=0):
        def train(job, setup, tell):
            with log.open("a") as file:
                file.write(f"{os.getpid()} {setup.device} {''.join(str(run.seed) for run in job.runs)}\n")
            if setup.device.startswith("cuda"):
                tell("gpu", "GPU-0")
            for run in job.runs:
                if stall_minutes:
                    tell("begun", run.run_id)
                act(run.seed)
                tell("record", launch.store.write_record(new_record("tiny", fingerprint, run, status="done")))

        monkeypatch.setattr(worker, "train", train)
        shared = {"suite": "tiny", "folders": launch.folders, "plugins": [], "stall_minutes": stall_minutes}
        setups = [Setup(device=device, runs_at_once=runs_at_once, **shared) for device in devices]
        Supervisor(setups, Progress(4), fork=True, run_by_run=run_by_run).train([Job(distinct_runs(launch.plan))])
        return list(sweep.records().values()), [line.split() for line in log.read_text().splitlines()]

    return train_with


def lose_the_device(seed):
    if seed == 2:
        raise DeviceLost("an illegal memory access")


def crash(seed):
    if seed == 2:
        os.kill(os.getpid(), signal.SIGKILL)


@forks
@pytest.mark.parametrize(("act", "cause"), [(lose_the_device, "an illegal memory access"), (crash, "SIGKILL")])
def test_when_a_shared_gpu_fails_the_unfinished_runs_retry_alone_in_fresh_processes(train_with, act, cause):
    records, sent = train_with(act, ["cuda:0"], runs_at_once=4)
    assert [seeds for _, _, seeds in sent] == ["0123", "2", "3"]
    assert len({pid for pid, _, _ in sent}) == 3
    assert [record.status for record in records] == ["done", "done", "failed", "done"]
    assert cause in records[2].reason


@forks
def test_a_crash_on_a_gpu_is_tried_again_alone_and_spares_the_runs_that_had_not_begun(train_with):
    records, sent = train_with(crash, ["cuda:0"])
    assert [seeds for _, _, seeds in sent] == ["0123", "3", "2"]
    assert [record.status for record in records] == ["done", "done", "failed", "done"]


@forks
def test_a_worker_that_dies_of_an_exception_says_which(train_with):
    records, _ = train_with(lambda seed: 1 / (seed - 2), ["cpu"])
    assert "ZeroDivisionError" in records[2].reason


@forks
def test_an_idle_worker_takes_runs_from_a_busy_one(train_with, sweep):
    def hold_the_first_until_the_rest_are_done(seed):
        if seed == 0:
            until(lambda: sweep.records()["majority", 3], "the other worker")

    records, sent = train_with(hold_the_first_until_the_rest_are_done, ["a", "b"], run_by_run=True)
    assert {seeds: device for _, device, seeds in sent} == {"0": "a", "1": "b", "2": "b", "3": "b"}
    assert len({pid for pid, _, _ in sent}) == 2
    assert {record.status for record in records} == {"done"}


TWO_SECONDS = 2 / 60


def hang(seed):
    if seed == 1:
        threading.Event().wait()  # for ever


@forks
@pytest.mark.parametrize(("device", "runs_at_once"), [("cpu", 1), ("cuda:0", 4)])
def test_a_run_that_hangs_fails_at_its_line_and_the_others_go_on(train_with, nvidia_smi, device, runs_at_once):
    nvidia_smi("0")
    records, sent = train_with(hang, [device], runs_at_once, stall_minutes=TWO_SECONDS)
    assert [record.status for record in records] == ["done", "failed", "done", "done"]
    assert [seeds for _, _, seeds in sent] == ["0123", "23"]
    assert records[1].reason.endswith("in hang:\n    threading.Event().wait()  # for ever")
    assert "raise local.stall_minutes" in records[1].reason


@forks
@pytest.mark.slow
def test_what_a_stalled_run_started_is_stopped_with_it(train_with, sweep):
    def wait_for_a_child(seed):
        if seed == 3:
            subprocess.run(["sh", "-c", f"echo $$ > {sweep.folder}/child; exec sleep 1000"])

    records, _ = train_with(wait_for_a_child, ["cpu"], stall_minutes=TWO_SECONDS)
    child = int((sweep.folder / "child").read_text())
    assert records[3].status == "failed"
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@forks
@pytest.mark.slow
def test_computing_in_silence_and_waiting_for_a_lock_are_no_stall(train_with, nvidia_smi, sweep):
    nvidia_smi("97")
    lock, spin = sweep.folder / "lock", "import time\nend = time.time() + 4\nwhile time.time() < end: pass"

    def act(seed):
        if seed == 0:  # on the GPU, while the CPU sleeps
            time.sleep(4)
        if seed == 1:
            with locked(lock):
                (sweep.folder / "taken").touch()
                subprocess.run([sys.executable, "-c", spin])
        if seed == 2:
            until((sweep.folder / "taken").exists, "the lock to be taken")
            with locked(lock):
                pass

    records, sent = train_with(act, ["cuda:0", "cpu", "cpu"], run_by_run=True, stall_minutes=TWO_SECONDS)
    assert ["cuda:0", "0"] in [job[1:] for job in sent]
    assert [record.status for record in records] == ["done"] * 4
