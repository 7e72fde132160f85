"""Chroma-VAE (z1): the head of stage 1. It should take up the shortcut, and so fail where that misleads."""

from dataclasses import dataclass

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.chroma import ChromaMethod
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.shared.vae import LatentHead
from shortcut_bench.nets.latent_classifier import LatentClassifier
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.trainer import Trainer


@register("chroma_z1", label="Chroma-VAE (z1)")
@dataclass(frozen=True)
class ChromaZ1(ChromaMethod):
    def fit(self, task: Task, trainer: Trainer) -> LatentClassifier:
        first = self.stage_one(task.train, trainer)
        head = first.head
        if trainer.training.class_balanced:
            # Refitting only the head keeps the VAE the one that the z2 row reads.
            head = trainer.stage(LatentHead, task.train, source=first, start=0, stop=self.z1_dim).head
        return LatentClassifier(first.vae, head, slice(self.z1_dim), self.z1_dim)

    def blank(self, nets: Networks) -> LatentClassifier:
        return LatentClassifier(nets.vae(self.latent_dim), nets.head(self.z1_dim), slice(self.z1_dim), self.z1_dim)
