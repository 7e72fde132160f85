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
    """The base class of every method. Subclass it as a frozen dataclass, whose fields are its hyperparameters.

    Set the attributes below without a type annotation, since an annotated name becomes a field.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when a built-in method's results change. A plugin's source code is its version."""
    needs: ClassVar[Collection[Need]] = ()
    """A set of `Need` values: what it is given besides examples and their classes. Tables mark it."""
    capturable: ClassVar[bool] = False
    """True allows CUDA graphs. Its losses must read no changing Python state, and use only `batch.generator`."""
    rule: ClassVar[str | None] = None
    """Its own selection rule. With None it follows the suite's, or `auto` if it is given group labels anyway.

    For `inferred_groups`, call `trainer.with_groups` or set `trainer.own_score`.
    """
    rule_without_groups = "worst_class"
    """Its selection rule where `--protocol board` allows no group labels, or if it has only a few."""
    search_space: ClassVar[Mapping[str, Range | None]] = {}
    """Search ranges by name, besides those of its `tuned` fields. A name is a field or `training.KEY`."""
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
    """The BibTeX entry of a plugin's paper, which reports copy into `references.bib`."""
    needs_pixels = False
    """True if it cannot work on frozen features. It is then n/a on them."""
    compares_shortcut_values = False
    """True if it takes an attribute value to mean the same in every class. A pair then gives it such values."""
    refit_on_both = False
    """True calls `fit` once more after model selection, with both halves of the validation set."""

    @abstractmethod
    def fit(self, task: "Task", trainer: "Trainer") -> "nn.Module":
        """Train, and return a predictor: a module from float images in [0, 1], or features, to class scores.

        It is called again for each checkpoint, and must ask for the same stages each time.
        """

    def blank(self, nets: "Networks") -> "nn.Module":
        """Return an untrained predictor to load the saved weights into. Buffers take the saved shapes.

        It is not needed if `fit` returns the suite's classifier, or a part of a stage whose settings are plain values.
        """
        return nets.classifier()

    def cost(self) -> float:
        """Estimate its training time as a multiple of ERM's. This only affects how runs are packed into jobs."""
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
    *("shallow_first", "few_labels"),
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
    """A class decorator that makes a `Method` available as `--methods NAME`. Tables show `label`."""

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
