"""The check that a GPU must pass before `auto` means the fast path."""

import sys

import pytest
import torch
from pretend_gpu import pretend_gpu
from pretend_graphs import pretend_capture

from shortcut_bench.core.package import python_calling
from shortcut_bench.launch.gpu_check import trial, verdicts
from shortcut_bench.launch.gpu_check.trial import PLAIN_WAY_WORKS, VERDICT, first_difference
from shortcut_bench.launch.gpu_check.verdicts import doubt_about, run_trial
from shortcut_bench.training import trainer
from shortcut_bench.training.step import Step


@pytest.mark.slow
def test_the_trial_passes_in_a_real_child_process_on_the_cpu():
    assert run_trial(python_calling(trial.__name__, "cpu")) == ("", True)


def replay_one_batch_for_ever(step):
    """As a graph does whose generator was not registered."""
    step.generator.manual_seed(0)
    step()


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, ""),
        ({"replay": replay_one_batch_for_ever}, "a CUDA graph gave other weights than eager steps did"),
        ({"failure": "not permitted"}, "a step could not be captured (not permitted)"),
    ],
)
@pytest.mark.slow
def test_the_trial_tells_a_faithful_graph_from_a_faulty_one(monkeypatch, fault, expected):
    with pretend_gpu():
        torch.cuda.is_bf16_supported = lambda including_emulation: False  # Most CPUs emulate it, slowly.
        pretend_capture(monkeypatch, **fault)
        assert first_difference(torch.device("cuda:0")) == expected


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


def test_a_trial_that_never_gets_started_is_ended(monkeypatch):
    monkeypatch.setattr(verdicts, "SECONDS_FOR_A_TRIAL", 0.5)
    assert run_trial([sys.executable, "-S", "-c", "import time; time.sleep(600)"]) == (
        "it did not end in 0.5 seconds",
        False,
    )


def test_a_verdict_is_kept_for_each_gpu_driver_and_torch_but_not_one_about_a_busy_gpu(
    tmp_path, monkeypatch, nvidia_smi
):
    outcomes = [("busy", False), ("it hung", True), ("", True), ("", True), ("", True), ("it hung", True)]
    monkeypatch.setattr(verdicts, "run_trial", lambda command: outcomes.pop(0))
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
