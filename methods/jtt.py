"""Just Train Twice (Liu et al., 2021): train again, counting a briefly trained model's mistakes many times."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import Positive
from shortcut_bench.core.task import InferredGroups, Task
from shortcut_bench.methods.shared.first_classifier import briefly_trained
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


@register_group_source("jtt", label="JTT")
@dataclass(frozen=True)
class ErrorSet(GroupSource):
    capturable = True

    identify_epochs: Positive = tuned(1.0, Choice(0.3, 1, 3, 10))
    """T: how long the first model trains."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        first = briefly_trained(task.train, self.identify_epochs, trainer)
        return InferredGroups(
            lambda split: trainer.predict(first, split.images).argmax(1) != split.labels, 2, within_class=True
        )


@register("jtt", label="JTT")
@dataclass(frozen=True)
class JustTrainTwice(ErrorSet, Method):
    upweight: Positive | Literal["balanced"] = tuned("balanced", LogUniform(1.5, 150))
    """Alpha: how many times each of its mistakes counts. `balanced` gives the mistakes half of the draws."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        wrong = self.grouped(task, trainer).groups % 2 == 1
        if wrong.all() or not wrong.any():
            which = "held every image" if wrong.all() else "was empty"
            trainer.note(f"The first model's error set {which}, so this is plain training and upweight has no effect.")
        if self.upweight == "balanced":
            return trainer.stage(CrossEntropy, task.train.balanced_over(wrong.long())).classifier
        return trainer.stage(CrossEntropy, task.train.sampled_by(torch.where(wrong, self.upweight, 1.0))).classifier
