"""Checking that a user's predictor learns nothing from the test examples that it is asked about."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.errors import RunError
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.nets.pixels import as_tensor, batch_size_for, map_images

_TOLERANCE = 1e-3
"""Of the usual lead of the best class. Batches of one shape round alike, so honest predictors are far within it."""


@contextmanager
def answering_each_alone(
    predictor: Callable[[Tensor], Tensor], examples: Tensor | np.ndarray | IndexedImages, device: torch.device
) -> Iterator[None]:
    """Fail if an example's scores depend on the others in its batch, or on those that are scored inside this block."""
    batch = as_tensor(examples[: batch_size_for(tuple(examples.shape[1:]), device)])
    expected = _seeded(predictor, batch, device)
    if expected.ndim != 2 or expected.shape[0] != len(batch) or expected.shape[1] < 2:
        yield  # Scoring it names that mistake.
        return
    tolerance = _TOLERANCE * expected.sort(1).values[:, -2:].diff(dim=1).nan_to_num(0, 0, 0).median() + 1e-6

    def check(kept: Tensor) -> None:
        # The kept examples stay in their places, since a predictor that draws at random draws by place.
        images = batch.clone()
        images[~kept] = batch[kept][0]
        if (_seeded(predictor, images, device) - expected)[kept].nan_to_num(0).abs().max() > tolerance:
            raise RunError(
                "the predictor's answer for one test example depends on the other test examples, which lets it adapt "
                "to the test set. Use no statistic of the batch, and keep no state between calls."
            )

    places = torch.arange(len(batch))
    for parity in range(min(2, len(batch))):
        check(places % 2 == parity)
    yield
    check(places >= 0)


def _seeded(predictor: Callable[[Tensor], Tensor], images: Tensor, device: torch.device) -> Tensor:
    """A predictor may draw at random, from any of the global generators. They are put back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"):
            seed_everything(0)
            return map_images(predictor, images, device).float().cpu()
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
