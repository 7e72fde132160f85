"""The user's own trained model, `model.trained`, as it is: the baseline that the other rows try to mend."""

from dataclasses import dataclass

from torch import nn

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.trainer import Trainer


@register("my_model", label="My model")
@dataclass(frozen=True)
class MyModel(Method):
    capturable = True
    trains = False

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        if not trainer.nets.has_trained_classifier:
            raise NotApplicable('the suite names no model: set model.trained = "FILE.py:FUNCTION"')
        return trainer.nets.trained_classifier(to_refit=False)
