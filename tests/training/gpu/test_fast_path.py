"""What `auto` chooses and what the record then says, on the pretend GPU."""

from dataclasses import replace

import pytest
import torch
from pretend_gpu import pretend_gpu
from pretend_graphs import pretend_capture
from torch import nn
from toys import NETS, toy_task, toy_trainer

import shortcut_bench as sb
from shortcut_bench.core.errors import DeviceLost
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.testing import check_method
from shortcut_bench.training.batches import large_integers
from shortcut_bench.training.devices import own_stream, start_gpu
from shortcut_bench.training.gpu.fast_path import FastPath
from shortcut_bench.training.gpu.turns import Turns

PROVEN, DOUBTED, RETRIED = FastPath(), FastPath(doubt="it failed"), FastPath(mishap="out of memory")


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    with pretend_gpu():
        start_gpu(torch.device("cuda"))
        yield


def log_of(folder, fast_path, nets=NETS, capturable=True, **training):
    trainer = toy_trainer(folder, nets=nets, device="cuda", **{"steps": 5, "precision": "auto"} | training)
    trainer = replace(trainer, fast_path=fast_path, capturable=capturable)
    trainer.stage(sb.CrossEntropy, toy_task(device="cuda").train)
    return trainer.logs[0]


@pytest.mark.parametrize(
    ("fast_path", "training", "expected"),
    [
        (PROVEN, {}, ("cuda_graph", "bf16", "")),
        (DOUBTED, {}, ("eager", "fp32", "it failed")),
        (PROVEN, {"cuda_graphs": False, "precision": "fp32"}, ("eager", "fp32", "")),
        (DOUBTED, {"cuda_graphs": True, "precision": "bf16"}, ("cuda_graph", "bf16", "")),
        (RETRIED, {"cuda_graphs": True}, ("eager", "bf16", "the first try failed: out of memory")),
        (FastPath(mishap="no BFloat16"), {}, ("eager", "fp32", "the first try failed: no BFloat16")),
        (PROVEN, {"capturable": False}, ("eager", "bf16", "the method does not set `capturable = True`")),
    ],
)
def test_auto_is_fast_only_on_a_proven_gpu_and_the_log_says_why_not(
    tmp_path, monkeypatch, fast_path, training, expected
):
    pretend_capture(monkeypatch)
    log = log_of(tmp_path, fast_path, **training)
    assert (log.path, log.precision, log.fallback_reason) == expected


def test_a_bf16_checkpoint_is_not_resumed_where_bf16_is_in_doubt(tmp_path):
    trainer = toy_trainer(tmp_path, device="cuda", precision="auto", cuda_graphs=False)
    for fast_path, epochs in ((PROVEN, 0.2), (DOUBTED, 0.5)):
        replace(trainer, fast_path=fast_path).stage(sb.CrossEntropy, toy_task(device="cuda").train, epochs=epochs)
    assert [log.precision for log in trainer.logs] == ["bf16", "fp32"]


def test_a_second_try_goes_on_from_the_first_ones_checkpoint(tmp_path):
    def run_out_of_memory(stage, step, steps):
        if step == 2:
            raise DeviceLost("out of memory")

    train, told = toy_task(device="cuda").train, []
    trainer = toy_trainer(tmp_path, device="cuda", precision="auto", steps=3, cuda_graphs=False)
    trainer = replace(trainer, checkpoint_seconds=0, steps_between_looks=1)
    with pytest.raises(DeviceLost):
        replace(trainer, fast_path=PROVEN, progress=run_out_of_memory).stage(sb.CrossEntropy, train)
    replace(trainer, fast_path=RETRIED, progress=lambda _, step, __: told.append(step)).stage(sb.CrossEntropy, train)
    assert (told, trainer.logs[0].precision) == ([1, 2, 3], "bf16")


def test_a_run_waits_for_its_gpu_on_an_event_that_does_not_spin():
    made, real, turns = [], torch.cuda.Event, Turns()
    torch.cuda.Event = lambda **options: made.append(options) or real()
    with turns.held():
        turns.wait_for(torch.device("cuda"))
    assert made == [{"blocking": True}]


def test_a_thread_moves_to_its_own_gpu_before_it_takes_a_stream():
    chosen = []
    torch.cuda.set_device = chosen.append
    with own_stream(torch.device("cuda:1")):
        assert chosen == [1]


def test_a_users_fit_does_not_inherit_the_promise_that_it_can_be_captured(own_registries):
    base, fit = METHODS.get("naive_class"), {"fit": lambda self, task, trainer: None}
    bodies = {"same": {}, "own_fit": fit, "promised": fit | {"capturable": True}}
    made = [sb.register(name)(type(name, (base,), body | {"__module__": __name__})) for name, body in bodies.items()]
    assert [method.capturable for method in made] == [True, False, True]


def test_the_verdict_is_no_part_of_a_stages_key(tmp_path, monkeypatch):
    pretend_capture(monkeypatch)
    assert log_of(tmp_path / "a", PROVEN).key == log_of(tmp_path / "b", DOUBTED).key


def test_auto_does_not_capture_a_users_encoder(tmp_path, own_registries):
    sb.register_encoder("flat")(lambda shape, settings: nn.Flatten())
    log = log_of(tmp_path, PROVEN, replace(NETS, settings=replace(NETS.settings, encoder="flat")))
    assert log.path == "eager" and "a user's or a library's encoder" in log.fallback_reason


@pytest.mark.parametrize(("capability", "expected"), [((8, 0), "tf32"), ((7, 0), "fp32")])
def test_fp32_is_fp32_unless_tf32_was_turned_on_again_and_then_the_log_says_so(tmp_path, capability, expected):
    assert log_of(tmp_path / "a", DOUBTED, precision="fp32").precision == "fp32"
    torch.backends.cudnn.allow_tf32 = True
    torch.cuda.get_device_capability = lambda device: capability
    assert log_of(tmp_path / "b", DOUBTED, precision="fp32").precision == expected


@pytest.mark.parametrize(("version", "registrations"), [("2.13.0", 1), ("2.14.1+cu130", 0)])
def test_the_generator_is_registered_only_where_torch_needs_that(tmp_path, monkeypatch, version, registrations):
    registered = pretend_capture(monkeypatch)
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    assert log_of(tmp_path, PROVEN).path == "cuda_graph"
    assert len(registered) == registrations


def test_a_failed_capture_goes_on_eagerly_unless_it_spoilt_the_device(tmp_path, monkeypatch):
    pretend_capture(monkeypatch, failure="not permitted when capturing")
    log = log_of(tmp_path / "a", PROVEN)
    assert (log.path, log.steps, log.fallback_reason) == ("eager", 5, "not permitted when capturing")

    def spoilt():
        raise RuntimeError("captures_underway.empty() INTERNAL ASSERT FAILED")

    torch.cuda.empty_cache = spoilt
    with pytest.raises(DeviceLost, match="not permitted when capturing"):
        log_of(tmp_path / "b", PROVEN)


@pytest.mark.slow
def test_the_contract_fails_when_capture_falls_back_to_eager(monkeypatch):
    pretend_capture(monkeypatch, failure="not permitted when capturing")
    monkeypatch.setattr("shortcut_bench.checks.contract.contract._ContractTrial.check_randomness", lambda self: None)
    with pytest.raises(AssertionError, match="could not be captured as a CUDA graph: not permitted"):
        check_method("naive_class")


def test_draws_stay_even_on_a_device_that_makes_integers_from_float32(monkeypatch):
    monkeypatch.setattr(torch, "randint", lambda high, size, **options: (torch.rand(size, **options) * high).long())
    drawn = {
        exact: large_integers(4000, torch.Generator().manual_seed(0), torch.device("cpu"), exact) % 8
        for exact in (True, False)
    }
    assert drawn[True].unique().tolist() == [0]
    assert torch.bincount(drawn[False], minlength=8).min() > 400
