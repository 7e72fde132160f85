"""RWG (Idrissi et al., 2022): ERM with every group drawn equally often."""

from dataclasses import dataclass

from torch import nn

from shortcut_bench.core.needs import Need
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.groups import STRONG_DECAY, note_empty_groups
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


@register("rwg", label="RWG")
@dataclass(frozen=True)
class ReweightGroups(Method):
    needs = (Need.TRAINING_GROUPS,)
    capturable = True
    training_defaults = STRONG_DECAY

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        note_empty_groups(task.train, trainer)
        return trainer.stage(CrossEntropy, task.train.balanced_over(task.train.groups)).classifier
