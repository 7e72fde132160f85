"""Naive-Independent: a VAE trained without labels, then a head on its frozen z."""

from dataclasses import dataclass

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.frozen_code import EitherHead
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.shared.vae import PlainVae, VaeMethod
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import LatentClassifier
from shortcut_bench.training.trainer import Trainer


@register("naive_independent", label="Naive-Independent")
@dataclass(frozen=True)
class NaiveIndependent(EitherHead, VaeMethod):
    vae_fields = (*VaeMethod.vae_fields, "head", "neighbours", "head_training")

    def fit(self, task: Task, trainer: Trainer) -> LatentClassifier:
        first = trainer.stage(
            PlainVae,
            task.train,
            length=self.length,
            training=trainer.training.with_adam | {"class_balanced": False},
            latent_dim=self.latent_dim,
            beta=self.beta,
        )
        return LatentClassifier(first.vae, self.fit_head(first, slice(0, self.latent_dim), task, trainer))

    def blank(self, nets: Networks) -> LatentClassifier:
        return LatentClassifier(nets.vae(self.latent_dim), self.blank_head(nets, self.latent_dim))
