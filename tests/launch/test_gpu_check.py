"""The check that a GPU must pass before `auto` means the fast path."""

import re
import sys
from dataclasses import replace

import pytest
import torch
from pretend_gpu import pretend_gpu
from pretend_graphs import pretend_capture

from shortcut_bench.checks import gpu_trial
from shortcut_bench.checks.gpu_trial import first_difference
from shortcut_bench.core.package import python_calling
from shortcut_bench.launch import gpu_check
from shortcut_bench.launch.gpu_check import PLAIN_WAY_WORKS, TRIAL, VERDICT, doubt_about, run_trial
from shortcut_bench.training import augmentation, trainer
from shortcut_bench.training.step import Step


@pytest.mark.slow
def test_the_trial_passes_in_a_real_child_process_on_the_cpu():
    assert run_trial(python_calling(TRIAL, "cpu")) == ("", True)


@pytest.mark.slow
def test_real_bf16_is_within_the_trials_tolerances(monkeypatch):
    monkeypatch.setattr("shortcut_bench.nets.placement.cpu_has_bf16", lambda: True)
    assert first_difference(torch.device("cpu")) == ""


def replay_one_batch_for_ever(step):
    """As a graph does whose generator was not registered."""
    step.generator.manual_seed(0)
    step()


def replay_without(part, monkeypatch):
    """A graph that leaves one part of a step out, after the same random draws."""
    crop = augmentation._cropped

    def replay(step):
        unchanged = {
            "momentum": [state["momentum_buffer"] for state in step.optimizers[-1].state],
            "the other optimiser": step.optimizers[0].parameters,
            "running statistics": [value for name, value in step.objective.named_buffers() if "running" in name],
        }.get(part, [])
        before = [tensor.detach().clone() for tensor in unchanged]
        with monkeypatch.context() as patch:
            if part == "clipping":
                patch.setattr(step, "settings", replace(step.settings, clip=0.0))
            if part == "crops":
                patch.setattr(augmentation, "_cropped", lambda images, generator: (crop(images, generator), images)[1])
            step()
        for tensor, value in zip(unchanged, before, strict=True):
            tensor.detach().copy_(value)

    return replay


@pytest.mark.parametrize("part", ["momentum", "clipping", "crops", "the other optimiser", "running statistics"])
@pytest.mark.slow
def test_the_trial_catches_a_graph_that_lacks_one_part_of_a_step(monkeypatch, part):
    real = gpu_trial._difference
    monkeypatch.setattr(gpu_trial, "_difference", lambda *given: real(*given) if given[1].args[2].clip else "")
    with pretend_gpu():
        torch.cuda.is_bf16_supported = lambda including_emulation: False
        pretend_capture(monkeypatch, replay_without(part, monkeypatch))
        assert re.fullmatch("a CUDA graph gave other weights .*, under sgd", first_difference(torch.device("cuda:0")))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, ""),
        ({"replay": replay_one_batch_for_ever}, "a CUDA graph gave other weights than eager steps did .*, under adam"),
        ({"failure": "not permitted"}, r"a step could not be captured \(not permitted\), under adam"),
    ],
)
@pytest.mark.slow
def test_the_trial_tells_a_faithful_graph_from_a_faulty_one(monkeypatch, fault, expected):
    with pretend_gpu():
        torch.cuda.is_bf16_supported = lambda including_emulation: False  # Most CPUs emulate it, slowly.
        pretend_capture(monkeypatch, **fault)
        assert re.fullmatch(expected, first_difference(torch.device("cuda:0")))


def test_the_trial_catches_bf16_that_computes_something_else(monkeypatch):
    monkeypatch.setattr(trainer, "choose_precision", lambda *_: "fp32")
    real = Step.loss
    monkeypatch.setattr(
        Step, "loss", lambda self, *given: real(self, *given) * (1 + (self.settings.precision == "bf16"))
    )
    assert first_difference(torch.device("cpu")).startswith("bf16 gave a loss of")


def test_the_trial_catches_bf16_that_learns_nothing(monkeypatch):
    def without_gradients_in_bf16(self, *given):
        loss = real(self, *given)
        return 0 * loss + loss.detach() if self.settings.precision == "bf16" else loss

    real = Step.loss
    monkeypatch.setattr(trainer, "choose_precision", lambda *_: "fp32")
    monkeypatch.setattr(Step, "loss", without_gradients_in_bf16)
    assert first_difference(torch.device("cpu")).startswith("bf16 moved the weights")


HANGS = "import faulthandler, time; faulthandler.dump_traceback_later(0.1, exit=True); time.sleep(600)"
STARTS = f"print({PLAIN_WAY_WORKS!r}, flush=True)"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"{STARTS}; print({VERDICT!r} + 'other weights')", ("other weights", True)),
        (f"{STARTS}; import os; os.abort()", ("it crashed with status -6 (no message)", True)),
        (f"{STARTS}; {HANGS}", ("it hung", True)),
        (f"{STARTS}; import os; os.kill(os.getpid(), 9)", ("it crashed with status -9 (no message)", False)),
        (f"{STARTS}; raise OSError('out of memory')", ("it crashed with status 1 (OSError: out of memory)", False)),
        ("raise RuntimeError('broken')", ("it crashed with status 1 (RuntimeError: broken)", False)),
    ],
)
def test_each_way_to_fail_gives_its_reason_and_only_the_fast_paths_own_faults_count(code, expected):
    assert run_trial([sys.executable, "-S", "-c", code]) == expected


@pytest.mark.slow
def test_a_trial_that_never_gets_started_is_ended(monkeypatch):
    monkeypatch.setattr(gpu_check, "SECONDS_FOR_A_TRIAL", 0.5)
    assert run_trial([sys.executable, "-S", "-c", "import time; time.sleep(600)"]) == (
        "it did not end in 0.5 seconds",
        False,
    )


def test_a_verdict_is_kept_for_each_gpu_driver_and_torch_but_not_one_about_a_busy_gpu(
    tmp_path, monkeypatch, nvidia_smi
):
    outcomes = [("busy", False), ("it hung", True), ("", True), ("", True), ("", True), ("it hung", True)]
    monkeypatch.setattr(gpu_check, "run_trial", lambda command: outcomes.pop(0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "A100")
    nvidia_smi("A100, 580.1, 8.0")

    def twice(**options):
        return [doubt_about("cuda:0", tmp_path, **each).rpartition(": ")[2] for each in (options, {})]

    assert twice() + twice() == ["busy", "it hung", "it hung", "it hung"]
    nvidia_smi("A100, 590.1, 8.0")
    assert twice() == ["", ""]
    monkeypatch.setattr(torch, "__version__", "9.0")
    assert twice() == ["", ""]
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "H100")
    assert twice() + twice(again=True) == ["", "", "it hung", "it hung"]
    assert not outcomes
