"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch

from shortcut_bench.core.errors import RunError
from shortcut_bench.training.checkpoints import History
from shortcut_bench.training.devices import own_stream
from shortcut_bench.training.gpu.graph import GraphedStep
from shortcut_bench.training.step import Step

STEPS_BETWEEN_LOOKS = 25
"""Reading the loss makes the host wait for a GPU, so it is done only this often."""
MAX_CURVE_POINTS = 200


def train(
    step: Step,
    history: History,
    *,
    stride: int,
    pause: Callable[[int], None],
    checkpoint: Callable[[], None],
    interval: float,
) -> None:
    """Go on from `history.steps` to `step.steps`.

    `pause` is called whenever `stride` steps have been queued, and `checkpoint` every `interval` seconds.
    """
    advance = GraphedStep(step) if step.settings.cuda_graphs is True else step
    looked = saved = time.monotonic()
    step.objective.train()
    with _threads(history.threads), own_stream(step.device) if isinstance(advance, GraphedStep) else nullcontext():
        while history.steps < step.steps:
            n = min(stride - history.steps % stride, step.steps - history.steps)
            step.loss_sum.zero_()
            for _ in range(n):
                advance()
            history.steps += n
            pause(history.steps)
            _note_loss(history, step.loss_sum.item() / n, type(step.objective).__name__)
            if isinstance(advance, GraphedStep):
                history.path = "eager" if advance.graph is None else "cuda_graph"
                history.fallback_reason = advance.fallback_reason
            now = time.monotonic()
            history.seconds += now - looked
            looked = now
            if now - saved >= interval and history.steps < step.steps:
                checkpoint()
                saved = time.monotonic()


def _note_loss(history: History, loss: float, stage: str) -> None:
    if not math.isfinite(loss):
        raise RunError(f"the loss of {stage} became {loss} by step {history.steps}. Lower training.learning_rate.")
    # The spacing doubles whenever the curve is full, so that it does not grow with the steps.
    spacing = STEPS_BETWEEN_LOOKS
    while spacing * MAX_CURVE_POINTS < history.steps:
        spacing *= 2
    history.curve = [*(point for point in history.curve if point[0] % spacing == 0), (history.steps, loss)]


@contextmanager
def _threads(n: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(n)
    try:
        yield
    finally:
        torch.set_num_threads(before)
