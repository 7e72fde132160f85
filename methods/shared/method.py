"""The one interface of every method, ours or a user's."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import Need
from shortcut_bench.core.package import users_classes
from shortcut_bench.core.registry import Registry
from shortcut_bench.core.search import Choice, Multiples, Range
from shortcut_bench.core.settings import is_grid
from shortcut_bench.core.table_6 import TABLE_6
from shortcut_bench.training.settings import TrainingSettings

if TYPE_CHECKING:
    from torch import nn

    from shortcut_bench.core.task import Task
    from shortcut_bench.nets.networks import Networks
    from shortcut_bench.training.trainer import Trainer


@dataclass(frozen=True)
class Method(ABC):
    """Subclass it as a frozen dataclass. The fields are the method's settings, `methods.<name>.<field>`."""

    name: ClassVar[str]
    label: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when a built-in method's results change. A plugin's source code is its version."""
    needs: ClassVar[Collection[Need]] = ()
    """What it is given beyond images and labels. Tables mark it."""
    capturable: ClassVar[bool] = False
    """True if its steps read no Python state that changes, and draw only from `batch.generator`."""
    rule: ClassVar[str | None] = None
    """Its own selection rule. With None it follows the suite's, or `auto` if it is given group labels anyway."""
    rule_without_groups = "worst_class"
    """Its selection rule in the leaderboard's regime that has no group labels."""
    search_space: ClassVar[Mapping[str, Range | None]] = {}
    """Ranges for a random search, besides those of its `tuned` fields: of fields, or of `training.<field>`."""
    training_defaults: ClassVar[Mapping[str, Any]] = {}
    """Keys of `[training]` that are part of the method. A suite that states them wins."""
    family: ClassVar[str] = ""
    """Tables draw a rule above the rows of a family."""
    vae_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that the suite's `[vae]` table fills, so that methods with a VAE are on the same footing."""
    trains = True
    """False if it has no optimiser, and so no learning rate to search."""
    always_balanced = False
    """True if its classifier weighs the classes equally whatever `training.class_balanced` says. Tables mark it."""
    bibtex = ""
    """A plugin's own BibTeX entry, which reports copy into references.bib."""
    needs_pixels = False
    """True if it looks inside its input, and so does not apply to a frozen encoder's features."""
    compares_shortcut_values = False
    """True if it takes a shortcut value to mean the same in every class. In a pair, it is then given such values."""
    refit_on_both = False
    """True to call `fit` once more after selection has scored it, with both halves of the validation set."""

    @abstractmethod
    def fit(self, task: "Task", trainer: "Trainer") -> "nn.Module":
        """Return a predictor: a module from float images in [0, 1], (n, c, h, w), to class scores, (n, classes).

        It may be called many times, and must ask for the same stages each time. docs/extending.md says when.
        """

    def blank(self, nets: "Networks") -> "nn.Module":
        """An untrained predictor that the saved weights fit. Buffers take the saved shapes.

        It need not be defined if `fit` returns a part of a stage whose settings are plain values.
        """
        return nets.classifier()

    def cost(self) -> float:
        """A guess at its work, in plain classifiers. It only guides how runs are packed into jobs."""
        return 1.0 if self.trains else 0.0


M = TypeVar("M", bound=type[Method])

_BUILT_IN = (
    *TABLE_6,
    *("chroma_swap", "afr", "lff", "xrm", "sitar", "dfr", "group_dro", "subg", "rwg"),
    *("cvar_dro", "spectral_decoupling", "dfa", "masktune"),
    *("eiil", "george", "spare", "ula", "cnc", "fg_ccdb"),
    *("self", "dpe"),
    *("lisa", "logit_adjustment", "irm", "vrex", "dann"),
    *("zero_shot", "orth_cali"),
    "shallow_first",
    "my_model",
)
METHODS: Registry[type[Method]] = Registry("method", {name: f"shortcut_bench.methods.{name}" for name in _BUILT_IN})
_RESERVED = {*Method.__annotations__, "training", "method", "selection", "shown"}
NAME_PATTERN = r"[A-Za-z][A-Za-z0-9_-]*"


def search_space_of(method: type[Method]) -> dict[str, Range | Multiples]:
    """Its own ranges. `Choice([a, b])` means `Choice(a, b)`, unless the list is itself a value of that setting."""
    declared = {field.name: field.metadata.get("range") for field in dataclasses.fields(method)}
    declared.update(method.search_space)
    space: dict[str, Any] = {name: values for name, values in declared.items() if values is not None}
    for name, values in space.items():
        is_range = hasattr(values, "at") or isinstance(values, Multiples)
        if not is_range or (isinstance(values, Choice) and not values.options):
            raise InputError(
                f"the search_space of {method.name} gives no range for {name!r}.\n"
                "Give Choice(a, b), Uniform(low, high) or LogUniform(low, high)."
            )
        if (
            isinstance(values, Choice)
            and len(values.options) == 1
            and isinstance(values.options[0], list | tuple | range)
        ):
            owner, options = TrainingSettings if name.startswith("training.") else method, list(values.options[0])
            if options and is_grid(owner, name.removeprefix("training."), options):
                space[name] = Choice(*options)
    return space


def register(name: str, *, label: str | None = None) -> Callable[[M], M]:
    """Make a method available as `--methods NAME`. Tables show its label."""

    def decorate(method: M) -> M:
        if not re.fullmatch(NAME_PATTERN, name) or name == "all":
            raise InputError(f"a method cannot be called {name!r}.\nUse letters, digits and _; any text fits `label`.")
        if not (isinstance(method, type) and issubclass(method, Method)):
            raise InputError(f"the method {name!r} is not a subclass of Method.\nDeclare it as `class Name(Method):`.")
        if method.__abstractmethods__:
            raise InputError(f"the method {name!r} has no `fit`.\nDefine `fit(self, task, trainer)`.")
        if "__dataclass_fields__" not in vars(method):
            dataclass(frozen=True)(method)
        if reserved := {field.name for field in dataclasses.fields(method)} & _RESERVED:
            raise InputError(
                f"the method {name!r} cannot have a setting called {min(reserved)!r}.\n"
                "To set that attribute of Method, leave out the type annotation; otherwise rename it."
            )
        if not all(need in tuple(Need) for need in method.needs):
            raise InputError(f"the method {name!r} has needs = {method.needs!r}.\nGive a set of `Need` values.")
        defined_by_the_user = {attribute for kind in users_classes(method) for attribute in vars(kind)}
        if "fit" in defined_by_the_user and "capturable" not in defined_by_the_user:
            method.capturable = False  # A built-in base's promise was about its own steps.
        method.name, method.label = name, label or name
        METHODS.add(name, method)
        return method

    return decorate
