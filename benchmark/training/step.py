"""One optimisation step, written so that a CUDA graph can hold all of it: drawing, gathering, loss and update."""

import math
from typing import Any

import torch
from torch import Tensor

from shortcut_bench.core.task import Split
from shortcut_bench.training.batches import Batch, Sampler
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.settings import TrainingSettings


class Step:
    def __init__(
        self, objective: Objective, split: Split, settings: TrainingSettings, steps: int, seed: int, precision: str
    ) -> None:
        self.objective, self.split, self.settings, self.steps = objective, split, settings, steps
        self.precision = precision
        self.device = split.labels.device
        self.sampler = Sampler(split)
        self.generator = torch.Generator(self.device).manual_seed(seed)
        self.count = torch.zeros((), dtype=torch.int64, device=self.device)
        self.loss_sum = torch.zeros((), device=self.device)
        self.rate = torch.tensor(settings.learning_rate, device=self.device)
        self.optimizer = self._make_optimizer()

    def __call__(self) -> None:
        self.update(self.draw())

    def draw(self) -> Batch:
        indices = self.sampler.draw(self.settings.batch_size, self.generator)
        return Batch(indices, self.count, self.generator, self.split, self.settings.augmentation)

    def update(self, batch: Batch) -> None:
        if self.settings.schedule == "cosine":
            self.rate.copy_(self.settings.learning_rate * 0.5 * (1 + (self.count * (math.pi / self.steps)).cos()))
        self.optimizer.zero_grad()
        loss = self.loss(batch)
        loss.backward()
        self.optimizer.step()
        self.loss_sum += loss.detach()
        self.count += 1

    def loss(self, batch: Batch) -> Tensor:
        # A cached cast would outlive a graph's capture, and go stale.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16", cache_enabled=False):
            return self.objective.loss(batch)

    def state(self) -> dict[str, Tensor]:
        """All that the next step depends on, but for the objective's own state."""
        state = {"count": self.count, "generator": self.generator.get_state(), "global": torch.get_rng_state()}
        if self.device.type == "cuda":
            state["global_cuda"] = torch.cuda.get_rng_state(self.device)
        for index, moments in self.optimizer.state_dict()["state"].items():
            state |= {f"optimizer.{index}.{name}": value for name, value in moments.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self.count.copy_(state["count"])
        self.generator.set_state(state["generator"])
        torch.set_rng_state(state["global"])
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(state["global_cuda"], self.device)
        for index, parameter in enumerate(self.optimizer.param_groups[0]["params"]):
            prefix = f"optimizer.{index}."
            for name in (name for name in state if name.startswith(prefix)):
                if name == f"{prefix}step":
                    value = state[name].to("cpu" if self.device.type == "mps" else self.device)
                else:
                    # The fused update pairs elements by their place in memory, so the layouts must agree.
                    value = torch.empty_like(parameter).copy_(state[name])
                self.optimizer.state[parameter][name.removeprefix(prefix)] = value

    def _make_optimizer(self) -> torch.optim.Optimizer:
        parameters = [parameter for parameter in self.objective.parameters() if parameter.requires_grad]
        options: dict[str, Any] = {
            "lr": self.rate if self.settings.schedule == "cosine" else self.settings.learning_rate,
            "weight_decay": self.settings.weight_decay,
            **({"foreach": False} if self.device.type == "mps" else {"fused": True}),
        }
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(parameters, momentum=0.9, **options)
        adam = torch.optim.AdamW if self.settings.optimizer == "adamw" else torch.optim.Adam
        return adam(parameters, capturable=self.settings.cuda_graphs is True, **options)
