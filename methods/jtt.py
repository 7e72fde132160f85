"""Just Train Twice (Liu et al., 2021): train again, counting a briefly trained model's mistakes many times."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from shortcut_bench.core.search import LEARNING_RATES, Choice, LogUniform, Range
from shortcut_bench.core.settings import Positive
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


@register("jtt", label="JTT")
@dataclass(frozen=True)
class JustTrainTwice(Method):
    capturable = True
    search_space: ClassVar[dict[str, Range]] = {
        **LEARNING_RATES,
        "identify_epochs": Choice(1, 3, 5, 10),
        "upweight": LogUniform(2, 100),
    }

    identify_epochs: Positive = 1.0
    """T: how long the first model trains."""
    upweight: Positive = 50.0
    """Alpha: how many times each of its mistakes counts."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        first = trainer.stage(CrossEntropy, task.train, epochs=self.identify_epochs, training={"class_balanced": False})
        wrong = trainer.predict(first.classifier, task.train.images).argmax(1) != task.train.labels
        if wrong.all() or not wrong.any():
            which = "held every image" if wrong.all() else "was empty"
            trainer.note(f"The first model's error set {which}, so this is plain training and upweight has no effect.")
        return trainer.stage(CrossEntropy, task.train.sampled_by(torch.where(wrong, self.upweight, 1.0))).classifier
