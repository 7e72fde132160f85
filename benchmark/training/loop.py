"""The one training loop."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext

from torch import Tensor

from shortcut_bench.core.activity import note_activity
from shortcut_bench.core.errors import Diverged
from shortcut_bench.nets.placement import using_threads
from shortcut_bench.store.record import Curve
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
    snapshot: Callable[[int], None] = lambda step: None,
) -> None:
    """Go on from `history.steps` to `step.steps`.

    `pause` is called whenever `stride` steps have been queued, and `checkpoint` every `interval` seconds.
    `snapshot` is called at each stopping point but the last.
    """
    advance = GraphedStep(step) if step.settings.cuda_graphs is True else step
    stops = set(step.settings.stopping_steps(step.steps)[:-1])
    looked = saved = time.monotonic()
    step.objective.train()
    with using_threads(history.threads), own_stream(step.device) if isinstance(advance, GraphedStep) else nullcontext():
        while history.steps < step.steps:
            n = min(stride - history.steps % stride, step.steps - history.steps)
            step.loss_sum.zero_()
            for done in range(history.steps + 1, history.steps + n + 1):
                advance()
                note_activity("step")
                if done in stops:
                    snapshot(done)
            history.steps += n
            pause(history.steps)
            _note_loss(history, step.loss_sum.item() / n, type(step.objective).__name__)
            _note_logged(history, step.logged)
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
        raise Diverged(f"the loss of {stage} became {loss} by step {history.steps}. Lower training.learning_rate.")
    history.curve = _extended(history.curve, history.steps, loss)


def _note_logged(history: History, logged: dict[str, Tensor]) -> None:
    for name, sums in logged.items():
        total, count = sums.tolist()
        sums.zero_()
        if count and math.isfinite(total):
            history.logged[name] = _extended(history.logged.get(name, []), history.steps, total / count)


def _extended(curve: Curve, step: int, value: float) -> Curve:
    # The spacing doubles whenever the curve is full, so that it does not grow with the steps.
    spacing = STEPS_BETWEEN_LOOKS
    while spacing * MAX_CURVE_POINTS < step:
        spacing *= 2
    return [*(point for point in curve if point[0] % spacing == 0), (step, value)]
