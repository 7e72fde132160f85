"""Chroma-VAE (z2): freeze the VAE of stage 1, and train a new head on the part of z that the first head never saw."""

from dataclasses import dataclass

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.chroma import ChromaMethod
from shortcut_bench.methods.shared.frozen_code import EitherHead
from shortcut_bench.methods.shared.method import register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import LatentClassifier
from shortcut_bench.training.trainer import Trainer


@register("chroma_z2", label="Chroma-VAE (z2)")
@dataclass(frozen=True)
class ChromaZ2(EitherHead, ChromaMethod):
    vae_fields = (*ChromaMethod.vae_fields, "head", "neighbours", "head_training")

    @property
    def z2(self) -> slice:
        return slice(self.z1_dim, self.latent_dim)

    def fit(self, task: Task, trainer: Trainer) -> LatentClassifier:
        first = self.stage_one(task.train, trainer)
        return LatentClassifier(first.vae, self.fit_head(first, self.z2, task, trainer), self.z2, self.z1_dim)

    def blank(self, nets: Networks) -> LatentClassifier:
        head = self.blank_head(nets, self.latent_dim - self.z1_dim)
        return LatentClassifier(nets.vae(self.latent_dim), head, self.z2, self.z1_dim)
