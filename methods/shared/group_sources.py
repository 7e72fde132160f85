"""A source of groups: the half of a method that guesses each example's shortcut, with no group label."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import Need
from shortcut_bench.core.registry import Registry
from shortcut_bench.methods.shared.method import NAME_PATTERN

if TYPE_CHECKING:
    from shortcut_bench.core.task import InferredGroups, Split, Task
    from shortcut_bench.training.trainer import Trainer

TRUE_GROUPS = "true"
"""In a pair's name, the data's own group labels."""


@dataclass(frozen=True)
class GroupSource(ABC):
    """The base class of a way to infer groups. Subclass it as a frozen dataclass, whose fields are its settings."""

    source_name: ClassVar[str]
    source_label: ClassVar[str]
    version: ClassVar[int] = 1
    capturable: ClassVar[bool] = False
    needs: ClassVar[Collection[Need]] = ()
    """It may hold `Need.FEW_LABELS` or `Need.SHORTCUT_DESCRIPTION`, and no other need."""
    needs_pixels = False

    @abstractmethod
    def infer_groups(self, task: "Task", trainer: "Trainer") -> "InferredGroups":
        """Train any stages that it needs, and return `InferredGroups`."""

    def grouped(self, task: "Task", trainer: "Trainer") -> "Split":
        """The training split, with the inferred groups."""
        return trainer.once(lambda: trainer.with_groups(task.train, self.infer_groups(task, trainer)))


Groups = TypeVar("Groups", bound="InferredGroups")


def inferred_groups(trainer: "Trainer", kind: type[Groups]) -> Groups:
    """What the source returned, once `grouped` has run."""
    assert trainer.inferred and isinstance(trainer.inferred[0], kind)
    return trainer.inferred[0]


_BUILT_IN = (
    *("jtt", "xrm", "eiil", "george", "spare", "ula", "cnc", "fg_ccdb"),
    *("shallow_first", "discover", "words", "few_labels"),
)
GROUP_SOURCES: Registry[type[GroupSource]] = Registry(
    "source of groups", {name: f"shortcut_bench.methods.{name}" for name in _BUILT_IN}
)
S = TypeVar("S", bound=type[GroupSource])


def register_group_source(name: str, *, label: str | None = None) -> Callable[[S], S]:
    """A class decorator that makes a `GroupSource` available as `--methods NAME+METHOD`."""

    def decorate(source: S) -> S:
        if not re.fullmatch(NAME_PATTERN, name) or name == TRUE_GROUPS:
            raise InputError(f"a source of groups cannot be called {name!r}.\nUse letters, digits and _.")
        if not (isinstance(source, type) and issubclass(source, GroupSource)) or source.__abstractmethods__:
            raise InputError(f"{name!r} is not a source of groups.\nExtend GroupSource, and define `infer_groups`.")
        if "__dataclass_fields__" not in vars(source):
            dataclass(frozen=True)(source)
        source.source_name, source.source_label = name, label or name
        GROUP_SOURCES.add(name, source)
        return source

    return decorate
