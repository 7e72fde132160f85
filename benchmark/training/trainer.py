"""What a method trains with: each stage is cached under a key, and draws its randomness from that key."""

import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from shortcut_bench.cache.locks import locked
from shortcut_bench.core.errors import RunError
from shortcut_bench.core.hashing import digest, seed_from
from shortcut_bench.core.picture import Picture
from shortcut_bench.core.settings import identity
from shortcut_bench.core.task import Split, tensor_digest
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.records.record import StageLog
from shortcut_bench.training.checkpoints import History, Saved, StageFolder
from shortcut_bench.training.devices import choose_precision, keep_freed_memory, place
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.loop import train
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.step import Step
from shortcut_bench.training.tensor_files import load_state

Stage = TypeVar("Stage", bound=Objective)


@dataclass
class Trainer:
    """A method uses `stage`, `predict`, `generator`, `note` and `show`, and reads the first four fields."""

    nets: Networks
    training: TrainingSettings
    seed: int
    device: torch.device
    cache: Path
    capturable: bool = False
    plugin_version: str = ""
    stale_before: float = 0.0
    turns: Turns | None = None
    progress: Callable[[str, int, int], None] = lambda stage, step, steps: None
    checkpoint_seconds: float = field(
        default_factory=lambda: float(os.environ.get("SHORTCUT_BENCH_CHECKPOINT_SECONDS", 15))
    )
    step_type: type[Step] = Step

    own_score: float | None = None
    """A method whose rule is `inferred_groups` sets it; the setting with the highest mean is chosen."""
    logs: list[StageLog] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    def stage(
        self,
        objective: type[Stage],
        split: Split,
        *,
        length: float = 1.0,
        epochs: float | None = None,
        training: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Stage:
        """Train `objective(nets, split, **settings)`, or load it from the cache, and return it frozen.

        length: how long it trains, as a multiple of a plain classifier's length.
        epochs: a snapshot after this many epochs instead. All snapshots come from one run at a constant rate.
        training: changes to the training settings. A stage that is not the final classifier passes
            `{"class_balanced": False}`.
        settings: JSON values, dataclasses, tensors and finished stages. They all enter the key.
        """
        config = dataclasses.replace(self.training, **(training or {}))
        if config.class_balanced:
            split = split.balanced_over(split.labels)
        if epochs is None:
            steps = max(1, round(length * config.length(len(split))))
        else:
            config = dataclasses.replace(config, schedule="constant")
            steps = config.steps_in(epochs, len(split))
        # The weights carry class_balanced, and `steps` carries the length.
        optimiser = {k: v for k, v in config.identity().items() if k not in ("class_balanced", "steps", "epochs")}
        precision = optimiser.pop("precision")
        recipe = [
            [objective.__name__, objective.version, _key_part(settings)],
            [self.nets.settings.identity(), optimiser, steps if epochs is None else "snapshots"],
            [self.seed, split.digest()],
        ]
        # A plugin's source and the precision name the files, but leave the random draws as they are.
        is_built_in = objective.__module__.startswith("shortcut_bench.")
        key = digest([recipe, precision, "" if is_built_in else self.plugin_version])
        folder = StageFolder(self.cache / "stages" / f"{objective.__name__}-{key}", self.stale_before)

        lock = locked(folder.folder / "lock", sleep=self.turns.sleep if self.turns else time.sleep)
        with lock, self._own_randomness(seed_from(recipe, "weights")):
            module = place(objective(self.nets, split, **settings), self.device)
            saved = folder.furthest(steps, self.device.type)
            if saved:
                load_state(module, saved.weights)
                history = saved.history
            else:
                history = History(torch.get_num_threads(), choose_precision(precision, self.device), self.device.type)
            reused = history.steps == steps
            if not reused:
                step = self.step_type(module, split, config, steps, seed_from(recipe, "batches"), history.precision)
                if saved:
                    step.restore(saved.loop)
                self._train(step, history, folder, may_go_on=epochs is not None)

        module.stage_key = digest([recipe, steps, key])
        self.logs.append(_log(objective.__name__, module.stage_key, history, reused))
        module.zero_grad()
        return module.eval().requires_grad_(False)

    def predict(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Apply a network to a split's uint8 images, in batches and without gradients."""
        return map_images(network, images, self.device)

    def generator(self, purpose: str) -> torch.Generator:
        """CPU randomness for use outside the stages. It depends on the seed and `purpose` alone."""
        return torch.Generator().manual_seed(seed_from(self.seed, purpose))

    def note(self, sentence: str) -> None:
        """Add a sentence to the notes under the table."""
        self.notes.append(sentence)

    def show(self, picture: Picture) -> None:
        """Save a picture with the run, unless the data is private."""
        self.pictures.append(picture)

    def _train(self, step: Step, history: History, folder: StageFolder, may_go_on: bool) -> None:
        def pause(done: int) -> None:
            if self.turns:
                self.turns.wait_for(self.device)
            self.progress(type(step.objective).__name__, done, step.steps)

        def checkpoint() -> None:
            folder.write(folder.checkpoint, Saved(history, step.objective.state_dict(), step.state()))

        keep_freed_memory()
        self.progress(type(step.objective).__name__, history.steps, step.steps)
        train(
            step,
            history,
            capturable=self.capturable,
            pause=pause,
            checkpoint=checkpoint,
            interval=self.checkpoint_seconds,
        )
        finished = Saved(history, step.objective.state_dict(), step.state() if may_go_on else {})
        folder.write(folder.finished(step.steps), finished)
        folder.tidy()

    @contextmanager
    def _own_randomness(self, seed: int) -> Iterator[None]:
        """Seed the global generators, which initialisation and dropout use, and put them back afterwards."""
        # Runs that share a GPU share its global generator, which is why they may draw only from their own.
        gpus = [self.device] if self.device.type == "cuda" and not self.turns else []
        with torch.random.fork_rng(gpus, device_type="cuda"):
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield


def _key_part(value: Any) -> Any:
    if isinstance(value, Objective) and value.stage_key:
        return value.stage_key
    if isinstance(value, Tensor):
        return [list(value.shape), tensor_digest(value)]
    if isinstance(value, Split):
        return value.digest()
    if dataclasses.is_dataclass(value):
        return identity(value)
    if isinstance(value, Mapping):
        return {name: _key_part(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_key_part(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise RunError(
        f"a {type(value).__name__} cannot be a stage's setting, since it cannot enter the stage's key. "
        "Pass numbers, text, dataclasses, tensors, or what an earlier trainer.stage() returned."
    )


def _log(name: str, key: str, history: History, reused: bool) -> StageLog:
    return StageLog(
        name=name,
        key=key,
        steps=history.steps,
        seconds=round(history.seconds, 3),
        reused=reused,
        precision=history.precision,
        path=history.path,
        threads=history.threads,
        fallback_reason=history.fallback_reason,
        curve=[(step, float(f"{loss:.5g}")) for step, loss in history.curve],
    )
