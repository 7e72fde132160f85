"""Naive-Class: an encoder and a head, trained with cross-entropy (ERM)."""

from dataclasses import dataclass

from torch import nn

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


@register("naive_class", label="Naive-Class")
@dataclass(frozen=True)
class NaiveClass(Method):
    capturable = True

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return trainer.stage(CrossEntropy, task.train).classifier
