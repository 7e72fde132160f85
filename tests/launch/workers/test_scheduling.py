"""How runs are packed into jobs, and how a supervisor's workers get through them."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pretend_gpu import pretend_gpu
from small_sweeps import until

from shortcut_bench.core.activity import in_a_stage, note_activity
from shortcut_bench.core.errors import DeviceLost
from shortcut_bench.launch.local_launcher import worker_devices
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.packing import Job, grouped, pack_by_cost, pack_by_count
from shortcut_bench.launch.planning import plan_launch
from shortcut_bench.launch.preparing import prepare_variant
from shortcut_bench.launch.settings import LocalSettings
from shortcut_bench.launch.workers import worker
from shortcut_bench.launch.workers.progress import SweepProgress
from shortcut_bench.launch.workers.stalls import StallWatch
from shortcut_bench.launch.workers.supervisor import Supervisor
from shortcut_bench.runs.recording import new_record
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.plan import Candidate, PlannedRun, Row, Variant, distinct_runs, key_of

pytestmark = pytest.mark.slow

forks = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for training reaches a worker by fork")


def planned(name, cost, shares="", seed=0, data="d"):
    candidate = Candidate(varied={}, config={}, run_ids=[name], shares=shares, cost=cost)
    row = Row(name=name, method=name, label=name, version="1", needs=[], rule=None, candidates=[candidate])
    return PlannedRun(Variant(varied={}, data={}, shortcut={}, data_key=data), row, candidate, seed, name)


def names(jobs):
    return ["".join(run.run_id for run in job.runs) for job in jobs]


def test_runs_that_share_stages_stay_together_and_the_longest_group_is_first():
    runs = [planned("a", 5), planned("b", 11, "vae"), planned("c", 2, "vae"), planned("d", 11, "vae", seed=1)]
    groups = grouped(runs)
    assert (names(groups), [group.cost for group in groups]) == (["bc", "d", "a"], [13, 11, 5])


def test_short_runs_are_packed_and_a_long_one_stays_alone():
    runs = [planned(name, cost) for name, cost in zip("abcde", (25, 6, 5, 4, 3), strict=True)]
    assert names(pack_by_cost(grouped(runs), 10)) == ["a", "be", "cd"]


@settings(derandomize=True, max_examples=50, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.integers(0, 50), st.sampled_from(["", "x", "y"]), st.integers(0, 2), st.sampled_from("pq"))),
    st.integers(1, 100),
    st.sampled_from([pack_by_cost, pack_by_count]),
)
def test_packing_keeps_every_run_once_and_never_parts_a_familys_rows_or_mixes_data(facts, size, pack):
    runs = [planned(str(i), cost, shares, seed, data) for i, (cost, shares, seed, data) in enumerate(facts)]
    jobs = pack(grouped(runs), size)
    assert sorted(key_of(run) for job in jobs for run in job.runs) == sorted(map(key_of, runs))
    assert all(len({run.variant.data_key for run in job.runs}) == 1 for job in jobs)
    homes = {}
    for index, job in enumerate(jobs):
        for run in (run for run in job.runs if run.candidate.shares):
            assert homes.setdefault((run.candidate.shares, run.seed, run.variant.data_key), index) == index


@pytest.fixture
def groups_of(sweep):
    def groups(methods, **options):
        options = RunOptions(suite=str(sweep.suite), launcher="local", methods=methods, **options)
        return grouped(distinct_runs(plan_launch(options).plan))

    return groups


def test_a_rows_settings_share_a_job_for_each_seed_if_they_fit(groups_of):
    groups = groups_of(["jtt"], seeds=5, overrides=["methods.jtt.upweight=[2,5,50,100]"])
    assert [[run.seed for run in job.runs] for job in pack_by_cost(groups, groups[0].cost)] == [
        [s] * 4 for s in range(5)
    ]
    assert [len(job.runs) for job in pack_by_cost(groups, 100_000)] == [20]


def test_a_hundred_trials_of_one_seed_are_spread_over_tasks_and_gpus(groups_of):
    [group] = groups_of(["naive_class"], seeds=1, trials=100)
    assert [len(job.runs) for job in pack_by_cost([group], group.cost / 10)] == [10] * 10
    assert [[len(job.runs) for job in pack_by_count([group], n)] for n in (1, 2, 4)] == [[100], [50] * 2, [25] * 4]


def test_rows_that_are_built_on_one_stage_stay_together_however_long_they_take(groups_of):
    jobs = pack_by_cost(groups_of(["chroma_z1", "chroma_z2"], seeds=1, overrides=["vae.beta=[1, 2]"]), 1)
    assert [[run.row.name for run in job.runs] for job in jobs] == [["chroma_z1", "chroma_z2"]] * 2
    assert all(job.runs[0].candidate.varied == job.runs[1].candidate.varied for job in jobs)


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
def test_there_is_a_worker_for_each_core_or_gpu(monkeypatch, device, local, expected):
    monkeypatch.setattr("shortcut_bench.launch.local_launcher.usable_cores", lambda: 8)
    monkeypatch.setattr("shortcut_bench.training.gpu.drivers.usable_gpus", lambda: [0, 1, 2])
    assert worker_devices(device, LocalSettings(**local)) == expected


@pytest.mark.parametrize(("cores", "device", "expected"), [(8, None, "cpu"), (2, None, "cuda"), (8, "cuda", "cuda")])
def test_with_enough_cores_a_gpu_only_encodes_for_a_frozen_suite(sweep, monkeypatch, cores, device, expected):
    monkeypatch.setattr("shortcut_bench.launch.setups.usable_cores", lambda: cores)
    options = {"suite": str(sweep.suite), "launcher": "local", "device": device, "methods": ["naive_class", "rwg"]}
    with pretend_gpu():
        frozen, mixed = (
            plan_launch(RunOptions(**options, overrides=[f"{table}model.frozen=true"]))
            for table in ("", "methods.rwg.")
        )
    assert (frozen.device, frozen.training_device, mixed.training_device) == ("cuda", expected, "cuda")


@pytest.fixture
def train_with(sweep, monkeypatch):
    """Runs a real supervisor over one job of four seeds, with `act(seed)` in place of training on a GPU.

    Returns each seed's record, and the (pid, device, seeds) of each job that a worker was sent.
    """
    options = RunOptions(suite=str(sweep.suite), results=sweep.results, launcher="local", methods=["rwg"], seeds=4)
    launch = plan_launch(options)
    launch.save_plan()
    fingerprint = prepare_variant(launch.store, launch.plan.variants[0], launch.folders).fingerprint
    log = sweep.folder / "sent"

    def train_with(act, devices, runs_at_once=1, stall_minutes=0):
        def train(job, setup, tell):
            gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "")
            with log.open("a") as file:
                file.write(f"{os.getpid()} {setup.device}={gpu} {''.join(str(run.seed) for run in job.runs)}\n")
            for run in job.runs:
                if stall_minutes:
                    tell("begun", run.run_id, None)
                act(run.seed)
                record = launch.store.write_record(new_record("tiny", fingerprint, run, status="done"))
                tell("record", run.run_id, record)

        monkeypatch.setattr(worker, "train", train)
        setups = [replace(launch.setup(d), runs_at_once=runs_at_once, stall_minutes=stall_minutes) for d in devices]
        Supervisor(setups, SweepProgress(4), fork=True).train([Job(distinct_runs(launch.plan))])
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
            until(lambda: sweep.records()["rwg", 3], "the other worker")

    records, sent = train_with(hold_the_first_until_the_rest_are_done, ["cpu", "cpu"])
    pids = {seeds: pid for pid, _, seeds in sent}
    assert pids["0"] != pids["1"] == pids["2"] == pids["3"]
    assert {record.status for record in records} == {"done"}


@forks
@pytest.mark.parametrize("visible", [None, "3, 5", "MIG-a1,MIG-b2"])
def test_each_worker_is_shown_its_own_gpu_or_mig_slice_alone(train_with, monkeypatch, visible):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    seen_by_torch = [0] if "MIG" in str(visible) else [0, 1]
    monkeypatch.setattr("shortcut_bench.training.gpu.drivers.usable_gpus", lambda: seen_by_torch)
    _, sent = train_with(lambda seed: None, worker_devices("cuda", LocalSettings()))
    assert sorted(device for _, device, _ in sent) == [f"cuda:0={gpu.strip()}" for gpu in (visible or "0,1").split(",")]


TWO_SECONDS = 2 / 60


def hang(seed):
    if seed == 1:
        threading.Event().wait()  # for ever


@forks
@pytest.mark.parametrize(("device", "runs_at_once"), [("cpu", 1), ("cuda:0", 4)])
def test_a_run_that_hangs_fails_at_its_line_and_the_others_go_on(train_with, device, runs_at_once):
    records, sent = train_with(hang, [device], runs_at_once, stall_minutes=TWO_SECONDS)
    assert [record.status for record in records] == ["done", "failed", "done", "done"]
    assert [seeds for _, _, seeds in sent] == (list("0123") if device == "cpu" else ["0123", "23"])
    assert records[1].reason.endswith("in hang:\n    threading.Event().wait()  # for ever")
    assert "raise local.stall_minutes" in records[1].reason


@forks
def test_what_a_stalled_run_started_is_stopped_with_it(train_with, sweep):
    def wait_for_a_child(seed):
        if seed == 3:
            subprocess.run(["sh", "-c", f"echo $$ > {sweep.folder}/child; exec sleep 1000"])

    records, _ = train_with(wait_for_a_child, ["cpu"], stall_minutes=TWO_SECONDS)
    child = int((sweep.folder / "child").read_text())
    assert records[3].status == "failed"
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@forks
def test_computing_in_silence_and_waiting_for_a_lock_are_no_stall(train_with, sweep):
    lock, spin = sweep.folder / "lock", "import time\nend = time.time() + 4\nwhile time.time() < end: pass"

    def act(seed):
        if seed == 0:  # Slow steps, which use no CPU.
            with in_a_stage():
                for _ in range(4):
                    time.sleep(1)
                    note_activity("step")
        if seed == 1:
            with locked(lock):
                (sweep.folder / "taken").touch()
                subprocess.run([sys.executable, "-c", spin])
        if seed == 2:
            until((sweep.folder / "taken").exists, "the lock to be taken")
            with locked(lock):
                pass

    records, _ = train_with(act, ["cpu"] * 3, stall_minutes=TWO_SECONDS)
    assert [record.status for record in records] == ["done"] * 4


SLOW_THEN_STUCK = """
import time
import shortcut_bench as sb

class Spinning(sb.CrossEntropy):
    def __init__(self, nets, train, seed):
        super().__init__(nets, train)
        self.seed = seed

    def loss(self, batch):
        time.sleep(0.3)  # The loop looks at the loss only every 25 steps.
        while self.seed == 1 and batch.step == 1:
            pass  # As the wait for a stuck kernel does.
        return super().loss(batch)

@sb.register("spinning")
class Spins(sb.Method):
    def fit(self, task, trainer):
        return trainer.stage(Spinning, task.train, seed=trainer.seed).classifier
"""


def test_inside_a_stage_each_step_is_progress_and_using_the_cpu_is_not(sweep):
    (sweep.folder / "spinning.py").write_text(SLOW_THEN_STUCK)
    sets = ["--set", "training.steps=20", "--set", "local.stall_minutes=0.06"]
    assert sweep.run("--plugin", str(sweep.folder / "spinning.py"), "--methods", "spinning", "--seeds", "2", *sets) == 1
    slow, stuck = sweep.records().values()
    assert (slow.status, stuck.status) == ("done", "failed") and "spinning.py, line" in stuck.reason


def test_a_run_that_waits_for_the_stuck_stage_of_its_own_worker_hides_no_stall():
    watch = StallWatch(os.getpid(), stall_minutes=0.001)
    watch.hear("stage_begins")
    for _ in range(20):
        watch.hear("waiting_for_a_lock")
        time.sleep(0.016)
        watch.made_progress()
    assert watch.has_stalled
