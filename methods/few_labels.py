"""Few labels: ask for the shortcut value of a few examples, spread those to the rest, and adjust the logits.

It is this project's own. Spreading a few group labels is from SSA (Nam et al., 2022) and BARACK (Sohoni et al., 2021).
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.needs import INFERRED_GROUPS, Need
from shortcut_bench.core.settings import Count, NonNegative
from shortcut_bench.core.task import InferredGroups, Split, Task
from shortcut_bench.methods.logit_adjustment import LogitAdjustment
from shortcut_bench.methods.shared.attribute import equal_group_weights
from shortcut_bench.methods.shared.first_classifier import first_classifier
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.label_spreading import Spreader
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.trainer import Trainer

_COARSE_SIDE = 8


@register_group_source("few_labels", label="Few labels")
@dataclass(frozen=True)
class SpreadLabels(GroupSource):
    needs: ClassVar[Collection[Need]] = (Need.FEW_LABELS,)
    version: ClassVar[int] = 2
    capturable = True

    budget: Count = 200
    """How many examples' shortcut values it asks for."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        labeller, view = task.labeller, _view(task.train, trainer)
        # Validation examples that are asked about cannot also select, so they only make up for missing labels.
        pool: dict[Literal["train", "validation"], Split] = {"train": task.train}
        if labeller.can_label().sum() < self.budget and labeller.can_label("validation").any():
            pool["validation"] = task.validation
        points, labels = torch.cat(list(map(view, pool.values()))), torch.cat([each.labels for each in pool.values()])
        spreader = Spreader(points, labels.cpu(), task.n_classes, trainer.generator("questions"))
        spreader.may_ask = torch.cat([labeller.can_label(name) for name in pool])

        def ask(indices: Tensor) -> Tensor:
            values, in_train = torch.empty_like(indices), indices < len(task.train)
            values[in_train] = labeller.ask(indices[in_train])
            values[~in_train] = labeller.ask(indices[~in_train] - len(task.train), "validation")
            return values

        spreader.ask_in_rounds(ask, self.budget)
        if not spreader.has_learnt:
            raise NotApplicable("the examples that it asked about do not show two values of the shortcut")

        def values_of(split: Split) -> Tensor:
            if split.images is task.train.images:
                return spreader.own_values()[: len(split)]
            return spreader.values(view(split), split.labels.cpu())

        # Validation has too few examples of a rare group to show that a model has only memorised it.
        return InferredGroups(values_of, labeller.n_values, select_by="worst_less_gap")


@register("few_labels", label="Few labels")
@dataclass(frozen=True)
class FewLabels(SpreadLabels, Method):
    rule_without_groups = INFERRED_GROUPS
    always_balanced = True

    eta: NonNegative = 1.0
    """The strength of the logit adjustment. It is not searched, since guessed groups cannot judge it."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        trainer.note("This project's own method, not peer reviewed.")
        train = self.grouped(task, trainer)
        # The adjustment balances the classes within a value, and these draws balance the values.
        drawn = train.sampled_by(equal_group_weights(train.shortcuts))
        return LogitAdjustment(self.eta).fit(Task(drawn, task.validation), trainer)


def _view(train: Split, trainer: Trainer) -> Callable[[Split], Tensor]:
    """What the probe reads: frozen features, or else an ERM model's, beside a coarse copy of the image."""
    if trainer.nets.reads_features:
        standardise = trainer.nets.encoder()[0].to(trainer.device)
        return lambda split: trainer.predict(standardise, split.images).cpu()

    def coarse(images: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(images, _COARSE_SIDE).flatten(1)

    encoder = first_classifier(train, trainer, trainer.training.auxiliary | {"class_balanced": True}).encoder
    parts: list[Callable[[Tensor], Tensor]] = [encoder, coarse] if trainer.nets.reads_pixels else [encoder]
    spreads = [trainer.predict(part, train.images).float().var(0).sum().sqrt().clamp_min(1e-12) for part in parts]
    return lambda split: torch.cat(
        [trainer.predict(part, split.images).float() / spread for part, spread in zip(parts, spreads, strict=True)], 1
    ).cpu()
