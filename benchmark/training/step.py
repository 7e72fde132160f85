"""One optimisation step, written so that a CUDA graph can hold all of it: drawing, gathering, loss and update."""

import math

import torch
from torch import Tensor

from shortcut_bench.core.task import Split
from shortcut_bench.training.batches import Batch, Sampler
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.optimisers import Loss, Turn, make_turns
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
        self.logged: dict[str, Tensor] = {}
        self.turns = make_turns(objective, settings, self.device)
        self.optimizers = [optimizer for turn in self.turns for optimizer in turn.optimizers]
        # The loss curve follows `loss`, or else the last turn. The others get curves of their own.
        self._main_turn = next((turn for turn in self.turns if turn.loss == objective.loss), self.turns[-1])

    def __call__(self) -> None:
        self.update(self.draw())

    def draw(self) -> Batch:
        indices = self.sampler.draw(self.settings.batch_size, self.generator)
        return Batch(indices, self.count, self.generator, self.split, self.settings.augmentation, self.logged)

    def update(self, batch: Batch) -> None:
        for turn in self.turns:
            for optimizer in turn.optimizers:
                if isinstance(optimizer.rate, Tensor):
                    optimizer.rate.copy_(optimizer.first_rate * 0.5 * (1 + (self.count * (math.pi / self.steps)).cos()))
            for repeat in range(turn.repeats):
                loss = self._descend(turn, self.draw() if repeat else batch)
            if turn is self._main_turn:
                self.loss_sum += loss
            else:
                batch.log(getattr(turn.loss, "__name__", "another loss"), loss)
        self.count += 1

    def loss(self, batch: Batch, of: Loss | None = None) -> Tensor:
        # A cached cast would outlive a graph's capture, and go stale.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16", cache_enabled=False):
            return (of or self.objective.loss)(batch)

    def state(self) -> dict[str, Tensor]:
        """All that the next step depends on, but for the objective's own state."""
        state = {"count": self.count, "generator": self.generator.get_state(), "global": torch.get_rng_state()}
        if self.device.type == "cuda":
            state["global_cuda"] = torch.cuda.get_rng_state(self.device)
        return state | self._moments()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.count.copy_(state["count"])
        self.generator.set_state(state["generator"])
        torch.set_rng_state(state["global"])
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(state["global_cuda"], self.device)
        for name, moment in self._moments().items():
            if name in state:
                moment.copy_(state[name])

    def _descend(self, turn: Turn, batch: Batch) -> Tensor:
        for parameter in turn.parameters:
            parameter.grad = None
        loss = self.loss(batch, turn.loss)
        loss.backward(inputs=turn.parameters if len(self.turns) > 1 else None)
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(turn.parameters, self.settings.clip)
        for optimizer in turn.optimizers:
            optimizer.step()
        return loss.detach()

    def _moments(self) -> dict[str, Tensor]:
        states = enumerate(state for optimizer in self.optimizers for state in optimizer.state)
        return {f"optimizer.{index}.{name}": moment for index, state in states for name, moment in state.items()}
