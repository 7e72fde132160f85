"""Whether a method brought its own network or training loop. The leaderboard does not rank one that did."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from shortcut_bench.nets.networks import Networks


@contextmanager
def counting_own_steps() -> Iterator[Counter[str]]:
    """Of torch's optimiser classes, by their names. The shared loop uses none, and L-BFGS only solves regressions."""
    steps, thread = Counter[str](), threading.current_thread()  # Runs that share a GPU have a thread each.

    def count(optimiser: torch.optim.Optimizer, *_: object) -> None:
        if threading.current_thread() is thread and not isinstance(optimiser, torch.optim.LBFGS):
            steps[type(optimiser).__name__] += 1

    with register_optimizer_step_post_hook(count):
        yield steps


def lacks_the_encoder(predictor: nn.Module, nets: Networks) -> bool:
    """By the shapes of their parameters."""
    with torch.random.fork_rng([]):
        encoder = nets.encoder()[0]
    needed, present = (Counter(each.shape for each in module.parameters()) for module in (encoder, predictor))
    return not needed <= present
