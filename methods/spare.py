"""SPARE (Yang et al., 2024): cluster a barely trained model's outputs in each class, and draw small clusters more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import nn

from shortcut_bench.core.search import Choice, Uniform, tuned
from shortcut_bench.core.settings import Positive
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.clusters import Clusters, cluster_each_class
from shortcut_bench.methods.shared.first_classifier import briefly_trained
from shortcut_bench.methods.shared.group_sources import GroupSource, inferred_groups, register_group_source
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer

CLEAR_SILHOUETTE = 0.9


def by_cluster_size(train: Split, powers: Sequence[float]) -> Split:
    """Draw by 1 / (the cluster's size) ^ (the class's power), with the classes' totals made equal."""
    groups = train.groups.cpu()
    weights = torch.bincount(groups)[groups].float() ** -torch.tensor(powers)[train.labels.cpu()]
    return train.sampled_by(weights).balanced_over(train.labels)


@register_group_source("spare", label="SPARE")
@dataclass(frozen=True)
class EarlyClusters(GroupSource):
    capturable = True

    identify_epochs: Positive = tuned(1.0, Choice(0.3, 1, 3))
    """How long the first model trains."""
    most_clusters: Annotated[int, Meta(ge=2)] = tuned(4, Choice(2, 4))
    """The most clusters in a class. The silhouette chooses from `fewest_clusters` up to this."""
    fewest_clusters: Annotated[int, Meta(ge=2)] = 2
    """The fewest, unless `most_clusters` is lower. On Waterbirds, the authors always take 4."""

    def infer_groups(self, task: Task, trainer: Trainer) -> Clusters:
        first = briefly_trained(task.train, self.identify_epochs, trainer)
        return cluster_each_class(
            lambda x: first(x).softmax(1),
            task.train,
            trainer,
            "k_means",
            self.most_clusters,
            fewest=self.fewest_clusters,
        )


@register("spare", label="SPARE")
@dataclass(frozen=True)
class Spare(EarlyClusters, Method):
    always_balanced = True

    power: Annotated[float, Meta(ge=0, le=4)] | Literal["by_silhouette"] = tuned("by_silhouette", Uniform(0.8, 2.2))
    """Lambda. The authors' rule gives 1 to a class whose clusters lie clearly apart, and 2 to any other."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train = self.grouped(task, trainer)
        clusters = inferred_groups(trainer, Clusters)
        powers = [self.power_for(silhouette) for silhouette in clusters.silhouettes]
        return trainer.stage(CrossEntropy, by_cluster_size(train, powers)).classifier

    def power_for(self, silhouette: float) -> float:
        if self.power == "by_silhouette":
            return 1.0 if silhouette >= CLEAR_SILHOUETTE else 2.0
        return self.power
