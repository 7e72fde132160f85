"""What a method is handed. There is no test split in it, and no group label that the method did not declare."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from shortcut_bench.core.data import NO_GROUP
from shortcut_bench.core.errors import RunError
from shortcut_bench.core.hashing import array_digest, digest


def tensor_digest(tensor: Tensor | None) -> str | None:
    return None if tensor is None else array_digest(tensor.detach().cpu().reshape(-1).numpy())


@dataclass(frozen=True, eq=False)
class Split:
    """A set of labelled examples. `len(split)` counts them."""

    images: Tensor
    """uint8, (n, channels, height, width), or with a frozen encoder float32 features, (n, features).

    They stay on the CPU if they do not fit the device. Never change them in place.
    """
    labels: Tensor
    """The classes: int64, (n,), on the device."""
    n_classes: int
    """The number of classes."""
    n_shortcuts: int = 1
    """The number of values of the spurious attribute, or 1 if the split has no group labels."""
    declared_groups: Tensor | None = None
    """Read it as `groups`."""
    weights: Tensor | None = None
    """How often each example is drawn for a batch, relative to the others. None draws them equally."""
    pixels: Callable[[int], Tensor] | None = None
    """With a frozen encoder: gives the uint8 images behind the features, shrunk to at most so many pixels a side."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_groups(self) -> int:
        return self.n_classes * self.n_shortcuts

    @property
    def groups(self) -> Tensor:
        """Each example's group, `label * n_shortcuts + shortcut`. The method must declare it in `needs`."""
        if self.declared_groups is None:
            raise RunError(
                "this split's group labels were not declared. Set `needs = {Need.TRAINING_GROUPS}` on the method "
                "to read task.train.groups, or `{Need.VALIDATION_GROUPS}` to read task.group_validation. "
                "A source of groups may read neither."
            )
        return self.declared_groups

    @property
    def shortcuts(self) -> Tensor:
        """Each example's value of the spurious attribute. It must be declared as `groups` must."""
        return self.groups % self.n_shortcuts

    def sampled_by(self, weights: Tensor) -> "Split":
        """Return the same examples, sampled in proportion to `weights`. A boolean mask selects a subset."""
        weights = weights.detach().to(self.labels.device, torch.float32)
        if weights.shape != self.labels.shape or not (weights.isfinite() & (weights >= 0)).all() or not weights.any():
            raise RunError(f"sampling needs {len(self)} finite weights, none below zero and some above.")
        return self._with_same_images(replace(self, weights=weights))

    def balanced_over(self, categories: Tensor) -> "Split":
        """Return the same examples, with each category sampled equally often. Weights within a category are kept."""
        weights = torch.ones(len(self)) if self.weights is None else self.weights.cpu()
        totals = torch.bincount(categories.cpu(), weights.double())[categories.cpu()]
        return self.sampled_by(torch.where(weights > 0, weights / totals, 0.0).float())

    def grouped_by(self, shortcuts: Tensor, n_shortcuts: int) -> "Split":
        """The same examples with shortcut values that the method inferred by itself."""
        groups = self.labels * n_shortcuts + shortcuts.to(self.labels)
        return self._with_same_images(replace(self, n_shortcuts=n_shortcuts, declared_groups=groups))

    @cached_property
    def images_digest(self) -> str | None:
        return tensor_digest(self.images)

    def digest(self) -> str:
        """Changes with anything that a stage could learn from this split."""
        return digest([self.images_digest, *map(tensor_digest, (self.labels, self.declared_groups, self.weights))])

    def _with_same_images(self, other: "Split") -> "Split":
        # Hashing gigabytes of pixels again would cost more than a short stage does.
        vars(other)["images_digest"] = self.images_digest
        return other


@dataclass(frozen=True, eq=False)
class InferredGroups:
    """A method's estimate of the spurious attribute. A group is a class together with one of its values."""

    values_of: Callable[[Split], Tensor]
    """A function from any split to one integer for each example. It may read the images and the labels."""
    n_values: int
    """The values run from 0 to `n_values - 1`."""
    select_by: Literal["worst", "mean", "worst_less_gap"] = "worst"
    """Whether the rule `inferred_groups` maximises the `worst` or the `mean` of the groups' validation accuracies.

    `worst_less_gap` takes the worst group of validation and training data, less its gap to the training groups' mean.
    """
    within_class: bool = False
    """True if a value means nothing across classes: 0 is each class's usual group, and any other is an exception."""

    def applied_to(self, split: Split) -> Split:
        values = torch.as_tensor(self.values_of(split))
        if (
            values.shape != split.labels.shape
            or not torch.isin(values.cpu().double(), torch.arange(self.n_values)).all()
        ):
            raise RunError(f"the inferred groups need one whole value from 0 to {self.n_values - 1} for each example.")
        return split.grouped_by(values.long(), self.n_values)


@dataclass(frozen=True, eq=False)
class Labeller:
    """The source of a few group labels: it gives the spurious attribute of the examples that a method picks."""

    n_values: int
    """The number of values of the spurious attribute."""
    budget: int
    """How many different examples may be asked about before the run fails. Asking about one again is free."""
    _values: Mapping[str, Tensor]
    _asked: set[tuple[str, int]] = field(default_factory=set)

    def can_label(self, split: Literal["train", "validation"] = "train") -> Tensor:
        """Return a mask of the examples that have a group label. A user's table may leave some blank."""
        return self._values[split] != NO_GROUP

    def ask(self, indices: Tensor | Sequence[int], split: Literal["train", "validation"] = "train") -> Tensor:
        """Return the attribute values of these examples of `task.train` or `task.validation`, with -1 for a blank."""
        indices = torch.arange(len(self._values[split]))[torch.as_tensor(indices).cpu()].reshape(-1)
        asked = self._asked | {(split, index) for index in indices.tolist()}
        if len(asked) > self.budget:
            raise RunError(f"the method asked for {len(asked):,} group labels, and its budget is {self.budget:,}.")
        self._asked.update(asked)
        return self._values[split][indices]


@dataclass(frozen=True, eq=False)
class Task:
    """The data that `fit` gets. It has no test set, and only the group labels that the method declares in `needs`."""

    train: Split
    """The training `Split`."""
    validation: Split
    """Half of the validation set, distributed like `train`. A method that reads it is selected on the other half."""
    declared_group_validation: Split | None = None
    """Read it as `group_validation`."""
    declared_labeller: Labeller | None = None
    """Read it as `labeller`."""

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return self.train.n_classes

    @property
    def group_validation(self) -> Split:
        """With `Need.VALIDATION_GROUPS`: labelled validation examples of every group, which selection does not use."""
        if self.declared_group_validation is None:
            raise RunError("task.group_validation was not declared. Set `needs = {Need.VALIDATION_GROUPS}`.")
        return self.declared_group_validation

    @property
    def labeller(self) -> Labeller:
        """The `Labeller` of a method that declares `Need.FEW_LABELS`."""
        if self.declared_labeller is None:
            raise RunError("task.labeller was not declared. Set `needs = {Need.FEW_LABELS}`.")
        return self.declared_labeller
