"""Four ways to look at an image: the model's own features, a pretrained encoder's, a shallow network's, its shading."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.console import counting
from shortcut_bench.core.task import Split
from shortcut_bench.datasets.reading.images import read_images, shape_of
from shortcut_bench.datasets.splits.sampling import random_for
from shortcut_bench.diagnose.frozen_encoder import FrozenEncoder
from shortcut_bench.diagnose.loaded_model import LoadedModel
from shortcut_bench.methods.shared.shallow_network import SHALLOW_TRAINING, ShallowNetwork
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import as_tensor, batch_size_for, map_images, shrunk, to_float, to_uint8
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.trained import last_layer_of
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

OWN, PRETRAINED, SHALLOW = "the model's own features", "a pretrained encoder", "a shallow network"
SHADING = "the images' shading"
_SHALLOW_SIDE, _SHALLOW_STEPS, _MOST_FEATURES = 64, 400, 4096
_SHADING_PARTS, _STEEP = 6, 3.0


@dataclass(frozen=True)
class Seen:
    """What is kept of some images. They are read once, and may be too large to keep."""

    logits: Tensor
    own: Tensor | None
    small: Tensor
    encoder_keys: list[bytes]


@dataclass
class Viewer:
    model: LoadedModel
    encoder: FrozenEncoder | None
    cache: Path
    decoded: np.ndarray | None = None
    """All the images, where they have been decoded once for good."""
    shallow: list[ShallowNetwork] = field(default_factory=list)
    """One for each half of the searched images."""

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        return next(self.batches(rows, len(rows)))

    def batches(self, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        """Unless they are `decoded`, `rows` must be in order: images inside a table can only be read in turn."""
        wanted = set(rows.tolist())
        images = (image for row, image in enumerate(self.model.subject.rows.inputs) if row in wanted)
        for start in range(0, len(rows), size):
            if self.decoded is None:
                yield read_images(islice(images, size), self.model.preprocessing)
            else:
                yield self.decoded[rows[start : start + size]]

    def see(self, rows: np.ndarray, what: str, encoding: bool = True) -> Seen:
        kept: dict[str, Tensor] = {}
        subject, preprocessing = self.model.subject, self.model.preprocessing

        def keep(name: str, start: int, part: Tensor) -> None:
            # Small pieces, kept between the batches' large ones, would stop the freed memory from being used again.
            if name not in kept:
                kept[name] = part.new_empty(len(rows), *part.shape[1:])
            kept[name][start : start + len(part)] = part

        def batches() -> Iterator[np.ndarray]:
            shapes = [shape_of(preprocessing), *([self.encoder.shape] if self.encoder else [])]
            size = min(batch_size_for(shape, self.device) for shape in shapes)
            run = self.model.scorer and with_features(self.model.scorer)
            for start, pixels in zip(count(0, size), self.batches(rows, size)):
                if run:
                    keep("outputs", start, self.model.apply(run, pixels, rows[start : start + size].tolist()))
                keep("small", start, _small(pixels))
                progress(start + len(pixels), len(rows))
                yield pixels

        with counting(what) as progress:
            reading = batches()
            keys = self.encoder.encode(reading) if self.encoder and encoding else []
            deque(reading, 0)
        if (given := subject.probabilities) is not None:
            return Seen(torch.tensor(given[rows]).float().clamp_min(1e-9).log(), None, kept["small"], keys)
        if "outputs" not in kept:  # `fix` has yet to train its model.
            return Seen(torch.zeros(len(rows), 0), None, kept["small"], keys)
        logits, own = kept["outputs"].tensor_split([len(subject.rows.classes)], 1)
        return Seen(logits, own if own.shape[1] else None, kept["small"], keys)

    def train_shallow(self, small: Tensor, answers: Tensor, halves: Tensor) -> None:
        """Each network learns the model's answers on one half, so that the other half can test what it finds."""
        k = len(self.model.subject.rows.classes)
        nets, training = Networks(ModelSettings(), small.shape[1:], k), TrainingSettings(steps=_SHALLOW_STEPS)
        with counting("Training shallow networks") as progress:
            for half in (0, 1):
                trainer = Trainer(nets, training, 0, self.device, self.cache)
                trainer.progress = lambda _, step, steps: progress(len(self.shallow) * steps + step, 2 * steps)
                split = Split(small[halves == half].to(self.device), answers[halves == half].to(self.device), k)
                self.shallow.append(trainer.stage(ShallowNetwork, split, training=SHALLOW_TRAINING, width=16, q=0.7))

    def points(self, view: str, seen: Seen) -> list[Tensor]:
        """For each half's rule, the features of all these images."""
        if view == SHALLOW:
            return [map_images(network.features, seen.small, self.device).cpu() for network in self.shallow]
        if view == OWN:
            assert seen.own is not None
            return [seen.own] * 2
        if view == SHADING:
            return [map_images(_shading, seen.small, torch.device("cpu"))] * 2
        assert self.encoder
        return [self.encoder.features(seen.encoder_keys)] * 2

    @property
    def device(self) -> torch.device:
        return self.model.device


def _shading(images: Tensor) -> Tensor:
    """How brightness slopes in each part of the image, which shows a vignette or a lamp. The other views miss those.

    In logarithms, shading adds the same to any image. Steep slopes are the edges of things, and count for little.
    """
    logarithms = (images[:, :3].mean(1, keepdim=True) + 0.02).log()
    slopes = [logarithms.diff(dim=dim) * images.shape[dim] / _STEEP for dim in (2, 3)]
    return torch.cat([F.adaptive_avg_pool2d(each / (1 + each**2), _SHADING_PARTS).flatten(1) for each in slopes], 1)


def _small(pixels: np.ndarray) -> Tensor:
    """For the shallow network. Shrinking wipes out a grain, so one more channel says how much each place had."""
    if max(pixels.shape[2:]) <= _SHALLOW_SIDE:
        return torch.from_numpy(pixels)
    images = to_float(as_tensor(pixels))
    grain = (images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)).abs().mean(1, keepdim=True)
    return shrunk(to_uint8(torch.cat([images, (4 * grain).sqrt()], 1)), _SHALLOW_SIDE)


def with_features(scorer: Scorer) -> Callable[[Tensor], Tensor]:
    """From images to the model's logits, followed by what its last layer read, if it has one."""
    if (found := last_layer_of(scorer)) is None:
        return scorer

    def run(images: Tensor) -> Tensor:
        read: list[Tensor] = []
        with found[0].register_forward_pre_hook(lambda _, inputs: read.append(inputs[0])):
            logits = scorer(images)
        return torch.cat([logits, _narrowed(read[0].reshape(images.shape[0], -1).float())], 1)

    return run


def _narrowed(features: Tensor) -> Tensor:
    """A flattened map may have a hundred thousand numbers. Sums of random ones keep the distances between images."""
    if (width := features.shape[1]) <= _MOST_FEATURES:
        return features
    draws = torch.tensor(random_for(0, "sums").randint(2 * _MOST_FEATURES, size=width), device=features.device)
    sums = features.new_zeros(features.shape[0], _MOST_FEATURES)
    return sums.index_add_(1, draws // 2, features * (1 - 2 * (draws % 2)))
