"""Automatic Feature Reweighting (Qiu et al., 2023): refit ERM's last layer on held-out examples that it doubts."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import LogUniform, tuned
from shortcut_bench.core.settings import Count, NonNegative, Positive, Share
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.first_classifier import first_classifier
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.classifier import Classifier
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.settings import EARLIER_STAGE
from shortcut_bench.training.trainer import Trainer

PLAIN_DESCENT = {
    "optimizer": "sgd",
    "momentum": 0.0,
    "clip": 1.0,
    "weight_decay": 0.0,
    "schedule": "constant",
    "epochs": 0.0,
    "batch_size": 2,  # The loss reads every example, and ignores the batch.
    "class_balanced": False,
    "precision": "fp32",
}


def flat(layer: nn.Linear) -> Tensor:
    return torch.cat([layer.weight.flatten(), layer.bias])


def doubt_weights(scores: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """exp(-gamma * p_true) / the size of the example's class, normalised."""
    p_true = scores.softmax(1).gather(1, labels[:, None])[:, 0]
    return (-gamma * p_true - torch.bincount(labels)[labels].log()).softmax(0)


class FullBatchLastLayer(Objective):
    """Weighted cross-entropy on all held-out features at once, plus `pull` times the layer's squared move."""

    features: Tensor
    labels: Tensor
    weights: Tensor
    anchor: Tensor

    def __init__(self, nets: Networks, held_out: Split, weight: Tensor, bias: Tensor, pull: float) -> None:
        super().__init__()
        self.layer, self.pull = nn.Linear(weight.shape[1], weight.shape[0]), pull
        self.layer.load_state_dict({"weight": weight, "bias": bias})
        kept = {"features": held_out.images, "labels": held_out.labels, "weights": held_out.weights}
        for name, tensor in (kept | {"anchor": flat(self.layer).detach()}).items():
            self.register_buffer(name, tensor, persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        fit = (self.weights * F.cross_entropy(self.layer(self.features), self.labels, reduction="none")).sum()
        return fit + self.pull * (flat(self.layer) - self.anchor).square().sum()


@register("afr", label="AFR")
@dataclass(frozen=True)
class AutomaticFeatureReweighting(Method):
    capturable = True
    always_balanced = True

    gamma: NonNegative = tuned(4.0, LogUniform(0.7, 25))
    """How much less a confidently right example counts."""
    pull: NonNegative = tuned(0.1, LogUniform(0.001, 1))
    """Lambda: the weight of the L2 pull to the old layer."""
    erm_fraction: Share = 0.8
    """The share of the training data that ERM sees; the last layer is refitted on the rest."""
    refit_rate: Positive = 0.01
    """The learning rate of the refit, which is full-batch gradient descent, clipped at 1."""
    refit_steps: Count = 500
    """How many steps the refit takes."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train = task.train
        rank = torch.randperm(len(train), generator=trainer.generator("held out")).to(trainer.device)
        held_out = rank >= int(self.erm_fraction * len(train))
        classifier = first_classifier(train.sampled_by(~held_out), trainer, EARLIER_STAGE)
        if trainer.nets.has_trained_classifier:  # Nothing was trained here, so no share is used up.
            held_out = torch.ones_like(held_out)
        head = classifier.head
        doubted = trainer.once(lambda: self.doubted_features(classifier, train, held_out, trainer))
        descent = PLAIN_DESCENT | {"learning_rate": self.refit_rate, "steps": self.refit_steps}
        old = head.last_layer.state_dict()
        head.last_layer = trainer.stage(FullBatchLastLayer, doubted, training=descent, pull=self.pull, **old).layer
        return classifier

    def doubted_features(self, classifier: Classifier, train: Split, held_out: Tensor, trainer: Trainer) -> Split:
        features = trainer.predict(classifier.features, train.images[held_out.to(train.images.device)])
        labels = train.labels[held_out]
        weights = doubt_weights(classifier.head.last_layer(features), labels, self.gamma)
        return Split(features, labels, train.n_classes).sampled_by(weights)
