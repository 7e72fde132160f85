"""Checking that a user's predictor learns nothing from the test examples that it is asked about."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_bench.core.data import Examples
from shortcut_bench.core.errors import RunError
from shortcut_bench.nets.pixels import as_tensor, batch_size_for, map_images

_TOLERANCE = 1e-3
"""Of the largest score. Batches of one shape are rounded alike, so an honest predictor is far within it."""


@contextmanager
def answering_each_alone(predictor: nn.Module, test: Examples, device: torch.device) -> Iterator[None]:
    """Fail if an example's scores depend on the others in its batch, or on those that are scored inside this block."""
    batch = as_tensor(test.images[: batch_size_for(test.images.shape[1:], device)])
    half = (len(batch) + 1) // 2
    others_replaced = torch.cat([batch[:half], batch[:1].expand_as(batch[half:])])
    expected = _seeded(predictor, batch, device)[:half]

    def check(images: Tensor) -> None:
        change = (_seeded(predictor, images, device)[:half] - expected).nan_to_num(0).abs().max()
        if change > _TOLERANCE * expected.nan_to_num(0, 0, 0).abs().max() + 1e-6:
            raise RunError(
                "the predictor's answer for one test example depends on the other test examples, which lets it adapt "
                "to the test set. Use no statistic of the batch, and keep no state between calls."
            )

    check(others_replaced)
    yield
    check(batch)


def _seeded(predictor: Callable[[Tensor], Tensor], images: Tensor, device: torch.device) -> Tensor:
    """A predictor may draw at random, from any of the global generators."""
    with torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"):
        seed_everything(0)
        return map_images(predictor, images, device).float().cpu()


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
