"""Whatever happens to a local sweep, the same command finishes it with the same numbers."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from small_sweeps import RUN_ALL, ended, lacking, obedient, until

from shortcut_bench.launch.setups import Launch

pytestmark = pytest.mark.slow


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def test_ctrl_c_and_sigkill_resume_from_the_checkpoint_to_the_same_numbers(sweep, undisturbed, capsys):
    command = [*obedient(2), "--set", "local.workers=2"]
    sweep.order(1, "wait")
    process = sweep.start(*command)
    worker, _ = sweep.waiting(1)
    until(lambda: sweep.records()["obedient", 0], "seed 0 to finish")

    assert sweep.run(command="status") == 0
    assert "1 done, 1 running, 0 pending, 0 failed" in capsys.readouterr().out

    def an_hour_later():
        for heartbeat in (sweep.store.folder / "jobs" / "progress").iterdir():
            os.utime(heartbeat, (time.time() - 3600,) * 2)
        sweep.run(command="status")
        return "running: obedient seed 1: last progress 60 min ago" in capsys.readouterr().out

    until(an_hour_later, "status to show the last progress")
    assert sweep.run(command="clean") == 2
    assert f"in use: process {process.pid}" in capsys.readouterr().err

    os.killpg(process.pid, signal.SIGINT)
    status, output = ended(process)
    assert status == 130 and "Traceback" not in output
    assert not is_alive(worker)
    assert sweep.records()["obedient", 1] is None

    (sweep.orders / "waiting-1").unlink()
    process = sweep.start(*command)
    worker, _ = sweep.waiting(1)
    process.kill()
    process.wait()
    until(lambda: not is_alive(worker), "the worker to die with its parent")
    assert sweep.run(command="status") == 0
    assert "1 done, 0 running, 0 pending, 0 failed, 1 missing" in capsys.readouterr().out

    sweep.release()
    assert sweep.run(*command) == 0
    assert (sweep.beginnings(0), sweep.beginnings(1)) == ([0], [0, 25, 25])
    assert sweep.numbers() == undisturbed(2)


def test_a_full_disk_stops_the_sweep_and_the_same_command_goes_on(sweep, undisturbed):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        lacking("a small file system of its own needs root and unshare")
    sweep.results.mkdir()
    sweep.order(0, f"fill {sweep.results / 'ballast'}")
    command = shlex.join([sys.executable, str(RUN_ALL), *sweep.words(*obedient(2), "--set", "local.workers=1")])
    script = f"mount -t tmpfs -o size=16m tmpfs results && {{ {command}; s=$?; cp -a results saved; exit $s; }}"
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script],
        cwd=sweep.folder,
        env=os.environ | {"TEST_ORDERS": str(sweep.orders)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "there is no room to write" in done.stderr and "Traceback" not in done.stderr

    (sweep.folder / "saved").replace(sweep.results)
    sweep.release()
    assert sweep.run(*obedient(2)) == 0
    assert sweep.beginnings(0) == [0, 25]
    assert sweep.numbers() == undisturbed(2)


def test_a_failure_and_a_killed_worker_leave_holes_and_the_other_run_finishes(sweep, undisturbed, capsys):
    command = [*obedient(3), "--set", "local.workers=1"]
    sweep.order(0, "die")
    sweep.order(1, "raise")
    status, output = sweep.finish(*command)
    assert status == 1 and "Traceback" not in output
    assert [record.status for record in sweep.records().values()] == ["failed", "failed", "done"]
    assert {line.split(",")[8] for line in sweep.table().splitlines()[1:]} == {"1"}

    sweep.run(command="status")
    shown = capsys.readouterr().out
    assert "1 done, 0 running, 0 pending, 2 failed" in shown
    assert "SIGKILL" in shown and "told to fail" in shown
    assert "Traceback" in Path(shown.split("log: ")[1].splitlines()[0]).read_text()

    sweep.release()
    assert sweep.run(*command) == 0
    assert sweep.beginnings(2) == [0]
    assert sweep.numbers() == undisturbed(3)


def test_the_same_command_neither_trains_nor_decodes_even_after_clean(sweep):
    assert sweep.run(*obedient(2)) == 0
    numbers = sweep.numbers()
    assert sweep.run(command="clean") == 0
    assert sweep.run(*obedient(2)) == 0
    assert (sweep.beginnings(0), sweep.beginnings(1)) == ([0], [0])
    assert [path.name for path in (sweep.results / ".cache").iterdir()] == ["in-use"]
    assert sweep.numbers() == numbers


@pytest.mark.parametrize("ending", [".json", ".npz", ".safetensors"])
def test_a_damaged_file_is_named_set_aside_and_redone(sweep, undisturbed, capsys, ending):
    assert sweep.run(*obedient(2)) == 0
    record = sweep.records()["obedient", 0]
    path = sweep.store.run_path(record.fingerprint, record.run_id, ending)
    path.write_bytes(damaged := path.read_bytes()[:100])
    assert sweep.run(*obedient(2)) == 0
    assert f"{path} is damaged" in capsys.readouterr().err
    assert damaged in [aside.read_bytes() for aside in path.parent.glob("*.damaged")]
    assert sweep.numbers() == undisturbed(2)


def test_rerun_trains_the_named_method_from_the_start_and_no_other(sweep):
    command = [*obedient(1), "--methods", "majority"]
    assert sweep.run(*command) == 0
    majority = sweep.records()["majority", 0]
    path = sweep.store.run_path(majority.fingerprint, majority.run_id)
    written = path.stat().st_mtime_ns
    assert sweep.run(*command, "--rerun", "obedient") == 0
    assert sweep.beginnings(0) == [0, 0]
    assert path.stat().st_mtime_ns == written


def test_a_script_that_has_exported_and_trained_a_model_can_still_run_a_sweep(sweep):
    script = f"""
import torch
import shortcut_bench as sb

layer, inputs = torch.nn.Linear(2, 2), torch.ones(2, 2)
torch.export.export(layer, (inputs,))
layer(inputs).sum().backward()
table = sb.run({str(sweep.suite)!r}, methods="naive_class", seeds=1, results={str(sweep.results)!r}, device="cpu")
assert table["mean"].notna().any()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "failed" not in done.stderr, done.stderr


def test_a_script_with_no_main_guard_runs_once_and_can_use_its_own_method(sweep):
    script = sweep.folder / "script.py"
    script.write_text(
        f"""
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.majority import Majority
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.sweep import run_sweeps

print("the script began")

@register("mine")
class Mine(Majority):
    pass

# Workers with two threads cannot be forked, as on macOS.
for methods, seeds, threads in ((["majority"], 1, 2), (["mine"], 1, 2), (["mine"], 2, 1)):
    options = RunOptions(
        suite={str(sweep.suite)!r}, results={str(sweep.results)!r}, launcher="local", device="cpu",
        methods=methods, seeds=seeds, overrides=[f"local.threads={{threads}}"],
    )
    print("status", run_sweeps([options])[0][1])
"""
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout.count("the script began") == 1
    assert done.stdout.count("status 0") == 3, done.stderr
    assert done.stderr.count("in this process") == (1 if sys.platform == "linux" else 2)


def test_a_rerun_redoes_each_run_once_whatever_the_clocks_say(sweep, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda real=time.time: real() + 86_400)
        assert sweep.run(*obedient(1)) == 0
    for path in sweep.results.rglob("*"):
        os.utime(path, (time.time() + 86_400,) * 2)
    monkeypatch.setattr(Launch, "save_plan", lambda self: 1.0)  # As when a job of one --rerun is requeued.
    for _ in range(2):
        assert sweep.run(*obedient(1), "--rerun", "obedient") == 0
    assert sweep.beginnings(0) == [0, 0]
