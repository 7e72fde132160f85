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
    """Parameters with an optimiser of their own. A `weight_decay` or `optimizer` of None follows `[training]`."""

    parts: nn.Module | Iterable[nn.Module | nn.Parameter]
    """A module, or a list of modules and parameters."""
    rate: float = 1.0
    """A multiple of the suite's learning rate."""
    weight_decay: float | None = None
    optimizer: Literal["adam", "adamw", "sgd"] | None = None
    loss: Callable[[Batch], Tensor] | None = None
    """A method of the objective to minimise in place of `loss`. In a step, each loss has one turn, in order."""
    repeats: int = 1
    """The number of updates in that turn, each on its own batch. Groups that share a loss need the same number."""
    betas: tuple[float, float] = (0.9, 0.999)
    """The betas of `adam` and `adamw`."""

    def parameters(self) -> list[nn.Parameter]:
        parts = [self.parts] if isinstance(self.parts, nn.Module | nn.Parameter) else self.parts
        found = (each for part in parts for each in (part.parameters() if isinstance(part, nn.Module) else [part]))
        return [parameter for parameter in dict.fromkeys(found) if parameter.requires_grad]


class Objective(nn.Module):
    """A torch module that holds one stage's networks and their loss. It is built as `(nets, split, **settings)`.

    Keep state that changes during training in buffers, and update them in place, so that checkpoints and CUDA graphs
    include it.
    """

    version: ClassVar[int] = 1
    """Raise it when a built-in stage's results change."""
    stage_key: str = ""
    """Set once it is trained. A trained stage may be a setting of a later one."""
    _users_code: tuple[str, ...] = ()
    """The user's classes that went into it, which tell it from a stage with the same key."""

    def loss(self, batch: Batch) -> Tensor:
        """Return the scalar loss of a `Batch`."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(self, batch)")

    def parameter_groups(self) -> Sequence[ParameterGroup]:
        """Return a list of `ParameterGroup`, to give some parameters their own rate, optimiser or loss."""
        return [ParameterGroup(self)]

    def train(self, mode: bool = True) -> Self:
        # A finished stage inside a later one stays frozen, batch-norm statistics included.
        return super().train(mode and not self.stage_key)


class CrossEntropy(Objective):
    """The `Objective` of ERM. Its network is the attribute `classifier`."""

    def __init__(self, nets: Networks, train: Split) -> None:
        super().__init__()
        self.classifier = nets.classifier()

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.classifier(batch.images), batch.labels)
