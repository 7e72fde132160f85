"""Stage 1 of Chroma-VAE (Yang, Kirichenko, Goldblum and Wilson, 2022), which its two rows share."""

from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from shortcut_bench.core.search import Multiples, tuned
from shortcut_bench.core.settings import NonNegative, Share
from shortcut_bench.core.task import Split
from shortcut_bench.methods.shared.losses import generalised_cross_entropy
from shortcut_bench.methods.shared.vae import PlainVae, VaeMethod
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.vae import Posterior
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.trainer import Trainer


class SupervisedVae(PlainVae):
    """Reconstruction + beta * KL on all of z, + lambda * cross-entropy of a head that reads only z1."""

    def __init__(
        self,
        nets: Networks,
        train: Split,
        latent_dim: int,
        beta: float,
        z1_dim: int,
        classification_weight: float,
        head_input: str,
        q: float = 0.0,
    ) -> None:
        super().__init__(nets, train, latent_dim, beta)
        self.head = nets.head(z1_dim)
        self.z1_dim, self.classification_weight, self.head_input, self.q = z1_dim, classification_weight, head_input, q

    def loss(self, batch: Batch) -> Tensor:
        posterior, z = self.encode(batch)
        classification = self.classification_loss(posterior, z, batch.labels)
        return self.vae.loss(batch.images, posterior, z, self.beta).mean() + self.classification_weight * classification

    def classification_loss(self, posterior: Posterior, z: Tensor, labels: Tensor) -> Tensor:
        z1 = (z if self.head_input == "sample" else posterior.mean)[:, : self.z1_dim]
        return generalised_cross_entropy(self.head(z1), labels, self.q).mean()


@dataclass(frozen=True)
class SupervisedVaeMethod(VaeMethod):
    vae_fields = (*VaeMethod.vae_fields, "classification_weight", "head_input")

    classification_weight: NonNegative = tuned(25.0, Multiples(0.1, 10))
    """Lambda. Too small and the shortcut stays in z2; too large and the label leaves it."""
    head_input: Literal["sample", "mean"] = "sample"
    """What the head reads while the VAE trains."""

    def stage_settings(self, z1_dim: int) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SupervisedVaeMethod.vae_fields} | {"z1_dim": z1_dim}


@dataclass(frozen=True)
class ChromaMethod(SupervisedVaeMethod):
    family = "Chroma-VAE"
    vae_fields = (*SupervisedVaeMethod.vae_fields, "z1_fraction")

    z1_fraction: Share = 0.25
    """z_p in the paper: z1's share of z."""

    def __post_init__(self) -> None:
        if not 0 < self.z1_dim < self.latent_dim:
            raise ValueError(
                f"z1_fraction = {self.z1_fraction} of latent_dim = {self.latent_dim} leaves z1 or z2 empty.\n"
                "Raise latent_dim, or move z1_fraction towards 0.5."
            )

    @property
    def z1_dim(self) -> int:
        return round(self.z1_fraction * self.latent_dim)

    def stage_one(self, train: Split, trainer: Trainer) -> SupervisedVae:
        settings = self.stage_settings(self.z1_dim)
        training = trainer.training.with_adam | {"class_balanced": False}
        return trainer.stage(SupervisedVae, train, training=training, **settings)
