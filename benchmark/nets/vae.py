"""The variational autoencoder, with a Gaussian posterior and a standard normal prior, and a classifier of its code."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shortcut_bench.core.picture import Picture
from shortcut_bench.nets.classifier import Standardise
from shortcut_bench.nets.encoders import ImageShape
from shortcut_bench.nets.pixels import to_uint8

LOG_VARIANCE_RANGE = (-12.0, 8.0)
_SAMPLES = 4


class Posterior(NamedTuple):
    mean: Tensor
    log_variance: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + (0.5 * self.log_variance).exp() * noise

    def kl(self) -> Tensor:
        """KL(q(z | x) || N(0, I)) for each example."""
        return 0.5 * (self.mean.square() + self.log_variance.exp() - 1 - self.log_variance).sum(1)


class Decoder(nn.Module):
    """A linear layer, then transposed convolutions that each double the height and the width."""

    def __init__(self, latent_dim: int, widths: tuple[int, ...], shape: ImageShape) -> None:
        super().__init__()
        channels, self.height, self.width = shape
        scale = 2 ** len(widths)
        start = (widths[-1], math.ceil(self.height / scale), math.ceil(self.width / scale))
        self.linear = nn.Sequential(nn.Linear(latent_dim, math.prod(start)), nn.Unflatten(1, start))
        self.convolutions = nn.Sequential()
        for inputs, outputs in pairwise((*reversed(widths), channels)):
            self.convolutions.append(nn.ReLU(inplace=True))
            self.convolutions.append(nn.ConvTranspose2d(inputs, outputs, kernel_size=4, stride=2, padding=1))

    def forward(self, z: Tensor) -> Tensor:
        logits: Tensor = self.convolutions(self.linear(z).contiguous(memory_format=torch.channels_last))
        if logits.shape[2:] != (self.height, self.width):
            logits = logits[:, :, : self.height, : self.width]
        return logits.float().sigmoid()


class Vae(nn.Module):
    def __init__(self, encoder: nn.Module, n_features: int, latent_dim: int, decoder: nn.Module) -> None:
        super().__init__()
        self.latent_dim = latent_dim
        self.encoder = encoder
        self.to_posterior = nn.Linear(n_features, 2 * latent_dim)
        self.decoder = decoder

    def encode(self, images: Tensor) -> Posterior:
        mean, log_variance = self.to_posterior(self.encoder(images)).float().chunk(2, dim=1)
        return Posterior(mean, log_variance.clamp(*LOG_VARIANCE_RANGE))

    def decode(self, z: Tensor) -> Tensor:
        images: Tensor = self.decoder(z)
        return images.float()

    def loss(self, images: Tensor, posterior: Posterior, z: Tensor, beta: float) -> Tensor:
        """For each example, the squared error summed over pixels or features, plus beta times the KL term."""
        error = self.decode(z) - (self.encoder(images) if isinstance(self.encoder, Standardise) else images)
        return (error * error).sum(tuple(range(1, error.ndim))) + beta * posterior.kl()


class LatentClassifier(nn.Module):
    """A head on one part of the posterior's mean. With `z1_dim`, z is split, and it can show how."""

    def __init__(self, vae: Vae, head: nn.Module, reads: slice = slice(None), z1_dim: int = 0) -> None:
        super().__init__()
        self.vae, self.head, self.reads, self.z1_dim = vae, head, reads, z1_dim

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.vae.encode(images).mean[:, self.reads])
        return scores

    def codes(self, images: Tensor) -> dict[str, Tensor]:
        """The parts of the code that the leakage table probes."""
        if not self.z1_dim:
            return {}
        mean = self.vae.encode(images).mean
        return {"z1": mean[:, : self.z1_dim], "z2": mean[:, self.z1_dim :]}

    def pictures(self, images: Tensor, names: list[str]) -> list[Picture]:
        """Partial reconstructions: keep one part of z, and draw the other from the prior."""
        if not self.z1_dim:
            return []
        mean = self.vae.encode(images).mean
        draws = torch.randn(_SAMPLES, *mean.shape, generator=torch.Generator().manual_seed(0)).to(mean)
        in_z1 = torch.arange(mean.shape[1], device=mean.device) < self.z1_dim
        codes = [mean, *torch.where(in_z1, mean, draws), *torch.where(in_z1, draws, mean)]
        grid = torch.stack([images, *map(self.vae.decode, codes)], dim=1)
        columns = ["original", "decoded", *["keep z1, draw z2"] * _SAMPLES, *["keep z2, draw z1"] * _SAMPLES]
        return [Picture("reconstructions", "Partial reconstructions", to_uint8(grid), names, columns)]
