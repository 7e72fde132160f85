"""Class-Conditional: one VAE a class. Predict the class with the largest ELBO plus log prior."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.shared.vae import PlainVae, VaeMethod
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import Vae
from shortcut_bench.training.settings import EARLIER_STAGE
from shortcut_bench.training.trainer import Trainer


class BayesRule(nn.Module):
    log_prior: Tensor

    def __init__(self, vaes: list[Vae], beta: float, prior: Tensor) -> None:
        super().__init__()
        self.vaes, self.beta = nn.ModuleList(vaes), beta
        self.register_buffer("log_prior", (prior / prior.sum()).log())

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([self.elbo(vae, images) for vae in self.vaes], dim=1) + self.log_prior  # type: ignore[arg-type]

    def elbo(self, vae: Vae, images: Tensor) -> Tensor:
        """The loss over beta is the negative ELBO for pixel noise of variance beta / 2, here at the mean code."""
        posterior = vae.encode(images)
        return -vae.loss(images, posterior, posterior.mean, self.beta) / self.beta


@register("class_conditional", label="Class-Conditional")
@dataclass(frozen=True)
class ClassConditional(VaeMethod):
    """The VAEs divide one VAE's steps equally, so together they see as many images as the other methods' do."""

    def fit(self, task: Task, trainer: Trainer) -> BayesRule:
        counts = torch.bincount(task.train.labels, minlength=task.n_classes)
        if not counts.all():
            raise NotApplicable("a class has no training images to fit its VAE on")
        stages = [
            trainer.stage(
                PlainVae,
                task.train.sampled_by(task.train.labels == label),
                length=self.length / task.n_classes,
                training=trainer.training.with_adam | EARLIER_STAGE,  # Stopping one VAE early would favour the others.
                latent_dim=self.latent_dim,
                beta=self.beta,
            )
            for label in range(task.n_classes)
        ]
        prior = torch.ones_like(counts) if trainer.training.class_balanced else counts
        return BayesRule([stage.vae for stage in stages], self.beta, prior)

    def blank(self, nets: Networks) -> BayesRule:
        vaes = [nets.vae(self.latent_dim) for _ in range(nets.n_classes)]
        return BayesRule(vaes, self.beta, torch.ones(nets.n_classes))
