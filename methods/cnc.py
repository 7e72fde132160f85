"""Correct-N-Contrast (Zhang et al., 2022): pull together a class's examples that a first model guessed differently.

It also pushes apart different classes with one guess. With a linear head on frozen features there is no representation
to train, so the classifier then gets a hidden layer of `hidden_width`.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor, nn

from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import Count, Positive
from shortcut_bench.core.task import InferredGroups, Split, Task
from shortcut_bench.methods.shared.clusters import clusters_as_classes
from shortcut_bench.methods.shared.first_classifier import briefly_trained
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.methods.shared.pools import Pools
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer


def contrast(anchors: Tensor, positives: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """The mean over P of -log(exp(s) / the sum of exp(s) over P and N). Each anchor has a row of M of each."""
    cosines = F.cosine_similarity(anchors[:, None], torch.cat([positives, negatives], 1), dim=2)
    return -(cosines / temperature).log_softmax(1)[:, : positives.shape[1]].mean()


class ContrastedSets(Objective):
    """The split's shortcut values are the first model's guesses, and it draws only anchors."""

    labels: Tensor
    guesses: Tensor

    def __init__(
        self, nets: Networks, train: Split, set_size: int, temperature: float, weight: float, hidden_width: int
    ) -> None:
        super().__init__()
        self.classifier, self.n_classes = nets.with_hidden_layer(hidden_width).classifier(), train.n_classes
        self.set_size, self.temperature, self.weight = set_size, temperature, weight
        labels, guesses = train.labels, train.shortcuts
        self.register_buffer("labels", labels, persistent=False)
        self.register_buffer("guesses", guesses, persistent=False)
        # Three pools for each class c: rightly guessed, wrongly guessed, and of another class but guessed to be c.
        masks = []
        for c in range(train.n_classes):
            for of_class, guessed in (
                (labels == c, guesses == c),
                (labels == c, guesses != c),
                (labels != c, guesses == c),
            ):
                # An empty pool widens to any guess.
                masks.append(next(mask for mask in (of_class & guessed, of_class, labels >= 0) if mask.any()))
        self.pools = Pools(masks)

    def sets(self, anchors: Tensor, generator: torch.Generator) -> Tensor:
        """Indices, (4, anchors, M): the anchor and its like; positives; negatives; the first positive's negatives."""

        def draw(pools: Tensor) -> Tensor:
            return self.pools.draw(pools[:, None].expand(-1, self.set_size), generator)

        labels = self.labels[anchors]
        alike, positives, negatives = (draw(3 * labels + kind) for kind in range(3))
        guesses = self.guesses[positives[:, 0]]
        second_negatives = draw(torch.where(guesses != labels, 3 * guesses, 3 * labels + 2))
        return torch.stack([torch.cat([anchors[:, None], alike[:, 1:]], 1), positives, negatives, second_negatives])

    def loss(self, batch: Batch) -> Tensor:
        sets = self.sets(batch.indices[: max(1, len(batch.indices) // (4 * self.set_size))], batch.generator)
        features = self.classifier.features(*batch.augment_alike(batch.unaugmented(sets.flatten())))
        fit = F.cross_entropy(self.classifier.head.last_layer(features).float(), self.labels[sets.flatten()])
        alike, positives, negatives, second_negatives = features.float().view(*sets.shape, -1)
        contrastive = contrast(alike[:, 0], positives, negatives, self.temperature)
        contrastive = contrastive + contrast(positives[:, 0], alike, second_negatives, self.temperature)
        batch.log("contrastive", contrastive)
        return self.weight * contrastive + (1 - self.weight) * fit


@register_group_source("cnc", label="CnC")
@dataclass(frozen=True)
class PredictedClasses(GroupSource):
    capturable = True

    identify_epochs: Positive = tuned(1.0, Choice(0.3, 1, 3, 10))
    """How long the first model trains."""
    guess: Literal["clusters", "answers"] = field(default="clusters", kw_only=True)
    """`clusters` groups its features into one cluster a class, as the authors do by default. `answers` asks it."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        first = briefly_trained(task.train, self.identify_epochs, trainer)
        if self.guess == "clusters":
            return clusters_as_classes(first.features, task.train, trainer)
        return InferredGroups(lambda split: trainer.predict(first, split.images).argmax(1), task.n_classes)


@register("cnc", label="CnC")
@dataclass(frozen=True)
class CorrectNContrast(PredictedClasses, Method):
    set_size: Count = 16
    """M. A step takes as many anchors as fill a batch with four such sets each, and at least one."""
    temperature: Positive = tuned(0.1, LogUniform(0.05, 1))
    """Tau: the temperature of the contrastive loss."""
    contrastive_weight: Annotated[float, Meta(ge=0, lt=1)] = tuned(0.75, Choice(0.5, 0.75))
    """Lambda: the weight of the contrastive loss. The cross-entropy gets the rest."""
    hidden_width: Count = 64
    """The width of the hidden layer that is added when a linear head reads frozen features."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train = self.grouped(task, trainer)
        right = train.shortcuts == train.labels
        if any(len(train.labels[each].unique()) < task.n_classes for each in (right, ~right)):
            trainer.note("The first model got all or none of a class right, so some sets ignore its guesses.")
        return trainer.stage(
            ContrastedSets,
            (train.sampled_by(right) if right.any() else train).balanced_over(train.shortcuts),
            set_size=self.set_size,
            temperature=self.temperature,
            weight=self.contrastive_weight,
            hidden_width=self.hidden_width,
        ).classifier

    def blank(self, nets: Networks) -> nn.Module:
        return nets.with_hidden_layer(self.hidden_width).classifier()
