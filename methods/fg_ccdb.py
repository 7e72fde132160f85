"""FG-CCDB (Zhao and Zhang, 2026), as we read it from a summary: find the shortcut by retraining on easy images.

Draws then make each class show the shortcut's values as often as the whole data does.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shortcut_bench.core.search import Choice, Uniform, tuned
from shortcut_bench.core.settings import Natural, Positive, Probability, Share
from shortcut_bench.core.task import InferredGroups, Split, Task
from shortcut_bench.methods.shared.first_classifier import briefly_trained
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


def highest_in_each_class(values: Tensor, labels: Tensor, share: float) -> Tensor:
    """A mask. Every class keeps at least one example."""
    kept = torch.zeros(len(labels), dtype=torch.bool)
    order = values.cpu().argsort(descending=True, stable=True)
    for label in labels.unique().tolist():
        members = order[labels.cpu()[order] == label]
        kept[members[: max(1, round(share * len(members)))]] = True
    return kept


def matching_weights(train: Split, power: float) -> Tensor:
    """p(s) / p(s | y) / N(s, y) ^ power, for an example of class y with the shortcut value s."""
    groups = train.groups.cpu()
    counts = torch.bincount(groups, minlength=train.n_groups).view(train.n_classes, -1)
    overall, in_class = counts.sum(0) / len(train), counts / counts.sum(1, keepdim=True)
    return (overall / in_class / counts**power).flatten()[groups]


@register_group_source("fg_ccdb", label="FG-CCDB")
@dataclass(frozen=True)
class SelectiveRetraining(GroupSource):
    capturable = True

    first_share: Share = 0.1
    """The share of each class, drawn at random, on which the first model trains."""
    confident_share: Share = 0.5
    """Each later model trains on this share of each class: the images on which the one before was surest."""
    rounds: Natural = 3
    """How many later models there are. The last one's predicted class stands for the shortcut."""
    identify_epochs: Positive = tuned(1.0, Choice(0.3, 1, 3, 10))
    """How long each of these models trains, in epochs of the whole training set."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        train = task.train

        def trained_on_highest(values: Tensor, share: float) -> nn.Module:
            kept = train.sampled_by(highest_in_each_class(values, train.labels, share))
            return briefly_trained(kept, self.identify_epochs, trainer)

        model = trained_on_highest(torch.rand(len(train), generator=trainer.generator("first")), self.first_share)
        for _ in range(self.rounds):
            # In float32, many images would tie at a probability of 1.
            confidence = trainer.predict(model, train.images).cpu().double().log_softmax(1)
            model = trained_on_highest(confidence.gather(1, train.labels.cpu()[:, None])[:, 0], self.confident_share)
        return InferredGroups(lambda split: trainer.predict(model, split.images).argmax(1), task.n_classes)


@register("fg_ccdb", label="FG-CCDB")
@dataclass(frozen=True)
class FineGrainedBalancing(SelectiveRetraining, Method):
    power: Probability = tuned(0.25, Uniform(0, 1))
    """The summary's weights have 1, which gives rare groups most draws. With 0, the classes' mixes match exactly."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train = self.grouped(task, trainer)
        return trainer.stage(CrossEntropy, train.sampled_by(matching_weights(train, self.power))).classifier
