"""CVaR DRO (Levy et al., 2020): minimise the mean loss of the hardest examples of each batch."""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor, nn

from shortcut_bench.core.search import LogUniform, tuned
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer


def conditional_value_at_risk(losses: Tensor, alpha: float) -> Tensor:
    """The largest alpha * B of B losses weigh 1 / (alpha * B) each. The next gets what is left of a total of 1."""
    kept = alpha * len(losses)
    weights = (kept - torch.arange(len(losses), device=losses.device)).clamp(0, 1) / kept
    return (weights * losses.sort(descending=True, stable=True).values).sum()


class HardestExamples(Objective):
    def __init__(self, nets: Networks, train: Split, alpha: float) -> None:
        super().__init__()
        self.classifier, self.alpha = nets.classifier(), alpha

    def loss(self, batch: Batch) -> Tensor:
        losses = F.cross_entropy(self.classifier(batch.images), batch.labels, reduction="none")
        return conditional_value_at_risk(losses, self.alpha)


@register("cvar_dro", label="CVaR DRO")
@dataclass(frozen=True)
class CvarDro(Method):
    capturable = True

    alpha: Annotated[float, Meta(gt=0, le=1)] = tuned(0.1, LogUniform(0.01, 1))
    """The share of a batch that counts. 1 is plain training."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return trainer.stage(HardestExamples, task.train, alpha=self.alpha).classifier
