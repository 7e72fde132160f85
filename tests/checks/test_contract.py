from dataclasses import dataclass

import pytest
import torch
from torch import nn
from toys import ANY_ENCODER

from shortcut_bench import CrossEntropy, LogUniform, Method, register
from shortcut_bench.methods.shared import cues
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.testing import check_method

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ANY_ENCODER)
def test_every_built_in_method_keeps_the_contract(name):
    kind = METHODS.get(name)
    assert kind.capturable
    check_method(name, **({"length": 1, "latent_dim": 8} if "length" in kind.vae_fields else {}))


def test_the_nearest_neighbour_head_keeps_the_contract():
    check_method("chroma_z2", length=1, latent_dim=8, head="neighbours", neighbours=5)


def test_the_stages_that_the_defaults_do_not_reach_keep_the_contract(monkeypatch):
    monkeypatch.setattr(cues, "one_sided_values", lambda train, rare: torch.arange(train.n_shortcuts) == 1)
    check_method("shallow_first")


def method_of(objective, is_capturable=True):
    @register("faulty")
    @dataclass(frozen=True)
    class Faulty(Method):
        capturable = is_capturable

        def fit(self, task, trainer):
            return trainer.stage(objective, task.train).classifier

    return Faulty


class CountsInPython(CrossEntropy):
    calls = 0

    def loss(self, batch):
        self.calls += 1
        return super().loss(batch) * min(1.0, self.calls / 20)


class ReadsTheLoss(CrossEntropy):
    def loss(self, batch):
        loss = super().loss(batch)
        return loss / (1 + loss.item())


class RebindsABuffer(CrossEntropy):
    def __init__(self, nets, train):
        super().__init__(nets, train)
        self.register_buffer("scale", torch.ones(()))

    def loss(self, batch):
        self.scale = 0.9 * self.scale
        return super().loss(batch) * self.scale


class DrawsGlobally(CrossEntropy):
    def loss(self, batch):
        return nn.functional.cross_entropy(self.classifier(batch.images + torch.randn_like(batch.images)), batch.labels)


@pytest.mark.parametrize(
    ("objective", "complaint"),
    [
        (CountsInPython, "Python state|interrupted"),
        (ReadsTheLoss, "reads values back"),
        (RebindsABuffer, "Python state that changes"),
        (DrawsGlobally, "global generator"),
    ],
)
def test_a_step_that_a_graph_would_freeze_is_caught(own_registries, objective, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_method(method_of(objective))


@pytest.mark.parametrize("objective", [ReadsTheLoss, RebindsABuffer, DrawsGlobally])
def test_the_same_steps_pass_when_the_method_does_not_claim_capture(own_registries, objective):
    check_method(method_of(objective, is_capturable=False))


def test_state_outside_the_checkpoint_is_caught(own_registries):
    with pytest.raises(AssertionError, match="interrupted"):
        check_method(method_of(CountsInPython, is_capturable=False))


def test_a_predictor_that_cannot_be_rebuilt_is_caught(own_registries):
    @register("faulty")
    class Faulty(Method):
        def fit(self, task, trainer):
            return nn.Sequential(nn.Flatten(), nn.Linear(task.train.images[0].numel(), task.n_classes))

    with pytest.raises(AssertionError, match="blank"):
        check_method(Faulty)


def test_a_search_space_over_a_field_that_does_not_exist_is_caught(own_registries):
    faulty = method_of(CrossEntropy)
    faulty.search_space = {"gamma": LogUniform(1, 2)}
    with pytest.raises(AssertionError, match="gamma"):
        check_method(faulty)
