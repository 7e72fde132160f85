"""Every stage's losses under CUDA's own autocast, whose lists of operations are not the CPU's.

Fake tensors have a device, a type and a shape but no values, so they need no GPU. This tries only the forward pass.
"""

from copy import copy, deepcopy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from toys import TINY_SETS, toy_task, toy_trainer

from shortcut_bench import CrossEntropy
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import execute_runs
from shortcut_bench.store.store import Store
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.step import Step

pytestmark = pytest.mark.slow
SMALL = [*TINY_SETS, "training.steps=2", "training.stops=0", "training.augmentation=flip_crop", "vae.head=mlp"]
SMALL += ["model.channels=[4,8]", "model.head_width=16", "vae.latent_dim=8", "vae.length=1", "training.precision=fp32"]


def moved_to_fake_gpu(table):
    for name, value in table.items():
        if isinstance(value, Tensor):
            fake = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="cuda")
            table[name] = nn.Parameter(fake, value.requires_grad) if isinstance(value, nn.Parameter) else fake


def losses_on_a_fake_gpu(step):
    twin, objective, split = copy(step), deepcopy(step.objective).train(), copy(step.split)
    batch = replace(step.draw(), _split=split, _logged={})
    twin.device, twin.precision = torch.device("cuda"), "bf16"
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.MonkeyPatch.context() as patch:
        # Otherwise autocast turns itself off where there is no GPU.
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda *_, **__: True)
        for part in objective.modules():
            for table in (part._parameters, part._buffers, vars(part)):
                moved_to_fake_gpu(table)
        moved_to_fake_gpu(vars(split))
        moved_to_fake_gpu(vars(batch))
        return [Step.loss(twin, replace(batch), getattr(objective, turn.loss.__name__)) for turn in step.turns]


@pytest.fixture
def losses(monkeypatch):
    """Of each stage that is trained in the test."""
    found, real = [], Step.__init__

    def and_on_a_fake_gpu(step, *arguments):
        real(step, *arguments)
        found.extend(losses_on_a_fake_gpu(step))

    monkeypatch.setattr(Step, "__init__", and_on_a_fake_gpu)
    return found


@pytest.mark.parametrize("method", [name for name in METHODS.built_in if METHODS.get(name).trains])
def test_each_loss_is_one_fp32_number_under_cudas_autocast(tmp_path, losses, method):
    plan = make_plan(Request(methods=[method], seeds=1, overrides=SMALL))
    context = Context(Store(tmp_path), tmp_path / "cache", plan.suite)
    [record] = execute_runs([next(plan.runs())], toy_data(2, 3), context)
    assert record.status == "done", (tmp_path / record.log).read_text() if record.log else record.reason
    assert {(loss.device.type, loss.dtype, loss.shape) for loss in losses} == {("cuda", torch.float32, ())}


def test_the_lists_are_cudas(tmp_path, losses):
    class Summing(CrossEntropy):
        def loss(self, batch):
            features = self.classifier.encoder(batch.images)
            types.append((features.dtype, features.sum().dtype))
            return super().loss(batch)

    class OnProbabilities(CrossEntropy):
        def loss(self, batch):
            return F.binary_cross_entropy(self.classifier(batch.images).softmax(1)[:, 1], batch.labels.float())

    types = []
    toy_trainer(tmp_path, steps=1).stage(Summing, toy_task().train)
    assert types[0] == (torch.bfloat16, torch.float32)  # The CPU's autocast leaves a sum in bf16.
    with pytest.raises(RuntimeError, match="unsafe to autocast"):
        toy_trainer(tmp_path, steps=1).stage(OnProbabilities, toy_task().train)
