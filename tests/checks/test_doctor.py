import json
import shutil
import tempfile
from collections import namedtuple

import pytest
import torch

from shortcut_bench.checks.doctor import examination
from shortcut_bench.cli import main
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.methods.group_dro import WorstGroupLoss
from shortcut_bench.suites.planning import Request, make_plan

pytestmark = pytest.mark.usefixtures("plain_environment")
without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA works here")


@pytest.fixture
def doctor(tmp_path, capsys):
    def ask(*words):
        """The status, and each check's detail: of those that passed, and of those that failed."""
        status = main(["doctor", "--json", "--results", str(tmp_path / "results"), *words])
        checks = json.loads(capsys.readouterr().out)
        assert all(list(check) == ["check", "ok", "detail"] for check in checks)
        return status, *({each["check"]: each["detail"] for each in checks if each["ok"] is ok} for ok in (True, False))

    return ask


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(examination, "short_runs", lambda site: "left out")


@pytest.mark.slow
def test_a_healthy_machine_passes_and_is_left_as_it_was(doctor, tmp_path):
    status, passed, failed = doctor()
    assert (status, failed) == (0, {})
    assert passed.keys() >= {"torch", "data", "weights", "settings", "disk", "locks", "methods"}
    assert not [path for path in (tmp_path / "results").rglob("*") if path.is_file() and "gpus" not in path.parts]


@without_a_gpu
def test_each_fault_is_named_with_its_cure(doctor, tmp_path, monkeypatch, nvidia_smi, no_training):
    nvidia_smi("Tesla V100, 535.104.05, 7.0")
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: namedtuple("Usage", "free")(1000))
    sets = ["--set", "model.encoder=resnet18", "--set", f"model.weights={tmp_path / 'absent.pth'}"]
    status, passed, failed = doctor("--suite", "waterbirds", "--data-root", str(tmp_path), *sets)
    assert (status, list(failed), list(passed)) == (1, ["torch", "data", "weights", "disk"], ["locks", "methods"])
    assert "whl/cu126" in failed["torch"] and "absent.pth" in failed["weights"] and "--results" in failed["disk"]


@pytest.mark.slow
def test_the_room_for_the_data_is_what_a_sweep_takes(doctor, tmp_path, monkeypatch, no_training):
    request = Request(overrides=["data.train_size=500"])
    [variant] = make_plan(request).variants
    prepare(variant.data, variant.shortcut, tmp_path, tmp_path / "cache")
    taken = sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*") if path.is_file())
    monkeypatch.setattr(examination, "_LEAST_ROOM", 0)
    for share, faults in ((0.9, ["disk"]), (1.1, [])):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=int(share * taken): namedtuple("Usage", "free")(free))
        assert list(doctor("--set", *request.overrides)[2]) == faults


@pytest.mark.slow
def test_a_setting_that_a_sweep_would_refuse_fails(doctor, no_training):
    status, _, failed = doctor("--set", "methods.jtt.upweight=-3")
    assert (status, list(failed)) == (1, ["settings"]) and "upweight" in failed["settings"]


@without_a_gpu
def test_the_command_that_installs_another_torch_ends_its_line(nvidia_smi, capsys):
    nvidia_smi("Tesla V100, 535.104.05, 7.0")
    assert main(["--device", "cuda", "--launcher", "local"]) == 2
    assert "whl/cu126\n" in capsys.readouterr().err


@pytest.mark.slow
def test_a_folder_that_cannot_be_made_fails_and_the_plain_answer_says_so(tmp_path, capsys, no_training):
    (tmp_path / "file").touch()
    assert main(["doctor", "--results", str(tmp_path), "--cache", str(tmp_path / "file/cache")]) == 1
    shown = capsys.readouterr().out
    assert "Give --cache a folder" in shown and shown.endswith("Fix these before a sweep: disk, locks.\n")


@pytest.mark.slow
def test_a_method_that_cannot_train_fails_the_check(doctor, monkeypatch):
    monkeypatch.setattr(examination, "KINDS", {"group_dro": "group weights"})
    monkeypatch.setattr(
        examination, "_BRIEF", (*examination._BRIEF, "training.optimizer=sgd", "training.learning_rate=1e30")
    )
    status, _, failed = doctor()
    assert status == 1 and failed["methods"].startswith(f"group_dro: the loss of {WorstGroupLoss.__name__} became")


@pytest.mark.slow
def test_asking_for_slurm_where_there_is_none_fails_one_check(doctor, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, failed = doctor("--launcher", "slurm")
    assert (status, list(failed)) == (1, ["slurm"]) and "sbatch is not on the PATH" in failed["slurm"]


ON_A_CPU_NODE = ["--launcher", "slurm", "--device", "cpu"]


@pytest.mark.slurm
def test_a_compute_node_is_checked_in_one_job(doctor, own_cluster):
    status, passed, failed = doctor(*ON_A_CPU_NODE)
    assert (status, failed) == (0, {})
    on_the_node = {name.removeprefix("node: ") for name in passed if name.startswith("node: ")}
    assert on_the_node >= {"environment", "results", "cache", "weights", "data", "shared locks", "torch", "methods"}


@pytest.mark.slurm
@without_a_gpu
def test_a_node_whose_gpu_does_not_work_fails(doctor, own_cluster):
    status, _, failed = doctor("--launcher", "slurm")
    assert (status, list(failed)) == (1, ["node: torch"]) and "slurm.setup" in failed["node: torch"]


@pytest.mark.slurm
def test_a_cache_that_the_node_cannot_see_is_named(doctor, own_cluster):
    with tempfile.TemporaryDirectory(dir="/run") as only_here:  # The test cluster has a /run of its own.
        status, _, failed = doctor(*ON_A_CPU_NODE, "--cache", only_here)
    assert (status, list(failed)) == (1, ["node: cache"]) and "all nodes share" in failed["node: cache"]


@pytest.mark.slurm
@pytest.mark.parametrize(
    ("setting", "cause"), [("partition=nowhere", "invalid partition"), ("options.hold=true", "JobHeld")]
)
def test_a_job_that_is_refused_or_never_starts_fails_and_leaves_the_queue(doctor, own_cluster, setting, cause):
    status, _, failed = doctor(*ON_A_CPU_NODE, "--minutes", "0", "--set", f"slurm.{setting}")
    assert status == 1 and cause in failed["slurm"]
    assert "doctor" not in own_cluster("squeue", "--noheader", "--states=PENDING", "--format=%j")
