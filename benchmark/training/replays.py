"""Calling `fit` again with its last stage stopped early. That is how any method gets a choice of stopping points."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from torch import Tensor

from shortcut_bench.core.errors import RunError
from shortcut_bench.core.hashing import digest
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.recipes import Recipe
from shortcut_bench.training.tensor_files import load_state
from shortcut_bench.training.trainer import Result, Trainer

_TABLES = ("_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks")


class _Finished:
    """A stage as `fit` first got it. A method may then swap its layers, hook them or overwrite its weights."""

    def __init__(self, recipe: Recipe, name: str, module: Objective) -> None:
        self.recipe, self.name, self._module = recipe, name, module
        tables: list[dict[str, Any]] = [vars(part)[table] for part in module.modules() for table in _TABLES]
        self._tables = [(table, dict(table)) for table in tables]
        self.weights = {key: value.to("cpu", copy=True) for key, value in module.state_dict().items()}

    def restored(self) -> Objective:
        for table, contents in self._tables:
            table.clear()
            table.update(contents)
        load_state(self._module, self.weights)
        return self._module


class _Computed(NamedTuple):
    result: Any
    stages: int
    """How many had been asked for when it was done."""
    tag: Any


@dataclass
class ReplayingTrainer(Trainer):
    """It remembers the first `fit`. All that came before the last stage is handed back to the later ones."""

    _finished: list[_Finished] = field(default_factory=list, init=False)
    _computed: list[_Computed] = field(default_factory=list, init=False)
    _stop: int | None = field(default=None, init=False)
    """Where the last stage stops. None in the first `fit`."""
    _on_other_data: bool = field(default=False, init=False)
    _stages_asked: int = field(default=0, init=False)
    _results_asked: int = field(default=0, init=False)

    def stopping_steps(self) -> list[int]:
        """After the first `fit`. There are none unless `training.stops` asks for them, and there was a stage."""
        last = self._finished[-1].recipe if self._finished else None
        return last.training.stopping_steps(last.steps) if last else []

    @contextmanager
    def replaying(self, stop: int | None, on_other_data: bool = False) -> Iterator[None]:
        """Call `fit` inside this. Its predictor holds until the next replay. None leaves the last stage whole."""
        logs, notes, pictures = list(self.logs), list(self.notes), list(self.pictures)
        self._stop, self._stages_asked, self._results_asked = stop or 0, 0, 0
        self._on_other_data = on_other_data
        self._users_classes.clear()
        yield
        self.logs, self.notes, self.pictures = logs, notes, pictures

    def free_disk(self) -> None:
        for finished in self._finished:
            folder = self._folder(finished.recipe, finished.name)
            if finished.recipe.training.stops and folder.folder.exists():
                with self._locked(folder):
                    folder.drop_large_stops()

    def predict(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        return self._remembered(lambda: Trainer.predict(self, network, images), images.shape).clone()

    def once(self, compute: Callable[[], Result]) -> Result:
        result = self._remembered(compute, "once")
        return cast(Result, result.clone()) if isinstance(result, Tensor) else result

    def _remembered(self, compute: Callable[[], Result], tag: Any) -> Result:
        at = self._results_asked
        if self._stop is None:
            result = compute()
            if self.training.stops:
                # Whatever `compute` itself asked for is never asked for again.
                self._computed[at:] = [_Computed(result, self._stages_asked, tag)]
        elif (known := self._computed[at : at + 1]) and known[0].stages < len(self._finished) and known[0].tag == tag:
            result, self._stages_asked = cast(Result, known[0].result), known[0].stages
        else:
            self._results_asked = len(self._computed)  # From here on, anything may depend on the stopping point.
            return compute()
        self._results_asked = at + 1
        return result

    def _obtain(self, recipe: Recipe, name: str) -> Objective:
        at, self._stages_asked = self._stages_asked, self._stages_asked + 1
        known = self._finished[at] if at < len(self._finished) else None
        if known and (known.name, known.recipe.steps) == (name, recipe.steps):
            return self._stopped(recipe, known) if known is self._finished[-1] else known.restored()
        if known and not self._on_other_data:
            # Training it would pass a new model off as a stopping point of the first.
            raise RunError(
                f"called again for an earlier checkpoint, `fit` asked for another {recipe.objective.__name__} stage. "
                "It must ask for the same: leave what `trainer.once` returns unchanged, and share no generator with it."
            )
        # Lengths in epochs share one folder, and are seldom last. They get their stopping points only if they are.
        lazily = recipe.is_snapshot or self._stop is not None
        module = super()._obtain(
            replace(recipe, training=replace(recipe.training, stops=0)) if lazily else recipe, name
        )
        if self._stop is None and self.training.stops:
            self._finished.append(_Finished(recipe, name, module))
        elif self._stop is not None:
            self._results_asked = len(self._computed)
        return module

    def _stopped(self, recipe: Recipe, last: _Finished) -> Objective:
        with self._own_randomness(recipe.seed_for("weights")):
            module = self._untrained(recipe)
        if self._stop and self._stop < recipe.steps:
            load_state(module, self._weights_at(self._stop, recipe, last.name))
            module.stage_key = digest([recipe.finished_key(), self._stop])
        else:
            load_state(module, last.weights)
        return module

    def _weights_at(self, stop: int, recipe: Recipe, name: str) -> dict[str, Tensor]:
        folder = self._folder(recipe, name)
        for afresh in (False, True):
            if (weights := folder.read_stop(stop)) is not None:
                return weights
            if afresh:  # It was damaged, or dropped for its size. Training gives the same numbers again.
                with self._locked(folder):
                    folder.start_again()
            super()._obtain(recipe, name)
        if (weights := folder.read_stop(stop)) is None:
            raise RunError("a checkpoint vanished from the cache. Run the same command again.")
        return weights
