"""Augmentation of a whole batch with tensor operations."""

import torch
from torch import Tensor


def augment(images: Tensor, kind: str, generator: torch.Generator) -> Tensor:
    """`flip` mirrors half of the images; `shift` moves each by up to an eighth of its size, repeating the edge."""
    if kind == "none":
        return images
    n, channels, height, width = images.shape
    device = images.device
    rows, columns = (torch.arange(size, device=device).expand(n, size) for size in (height, width))
    if "shift" in kind:
        rows, columns = _shifted(rows, generator), _shifted(columns, generator)
    if "flip" in kind:
        mirrored = torch.rand(n, 1, generator=generator, device=device) < 0.5
        columns = torch.where(mirrored, columns.flip(1), columns)
    images = images.gather(2, rows.view(n, 1, height, 1).expand(n, channels, height, width))
    return images.gather(3, columns.view(n, 1, 1, width).expand(n, channels, height, width))


def _shifted(positions: Tensor, generator: torch.Generator) -> Tensor:
    n, size = positions.shape
    furthest = max(1, size // 8)
    offsets = torch.randint(-furthest, furthest + 1, (n, 1), generator=generator, device=positions.device)
    return (positions + offsets).clamp(0, size - 1)
