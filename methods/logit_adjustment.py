"""Logit adjustment (Menon et al., 2021), by group: add what the shortcut says of the class to the logits in training.

The network then gains nothing by learning that, and predicts from its plain logits.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.needs import Need
from shortcut_bench.core.search import Uniform, tuned
from shortcut_bench.core.settings import NonNegative, Positive
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer

PLAIN_DRAWS = {"class_balanced": False}
"""The adjustment balances the classes. Balanced draws would do so a second time."""


class AdjustedLogits(Objective):
    """Cross-entropy on logits + eta * log p(y | shortcut value). `counts` is (shortcut values, classes)."""

    offsets: Tensor

    def __init__(
        self, nets: Networks, train: Split, eta: float, smoothing: float, counts: Tensor | None = None
    ) -> None:
        super().__init__()
        self.classifier = nets.classifier()
        if counts is None:
            counts = torch.bincount(train.groups.cpu(), minlength=train.n_groups).view(train.n_classes, -1).T
        smoothed = counts + smoothing
        self.register_buffer("offsets", eta * (smoothed / smoothed.sum(1, keepdim=True)).log(), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        offsets = self.offsets[batch.groups % len(self.offsets)]
        return F.cross_entropy(self.classifier(batch.images) + offsets, batch.labels)


@register("logit_adjustment", label="Logit adjustment")
@dataclass(frozen=True)
class LogitAdjustment(Method):
    needs = (Need.TRAINING_GROUPS,)
    capturable = True
    compares_shortcut_values = True
    always_balanced = True

    eta: NonNegative = tuned(1.0, Uniform(0.5, 2))
    """The strength of the adjustment. At 1 the best predictor is the one for equal classes at each shortcut value."""
    smoothing: Positive = 1.0
    """Added to each group's count, so that an empty group has a finite logarithm."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return trainer.stage(
            AdjustedLogits, task.train, training=PLAIN_DRAWS, eta=self.eta, smoothing=self.smoothing
        ).classifier
