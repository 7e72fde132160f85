"""Spectral Decoupling (Pezeshki et al., 2021): penalise the size of the logits, in place of that of the weights."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import LogUniform, tuned
from shortcut_bench.core.settings import NonNegative, Probability
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer


class SmallLogits(Objective):
    def __init__(self, nets: Networks, train: Split, weight: float, warm_up_steps: int) -> None:
        super().__init__()
        self.classifier, self.weight, self.warm_up_steps = nets.classifier(), weight, warm_up_steps

    def loss(self, batch: Batch) -> Tensor:
        scores = self.classifier(batch.images)
        penalty = scores.square().mean()
        batch.log("penalty", penalty)
        weight = torch.where(batch.step < self.warm_up_steps, 0.0, self.weight)
        return F.cross_entropy(scores, batch.labels) + weight * penalty


@register("spectral_decoupling", label="Spectral Decoupling")
@dataclass(frozen=True)
class SpectralDecoupling(Method):
    capturable = True

    penalty: NonNegative = tuned(0.1, LogUniform(1e-3, 3))
    """Lambda: the weight of the mean squared logit."""
    warm_up: Probability = 0.0
    """The share of the steps with no penalty. The authors' ColoredMNIST run has almost none for the first 0.225."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        warm_up_steps = round(self.warm_up * trainer.training.length(len(task.train)))
        return trainer.stage(
            SmallLogits, task.train, training={"weight_decay": 0.0}, weight=self.penalty, warm_up_steps=warm_up_steps
        ).classifier
