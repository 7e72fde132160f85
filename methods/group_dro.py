"""GroupDRO (Sagawa et al., 2020): minimise a mix of the groups' losses that shifts towards the worst group."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.needs import Need
from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import NonNegative
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.groups import STRONG_DECAY, note_empty_groups
from shortcut_bench.methods.shared.losses import membership
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer


class WorstGroupLoss(Objective):
    group_weights: Tensor
    margins: Tensor

    def __init__(self, nets: Networks, train: Split, eta: float, adjustment: float = 0.0) -> None:
        super().__init__()
        self.classifier, self.eta = nets.classifier(), eta
        # Each group starts with its share of the draws; an empty group starts at zero and stays there.
        weights = None if train.weights is None else train.weights.cpu()
        shares = torch.bincount(train.groups.cpu(), weights, minlength=train.n_groups).float()
        self.register_buffer("group_weights", shares / shares.sum())
        sizes = torch.bincount(train.groups.cpu(), minlength=train.n_groups).clamp_min(1)
        self.register_buffer("margins", adjustment / sizes.sqrt(), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        return self.mix(F.cross_entropy(self.classifier(batch.images), batch.labels, reduction="none"), batch.groups)

    def mix(self, losses: Tensor, groups: Tensor) -> Tensor:
        member = membership(groups, len(self.group_weights))
        group_losses = (member * losses[:, None]).sum(0) / member.sum(0).clamp_min(1)
        # q_g <- q_g * exp(eta * (loss_g + C / sqrt(n_g))), normalised
        raised = self.eta * (group_losses.detach() + self.margins)
        self.group_weights.copy_((self.group_weights.log() + raised).softmax(0))
        return (self.group_weights * group_losses).sum()


@register("group_dro", label="GroupDRO")
@dataclass(frozen=True)
class GroupDro(Method):
    needs = (Need.TRAINING_GROUPS,)
    capturable = True
    training_defaults = STRONG_DECAY

    eta: NonNegative = tuned(0.01, LogUniform(0.001, 0.3))
    """The step size of the group weights."""
    adjustment: NonNegative = tuned(0.0, Choice(0, 1, 2, 3))
    """C: a group's loss counts C / sqrt(its size) higher in that step, since a small group overfits sooner."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return self.train_on(task.train, trainer)

    def train_on(self, train: Split, trainer: Trainer) -> nn.Module:
        note_empty_groups(train, trainer)
        draws = train.balanced_over(train.groups)
        return trainer.stage(WorstGroupLoss, draws, eta=self.eta, adjustment=self.adjustment).classifier
