"""Training on images that are lent a cue of another image, whatever their class."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.task import Split
from shortcut_bench.methods.shared.pools import Pools
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective

Way = Literal["window", "spectrum", "tones"]
_OWN_FREQUENCIES = 3
_IMAGES_FOR_TONES = 1000


def windows(places: Tensor, side: float | Tensor, height: int, width: int) -> Tensor:
    """(n, 1, height, width): true in a square around each place. Places and the side are shares of the image's size."""
    rows, columns = (
        ((torch.arange(size, device=places.device) + 0.5) / size - centres[:, None]).abs() < side / 2
        for size, centres in zip((height, width), places.T, strict=True)
    )
    return rows[:, None, :, None] & columns[:, None, None, :]


def with_amplitudes_of(donors: Tensor, images: Tensor) -> Tensor:
    """Fourier domain adaptation (Yang and Soatto, 2020), turned round: the coarsest waves are those that stay."""
    height, width = images.shape[2:]
    rows, columns = torch.arange(height, device=images.device), torch.arange(width // 2 + 1, device=images.device)
    coarse = (torch.minimum(rows, height - rows) < _OWN_FREQUENCIES)[:, None] & (columns < _OWN_FREQUENCIES)
    own = torch.fft.rfft2(images)
    amplitudes = torch.where(coarse, own.abs(), torch.fft.rfft2(donors).abs())
    return torch.fft.irfft2(torch.polar(amplitudes, own.angle()), (height, width)).clamp(0, 1)


def tone_curves(train: Split, donors: Tensor) -> Tensor:
    """(channels, 256): what each level must become, from 0 to 1, for the donors' classmates to get their histogram."""
    labels = train.labels.cpu()

    def levels(chosen: Tensor) -> Tensor:
        images = train.images[chosen.nonzero()[:_IMAGES_FOR_TONES, 0].to(train.images.device)].cpu()
        counts = torch.stack([torch.bincount(channel.flatten(), minlength=256) for channel in images.unbind(1)])
        return counts / counts.sum(1, keepdim=True)

    in_class = labels == labels[donors].mode().values
    own, theirs = levels(in_class & ~donors), levels(in_class & donors)
    return torch.searchsorted(theirs.cumsum(1), own.cumsum(1) - own / 2).clamp_max(255) / 255


class Lender(nn.Module):
    """Three ways to give an image a donor's cue: a window for a mark, the spectrum for a grain, tones for exposure."""

    places: Tensor
    tones: Tensor

    def __init__(self, train: Split, donors: Tensor, places: Tensor, side: float) -> None:
        super().__init__()
        self.side = side
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("tones", tone_curves(train, donors), persistent=False)

    def forward(self, way: Way, images: Tensor, donors: Tensor, donor_images: Tensor) -> Tensor:
        if way == "window":
            return torch.where(windows(self.places[donors], self.side, *images.shape[2:]), donor_images, images)
        if way == "spectrum":
            return with_amplitudes_of(donor_images, images)
        channels = torch.arange(images.shape[1], device=images.device)[:, None, None]
        return self.tones[channels, (255 * images).round().long()]


class PastedWindows(Objective):
    """Each batch is cut into equal parts: one for each way of lending a random donor's cue, and one left alone."""

    def __init__(
        self,
        nets: Networks,
        train: Split,
        donors: Tensor,
        places: Tensor,
        side: float,
        ways: Sequence[Way],
    ) -> None:
        super().__init__()
        self.classifier, self.donors, self.ways = nets.classifier(), Pools([donors]), ways
        self.lender = Lender(train, donors, places, side)

    def loss(self, batch: Batch) -> Tensor:
        images, size = batch.unaugmented(batch.indices), len(batch.indices) // (len(self.ways) + 1)
        *parts, plain = images.split([size] * len(self.ways) + [len(images) - size * len(self.ways)])
        for at, way in enumerate(self.ways):
            if size:  # A batch may be too small to share out.
                donors = self.donors.draw(torch.zeros_like(batch.indices[:size]), batch.generator)
                parts[at] = self.lender(way, parts[at], donors, batch.unaugmented(donors))
        return F.cross_entropy(self.classifier(*batch.augment_alike(torch.cat([*parts, plain]))), batch.labels)
