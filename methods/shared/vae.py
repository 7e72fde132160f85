"""The settings and the stage that the methods with a VAE have in common."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from shortcut_bench.core.search import Multiples, tuned
from shortcut_bench.core.settings import Count, Positive
from shortcut_bench.core.task import Split
from shortcut_bench.methods.shared.method import Method
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.nets.vae import Posterior
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective


@dataclass(frozen=True)
class VaeMethod(Method):
    capturable = True
    vae_fields: ClassVar[tuple[str, ...]] = ("latent_dim", "beta", "length")

    latent_dim: Count = 64
    """How many dimensions the code z has."""
    beta: Positive = tuned(0.25, Multiples(0.25, 4))
    """The weight of the KL term, against squared error summed over pixels."""
    length: Positive = 3.0
    """How long the VAE trains, as a multiple of a plain classifier's length."""

    def cost(self) -> float:
        return 3 * self.length


class PlainVae(Objective):
    """A VAE trained without labels."""

    def __init__(self, nets: Networks, train: Split, latent_dim: int, beta: float) -> None:
        super().__init__()
        self.vae, self.beta = nets.vae(latent_dim), beta
        self._posteriors: dict[str | None, Posterior] = {}

    def loss(self, batch: Batch) -> Tensor:
        posterior, z = self.encode(batch)
        return self.vae.loss(batch.images, posterior, z, self.beta).mean()

    def encode(self, batch: Batch) -> tuple[Posterior, Tensor]:
        posterior = self.vae.encode(batch.images)
        return posterior, posterior.sample(batch.noise_like(posterior.mean))

    def posterior_of(self, split: Split) -> Posterior:
        """For a finished stage. Each split is encoded once, however many heads are fitted on it."""
        if split.images_digest not in self._posteriors:
            both = map_images(lambda batch: torch.stack(self.vae.encode(batch), 1), split.images, split.labels.device)
            self._posteriors[split.images_digest] = Posterior(*both.unbind(1))
        return self._posteriors[split.images_digest]
