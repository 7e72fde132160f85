"""What the methods that are given group labels have in common."""

import torch
from torch import Tensor

from shortcut_bench.core.phrases import counted
from shortcut_bench.core.task import Split
from shortcut_bench.training.trainer import Trainer

FEW_EXAMPLES = 10
STRONG_DECAY = {"weight_decay": 0.01}
"""A network that fits every training example ignores the groups' weights (Sagawa et al., 2020)."""


def note_empty_groups(split: Split, trainer: Trainer) -> None:
    empty = split.n_groups - len(split.groups.unique())
    if empty:
        trainer.note(f"No examples of {empty} of the {split.n_groups} groups: the other groups are balanced.")


def note_small_subsample(split: Split, trainer: Trainer) -> None:
    smallest = int(split.groups.unique(return_counts=True)[1].min())
    if smallest < FEW_EXAMPLES:
        trainer.note(f"Fitted on only {counted(smallest, 'image')} of each group, as many as the smallest has.")


def equal_subsample(groups: Tensor, generator: torch.Generator) -> Tensor:
    """A mask that keeps, of each group that occurs, as many random examples as the smallest has."""
    present, counts = groups.cpu().unique(return_counts=True)
    order = torch.randperm(len(groups), generator=generator)
    shuffled = groups.cpu()[order]
    kept = torch.zeros(len(groups), dtype=torch.bool)
    for group in present:
        kept[order[shuffled == group][: counts.min()]] = True
    return kept
