"""Selective last-layer finetuning (LaBonte et al., 2023): tune ERM's last layer on a few telling held-out examples."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import Count, Positive, Share
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.first_classifier import first_classifier
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.classifier import Classifier
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import CrossEntropy, Objective
from shortcut_bench.training.settings import EARLIER_STAGE
from shortcut_bench.training.trainer import Trainer

AUTHORS_DESCENT = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 1e-4, "schedule": "constant", "batch_size": 32}


def disagreement(early: Tensor, final: Tensor) -> Tensor:
    """KL(the early model's prediction || the final model's), for each example."""
    return (early.softmax(1) * (early.log_softmax(1) - final.log_softmax(1))).sum(1)


class LastLayer(Objective):
    """Its split holds features."""

    def __init__(self, nets: Networks, held_out: Split, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.layer = nn.Linear(weight.shape[1], weight.shape[0])
        self.layer.load_state_dict({"weight": weight, "bias": bias})

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.layer(batch.images).float(), batch.labels)


@register("self", label="SELF")
@dataclass(frozen=True)
class SelectiveLastLayerFinetuning(Method):
    capturable = True
    always_balanced = True

    choose: Literal["disagreement", "loss", "early_loss", "all"] = "disagreement"
    """What ranks the held-out examples. `all` is class-balanced retraining: it keeps them all, and resets the layer."""
    examples: Count = tuned(500, Choice(20, 100, 500))
    """n: how many are kept."""
    early_length: Share = tuned(0.1, Choice(0.1, 0.2, 0.5))
    """How long the early model trains, as a share of the final one's length."""
    refit_rate: Positive = tuned(0.01, LogUniform(1e-4, 0.3))
    """The learning rate of the refit."""
    refit_steps: Count = 250
    """How many steps the refit takes."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        classifier = first_classifier(task.train, trainer, EARLIER_STAGE | {"class_balanced": True})
        chosen = trainer.once(lambda: self.chosen_features(classifier, task, trainer))
        old = classifier.head.last_layer.state_dict()
        start: dict[str, Any] = {name: torch.zeros_like(old[name]) for name in old} if self.choose == "all" else old
        refit = {"learning_rate": self.refit_rate, "steps": self.refit_steps, "epochs": 0.0, "class_balanced": True}
        classifier.head.last_layer = trainer.stage(LastLayer, chosen, training=AUTHORS_DESCENT | refit, **start).layer
        return classifier

    def chosen_features(self, classifier: Classifier, task: Task, trainer: Trainer) -> Split:
        images, labels = task.validation.images, task.validation.labels
        held_out = Split(trainer.predict(classifier.features, images), labels, task.n_classes)
        if self.choose == "all":
            return held_out
        final = judged = classifier.head.last_layer(held_out.images)
        if self.choose != "loss":
            training = EARLIER_STAGE | {"class_balanced": True}
            early = trainer.stage(CrossEntropy, task.train, length=self.early_length, training=training)
            judged = trainer.predict(early.classifier, images)
        if self.choose == "disagreement":
            scores = disagreement(judged, final)
        else:
            scores = F.cross_entropy(judged, labels, reduction="none")
        kept = scores.argsort(descending=True, stable=True)[: self.examples]
        return Split(held_out.images[kept], labels[kept], task.n_classes)
