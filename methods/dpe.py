"""Diverse Prototypical Ensembles (To et al., 2025): replace ERM's last layer by many nearest-prototype classifiers.

The authors train the members one after another, and stop each by its own score. Here all train side by side, each
kept apart from those before it, so that one stopping point serves them all.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import LogUniform, Uniform, tuned
from shortcut_bench.core.settings import Count, NonNegative, Positive
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.first_classifier import feature_extractor
from shortcut_bench.methods.shared.groups import equal_subsample
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.settings import EARLIER_STAGE
from shortcut_bench.training.trainer import Trainer

AUTHORS_DESCENT = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.0, "schedule": "constant", "batch_size": 256}
SHRINKAGE = 10.0
DIVERSITY_DIVISOR = 2047
"""The authors' (dimension - 1). It stays so for narrower features, on which their weight would be far too strong."""


class Prototypes(nn.Module):
    origin: Tensor

    def __init__(self, members: int, n_classes: int, width: int, origin: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(()) if origin is None else origin)
        self.prototypes = nn.Parameter(0.01 * torch.randn(members, n_classes, width))
        self.scales = nn.Parameter(torch.ones(members, 1))

    def logits(self, features: Tensor) -> Tensor:
        """(n, members, classes): -|scale| * the distance from the standardised feature, with both of length 1."""
        # bf16 would round away the differences between distances.
        with torch.autocast(features.device.type, enabled=False):
            features = features.float() - self.origin
            features = F.normalize(features - features.mean(1, keepdim=True), dim=1)
            cosines = torch.einsum("nd,mkd->nmk", features, F.normalize(self.prototypes, dim=2))
        return -self.scales.abs() * (2 - 2 * cosines).clamp_min(1e-12).sqrt()

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).softmax(2).mean(1).log()


def overlaps(prototypes: Tensor) -> Tensor:
    """For each member: |its dot products with its class's earlier prototypes, summed| / the members so far."""
    earlier = (prototypes.cumsum(0) - prototypes).detach()
    so_far = torch.arange(1, len(prototypes) + 1, device=prototypes.device)
    return (prototypes * earlier).sum(2).mean(1).abs() / so_far


class DiverseMembers(Objective):
    """Its split holds features. Each member counts only those in its own class-balanced subsample."""

    subsamples: Tensor

    def __init__(
        self, nets: Networks, held_out: Split, members: int, sharpness: float, diversity: float, centre: bool
    ) -> None:
        super().__init__()
        # Features that share one large part all point nearly the same way, and the authors' steps then overshoot.
        origin = held_out.images.float().mean(0) if centre else None
        self.ensemble = Prototypes(members, held_out.n_classes, held_out.images.shape[1], origin)
        self.sharpness, self.diversity = sharpness, diversity
        subsamples = [equal_subsample(held_out.labels, torch.default_generator) for _ in range(members)]
        self.register_buffer("subsamples", torch.stack(subsamples, 1), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        counted, prototypes = self.subsamples[batch.indices], self.ensemble.prototypes
        logits = self.sharpness * self.ensemble.logits(batch.images).transpose(1, 2)
        losses = F.cross_entropy(logits, batch.labels[:, None].expand_as(counted), reduction="none")
        fit = (counted * losses).sum(0) / counted.sum(0).clamp_min(1)
        overlap = self.diversity * overlaps(prototypes) / DIVERSITY_DIVISOR
        batch.log("overlap", overlap)
        return (fit + SHRINKAGE * prototypes.square().sum(2).mean(1) + overlap).sum()


@register("dpe", label="DPE")
@dataclass(frozen=True)
class DiversePrototypicalEnsemble(Method):
    capturable = True
    always_balanced = True

    members: Count = 15
    """How many small classifiers are averaged."""
    sharpness: Positive = tuned(30.0, Uniform(10, 40))
    """1 / tau: the logits are multiplied by this in training."""
    diversity: NonNegative = tuned(5e5, LogUniform(1e4, 1e6))
    """Alpha: the weight of a member's overlap with the earlier ones."""
    refit_rate: Positive = tuned(0.001, LogUniform(1e-4, 1e-3))
    """The learning rate of the refit."""
    refit_steps: Count = 100
    """How many steps the refit takes."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        classifier = feature_extractor(task.train, trainer, EARLIER_STAGE)
        images, labels = task.validation.images, task.validation.labels
        held_out = trainer.once(lambda: Split(trainer.predict(classifier.features, images), labels, task.n_classes))
        refit = {"learning_rate": self.refit_rate, "steps": self.refit_steps, "epochs": 0.0, "class_balanced": False}
        stage = trainer.stage(
            DiverseMembers,
            held_out,
            training=AUTHORS_DESCENT | refit,
            members=self.members,
            sharpness=self.sharpness,
            diversity=self.diversity,
            centre=trainer.nets.has_trained_classifier,
        )
        classifier.head.register_module("last_layer", stage.ensemble)
        return classifier

    def blank(self, nets: Networks) -> nn.Module:
        classifier = nets.classifier()
        ensemble = Prototypes(self.members, nets.n_classes, classifier.head.last_layer.in_features)
        classifier.head.register_module("last_layer", ensemble)
        return classifier
