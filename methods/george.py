"""GEORGE (Sohoni et al., 2020): cluster a plain classifier's features in each class, and run GroupDRO on the clusters.

The authors reduce the features with UMAP, where we use principal components.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta
from torch import nn

from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import Count, NonNegative, Positive
from shortcut_bench.core.task import InferredGroups, Task
from shortcut_bench.methods.group_dro import GroupDro
from shortcut_bench.methods.shared.clusters import cluster_each_class
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


@register_group_source("george", label="GEORGE")
@dataclass(frozen=True)
class FeatureClusters(GroupSource):
    capturable = True

    erm_length: Positive = 1.0
    """How long the first model trains, as a multiple of a plain classifier's length."""
    reduction: Literal["pca", "logits"] = "pca"
    """`logits` keeps only the differences between the logits, as the authors do on Waterbirds. A linear head on frozen
    features, which learns nothing else, always gets that."""
    components: Count = 2
    """How many principal components `pca` keeps."""
    most_clusters: Annotated[int, Meta(ge=2)] = 10
    """The most clusters in a class. The silhouette chooses from 2 up to this."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        training = trainer.training.auxiliary
        first = trainer.stage(CrossEntropy, task.train, length=self.erm_length, training=training).classifier
        if self.reduction == "logits" or not trainer.nets.learns_features:
            return cluster_each_class(
                lambda x: first(x).diff(dim=1), task.train, trainer, "mixture", self.most_clusters
            )
        return cluster_each_class(first.features, task.train, trainer, "mixture", self.most_clusters, self.components)


@register("george", label="GEORGE")
@dataclass(frozen=True)
class George(FeatureClusters, Method):
    rule_without_groups = INFERRED_GROUPS
    training_defaults = GroupDro.training_defaults

    eta: NonNegative = tuned(0.01, LogUniform(0.001, 0.3))
    """GroupDRO's step size."""
    adjustment: NonNegative = tuned(2.0, Choice(0, 1, 2, 3))
    """GroupDRO's C, which favours small clusters."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        return GroupDro(self.eta, self.adjustment).train_on(self.grouped(task, trainer), trainer)
