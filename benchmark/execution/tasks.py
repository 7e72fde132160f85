"""Handing a method what it declared, and nothing else."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.cache.arrays import read_chunks
from shortcut_bench.cache.gathering import gathered
from shortcut_bench.core.data import GROUP_FIT, SHORTCUT_FREE_TRAIN, TRAIN, VALIDATION, PreparedData
from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.needs import Need
from shortcut_bench.core.task import Split, Task
from shortcut_bench.nets.pixels import as_tensor
from shortcut_bench.training.devices import fits_on


class Tasks:
    """Keeps each split's images on the device once, for all the runs of a job."""

    def __init__(self, data: PreparedData, device: str) -> None:
        self.data, self.device = data, torch.empty(0, device=device).device
        self._images: dict[str, Tensor] = {}

    def for_needs(self, needs: Collection[Need]) -> Task:
        wants_groups = Need.TRAINING_GROUPS in needs or Need.VALIDATION_GROUPS in needs
        if wants_groups and len(self.data.info.shortcut_names) < 2:
            raise NotApplicable("it needs group labels, and this data has none")
        train = SHORTCUT_FREE_TRAIN if Need.SHORTCUT_FREE_DATA in needs else TRAIN
        return Task(
            self._split(train, with_groups=Need.TRAINING_GROUPS in needs),
            self._split(VALIDATION, with_groups=False),
            self._split(GROUP_FIT, with_groups=True) if Need.VALIDATION_GROUPS in needs else None,
        )

    def _split(self, name: str, with_groups: bool) -> Split:
        info = self.data.info
        if name not in self.data.splits:
            raise NotApplicable(info.unavailable.get(name, f"this data has no {name} split"))
        examples = self.data.splits[name]
        if name not in self._images:
            self._images[name] = self._loaded(examples.images)
        split = Split(self._images[name], torch.tensor(examples.labels, device=self.device), len(info.class_names))
        vars(split)["images_digest"] = f"{info.fingerprint}/{name}"
        return split.grouped_by(torch.tensor(examples.shortcuts), len(info.shortcut_names)) if with_groups else split

    def _loaded(self, images: np.ndarray | IndexedImages) -> Tensor:
        """A tensor whose storage holds these images and no others."""
        device = self.device if fits_on(self.device, images.nbytes) else torch.device("cpu")
        if not isinstance(images, IndexedImages):
            return as_tensor(images).to(device)
        if device.type == "cpu":
            return as_tensor(gathered(images))
        # A chunk at a time, since a job may have less memory than its GPU.
        tensor, start = torch.empty(images.shape, dtype=torch.uint8, device=device), 0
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
