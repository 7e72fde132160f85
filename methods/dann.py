"""Domain-Adversarial Neural Networks (Ganin et al., 2016): learn features that hide the shortcut from an adversary.

The two take turns, as in DomainBed, in place of the paper's layer that reverses the gradient. With a linear head on
frozen features there is no representation to train, so the classifier then gets a hidden layer of `hidden_width`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.needs import Need
from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import Count, NonNegative, Positive
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.environments import environments_drawn_equally
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.classifier import Head, hidden_layer
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective, ParameterGroup
from shortcut_bench.training.trainer import Trainer

# DomainBed's. With less momentum, each player keeps up with the other.
ADVERSARY_WIDTH, BETAS = 256, (0.5, 0.9)


class ClassifierAndAdversary(Objective):
    def __init__(
        self, nets: Networks, train: Split, weight: float, steps: int, rate: float, repeats: int, hidden_width: int
    ) -> None:
        super().__init__()
        self.classifier = nets.with_hidden_layer(hidden_width).classifier()
        self.adversary = nn.Sequential(
            hidden_layer(self.classifier.head.last_layer.in_features, ADVERSARY_WIDTH),
            Head(ADVERSARY_WIDTH, ADVERSARY_WIDTH, train.n_shortcuts),
        )
        self.weight, self.steps, self.rate, self.repeats = weight, steps, rate, repeats

    def parameter_groups(self) -> Sequence[ParameterGroup]:
        return [
            ParameterGroup(self.adversary, rate=self.rate, loss=self.adversary_loss, repeats=self.repeats, betas=BETAS),
            ParameterGroup(self.classifier, betas=BETAS),
        ]

    def adversary_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            features = self.classifier.features(batch.images)
        return F.cross_entropy(self.adversary(features), batch.shortcuts)

    def loss(self, batch: Batch) -> Tensor:
        features = self.classifier.features(batch.images)
        fit = F.cross_entropy(self.classifier.head.last_layer(features).float(), batch.labels)
        batch.log("cross_entropy", fit)
        # The paper's schedule: 2 / (1 + exp(-10 p)) - 1, where p is the share of the steps done.
        weight = self.weight * (5 * batch.step / self.steps).tanh()
        return fit - weight * F.cross_entropy(self.adversary(features), batch.shortcuts)


@register("dann", label="DANN")
@dataclass(frozen=True)
class DomainAdversarial(Method):
    needs = (Need.TRAINING_GROUPS,)
    capturable = True
    compares_shortcut_values = True

    penalty: NonNegative = tuned(1.0, LogUniform(0.1, 10))
    """Lambda: the weight of the adversary's loss, which rises to this from 0."""
    adversary_rate: Positive = tuned(1.0, LogUniform(0.1, 10))
    """The adversary's learning rate, as a multiple of the classifier's."""
    adversary_steps: Count = tuned(1, Choice(1, 2, 4))
    """How many updates the adversary makes for each of the classifier's."""
    hidden_width: Count = 64
    """The width of the hidden layer that is added when a linear head reads frozen features."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return trainer.stage(
            ClassifierAndAdversary,
            environments_drawn_equally(task.train, trainer),
            weight=self.penalty,
            steps=trainer.training.length(len(task.train)),
            rate=self.adversary_rate,
            repeats=self.adversary_steps,
            hidden_width=self.hidden_width,
        ).classifier

    def blank(self, nets: Networks) -> nn.Module:
        return nets.with_hidden_layer(self.hidden_width).classifier()
