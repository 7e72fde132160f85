"""Learning from Failure (Nam et al., 2020): beside a biased model, train one on what the biased model finds hard."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import Uniform, tuned
from shortcut_bench.core.settings import Probability, Share
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.losses import generalised_cross_entropy
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer


class BiasedAndDebiased(Objective):
    running_losses: Tensor
    labels: Tensor

    def __init__(self, nets: Networks, train: Split, q: float, decay: float, biased_weight: float) -> None:
        super().__init__()
        self.biased, self.debiased = nets.classifier(), nets.classifier()
        self.q, self.decay, self.n_classes, self.biased_weight = q, decay, train.n_classes, biased_weight
        self.register_buffer("running_losses", torch.zeros(2, len(train)))
        self.register_buffer("labels", train.labels, persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        scores = self.biased(batch.images), self.debiased(batch.images)
        losses = torch.stack([F.cross_entropy(each, batch.labels, reduction="none") for each in scores])
        weights = self.difficulty(losses.detach(), batch.indices)
        biased = generalised_cross_entropy(scores[0], batch.labels, self.q)
        return (self.biased_weight * biased + weights * losses[1]).mean()

    def difficulty(self, losses: Tensor, indices: Tensor) -> Tensor:
        """L_b / (L_b + L_d), from running losses that are each scaled by their class's largest."""
        before = self.running_losses[:, indices]
        # An example's first loss is kept whole.
        running = torch.where(before.sum(0) > 0, self.decay * before + (1 - self.decay) * losses, losses)
        # An example may be drawn twice. Its last draw counts, where plain assignment on a GPU would keep either.
        draws = torch.arange(len(indices), device=indices.device)
        last = torch.zeros_like(self.labels).scatter_reduce_(0, indices, draws, "amax")[indices]
        self.running_losses[:, indices] = running[:, last]
        largest = losses.new_full((2, self.n_classes), 1e-12)
        largest.scatter_reduce_(1, self.labels.expand(2, -1), self.running_losses, "amax")
        biased, debiased = running / largest[:, self.labels[indices]]
        return biased / (biased + debiased + 1e-8)


@register("lff", label="LfF")
@dataclass(frozen=True)
class LearningFromFailure(Method):
    capturable = True

    q: Probability = tuned(0.7, Uniform(0.1, 0.9))
    """The exponent of the biased model's generalised cross-entropy."""
    decay: Share = 0.7
    """The share of an example's running loss that is kept at each update."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        # The authors' loss has a factor of q, which Adam cancels. Under SGD it would slow the biased model.
        weight = 1.0 if trainer.training.optimizer == "sgd" else self.q or 1.0
        return trainer.stage(BiasedAndDebiased, task.train, q=self.q, decay=self.decay, biased_weight=weight).debiased
