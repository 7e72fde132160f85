"""SUBG (Idrissi et al., 2022): ERM with every group cut to the size of the smallest."""

from dataclasses import dataclass

from torch import nn

from shortcut_bench.core.needs import Need
from shortcut_bench.core.settings import Positive
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.groups import STRONG_DECAY, equal_subsample, note_empty_groups, note_small_subsample
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


@register("subg", label="SUBG")
@dataclass(frozen=True)
class SubsampleGroups(Method):
    needs = (Need.TRAINING_GROUPS,)
    capturable = True
    training_defaults = STRONG_DECAY

    length: Positive = 1.0
    """How long it trains, as a multiple of a plain classifier's length."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        note_empty_groups(task.train, trainer)
        note_small_subsample(task.train, trainer)
        kept = equal_subsample(task.train.groups, trainer.generator("subsample"))
        return trainer.stage(CrossEntropy, task.train.sampled_by(kept), length=self.length).classifier
