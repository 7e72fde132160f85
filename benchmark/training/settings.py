"""The suite's `[training]` table. Each method may override it as `methods.<name>.training.<field>`."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from shortcut_bench.core.search import LogUniform, Multiples, Range
from shortcut_bench.core.settings import Count, NonNegative, Positive, Probability, identity

EARLIER_STAGE: dict[str, Any] = {"class_balanced": False, "stops": 0}
"""The `training` of a stage that only prepares for the final classifier."""
_SGD_RATE_FOR_ADAMS = 30
"""SGD's usual learning rates are about this many times Adam's."""


@dataclass(frozen=True)
class TrainingSettings:
    version: ClassVar[int] = 1
    """Raise it when a default changes, or the loop gives other results."""

    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    learning_rate: Positive = 0.002
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    batch_size: Annotated[int, Meta(ge=2, le=65536)] = 128
    steps: Count = 1000
    """How long a plain classifier trains. The other stages train for multiples of it."""
    epochs: NonNegative = 0.0
    """If above 0, it replaces `steps`, so that training grows with the data."""
    augmentation: Literal["none", "flip", "shift", "flip_shift", "flip_crop"] = "none"
    """`crop` is group_DRO's random resized crop: 0.7 to 1 of the area, with a ratio from 3/4 to 4/3."""
    class_balanced: bool = True
    """Make every method's final classifier weigh the classes equally."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on a CPU that has it and on a GPU that passes its check. A device without bf16 uses fp32."""
    cuda_graphs: bool | Literal["auto"] = "auto"
    """Capture each step of a capturable method as a CUDA graph. `auto` does on a GPU that passes its check."""
    momentum: Probability = 0.9
    """Of `sgd`."""
    clip: NonNegative = 0.0
    """If above 0, a gradient that is longer than this is shortened to it."""
    stops: Annotated[int, Meta(ge=0, le=1000)] = 12
    """If above 0, the selection rule chooses among this many checkpoints of a method's last stage."""
    auxiliary_rate: Positive | None = None
    auxiliary_decay: NonNegative | None = None
    """Of auxiliary stages, which find groups or a code. A search fixes them, so that its trials share those stages."""

    @property
    def auxiliary(self) -> dict[str, Any]:
        """The `training` of an auxiliary stage."""
        decay = self.weight_decay if self.auxiliary_decay is None else self.auxiliary_decay
        return EARLIER_STAGE | {"learning_rate": self.auxiliary_rate or self.learning_rate, "weight_decay": decay}

    @property
    def with_adam(self) -> dict[str, Any]:
        """The `training` of a stage whose loss is scaled for Adam, and too steep for SGD."""
        if self.optimizer != "sgd":
            return {}
        return {"optimizer": "adam", "learning_rate": self.learning_rate / _SGD_RATE_FOR_ADAMS}

    @property
    def search_space(self) -> dict[str, Range | Multiples]:
        """What a random search draws for every method."""
        rates = Multiples(1 / 30, 100 / 3) if self.optimizer == "sgd" else Multiples(0.15, 5)
        return {"training.learning_rate": rates, "training.weight_decay": LogUniform(1e-4, 0.1)}

    def steps_in(self, epochs: float, n_examples: int) -> int:
        return max(1, math.ceil(epochs * n_examples / self.batch_size))

    def length(self, n_examples: int) -> int:
        return self.steps_in(self.epochs, n_examples) if self.epochs else self.steps

    def stopping_steps(self, steps: int) -> list[int]:
        """Closer together at the start, where a model changes fastest. The last is the end of the stage."""
        return sorted({max(1, round(steps * (stop / self.stops) ** 2)) for stop in range(1, self.stops + 1)})

    def identity(self) -> dict[str, Any]:
        """A graph replays the same arithmetic, so it does not make a different run."""
        idle = ("cuda_graphs", "steps" if self.epochs else "epochs")
        return {name: value for name, value in identity(self).items() if name not in idle} | {"version": self.version}
