"""Always answer the commonest training class: the accuracy that a model gets by learning nothing."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.trainer import Trainer


class Prior(nn.Module):
    log_prior: Tensor

    def __init__(self, counts: Tensor) -> None:
        super().__init__()
        self.register_buffer("log_prior", (counts / counts.sum()).clamp_min(1e-12).log())

    def forward(self, images: Tensor) -> Tensor:
        return self.log_prior.expand(images.shape[0], -1)


@register("majority", label="Majority")
@dataclass(frozen=True)
class Majority(Method):
    capturable = True
    trains = False

    def fit(self, task: Task, trainer: Trainer) -> Prior:
        return Prior(torch.bincount(task.train.labels, minlength=task.n_classes))

    def blank(self, nets: Networks) -> Prior:
        return Prior(torch.ones(nets.n_classes))
