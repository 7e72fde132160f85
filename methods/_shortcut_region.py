"""Where in the image a biased classifier finds its evidence."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.task import Split
from shortcut_bench.nets.pixels import to_float
from shortcut_bench.training.batches import Sampler

PAIRS, PAIRS_AT_ONCE = 2048, 64
SEED_LEVEL, GROWTH_LEVEL = 0.6, 0.2
"""Of the peak. The region starts where the evidence is strongest, and takes in the weaker evidence that touches it."""
MARGIN = 1 / 16
"""Of the image's shorter side."""


def pixel_evidence(scores_of: Callable[[Tensor], Tensor], images: Tensor, others: Tensor, along: Tensor) -> Tensor:
    """(height, width): each pixel's part in turning the answers for `images` into the answers for `others`.

    These are integrated gradients (Sundararajan et al., 2017), from one point `along` each pair's line.
    """
    before, after = (scores_of(each).argmax(1, keepdim=True) for each in (images, others))
    between = torch.lerp(images, others, along.view(-1, 1, 1, 1)).requires_grad_()
    scores = scores_of(between)
    (gradient,) = torch.autograd.grad((scores.gather(1, after) - scores.gather(1, before)).sum(), between)
    return (gradient * (others - images)).sum((0, 1))


def survey(scores_of: Callable[[Tensor], Tensor], train: Split, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Each pixel's evidence, and how much it varies, over random pairs of training images."""
    device = train.labels.device
    sampler = Sampler(train.balanced_over(train.labels), torch.device("cpu"))
    evidence, variation = torch.zeros(2, *train.images.shape[2:], device=device)
    for _ in range(PAIRS // PAIRS_AT_ONCE):
        images, others = (to_float(train.images[sampler.draw(PAIRS_AT_ONCE, generator)].to(device)) for _ in range(2))
        evidence += pixel_evidence(scores_of, images, others, torch.rand(len(images), generator=generator).to(device))
        variation += (others - images).square().sum((0, 1))
    return evidence.cpu(), variation.sqrt().cpu()


def strongest_region(evidence: Tensor) -> Tensor:
    """A boolean mask around the strongest evidence; empty if there is none."""
    from scipy import ndimage

    smooth = ndimage.uniform_filter(evidence.numpy(), size=3, mode="nearest")
    peak, touching = max(smooth.max(), np.finfo(np.float32).tiny), np.ones((3, 3))
    region = ndimage.binary_propagation(smooth >= SEED_LEVEL * peak, touching, mask=smooth >= GROWTH_LEVEL * peak)
    margin = max(1, round(MARGIN * min(region.shape)))
    return torch.from_numpy(ndimage.binary_dilation(ndimage.binary_fill_holes(region), touching, iterations=margin))
