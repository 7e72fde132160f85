"""From an objective's parameter groups to the optimisers of a step, sorted into turns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from shortcut_bench.core.errors import RunError
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective, ParameterGroup
from shortcut_bench.training.settings import TrainingSettings

Loss = Callable[[Batch], Tensor]


class Optimiser:
    """Adam, AdamW or SGD, through torch's functions. Its optimiser classes import the compiler, which takes seconds."""

    def __init__(self, group: ParameterGroup, settings: TrainingSettings, device: torch.device) -> None:
        self.parameters, self.kind = group.parameters(), group.optimizer or settings.optimizer
        if self.kind not in ("adam", "adamw", "sgd"):
            raise RunError(f"a parameter group has the optimizer {self.kind!r}. Use adam, adamw or sgd.")
        self.first_rate = settings.learning_rate * group.rate
        self.rate = torch.tensor(self.first_rate, device=device) if settings.schedule == "cosine" else self.first_rate
        self.weight_decay = settings.weight_decay if group.weight_decay is None else group.weight_decay
        self.momentum, self.betas, self.capturable = settings.momentum, group.betas, settings.cuda_graphs is True
        self._fused = device.type != "mps"
        self.state = [self._first_state(each) for each in self.parameters]
        """For each parameter. It is updated in place, and so is a rate that is a tensor."""

    def _first_state(self, parameter: nn.Parameter) -> dict[str, Tensor]:
        if self.kind == "sgd":
            return {"momentum_buffer": torch.zeros_like(parameter)} if self.momentum else {}
        step = torch.zeros((), dtype=torch.float32, device=parameter.device if self._fused else "cpu")
        return {"exp_avg": torch.zeros_like(parameter), "exp_avg_sq": torch.zeros_like(parameter), "step": step}

    @torch.no_grad()
    def step(self) -> None:
        """A parameter that got no gradient is left alone."""
        moved = [at for at, parameter in enumerate(self.parameters) if parameter.grad is not None]
        parameters: list[Any] = [self.parameters[at] for at in moved]
        gradients = [parameter.grad for parameter in parameters]

        def kept(name: str) -> list[Any]:
            return [self.state[at].get(name) for at in moved]

        options: dict[str, Any] = {"lr": self.rate, "weight_decay": self.weight_decay, "maximize": False}
        options |= {"fused": self._fused, "foreach": False}
        if self.kind == "sgd":
            options |= {"momentum": self.momentum, "dampening": 0.0, "nesterov": False}
            sgd(parameters, gradients, kept("momentum_buffer"), **options)
        else:
            options |= {"beta1": self.betas[0], "beta2": self.betas[1], "eps": 1e-8, "amsgrad": False}
            options |= {"capturable": self.capturable, "decoupled_weight_decay": self.kind == "adamw"}
            adam(parameters, gradients, kept("exp_avg"), kept("exp_avg_sq"), [], kept("step"), **options)


@dataclass
class Turn:
    """The groups that minimise one loss."""

    loss: Loss
    repeats: int
    parameters: list[nn.Parameter] = field(default_factory=list)
    optimizers: list[Optimiser] = field(default_factory=list)


def make_turns(objective: Objective, settings: TrainingSettings, device: torch.device) -> list[Turn]:
    turns: dict[Loss, Turn] = {}
    name = f"{type(objective).__name__}.parameter_groups"
    for group in objective.parameter_groups():
        loss, optimiser = group.loss or objective.loss, Optimiser(group, settings, device)
        turn = turns.setdefault(loss, Turn(loss, group.repeats))
        if not optimiser.parameters or not set(turn.parameters).isdisjoint(optimiser.parameters):
            raise RunError(f"a group of {name} has nothing to train, or shares a parameter with one of the same loss.")
        if group.repeats != turn.repeats or group.repeats < 1:
            raise RunError(f"the groups of {name} that share a loss need the same `repeats`, of at least 1.")
        turn.parameters += optimiser.parameters
        turn.optimizers.append(optimiser)
    trained = {parameter for turn in turns.values() for parameter in turn.parameters}
    for left_out in (key for key, each in objective.named_parameters() if each.requires_grad and each not in trained):
        raise RunError(f"{left_out} is in no group of {name}. Add it to one, or freeze it with requires_grad_(False).")
    return list(turns.values())
