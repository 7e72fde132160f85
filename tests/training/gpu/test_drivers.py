"""What we say of a GPU that nvidia-smi lists and torch cannot use."""

import os
import subprocess
from pathlib import Path

import pytest
import torch

from shortcut_bench.core.errors import InputError
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.planning import plan_launch
from shortcut_bench.training.devices import choose_device
from shortcut_bench.training.gpu.drivers import usable_gpus, why_unusable

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(monkeypatch, nvidia_smi):
    def with_gpu(line, cuda="13.0", seen=()):
        """`seen` holds the compute capabilities of the GPUs that torch's runtime finds."""
        nvidia_smi(line)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(seen))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(seen))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: seen[index])
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)

    return with_gpu


@pytest.mark.parametrize(
    ("line", "cuda", "seen", "words"),
    [
        ("NVIDIA A100, 535.104.05, 8.0", "13.0", [], ["driver 535.104.05", "CUDA 13.0", "driver 580", "whl/cu126"]),
        ("Tesla V100, 580.65.06, 7.0", "13.0", [(7, 0)], ["Tesla V100", "no kernels", "whl/cu126"]),
        ("NVIDIA H100, 580.65.06, 9.0", None, [], ["without CUDA", "whl/cu130"]),
        ("NVIDIA B200, 570.86.15, 10.0", "13.0", [], ["driver updated to 580", "whl/cu130"]),
        ("Tesla P100, 470.57.02", "13.0", [], ["driver updated to 525", "whl/cu126"]),
        ("Tesla K80, 535.1.1, 3.7", "13.0", [], ["use another GPU"]),
        ("NVIDIA A100, 580.65.06, 8.0", "13.0", [], ["CUDA_VISIBLE_DEVICES"]),
    ],
)
def test_the_advice_names_the_driver_the_build_and_the_cure(machine, line, cuda, seen, words):
    machine(line, cuda, seen)
    assert [word for word in words if word not in why_unusable()] == []


def test_a_workstation_warns_and_goes_on_but_a_request_for_cuda_is_refused(machine, capsys):
    machine("NVIDIA A100, 535.104.05, 8.0")
    assert choose_device(None) != "cuda"
    assert "pip install" in capsys.readouterr().err
    with pytest.raises(InputError, match="driver 580"):
        choose_device("cuda")
    assert choose_device("cpu") == "cpu" and not capsys.readouterr().err


def test_nothing_is_said_where_there_is_no_gpu_or_the_user_hid_it(machine, monkeypatch):
    machine("No devices were found")
    assert why_unusable() == ""
    machine("NVIDIA A100, 535.104.05, 8.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert why_unusable() == ""


def test_only_gpus_with_kernels_are_used(machine):
    machine("Quadro P620, 580.65.06, 6.1", seen=[(6, 1), (8, 9), (13, 0)])
    assert (usable_gpus(), why_unusable()) == ([1, 2], "")


@pytest.mark.skipif(torch.cuda.is_available(), reason="it relies on any use of the GPU failing")
def test_planning_puts_nothing_on_a_gpu_and_shares_it_only_among_small_encoders(machine, tmp_path):
    machine("NVIDIA A100, 580.65.06, 8.0", seen=[(8, 0)])

    def launch(*overrides):
        return plan_launch(RunOptions(methods=["majority"], results=tmp_path, overrides=overrides))

    assert (launch().device, launch().plan.preset) == ("cuda", "paper")
    setups = [launch(*sets).setup("cuda:0") for sets in ([], ["model.encoder=resnet18", "data.size=32"])]
    assert [(setup.runs_at_once, setup.shares_unchecked) for setup in setups] == [(8, False), (1, False)]
    assert launch("local.runs_per_gpu=3").setup("cuda:0").runs_at_once == 3


def test_the_set_up_installs_the_build_that_it_is_given_once(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/setup.sh").write_bytes((Path(__file__).parents[3] / "scripts/setup.sh").read_bytes())
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for program in ("pip", "python"):
        (tmp_path / ".venv/bin" / program).write_text('#!/bin/sh\necho "$@" >> calls\n')
        (tmp_path / ".venv/bin" / program).chmod(0o755)

    def set_up(build):
        command = ["bash", "-ec", "source scripts/setup.sh"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | {"TORCH_BUILD": build}, capture_output=True)

    assert [set_up(build).returncode for build in ("cu126", "cu126", "", "12.6")] == [0, 0, 0, 2]
    torch_call, own_call = (tmp_path / "calls").read_text().splitlines()
    assert torch_call.endswith("whl/cu126") and "--editable" in own_call
