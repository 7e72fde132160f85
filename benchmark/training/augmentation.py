"""Augmentation of a whole batch with tensor operations."""

import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.nets.pixels import to_float

_LEAST_AREA, _WIDEST_RATIO = 0.7, 4 / 3


def augment(images: Tensor, kind: str, generator: torch.Generator) -> Tensor:
    """`flip` mirrors half of the images; `shift` moves each by up to an eighth of its size, repeating the edge."""
    if kind == "none" or images.ndim != 4:
        return images
    if kind == "flip_crop":
        return _cropped(to_float(augment(images, "flip", generator)), generator)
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


def _cropped(images: Tensor, generator: torch.Generator) -> Tensor:
    """A box of random area, shape and place from each image, stretched to the whole size."""
    area, shape, across, down = torch.rand(4, len(images), generator=generator, device=images.device)
    area = 1 - (1 - _LEAST_AREA) * area
    # torchvision draws again until the box fits. Here the ratio is drawn from those that do.
    ratio = (1 / area).clamp_max(_WIDEST_RATIO) ** (2 * shape - 1)
    width, height = (area * ratio).sqrt(), (area / ratio).sqrt()
    zero = torch.zeros_like(area)
    boxes = torch.stack([width, zero, (1 - width) * (2 * across - 1), zero, height, (1 - height) * (2 * down - 1)], 1)
    with torch.autocast(images.device.type, enabled=False):
        grid = F.affine_grid(boxes.view(-1, 2, 3), list(images.shape), align_corners=False)
        cropped = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return cropped.contiguous(memory_format=torch.channels_last)


def _shifted(positions: Tensor, generator: torch.Generator) -> Tensor:
    n, size = positions.shape
    furthest = max(1, size // 8)
    offsets = torch.randint(-furthest, furthest + 1, (n, 1), generator=generator, device=positions.device)
    return (positions + offsets).clamp(0, size - 1)
