"""Disentangled Feature Augmentation (Lee et al., 2021): learn a core code and a bias code, and swap the bias codes.

With a linear head on frozen features there are no codes to train, so each then gets a hidden layer of `hidden_width`.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import LogUniform, Uniform, tuned
from shortcut_bench.core.settings import Count, NonNegative, Positive, Probability
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.lff import BiasedAndDebiased
from shortcut_bench.methods.shared.losses import generalised_cross_entropy
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.classifier import Classifier
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.trainer import Trainer


def read_codes(reader: Classifier, core: Tensor, bias: Tensor) -> Tensor:
    scores: Tensor = reader.head.last_layer(torch.cat([core, bias], 1))
    return scores.float()


def read_both_codes(*classifiers: Classifier) -> None:
    for head in (classifier.head for classifier in classifiers):
        head.last_layer = nn.Linear(2 * head.last_layer.in_features, head.last_layer.out_features)


class CoreHead(nn.Module):
    """The predictor: the core network's last layer, which reads both codes."""

    def __init__(self, core: Classifier, bias: Classifier) -> None:
        super().__init__()
        self.core, self.bias = core, bias

    def forward(self, images: Tensor) -> Tensor:
        return read_codes(self.core, self.core.features(images), self.bias.features(images))


class SwappedCodes(BiasedAndDebiased):
    """LfF's two networks and weights. Each last layer reads both codes, and trains only its own."""

    def __init__(
        self,
        nets: Networks,
        train: Split,
        q: float,
        bias_weight: float,
        swap_weight: float,
        warm_up_steps: int,
        hidden_width: int,
    ) -> None:
        super().__init__(
            nets.with_hidden_layer(hidden_width), train, q, decay=0.7, biased_weight=bias_weight * (q or 1)
        )
        self.swap_weight, self.warm_up_steps = swap_weight, warm_up_steps
        read_both_codes(self.biased, self.debiased)

    def scores(self, core: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The bias head's, and the core head's."""
        return read_codes(self.biased, core.detach(), bias), read_codes(self.debiased, core, bias.detach())

    def both_losses(
        self, scores: tuple[Tensor, Tensor], bias_labels: Tensor, labels: Tensor, weights: Tensor
    ) -> Tensor:
        biased = generalised_cross_entropy(scores[0], bias_labels, self.q)
        return (weights * F.cross_entropy(scores[1], labels, reduction="none") + self.biased_weight * biased).mean()

    def loss(self, batch: Batch) -> Tensor:
        core, bias, labels = self.debiased.features(batch.images), self.biased.features(batch.images), batch.labels
        scores = self.scores(core, bias)
        losses = torch.stack([F.cross_entropy(each.detach(), labels, reduction="none") for each in scores])
        weights = self.difficulty(losses, batch.indices)
        donors = torch.rand(len(labels), generator=batch.generator, device=labels.device).argsort(stable=True)
        swapped = self.both_losses(self.scores(core, bias[donors]), labels[donors], labels, weights)
        batch.log("swapped", swapped)
        swap_weight = torch.where(batch.step < self.warm_up_steps, 0.0, self.swap_weight)
        return self.both_losses(scores, labels, labels, weights) + swap_weight * swapped


@register("dfa", label="DFA")
@dataclass(frozen=True)
class DisentangledFeatureAugmentation(Method):
    capturable = True

    q: Probability = tuned(0.7, Uniform(0.1, 0.9))
    """The exponent of the bias head's generalised cross-entropy."""
    bias_weight: Positive = tuned(10.0, LogUniform(1, 10))
    """Lambda_dis: the weight of that loss."""
    swap_weight: NonNegative = tuned(1.0, LogUniform(0.1, 1))
    """Lambda_swap: the weight of both losses on swapped codes."""
    warm_up: Probability = 0.2
    """The share of the steps before swapping starts."""
    hidden_width: Count = 64
    """The width of the hidden layer that is added when a linear head reads frozen features."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        stage = trainer.stage(
            SwappedCodes,
            task.train,
            training=trainer.training.with_adam,
            q=self.q,
            bias_weight=self.bias_weight,
            swap_weight=self.swap_weight,
            warm_up_steps=round(self.warm_up * trainer.training.length(len(task.train))),
            hidden_width=self.hidden_width,
        )
        return CoreHead(stage.debiased, stage.biased)

    def blank(self, nets: Networks) -> nn.Module:
        core, bias = (nets.with_hidden_layer(self.hidden_width).classifier() for _ in range(2))
        read_both_codes(core, bias)
        return CoreHead(core, bias)
