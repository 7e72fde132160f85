"""What makes a stage the stage that it is: its seeds, and its name in the cache."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

from torch import Tensor, nn

from shortcut_bench.core.errors import RunError
from shortcut_bench.core.hashing import digest, seed_from
from shortcut_bench.core.settings import as_table
from shortcut_bench.core.task import Split, tensor_digest
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.settings import TrainingSettings


class Origin(NamedTuple):
    """A module is `objective(nets, split, **settings).get_submodule(path)`."""

    objective: str
    settings: dict[str, Any]
    path: str


@dataclass(frozen=True)
class Recipe:
    objective: type[Objective]
    settings: Mapping[str, Any]
    model: ModelSettings
    training: TrainingSettings
    split: Split
    seed: int
    steps: int
    is_snapshot: bool
    """Whether it is one length of a longer run at a constant rate."""
    plugin_version: str = ""
    number: int = 0
    """How many other stages of this class `fit` asked for first, so that an ensemble's members differ."""

    def seed_for(self, purpose: str) -> int:
        """It depends on no data and no setting, so a change in how stages are keyed changes no result."""
        return seed_from(self.seed, self.objective.__name__, self.number, purpose)

    def key(self) -> str:
        """The same for all snapshots of one run."""
        version = "" if is_built_in(self.objective) else self.plugin_version
        return digest([self.contents, self.number, version])

    def finished_key(self) -> str:
        return digest([self.steps, self.key()])

    def earlier_stages(self) -> list[Objective]:
        return [value for value in _leaves(self.settings) if isinstance(value, Objective)]

    def users_classes(self) -> list[type]:
        """The key knows the objective only by its name, and a dataclass only by its fields."""
        kinds = [self.objective, *(type(value) for value in _leaves(self.settings) if dataclasses.is_dataclass(value))]
        return [kind for kind in kinds if not is_built_in(kind)]

    def origins(self, stage: Objective) -> dict[nn.Module, Origin]:
        """For each part of the stage. There are none if a setting could not be saved with a model."""
        if not all(isinstance(value, bool | int | float | str | None) for value in _leaves(self.settings)):
            return {}
        name = self.objective.__qualname__
        return {part: Origin(name, dict(self.settings), path) for path, part in stage.named_modules()}

    @cached_property
    def contents(self) -> str:
        # The split's weights carry class_balanced, and `steps` carries the length. Looking at a stage changes nothing.
        left_out = ("class_balanced", "steps", "epochs", "stops", "auxiliary_rate", "auxiliary_decay")
        optimiser = {name: value for name, value in self.training.identity().items() if name not in left_out}
        objective = [self.objective.__name__, self.objective.version, _key_part(self.settings)]
        length = "snapshots" if self.is_snapshot else self.steps
        return digest([objective, self.model.identity(), optimiser, length, self.seed, self.split.digest()])


def is_built_in(objective: type) -> bool:
    return objective.__module__.startswith("shortcut_bench.")


def full_name(objective: type) -> str | None:
    """A name that means this class and no other. One that a function made, or a later one hides, has none."""
    module, path = sys.modules.get(objective.__module__), objective.__qualname__
    found = reduce(lambda owner, name: getattr(owner, name, None), path.split("."), module)
    return f"{objective.__module__}.{path}" if found is objective else None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for item in [value[name] for name in sorted(value)] if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _key_part(value: Any) -> Any:
    if isinstance(value, Objective) and value.stage_key:
        return value.stage_key
    if isinstance(value, Tensor):
        return [list(value.shape), tensor_digest(value)]
    if isinstance(value, Split):
        return value.digest()
    if dataclasses.is_dataclass(value):
        return as_table(value)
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
