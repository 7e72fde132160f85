"""Fitting a head on the code of a frozen VAE."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.settings import Count
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.convergence import train_until_converged
from shortcut_bench.methods.shared.vae import PlainVae
from shortcut_bench.nets.classifier import NearestNeighbours
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import Posterior
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer

MAX_NEIGHBOUR_BANK = 20_000


class LatentHead(Objective):
    """A head on dimensions `start` to `stop` of a frozen VAE's code.

    It trains on samples. The means of unused dimensions still carry the shortcut at a tiny scale, where a head trained
    on means would find it; the posterior's noise drowns that.
    """

    mean: Tensor
    log_variance: Tensor

    def __init__(self, nets: Networks, train: Split, source: PlainVae, start: int, stop: int) -> None:
        super().__init__()
        self.head = nets.head(stop - start)
        for name, values in source.posterior_of(train)._asdict().items():
            self.register_buffer(name, values[:, start:stop].contiguous(), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        posterior = Posterior(self.mean[batch.indices], self.log_variance[batch.indices])
        return F.cross_entropy(self.head(posterior.sample(batch.noise_like(posterior.mean))), batch.labels)


@dataclass(frozen=True)
class TrainsHead:
    """For a method that may train a `LatentHead`. Name it before the method's other base."""

    head_training: Literal["fixed", "converged"] = "fixed"
    """`fixed` is a plain classifier's length and rate. `converged` goes on until the validation loss stops falling."""

    def train_head(self, source: PlainVae, reads: slice, task: Task, trainer: Trainer) -> nn.Module:
        settings: dict[str, Any] = {"source": source, "start": reads.start, "stop": reads.stop}
        if self.head_training == "fixed":
            return trainer.stage(LatentHead, task.train, **settings).head
        codes, labels = source.posterior_of(task.validation).mean[:, reads], task.validation.labels
        counts = torch.bincount(labels, minlength=task.n_classes).clamp_min(1)
        weights = 1 / counts if trainer.training.class_balanced else None

        def validation_loss(stage: LatentHead) -> float:
            return F.cross_entropy(stage.head(codes), labels, weights).item()

        return train_until_converged(trainer, LatentHead, task.train, validation_loss, **settings).head


@dataclass(frozen=True)
class EitherHead(TrainsHead):
    """For a method whose last stage fits a `LatentHead` or a vote of neighbours on a frozen code."""

    head: Literal["mlp", "neighbours"] = "mlp"
    """`mlp` has one hidden layer; `neighbours` votes among the nearest training codes."""
    neighbours: Count = 101
    """How many training codes vote in the `neighbours` head."""

    def blank_head(self, nets: Networks, inputs: int) -> nn.Module:
        return nets.head(inputs) if self.head == "mlp" else NearestNeighbours(self.neighbours)

    def fit_head(self, source: PlainVae, reads: slice, task: Task, trainer: Trainer) -> nn.Module:
        if self.head == "mlp":
            return self.train_head(source, reads, task, trainer)
        train = task.train
        bank = torch.randperm(len(train), generator=trainer.generator("neighbour bank"))[:MAX_NEIGHBOUR_BANK]
        votes = F.one_hot(train.labels[bank], train.n_classes).float()
        if trainer.training.class_balanced:
            votes /= votes.sum(0).clamp_min(1)
        return NearestNeighbours(self.neighbours, source.posterior_of(train).mean[bank, reads], votes)
