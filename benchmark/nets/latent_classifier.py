"""The predictor of every method that classifies from a VAE's code."""

import torch
from torch import Tensor, nn

from shortcut_bench.core.picture import Picture
from shortcut_bench.nets.pixels import to_uint8
from shortcut_bench.nets.vae import Vae

_SAMPLES = 4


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
