"""The suite's `[training]` table. Each method may override it as `methods.<name>.training.<field>`."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from shortcut_bench.core.settings import Count, NonNegative, Positive, identity


@dataclass(frozen=True)
class TrainingSettings:
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    """`sgd` has momentum 0.9."""
    learning_rate: Positive = 0.001
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    batch_size: Annotated[int, Meta(ge=2, le=65536)] = 128
    steps: Count = 1000
    """How long a plain classifier trains. The other stages train for multiples of it."""
    epochs: NonNegative = 0.0
    """If above 0, it replaces `steps`, so that training grows with the data."""
    augmentation: Literal["none", "flip", "shift", "flip_shift"] = "none"
    class_balanced: bool = False
    """Make every method's final classifier weigh the classes equally."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on a CPU that has it and on a GPU that passes its check. A device without bf16 uses fp32."""
    cuda_graphs: bool | Literal["auto"] = "auto"
    """Capture each step of a capturable method as a CUDA graph. `auto` does on a GPU that passes its check."""

    def steps_in(self, epochs: float, n_examples: int) -> int:
        return max(1, math.ceil(epochs * n_examples / self.batch_size))

    def length(self, n_examples: int) -> int:
        return self.steps_in(self.epochs, n_examples) if self.epochs else self.steps

    def identity(self) -> dict[str, Any]:
        """A graph replays the same arithmetic, so it does not make a different run."""
        idle = ("cuda_graphs", "steps" if self.epochs else "epochs")
        return {name: value for name, value in identity(self).items() if name not in idle}
