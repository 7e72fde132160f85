"""SITAR (Pal et al., 2025): shake the dimensions of a beta-VAE's code that correlate with the label."""

from dataclasses import dataclass
from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.search import LogUniform, Multiples, tuned
from shortcut_bench.core.settings import Count, NonNegative, Positive
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.losses import membership
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.shared.vae import PlainVae, VaeMethod
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import LatentClassifier
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.trainer import Trainer


def label_correlation(means: Tensor, labels: Tensor, n_classes: int) -> Tensor:
    """v_j: the absolute correlation of mean j with the label, the classes weighing equally.

    It is computed as the correlation ratio, which is the same for two classes and also serves more.
    """
    member = membership(labels, n_classes)
    shares = member / member.sum(0).clamp_min(1)
    class_means = (shares[:, :, None] * means[:, None]).sum(0)
    weights = (shares.sum(1) / shares.sum())[:, None]
    centre = (weights * means).sum(0)
    between = (weights * (class_means[labels] - centre).square()).sum(0)
    return (between / ((weights * (means - centre).square()).sum(0) + 1e-8)).sqrt()


class ShakenVae(PlainVae):
    def __init__(
        self,
        nets: Networks,
        train: Split,
        latent_dim: int,
        beta: float,
        alpha: float,
        consistency: float,
        head_weight: float,
        head_input: str,
    ) -> None:
        super().__init__(nets, train, latent_dim, beta)
        self.head = nets.head(latent_dim)
        self.alpha, self.consistency, self.n_classes = alpha, consistency, train.n_classes
        self.head_weight, self.head_input = head_weight, head_input

    def loss(self, batch: Batch) -> Tensor:
        posterior, z = self.encode(batch)
        v = label_correlation(posterior.mean.detach(), batch.labels, self.n_classes)
        code = z if self.head_input == "sample" else posterior.mean
        clean, shaken = self.head(code), self.head(code + self.alpha * v * batch.noise_like(z))
        disagreement = (clean - shaken).square().sum(1).mean()
        vae = self.vae.loss(batch.images, posterior, z, self.beta).mean()
        return vae + self.head_weight * (F.cross_entropy(shaken, batch.labels) + self.consistency * disagreement)


@register("sitar", label="SITAR")
@dataclass(frozen=True)
class Sitar(VaeMethod):
    vae_fields = ("length",)

    latent_dim: Count = 10
    beta: Positive = tuned(2.0, Multiples(0.25, 4))
    alpha: NonNegative = tuned(1.0, LogUniform(0.03, 3))
    """The size of the noise."""
    consistency: NonNegative = 10.0
    """The weight of the squared distance between the scores with and without the noise."""
    head_weight: Positive = 1.0
    """The weight of both of the head's losses, against a squared error that is summed over pixels."""
    head_input: Literal["sample", "mean"] = "sample"
    """What the head reads in training."""

    def fit(self, task: Task, trainer: Trainer) -> LatentClassifier:
        joint = trainer.stage(ShakenVae, task.train, training=trainer.training.with_adam, **vars(self))
        return LatentClassifier(joint.vae, joint.head)

    def blank(self, nets: Networks) -> LatentClassifier:
        return LatentClassifier(nets.vae(self.latent_dim), nets.head(self.latent_dim))
