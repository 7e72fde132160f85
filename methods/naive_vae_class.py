"""Naive-VAE-Class: a VAE and a head on all of z, trained together."""

from dataclasses import dataclass

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.chroma import SupervisedVae, SupervisedVaeMethod
from shortcut_bench.methods.shared.method import register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import LatentClassifier
from shortcut_bench.training.trainer import Trainer


@register("naive_vae_class", label="Naive-VAE-Class")
@dataclass(frozen=True)
class NaiveVaeClass(SupervisedVaeMethod):
    def fit(self, task: Task, trainer: Trainer) -> LatentClassifier:
        settings = self.stage_settings(z1_dim=self.latent_dim)
        joint = trainer.stage(SupervisedVae, task.train, training=trainer.training.with_adam, **settings)
        return LatentClassifier(joint.vae, joint.head)

    def blank(self, nets: Networks) -> LatentClassifier:
        return LatentClassifier(nets.vae(self.latent_dim), nets.head(self.latent_dim))
