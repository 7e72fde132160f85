"""Cross-Risk Minimisation (Pezeshki et al., 2024): twins discover environments, and GroupDRO trains on them."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor, nn

from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.search import LogUniform, tuned
from shortcut_bench.core.settings import NonNegative, Positive
from shortcut_bench.core.task import InferredGroups, Split, Task
from shortcut_bench.methods.group_dro import GroupDro
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.losses import membership
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer

ON_FEATURES = {"batch_size": 2048, "momentum": 0.0, "weight_decay": 0.0}
"""A label can flip only when it is drawn, so on frozen features the authors use every example in every step."""


def flip_probability(held_out_scores: Tensor) -> Tensor:
    """(p_max - 1/K) * K / (K - 1): 0 for a guess, 1 for certainty."""
    n_classes = held_out_scores.shape[1]
    return (held_out_scores.softmax(1).amax(1) * n_classes - 1) / (n_classes - 1)


class Twins(Objective):
    """Each example is held in by one twin, which trains on it, and held out by the other, which may relabel it."""

    labels: Tensor
    in_first: Tensor

    def __init__(self, nets: Networks, train: Split) -> None:
        super().__init__()
        self.first, self.second = nets.classifier(), nets.classifier()
        self.register_buffer("labels", train.labels.clone())
        self.register_buffer("in_first", torch.rand(len(train), 1) < 0.5)

    def loss(self, batch: Batch) -> Tensor:
        first, second, in_first = self.first(batch.images), self.second(batch.images), self.in_first[batch.indices]
        held_in, held_out = torch.where(in_first, first, second), torch.where(in_first, second, first).detach()
        labels = self.labels[batch.indices]
        flips = torch.rand(labels.shape, generator=batch.generator, device=labels.device) < flip_probability(held_out)
        # An example drawn twice takes its last outcome. Plain assignment would pick one differently on each device.
        n_classes, turns = held_in.shape[1], torch.arange(len(labels), device=labels.device)
        outcomes = turns * n_classes + torch.where(flips, held_out.argmax(1), labels)
        self.labels.scatter_reduce_(0, batch.indices, outcomes, "amax", include_self=False)
        self.labels[batch.indices] = self.labels[batch.indices] % n_classes
        weights = 1 / membership(labels, n_classes).sum(0)[labels]
        return (weights * F.cross_entropy(held_in, labels, reduction="none")).sum() / weights.sum()

    def environments(self, split: Split, trainer: Trainer) -> Tensor:
        """Environment 1 holds the examples that either twin gets wrong."""
        wrong = [trainer.predict(twin, split.images).argmax(1) != split.labels for twin in (self.first, self.second)]
        return wrong[0] | wrong[1]


@register_group_source("xrm", label="XRM")
@dataclass(frozen=True)
class TwinMistakes(GroupSource):
    capturable = True

    twin_rates: Annotated[tuple[Positive, ...], Meta(min_length=1)] = (1.0, 0.3)
    """Multiples of the learning rate to try for the twins. The one that leaves most labels flipped is kept."""
    twin_length: Positive = 0.5
    """How long the twins train, as a multiple of a plain classifier's length."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        def flips(twins: Twins) -> int:
            """Twins that leave a class with only one environment count as having flipped nothing."""
            groups = task.train.grouped_by(twins.environments(task.train, trainer), 2).groups
            return int((twins.labels != task.train.labels).sum()) if len(groups.unique()) == 2 * task.n_classes else 0

        training = trainer.training.auxiliary | (ON_FEATURES if trainer.nets.reads_features else {})
        rates = ({"learning_rate": rate * training["learning_rate"]} for rate in self.twin_rates)
        tried = [trainer.stage(Twins, task.train, length=self.twin_length, training=training | rate) for rate in rates]
        most, best = max(((flips(twins), twins) for twins in tried), key=lambda scored: scored[0])
        if not most:
            trainer.note("No twins split every class in two, so the first pair is used.")
        return InferredGroups(partial(best.environments, trainer=trainer), 2, within_class=True)


@register("xrm", label="XRM")
@dataclass(frozen=True)
class CrossRiskMinimisation(TwinMistakes, Method):
    rule_without_groups = INFERRED_GROUPS
    always_balanced = True
    training_defaults = GroupDro.training_defaults

    eta: NonNegative = tuned(0.01, LogUniform(0.001, 0.3))
    """GroupDRO's step size."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return GroupDro(self.eta).train_on(self.grouped(task, trainer), trainer)
