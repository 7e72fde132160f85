"""Batches of a fixed shape, drawn on the device with replacement."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from shortcut_bench.core.task import Split
from shortcut_bench.nets.pixels import to_float
from shortcut_bench.training.augmentation import augment

# Integer tickets add up exactly on every device, which float32 weights would not.
_TICKETS = 2**31


@dataclass(eq=False)
class Batch:
    """What a loss gets: a fixed number of examples, sampled with replacement. Fields are gathered when first read."""

    indices: Tensor
    """The examples' positions in the split. One may appear twice."""
    step: Tensor
    """A tensor with the number of earlier steps."""
    generator: torch.Generator
    """The stage's random generator, whose state is saved for resuming."""
    _split: Split
    _augmentation: str = "none"
    _logged: dict[str, Tensor] = field(default_factory=dict)
    """For each name, the sum of its values and their number, since the loop last read them."""

    @cached_property
    def images(self) -> Tensor:
        """Augmented floats in [0, 1], (n, channels, height, width), or frozen features, (n, features)."""
        return to_float(augment(self._gather(self.indices), self._augmentation, self.generator))

    @cached_property
    def labels(self) -> Tensor:
        """The classes."""
        return self._split.labels[self.indices]

    @cached_property
    def groups(self) -> Tensor:
        """The groups, if the split has true or inferred ones."""
        return self._split.groups[self.indices]

    @cached_property
    def shortcuts(self) -> Tensor:
        """The values of the spurious attribute, if the split has groups."""
        return self.groups % self._split.n_shortcuts

    def log(self, name: str, value: Tensor | float) -> None:
        """Add the value's mean to a curve in the report. It does not synchronise with the GPU."""
        if name not in self._logged:
            self._logged[name] = torch.zeros(2, device=self.indices.device)
        self._logged[name][0].add_(value.detach().float().mean() if isinstance(value, Tensor) else value)
        self._logged[name][1].add_(1)

    def noise_like(self, tensor: Tensor) -> Tensor:
        """Return standard normal noise of the tensor's shape, from `generator`."""
        return torch.randn(tensor.shape, generator=self.generator, device=tensor.device)

    def unaugmented(self, indices: Tensor) -> Tensor:
        """Any of the split's images, as floats, for a method that edits them before they are augmented."""
        return to_float(self._gather(indices))

    def augment_alike(self, *versions: Tensor) -> tuple[Tensor, ...]:
        """Augment several versions of the same images, each image in the same way in all of them."""
        if self._augmentation == "none":
            return versions
        return augment(torch.cat(versions, dim=1), self._augmentation, self.generator).chunk(len(versions), dim=1)

    def _gather(self, indices: Tensor) -> Tensor:
        stored = self._split.images
        return stored.index_select(0, indices.to(stored.device)).to(indices.device)


class Sampler:
    """Draws indices in proportion to a split's weights, with no Python state, so that it can be captured."""

    def __init__(self, split: Split, device: torch.device | None = None) -> None:
        self.device = device or split.labels.device
        self.total = len(split)
        self.ends: Tensor | None = None
        if split.weights is not None:
            weights = split.weights.cpu().double()
            ends = (weights / weights.sum() * _TICKETS).ceil().long().cumsum(0)
            self.total, self.ends = int(ends[-1]), ends.to(self.device)

    def draw(self, n: int, generator: torch.Generator) -> Tensor:
        tickets = large_integers(n, generator, self.device, exact=self.device.type != "mps") % self.total
        return tickets if self.ends is None else torch.searchsorted(self.ends, tickets, right=True)


def large_integers(n: int, generator: torch.Generator, device: torch.device, exact: bool) -> Tensor:
    """Without `exact`, the device may draw through a float32, as MPS does before torch 2.12, and lose the low bits."""
    if exact:
        return torch.randint(2**62, (n,), generator=generator, device=device)
    high, low = torch.randint(2**22, (2, n), generator=generator, device=device)
    return high * 2**22 + low
