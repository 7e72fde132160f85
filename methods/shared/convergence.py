"""Training a cheap stage for as long as that helps on validation data."""

import math
from collections.abc import Callable
from typing import Any

from shortcut_bench.core.task import Split
from shortcut_bench.training.trainer import Stage, Trainer

LENGTHS = [250 * 2**doublings for doublings in range(11)]
LEAST_GAIN = 0.005
LEAST_DROP = 1e-4
"""A length helps if it lowers the validation loss by that share, and by this much: a loss near zero halves for ever."""
PATIENCE = 2
"""Doublings in a row that do not help. One alone could be the plateau at the majority class."""
# The suite's optimiser was chosen for its encoder. A rate that falls to zero makes the lengths comparable.
_OPTIMISER = {"optimizer": "adam", "learning_rate": 0.002, "weight_decay": 0.0, "schedule": "cosine", "epochs": 0.0}


def train_until_converged(
    trainer: Trainer, objective: type[Stage], split: Split, validation_loss: Callable[[Stage], float], **settings: Any
) -> Stage:
    """Train afresh for twice as long each time, and keep the stage with the lowest validation loss."""
    tried: dict[int, tuple[float, Stage]] = {}
    to_beat, in_vain = math.inf, 0
    for steps in LENGTHS:
        stage = trainer.stage(objective, split, training=_OPTIMISER | {"steps": steps, "stops": 0}, **settings)
        tried[steps] = (loss := validation_loss(stage), stage)
        to_beat, in_vain = (loss - max(LEAST_GAIN * loss, LEAST_DROP), 0) if loss < to_beat else (to_beat, in_vain + 1)
        if in_vain == PATIENCE:
            break
    if not in_vain:
        trainer.note(f"Its head was still improving after {LENGTHS[-1]:,} steps, where training stopped.")
    best = min(tried, key=lambda steps: tried[steps][0])
    if trainer.training.stops:  # They belong to the last stage that is asked for, so that must be the one kept.
        return trainer.stage(objective, split, training=_OPTIMISER | {"steps": best}, **settings)
    return tried[best][1]
