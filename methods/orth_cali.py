"""Orth-Cali (Chuang et al., 2023): zero-shot classification, with the shortcut projected out of the classes' sentences.

The projection P0 removes the span of sentences about the shortcut. It is then calibrated, so that sentences of one
class that differ only in the shortcut come out alike.
"""

from dataclasses import dataclass
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.settings import NonNegative, Prompts
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.words import GivenWords
from shortcut_bench.methods.zero_shot import ZeroShot
from shortcut_bench.nets.sentences import SentenceHead, sentence_head
from shortcut_bench.training.trainer import Trainer


def calibrated_projection(spurious: Tensor, differences: Tensor, strength: float) -> Tensor:
    """P* = P0 (I + lambda / |S| * sum over the pairs in S of (z_i - z_j)(z_i - z_j)^T)^-1."""
    identity = torch.eye(spurious.shape[1], dtype=spurious.dtype)
    orthogonal = identity - torch.linalg.pinv(spurious) @ spurious
    spread = differences.T @ differences / max(1, len(differences))
    projection: Tensor = torch.linalg.solve(identity + strength * spread, orthogonal, left=False)
    return projection


@register("orth_cali", label="Orth-Cali")
@dataclass(frozen=True)
class OrthCali(GivenWords, ZeroShot):
    alike: tuple[Prompts, ...] = ()
    """Lists of sentences that differ only in the shortcut. By default, a class's prompt followed by each of `words`."""
    strength: NonNegative = 1000.0
    """lambda: the weight of the calibration. With 0, this is the authors' Orth-Proj."""

    def fit(self, task: Task, trainer: Trainer) -> SentenceHead:
        prompts, words = self.checked_prompts(task, trainer), self.checked_words()
        alike = self.alike or [[f"{prompt.rstrip('.')}, {each}" for each in words] for prompt in prompts]
        lists = [prompts, words, *alike]
        head = sentence_head(trainer.nets.settings, tuple(chain(*lists)))
        classes, spurious, *variants = head.directions.double().split(list(map(len, lists)))
        pairs = torch.cat([each[torch.combinations(torch.arange(len(each)))] for each in variants])
        projection = calibrated_projection(spurious, pairs[:, 0] - pairs[:, 1], self.strength)
        head.directions = F.normalize(classes @ projection.T).float()
        return head
