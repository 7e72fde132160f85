"""The settings and stages that the methods with a VAE have in common."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.search import LEARNING_RATES, LogUniform, Range
from shortcut_bench.core.settings import Count, Positive
from shortcut_bench.core.task import Split
from shortcut_bench.methods.shared.method import Method
from shortcut_bench.nets.neighbours import NearestNeighbours
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.nets.vae import Posterior, Vae
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer

VAE_STEP_COST = 3.0
"""In classifier steps."""
MAX_NEIGHBOUR_BANK = 20_000


@dataclass(frozen=True)
class VaeMethod(Method):
    capturable = True
    vae_fields: ClassVar[tuple[str, ...]] = ("latent_dim", "beta", "length")
    search_space: ClassVar[dict[str, Range]] = {**LEARNING_RATES, "beta": LogUniform(0.1, 4)}

    latent_dim: Count = 64
    """dim z."""
    beta: Positive = 0.25
    """The weight of the KL term, against squared error summed over pixels."""
    length: Positive = 3.0
    """How long the VAE trains, as a multiple of a plain classifier's length."""

    def cost(self) -> float:
        return VAE_STEP_COST * self.length


class PlainVae(Objective):
    """A VAE trained without labels."""

    def __init__(self, nets: Networks, train: Split, latent_dim: int, beta: float) -> None:
        super().__init__()
        self.vae, self.beta = nets.vae(latent_dim), beta

    def loss(self, batch: Batch) -> Tensor:
        posterior, z = self.encode(batch)
        return self.vae.loss(batch.images, posterior, z, self.beta).mean()

    def encode(self, batch: Batch) -> tuple[Posterior, Tensor]:
        posterior = self.vae.encode(batch.images)
        return posterior, posterior.sample(batch.noise_like(posterior.mean))


def posterior_of(vae: Vae, split: Split) -> Posterior:
    both = map_images(lambda images: torch.stack(vae.encode(images), dim=1), split.images, split.labels.device)
    return Posterior(*both.unbind(1))


class LatentHead(Objective):
    """A head on dimensions `start` to `stop` of a frozen VAE's code.

    It trains on samples. The means of unused dimensions still carry the shortcut at a tiny scale, where a head trained
    on means would find it; the posterior's noise drowns that.
    """

    mean: Tensor
    log_variance: Tensor

    def __init__(self, nets: Networks, train: Split, source: PlainVae, start: int, stop: int) -> None:
        super().__init__()
        self.head = nets.head(stop - start)
        for name, values in posterior_of(source.vae, train)._asdict().items():
            self.register_buffer(name, values[:, start:stop].contiguous(), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        posterior = Posterior(self.mean[batch.indices], self.log_variance[batch.indices])
        return F.cross_entropy(self.head(posterior.sample(batch.noise_like(posterior.mean))), batch.labels)


@dataclass(frozen=True)
class FrozenCodeMethod(VaeMethod):
    """A method whose last stage fits a head on a frozen code."""

    vae_fields = (*VaeMethod.vae_fields, "head", "neighbours")

    head: Literal["mlp", "neighbours"] = "mlp"
    """`mlp` has one hidden layer; `neighbours` votes among the nearest training codes."""
    neighbours: Count = 101

    def fit_head(self, source: PlainVae, reads: slice, train: Split, trainer: Trainer) -> nn.Module:
        if self.head == "mlp":
            return trainer.stage(LatentHead, train, source=source, start=reads.start, stop=reads.stop).head
        bank = torch.randperm(len(train), generator=trainer.generator("neighbour bank"))[:MAX_NEIGHBOUR_BANK]
        votes = F.one_hot(train.labels[bank], train.n_classes).float()
        if trainer.training.class_balanced:
            votes /= votes.sum(0).clamp_min(1)
        return NearestNeighbours(self.neighbours, posterior_of(source.vae, train).mean[bank, reads], votes)

    def blank_head(self, reads: slice, nets: Networks) -> nn.Module:
        return nets.head(reads.stop - reads.start) if self.head == "mlp" else NearestNeighbours(self.neighbours)
