"""What a method trains with: each stage is seeded, cached under a key, and resumed if it was interrupted."""

import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from shortcut_bench.core.activity import in_a_stage
from shortcut_bench.core.errors import RunError
from shortcut_bench.core.hashing import digest, seed_from
from shortcut_bench.core.picture import Picture
from shortcut_bench.core.task import InferredGroups, Split
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.nets.placement import keep_freed_memory, place
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.curves import Curves, stage_name, training_curves
from shortcut_bench.store.record import Curve, StageLog
from shortcut_bench.training.checkpoints import History, Saved, StageFolder
from shortcut_bench.training.devices import choose_precision
from shortcut_bench.training.gpu.fast_path import UNCHECKED, FastPath, why_eager
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.loop import STEPS_BETWEEN_LOOKS, train
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.recipes import Origin, Recipe, full_name
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.step import Step
from shortcut_bench.training.tensor_files import load_state

Stage = TypeVar("Stage", bound=Objective)
Result = TypeVar("Result")
_LOGGED_SETTINGS = "optimizer", "learning_rate", "weight_decay", "class_balanced"


@dataclass
class Trainer:
    """What `fit` trains with. It seeds, caches and resumes each stage."""

    nets: Networks
    """The suite's `Networks`."""
    training: TrainingSettings
    """The run's `[training]` settings, as attributes."""
    seed: int
    """The run's seed."""
    device: torch.device
    """The torch device that the run trains on."""
    cache: Path
    capturable: bool = False
    plugin_version: str = ""
    run_id: str = ""
    rerun_id: float = 0.0
    """If set, only stages that this same --rerun began are taken from the cache."""
    fast_path: FastPath = UNCHECKED
    turns: Turns | None = None
    progress: Callable[[str, int, int], None] = lambda stage, step, steps: None
    checkpoint_seconds: float = field(
        default_factory=lambda: float(os.environ.get("SHORTCUT_BENCH_CHECKPOINT_SECONDS", 15))
    )
    step_type: type[Step] = Step
    steps_between_looks: int = STEPS_BETWEEN_LOOKS
    on_curves: Callable[[str, Curves], None] | None = field(default=None, kw_only=True)

    own_score: float | None = None
    """What the rule `inferred_groups` maximises, for a method that scores itself and does not call `with_groups`."""
    inferred: tuple[InferredGroups, Split] | None = None
    """What `with_groups` was given, and the split that it made."""
    logs: list[StageLog] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    terminal_notes: list[str] = field(default_factory=list, init=False)
    origins: WeakKeyDictionary[nn.Module, Origin] = field(default_factory=WeakKeyDictionary, init=False)
    """How each part of a finished stage can be built again."""
    seconds_in_stages: float = field(default=0.0, init=False)
    _asked_for: dict[str, dict[str, int]] = field(default_factory=dict, init=False)
    """By class name, the number of each different stage."""
    _users_classes: dict[type, int] = field(default_factory=dict, init=False)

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

        - `length` is its number of steps, as a multiple of ERM's.
        - `epochs` instead takes the model after that many epochs. Stages that differ only in this share one run, at a
          constant learning rate.
        - `training` is a dictionary of changes to `[training]`. An auxiliary stage passes `trainer.training.auxiliary`.
        - `settings` may be JSON values, dataclasses, tensors and finished stages. They identify it in the cache.
        """
        config = dataclasses.replace(self.training, **(training or {}))
        if config.class_balanced:
            split = split.balanced_over(split.labels)
        if epochs is None:
            steps = max(1, round(length * config.length(len(split))))
        else:
            config = dataclasses.replace(config, schedule="constant")
            steps = config.steps_in(epochs, len(split))
        is_snapshot = epochs is not None
        recipe = Recipe(
            objective, settings, self.nets.settings, config, split, self.seed, steps, is_snapshot, self.plugin_version
        )
        numbers = self._asked_for.setdefault(objective.__name__, {})
        recipe = dataclasses.replace(recipe, number=numbers.setdefault(recipe.contents, len(numbers)))
        classes = self._users_code_in(recipe)
        started = time.monotonic()
        module = self._obtain(recipe, digest([recipe.key(), classes]) if classes else recipe.key())
        self.seconds_in_stages += time.monotonic() - started
        module.stage_key, module._users_code = module.stage_key or recipe.finished_key(), classes
        self.origins.update(recipe.origins(module))
        module.zero_grad()
        return cast(Stage, module.eval().requires_grad_(False))

    def predict(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Apply a network to a split's uint8 images, in batches and without gradients."""
        return map_images(network, images, self.device)

    def once(self, compute: Callable[[], Result]) -> Result:
        """Return `compute()`, without computing it again for each checkpoint. Do not change the result."""
        return compute()

    def tracked(self, work: str, items: Sequence[Result]) -> Iterator[Result]:
        """Iterate over the items, while the progress line shows the text `work` and counts them."""
        for done, item in enumerate(items):
            self.progress(work, done, len(items))
            yield item

    def with_groups(self, train: Split, inferred: InferredGroups) -> Split:
        """Return the training split with these `InferredGroups`.

        The benchmark infers them in validation data too, for the rule `inferred_groups`, and reports how well they
        match the true groups.
        """
        if not isinstance(inferred, InferredGroups):
            raise RunError(f"the groups are a {type(inferred).__name__}. Return InferredGroups(function, n_values).")
        self.inferred = inferred, inferred.applied_to(train)
        return self.inferred[1]

    def generator(self, purpose: str) -> torch.Generator:
        """Return a CPU generator for use outside a stage. Its seed depends only on the run's seed and `purpose`."""
        return torch.Generator().manual_seed(seed_from(self.seed, purpose))

    def note(self, sentence: str, *, in_terminal: bool = False) -> None:
        """Add a sentence to the notes under the table. `in_terminal` prints it even without `--notes`."""
        self.notes.append(sentence)
        if in_terminal:
            self.terminal_notes.append(sentence)

    def show(self, picture: Picture) -> None:
        """Save a picture with the run, unless the data is private."""
        self.pictures.append(picture)

    def _users_code_in(self, recipe: Recipe) -> tuple[str, ...]:
        """Which of a user's classes made this stage and those that it builds on. Two classes may share a name."""
        classes = [name for stage in recipe.earlier_stages() for name in stage._users_code]
        for kind in recipe.users_classes():
            # Nothing says that a class with no full name is another run's too, so it is kept to this run.
            place_in_run = self._users_classes.setdefault(kind, len(self._users_classes))
            classes.append(full_name(kind) or f"{self.run_id}/{place_in_run}")
        return tuple(classes)

    def _obtain(self, recipe: Recipe, name: str) -> Objective:
        """Load the stage from the cache, and train whatever steps it lacks."""
        folder = self._folder(recipe, name)
        with self._locked(folder), self._own_randomness(recipe.seed_for("weights")):
            module = self._untrained(recipe)
            precision = choose_precision(recipe.training.precision, self.device, self.fast_path)
            saved = folder.furthest(recipe.steps, self.device.type, precision)
            if saved:
                load_state(module, saved.weights)
                history = saved.history
            else:
                history = History(torch.get_num_threads(), precision, self.device.type, rerun_id=self.rerun_id)
            reused = history.steps == recipe.steps
            if not reused:
                step = self._step(module, recipe, history)
                if saved:
                    step.restore(saved.loop)
                with in_a_stage():
                    self._train(step, history, folder, may_go_on=recipe.is_snapshot)
        self._tell_curves(module, history)
        self.logs.append(_log(recipe, history, reused, self.training))
        return module

    def _tell_curves(self, module: Objective, history: History) -> None:
        if self.on_curves:
            name = stage_name(type(module).__name__, [log.name for log in self.logs])
            self.on_curves(name, training_curves(history.curve, history.logged))

    def _folder(self, recipe: Recipe, name: str) -> StageFolder:
        if recipe.training.stops:
            name = digest([name, recipe.training.stopping_steps(recipe.steps)])
        return StageFolder(self.cache / "stages" / f"{recipe.objective.__name__}-{name}", self.rerun_id)

    def _locked(self, folder: StageFolder) -> AbstractContextManager[None]:
        return locked(folder.lock, sleep=self.turns.sleep if self.turns else time.sleep)

    def _untrained(self, recipe: Recipe) -> Objective:
        return place(recipe.objective(self.nets, recipe.split, **recipe.settings), self.device)

    def _step(self, module: Objective, recipe: Recipe, history: History) -> Step:
        graphs = self.device.type == "cuda" and recipe.training.cuda_graphs is not False
        history.path = "eager"
        history.fallback_reason = why_eager(recipe, self.capturable, self.fast_path) if graphs else ""
        training = dataclasses.replace(recipe.training, cuda_graphs=graphs and not history.fallback_reason)
        seed = recipe.seed_for("batches")
        return self.step_type(module, recipe.split, training, recipe.steps, seed, history.precision)

    def _train(self, step: Step, history: History, folder: StageFolder, may_go_on: bool) -> None:
        def pause(done: int) -> None:
            if self.turns:
                self.turns.wait_for(self.device)
            self.progress(type(step.objective).__name__, done, step.steps)
            self._tell_curves(step.objective, history)

        def checkpoint() -> None:
            folder.write(folder.checkpoint, Saved(history, step.objective.state_dict(), step.state()))

        keep_freed_memory()
        self.progress(type(step.objective).__name__, history.steps, step.steps)
        train(
            step,
            history,
            stride=self.steps_between_looks,
            pause=pause,
            checkpoint=checkpoint,
            interval=self.checkpoint_seconds,
            snapshot=lambda done: folder.write_stop(done, step.objective.state_dict()),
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


def _log(recipe: Recipe, history: History, reused: bool, usual: TrainingSettings) -> StageLog:
    own = {key: getattr(recipe.training, key) for key in _LOGGED_SETTINGS}
    return StageLog(
        name=recipe.objective.__name__,
        key=recipe.finished_key(),
        steps=history.steps,
        seconds=round(history.seconds, 3),
        reused=reused,
        precision=history.precision,
        path=history.path,
        threads=history.threads,
        batch_size=recipe.training.batch_size,
        augmentation=recipe.training.augmentation,
        own_training={key: value for key, value in own.items() if value != getattr(usual, key)},
        fallback_reason=history.fallback_reason,
        curve=_rounded(history.curve),
        logged={name: _rounded(curve) for name, curve in history.logged.items()},
    )


def _rounded(curve: Curve) -> Curve:
    return [(step, float(f"{value:.5g}")) for step, value in curve]
