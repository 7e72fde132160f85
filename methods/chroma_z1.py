"""Chroma-VAE (z1): the head of stage 1. It should take up the shortcut, and so fail where that misleads."""

from dataclasses import dataclass

from torch import nn

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.chroma import ChromaMethod
from shortcut_bench.methods.shared.frozen_code import TrainsHead
from shortcut_bench.methods.shared.method import register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import LatentClassifier
from shortcut_bench.training.trainer import Trainer


@register("chroma_z1", label="Chroma-VAE (z1)")
@dataclass(frozen=True)
class ChromaZ1(TrainsHead, ChromaMethod):
    vae_fields = (*ChromaMethod.vae_fields, "head_training")

    def fit(self, task: Task, trainer: Trainer) -> LatentClassifier:
        first = self.stage_one(task.train, trainer)
        head: nn.Module = first.head
        if trainer.training.class_balanced:
            # Refitting only the head keeps the VAE the one that the z2 row reads.
            head = self.train_head(first, slice(0, self.z1_dim), task, trainer)
        return LatentClassifier(first.vae, head, slice(self.z1_dim), self.z1_dim)

    def blank(self, nets: Networks) -> LatentClassifier:
        return LatentClassifier(nets.vae(self.latent_dim), nets.head(self.z1_dim), slice(self.z1_dim), self.z1_dim)
