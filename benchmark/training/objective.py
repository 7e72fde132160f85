"""What the loop trains."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.task import Split
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters with an optimiser of their own. Whatever is left out here follows the `[training]` table."""

    parts: nn.Module | Iterable[nn.Module | nn.Parameter]
    rate: float = 1.0
    """As a multiple of the learning rate."""
    weight_decay: float | None = None
    optimizer: Literal["adam", "adamw", "sgd"] | None = None
    loss: Callable[[Batch], Tensor] | None = None
    """A method of the objective to minimise in place of `loss`. In a step, each loss has its turn, in order."""
    repeats: int = 1
    """How many updates that turn makes. All but the first draw a new batch."""
    betas: tuple[float, float] = (0.9, 0.999)
    """Of `adam` and `adamw`."""

    def parameters(self) -> list[nn.Parameter]:
        parts = [self.parts] if isinstance(self.parts, nn.Module | nn.Parameter) else self.parts
        found = (each for part in parts for each in (part.parameters() if isinstance(part, nn.Module) else [part]))
        return [parameter for parameter in dict.fromkeys(found) if parameter.requires_grad]


class Objective(nn.Module):
    """Networks and their loss. The trainer builds it as `Objective(nets, split, **settings)`.

    State that changes while training lives in buffers, updated in place: then checkpoints keep it and CUDA graphs
    see it.
    """

    version: ClassVar[int] = 1
    """Raise it when a built-in stage's results change."""
    stage_key: str = ""
    """Set once it is trained. A trained stage may be a setting of a later one."""
    _users_code: tuple[str, ...] = ()
    """The user's classes that went into it, which tell it from a stage with the same key."""

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define loss(self, batch)")

    def parameter_groups(self) -> Sequence[ParameterGroup]:
        """Define it to give parts of the objective their own rate, optimiser or loss."""
        return [ParameterGroup(self)]

    def train(self, mode: bool = True) -> Self:
        # A finished stage inside a later one stays frozen, batch-norm statistics included.
        return super().train(mode and not self.stage_key)


class CrossEntropy(Objective):
    """The suite's classifier, trained by empirical risk minimisation."""

    def __init__(self, nets: Networks, train: Split) -> None:
        super().__init__()
        self.classifier = nets.classifier()

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.classifier(batch.images), batch.labels)
