"""The user's own trained model, `model.trained`, as it is: the baseline that the other rows try to mend."""

from dataclasses import dataclass

import torch
from torch import nn

from shortcut_bench.core.errors import NotApplicable, RunError
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.trainer import Trainer

_FEWEST_TO_JUDGE = 20


@register("my_model", label="My model")
@dataclass(frozen=True)
class MyModel(Method):
    capturable = True
    trains = False

    check_classes: bool = True
    """Fail if it is far below chance on the training set, which means that its classes are in another order."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        if not trainer.nets.has_trained_classifier:
            raise NotApplicable('the suite names no model: set model.trained = "FILE.py:FUNCTION"')
        model, labels = trainer.nets.trained_classifier(to_refit=False).to(trainer.device), task.train.labels
        is_right = trainer.predict(model, task.train.images).argmax(1) == labels
        balanced = (torch.bincount(labels, is_right.float()) / torch.bincount(labels)).nanmean()
        if self.check_classes and len(labels) >= _FEWEST_TO_JUDGE and balanced < 0.5 / task.n_classes:
            raise RunError(
                f"the model's balanced accuracy on the training set is {balanced:.0%}, far below chance. List the "
                "classes in the order of its outputs in data.classes, or set methods.my_model.check_classes = false."
            )
        return model
