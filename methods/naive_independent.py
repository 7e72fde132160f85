"""Naive-Independent: a VAE trained without labels, then a head on its frozen z."""

from dataclasses import dataclass

from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.frozen_code import FrozenCodeMethod
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.shared.vae import PlainVae
from shortcut_bench.nets.latent_classifier import LatentClassifier
from shortcut_bench.training.trainer import Trainer


@register("naive_independent", label="Naive-Independent")
@dataclass(frozen=True)
class NaiveIndependent(FrozenCodeMethod):
    def fit(self, task: Task, trainer: Trainer) -> LatentClassifier:
        first = trainer.stage(
            PlainVae,
            task.train,
            length=self.length,
            training={"class_balanced": False},
            latent_dim=self.latent_dim,
            beta=self.beta,
        )
        return LatentClassifier(first.vae, self.fit_head(first, slice(0, self.latent_dim), task, trainer))
