"""Automatic Feature Reweighting (Qiu et al., 2023): refit ERM's last layer on held-out examples that it doubts."""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import LEARNING_RATES, LogUniform, Range, Uniform
from shortcut_bench.core.settings import NonNegative, Share
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import CrossEntropy, Objective
from shortcut_bench.training.trainer import Trainer


def doubt_weights(scores: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """exp(-gamma * p_true) / the size of the example's class, normalised."""
    p_true = scores.softmax(1).gather(1, labels[:, None])[:, 0]
    return (-gamma * p_true - torch.bincount(labels)[labels].log()).softmax(0)


class AnchoredLastLayer(Objective):
    """Cross-entropy on frozen features, plus `pull` times the squared distance from the old layer."""

    step_cost = 0.02
    features: Tensor
    anchor: Tensor

    def __init__(self, nets: Networks, train: Split, first: CrossEntropy, pull: float) -> None:
        super().__init__()
        self.layer, self.pull = deepcopy(first.classifier.head.last_layer).requires_grad_(), pull
        self.register_buffer("anchor", self._flat().detach())
        features = map_images(first.classifier.features, train.images, train.labels.device)
        self.register_buffer("features", features, persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        fit = F.cross_entropy(self.layer(self.features[batch.indices]), batch.labels)
        return fit + self.pull * (self._flat() - self.anchor).square().sum()

    def _flat(self) -> Tensor:
        return torch.cat([self.layer.weight.flatten(), self.layer.bias])


@register("afr", label="AFR")
@dataclass(frozen=True)
class AutomaticFeatureReweighting(Method):
    capturable = True
    always_balanced = True
    search_space: ClassVar[dict[str, Range]] = {**LEARNING_RATES, "gamma": Uniform(0, 16), "pull": LogUniform(0.01, 1)}

    gamma: NonNegative = 4.0
    """How much less a confidently right example counts."""
    pull: NonNegative = 0.1
    """Lambda: the weight of the L2 pull to the old layer."""
    erm_fraction: Share = 0.8
    """The share of the training data that ERM sees; the last layer is refitted on the rest."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train = task.train
        rank = torch.randperm(len(train), generator=trainer.generator("held out")).to(trainer.device)
        held_out = rank >= int(self.erm_fraction * len(train))
        first = trainer.stage(CrossEntropy, train.sampled_by(~held_out), training={"class_balanced": False})
        scores = trainer.predict(first.classifier, train.images)
        weights = torch.zeros(len(train), device=trainer.device)
        weights[held_out] = doubt_weights(scores[held_out], train.labels[held_out], self.gamma)
        refit = trainer.stage(AnchoredLastLayer, train.sampled_by(weights), length=0.5, first=first, pull=self.pull)
        first.classifier.head.last_layer = refit.layer
        return first.classifier
