"""Training across environments. As in SubpopBench, an environment is a value of the shortcut."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.needs import Need
from shortcut_bench.core.search import LogUniform, tuned
from shortcut_bench.core.settings import NonNegative, Probability
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.losses import membership
from shortcut_bench.methods.shared.method import Method
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer


def scale_gradient(scores: Tensor, labels: Tensor) -> Tensor:
    """d/dw of each example's cross-entropy on w * scores, at w = 1: the sum of (p - one-hot label) * scores."""
    return ((scores.softmax(1) - membership(labels, scores.shape[1])) * scores).sum(1)


def environment_means(values: Tensor, member: Tensor) -> Tensor:
    """`member` is (examples, environments). An environment with no example gets 0."""
    return (member * values[:, None]).sum(0) / member.sum(0).clamp_min(1)


def mean_of_present(values: Tensor, member: Tensor) -> Tensor:
    """The mean of one value for each environment, over those that have an example."""
    present = member.amax(0)
    return (present * values).sum() / present.sum()


def environments_drawn_equally(train: Split, trainer: Trainer) -> Split:
    environments = train.shortcuts
    if len(environments.unique()) < 2:
        trainer.note("The training data has only one environment, so there is nothing to be invariant to.")
    return train.balanced_over(environments)


class PenalisedRisks(Objective):
    """The mean of the environments' losses, plus `weight` times a penalty. The weight is 1 during the warm-up."""

    def __init__(self, nets: Networks, train: Split, weight: float, warm_up_steps: int, decay: float = 0.0) -> None:
        super().__init__()
        self.classifier, self.n_environments = nets.classifier(), train.n_shortcuts
        self.weight, self.warm_up_steps, self.decay = weight, warm_up_steps, decay

    def penalty(self, scores: Tensor, labels: Tensor, member: Tensor, risks: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        scores = self.classifier(batch.images)
        member = membership(batch.groups % self.n_environments, self.n_environments)
        risks = environment_means(F.cross_entropy(scores, batch.labels, reduction="none"), member)
        penalty = self.penalty(scores, batch.labels, member, risks)
        batch.log("penalty", penalty)
        weight = torch.where(batch.step < self.warm_up_steps, 1.0, self.weight)
        loss = mean_of_present(risks, member) + weight * penalty
        if self.decay:
            loss = loss + self.decay / 2 * sum(each.square().sum() for each in self.parameters() if each.requires_grad)
        # As in IRM's code, dividing keeps the gradient's size in range when the weight jumps.
        return loss / weight.clamp_min(1)


@dataclass(frozen=True)
class EnvironmentMethod(Method):
    needs = (Need.TRAINING_GROUPS,)
    capturable = True
    objective: ClassVar[type[PenalisedRisks]]

    penalty: NonNegative = tuned(100.0, LogUniform(0.1, 1e5))
    """Lambda: the weight of the penalty."""
    warm_up: Probability = tuned(0.1, LogUniform(1e-3, 1))
    """The share of the steps, at the start, for which the penalty's weight is 1."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train = environments_drawn_equally(task.train, trainer)
        warm_up_steps = round(self.warm_up * trainer.training.length(len(train)))
        # An optimiser's own L2 term would escape the division, and so count `penalty` times too much. AdamW has none.
        decay = 0.0 if trainer.training.optimizer == "adamw" else trainer.training.weight_decay
        training = {"weight_decay": trainer.training.weight_decay - decay}
        return trainer.stage(
            self.objective, train, training=training, weight=self.penalty, warm_up_steps=warm_up_steps, decay=decay
        ).classifier
