"""Environment Inference for Invariant Learning (Creager et al., 2021): split the data so that IRM's penalty is largest.

With g each example's gradient and q its share in one environment, the authors climb mean(q g)^2 + mean((1 - q) g)^2
by Adam. The two means have a fixed sum, so the top is where they lie furthest apart: q = 1 exactly where g > 0.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import NonNegative, Positive
from shortcut_bench.core.task import InferredGroups, Task
from shortcut_bench.methods.group_dro import GroupDro
from shortcut_bench.methods.shared.environments import scale_gradient
from shortcut_bench.methods.shared.first_classifier import briefly_trained
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.trainer import Trainer


def least_invariant_split(scores: Tensor, labels: Tensor) -> Tensor:
    return scale_gradient(scores, labels) > 0


@register_group_source("eiil", label="EIIL")
@dataclass(frozen=True)
class LeastInvariantSplit(GroupSource):
    capturable = True

    identify_epochs: Positive = tuned(1.0, Choice(0.3, 1, 3, 10))
    """How long the reference model trains."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        first = briefly_trained(task.train, self.identify_epochs, trainer)
        return InferredGroups(
            lambda split: least_invariant_split(trainer.predict(first, split.images), split.labels),
            2,
            within_class=True,
        )


@register("eiil", label="EIIL")
@dataclass(frozen=True)
class EnvironmentInference(LeastInvariantSplit, Method):
    always_balanced = True
    training_defaults = GroupDro.training_defaults

    eta: NonNegative = tuned(0.01, LogUniform(0.001, 0.3))
    """GroupDRO's step size."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return GroupDro(self.eta).train_on(self.grouped(task, trainer), trainer)
