"""Handing a method what it declared, and nothing else."""

from collections.abc import Collection
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.data import (
    GROUP_FIT,
    GROUP_SELECT,
    NO_GROUP,
    SHORTCUT_FREE_TRAIN,
    TEST_PREFIX,
    TRAIN,
    VALIDATION,
    Examples,
    PreparedData,
)
from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.needs import Need
from shortcut_bench.core.parts import half_for
from shortcut_bench.core.task import Labeller, Split, Task
from shortcut_bench.nets.pixels import are_features, as_tensor, shrunk
from shortcut_bench.runs.validation_parts import in_fitting_half, joined, subset, with_labels_of
from shortcut_bench.store.cache.arrays import read_chunks
from shortcut_bench.store.cache.gathering import gathered
from shortcut_bench.training.devices import fits_on

FITTING_HALF, OTHER_HALF = f"{VALIDATION}/fitting", f"{VALIDATION}/other"
"""Parts of the data that are no split of it. Any other name with a / stands for two splits, joined."""

_LABEL_NEEDS = {Need.TRAINING_GROUPS, Need.VALIDATION_GROUPS, Need.FEW_LABELS}
USUAL_BUDGET = 200
"""Of a method that needs a few labels, unless it has a setting called `budget`."""


class _WatchedSplit(Split):
    """It tells when its examples are read. Passing it on, as `dataclasses.replace(task)` does, reads nothing."""

    def __getattribute__(self, name: str) -> Any:
        if name in ("images", "labels", "declared_groups") and (tell := vars(self).get("_tell")):
            tell()
        return super().__getattribute__(name)


class WatchedTask(Task):
    """It notes whether the method reads validation data, which then may not choose among its candidates."""

    read_validation = False
    why_no_validation = ""

    def watch(self, field: str) -> None:
        def tell() -> None:
            if field == "validation" and self.why_no_validation:
                raise NotApplicable(self.why_no_validation)
            vars(self)["read_validation"] = True

        if (split := vars(self)[field]) is not None:
            watched = vars(self)[field] = object.__new__(_WatchedSplit)
            vars(watched).update(vars(split), _tell=tell)


class Tasks:
    """Keeps each split's images on the device once, for all the runs of a job."""

    def __init__(self, data: PreparedData, device: str, pixels: PreparedData | None = None) -> None:
        """If `data` holds a frozen encoder's features, `pixels` holds the images or texts behind them."""
        self.data, self.pixels, self.device = data, pixels, torch.empty(0, device=device).device
        self._parts: dict[str, Examples] = {}
        self._images: dict[str, Tensor] = {}
        self._known: dict[int | None, np.ndarray] = {}
        self.labelled: int | None = None
        """Of several shortcuts, the position of the only one whose labels are handed out."""
        self.asked: set[tuple[str, int]] = set()
        """The examples whose labels one run has asked for, in all of its calls of `fit`."""

    def given_labels_of(self, shortcut: str) -> "Tasks":
        """A view for one run, which shares the loaded images. An empty name means every shortcut."""
        view = copy(self)
        view.asked = set()
        view.labelled = [part.name for part in self.data.info.parts].index(shortcut) if shortcut else None
        return view

    @property
    def are_features(self) -> bool:
        return are_features(self.data.info.image_shape)

    @property
    def has_pixels(self) -> bool:
        """Whether there are images behind a frozen encoder's features."""
        return bool(self.pixels and not self.pixels.info.has_texts)

    @property
    def n_shortcuts(self) -> int:
        return max(1, len(self._known_values()))

    def _known_values(self) -> np.ndarray:
        """A method never learns of a value that only the test set has, not even from their number."""
        if self.labelled not in self._known:
            splits = (own for name, own in self.data.splits.items() if not name.startswith(TEST_PREFIX))
            values = [with_labels_of(own, self.data.info, self.labelled).shortcuts for own in splits]
            self._known[self.labelled] = np.setdiff1d(np.concatenate(values), NO_GROUP)
        return self._known[self.labelled]

    def _values(self, name: str) -> Tensor:
        values = with_labels_of(self._parts[name], self.data.info, self.labelled).shortcuts
        return torch.tensor(np.where(values == NO_GROUP, NO_GROUP, np.searchsorted(self._known_values(), values)))

    def for_needs(
        self, needs: Collection[Need], *, both_halves: bool = False, budget: int = USUAL_BUDGET
    ) -> WatchedTask:
        """`validation` is the half that selection can leave out. `both_halves` is for a final refit."""
        for need in sorted(self.data.info.unavailable.keys() & set(needs)):
            raise NotApplicable(self.data.info.unavailable[need])
        if _LABEL_NEEDS & set(needs) and not (self.data.info.has_groups and self.n_shortcuts > 1):
            found = "only the test set has two groups" if self.data.info.has_groups else "this data has none"
            raise NotApplicable(f"it needs group labels, and {found}")
        train = SHORTCUT_FREE_TRAIN if Need.SHORTCUT_FREE_DATA in needs else TRAIN
        can_halve = 0 < in_fitting_half(self.data).mean() < 1
        halves = [half_for(half, self.labelled) for half in (GROUP_FIT, GROUP_SELECT)]
        held_out = "/".join(halves) if both_halves else halves[0]
        validation = FITTING_HALF if can_halve and not both_halves else VALIDATION
        task = WatchedTask(
            self.split(train, with_groups=Need.TRAINING_GROUPS in needs),
            self.split(validation),
            self.split(held_out, with_groups=True) if Need.VALIDATION_GROUPS in needs else None,
            self._labeller(train, validation, budget) if Need.FEW_LABELS in needs else None,
        )
        if not can_halve:
            vars(task)["why_no_validation"] = "there are too few validation images to fit on some and select on others"
        task.watch("validation")
        task.watch("declared_group_validation")
        return task

    def split(self, name: str, with_groups: bool = False) -> Split:
        info = self.data.info
        if name not in self._parts:
            self._parts[name] = _part(self.data, name)
        examples = self._parts[name]
        if name not in self._images:
            self._images[name] = self._loaded(examples.images)
        labels = torch.tensor(examples.labels, device=self.device)
        pixels = partial(self._shrunk, name) if self.has_pixels else None
        split = Split(self._images[name], labels, len(info.class_names), pixels=pixels)
        # Of this split's own pixels, so that no test example reaches a stage's key.
        vars(split)["images_digest"] = "/".join(info.split_digests.get(word, word) for word in name.split("/"))
        if not with_groups:
            return split
        return split.grouped_by(self._values(name), self.n_shortcuts)

    def _labeller(self, train: str, validation: str, budget: int) -> Labeller:
        values = {"train": self._values(train), "validation": self._values(validation)}
        return Labeller(self.n_shortcuts, budget, values, self.asked)

    def _shrunk(self, name: str, side: int) -> Tensor:
        assert self.pixels
        if (key := f"{name} at {side}") not in self._images:
            self._images[key] = shrunk(_part(self.pixels, name).images, side).to(self.device)
        return self._images[key]

    def _loaded(self, images: np.ndarray | IndexedImages) -> Tensor:
        """A tensor whose storage holds these images and no others."""
        device = self.device if fits_on(self.device, images.nbytes) else torch.device("cpu")
        if not isinstance(images, IndexedImages):
            return as_tensor(images).to(device)
        if device.type == "cpu":
            return as_tensor(gathered(images))
        # A chunk at a time, since a job may have less memory than its GPU.
        tensor, start = torch.empty(images.shape, dtype=as_tensor(images[:1]).dtype, device=device), 0
        for chunk in read_chunks(images.file, images.rows):
            # Writes through `data` are not counted, so `discard_overwritten` sees only a method's.
            tensor.data[start : start + len(chunk)].copy_(as_tensor(chunk))
            start += len(chunk)
        return tensor

    def discard_overwritten(self) -> bool:
        """Drop the images that a method wrote to, so that the job's later runs load them afresh. Were there any?"""
        overwritten = [name for name, images in self._images.items() if images._version]
        for name in overwritten:
            del self._images[name]
        return bool(overwritten)


def _part(data: PreparedData, name: str) -> Examples:
    if name in (FITTING_HALF, OTHER_HALF):
        return subset(data.splits[VALIDATION], in_fitting_half(data) == (name == FITTING_HALF))
    if "/" in name:
        return joined(*(data.splits[half] for half in name.split("/")))
    if name not in data.splits:
        raise NotApplicable(data.info.unavailable.get(name, f"this data has no {name} split"))
    return data.splits[name]
