"""Three ways to look at an image: the model's own features, a pretrained encoder's, and a shallow network's."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.console import counting
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.core.task import Split
from shortcut_bench.datasets.reading.images import read_images, shape_of
from shortcut_bench.diagnose.loaded_model import LoadedModel
from shortcut_bench.methods.shared.shallow_network import SHALLOW_TRAINING, ShallowNetwork
from shortcut_bench.nets.features.cache import FeatureCache, image_key
from shortcut_bench.nets.features.encoding import KeyedImages, encode_into
from shortcut_bench.nets.features.precision import fastest_precision
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import as_tensor, batch_size_for, map_images, shrunk, to_float, to_uint8
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.trained import last_layer_of
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

OWN, PRETRAINED, SHALLOW = "the model's own features", "a pretrained encoder", "a shallow network"
_SHALLOW_SIDE, _SHALLOW_STEPS, _ENCODER_SIDES, _MOST_FEATURES = 64, 400, (64, 128), 4096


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
    encoder: ModelSettings | None
    cache: Path
    shallow: list[ShallowNetwork] = field(default_factory=list)
    """One for each half of the searched images."""

    def images(self, rows: np.ndarray) -> Iterator[Any]:
        """In the order of all, since those inside a table can only be read in turn."""
        wanted = set(rows.tolist())
        return (image for row, image in enumerate(self.model.subject.rows.inputs) if row in wanted)

    def see(self, rows: np.ndarray, what: str, encoding: bool = True) -> Seen:
        kept: dict[str, Tensor] = {}
        subject, preprocessing = self.model.subject, self.model.preprocessing

        def keep(name: str, start: int, part: Tensor) -> None:
            # Small pieces, kept between the batches' large ones, would stop the freed memory from being used again.
            if name not in kept:
                kept[name] = part.new_empty(len(rows), *part.shape[1:])
            kept[name][start : start + len(part)] = part

        def batches() -> Iterator[np.ndarray]:
            size = min(batch_size_for(shape, self.device) for shape in (shape_of(preprocessing), self._encoder_shape))
            run, images = self.model.scorer and _with_features(self.model.scorer), self.images(rows)
            for start in range(0, len(rows), size):
                pixels = read_images(islice(images, size), preprocessing)
                if run:
                    keep("outputs", start, self.model.apply(run, pixels, rows[start : start + size].tolist()))
                keep("small", start, _small(pixels))
                progress(start + len(pixels), len(rows))
                yield pixels

        with counting(what) as progress:
            keys = self._encoded(batches(), self.encoder if encoding else None)
        if (given := subject.probabilities) is not None:
            return Seen(torch.tensor(given[rows]).float().clamp_min(1e-9).log(), None, kept["small"], keys)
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
        assert self.encoder
        parts = self._features_of(self.encoder).find(seen.encoder_keys)
        found = {key: row for keys, rows in parts for key, row in zip(keys, rows, strict=True)}
        return [torch.from_numpy(np.stack([found[key] for key in seen.encoder_keys]))] * 2

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def _encoder_shape(self) -> tuple[int, int, int]:
        channels, *sides = shape_of(self.model.preprocessing)
        side = int(np.clip(max(sides), *_ENCODER_SIDES))
        return channels, side, side

    def _features_of(self, encoder: ModelSettings) -> FeatureCache:
        return FeatureCache(self.cache, encoder, self._encoder_shape, fastest_precision(self.device))

    def _encoded(self, batches: Iterator[np.ndarray], encoder: ModelSettings | None) -> list[bytes]:
        """Go through the batches, and put what is not yet there in the encoder's cache. Return the images' keys."""
        keys: list[bytes] = []
        if encoder is None:
            deque(batches, 0)
            return keys
        cache, shape = self._features_of(encoder), self._encoder_shape

        def unknown() -> Iterator[KeyedImages]:
            known = cache.keys()
            for pixels in batches:
                resized = to_uint8(
                    F.interpolate(to_float(as_tensor(pixels)), shape[1:], mode="bilinear", antialias=True)
                )
                keys.extend(own := list(map(image_key, resized)))
                if new := [at for at, key in enumerate(own) if key not in known]:
                    yield [own[at] for at in new], resized[new]

        with locked(cache.lock, "another process that is using the same encoder"):
            encode_into(cache, kind_of(encoder).frozen(shape), unknown(), self.device, usable_cores(), lambda _: None)
        return keys


def _small(pixels: np.ndarray) -> Tensor:
    """For the shallow network. Shrinking wipes out a grain, so one more channel says how much each place had."""
    if max(pixels.shape[2:]) <= _SHALLOW_SIDE:
        return torch.from_numpy(pixels)
    images = to_float(as_tensor(pixels))
    grain = (images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)).abs().mean(1, keepdim=True)
    return shrunk(to_uint8(torch.cat([images, (4 * grain).sqrt()], 1)), _SHALLOW_SIDE)


def _with_features(scorer: Scorer) -> Callable[[Tensor], Tensor]:
    """From images to the model's logits, followed by what its last layer read, if it has one."""
    if (found := last_layer_of(scorer)) is None:
        return scorer

    def run(images: Tensor) -> Tensor:
        read: list[Tensor] = []
        with found[0].register_forward_pre_hook(lambda _, inputs: read.append(inputs[0])):
            logits = scorer(images)
        return torch.cat([logits, _narrowed(read[0].reshape(len(images), -1).float())], 1)

    return run


def _narrowed(features: Tensor) -> Tensor:
    """A flattened map may have a hundred thousand numbers. Sums of random ones keep the distances between images."""
    if (width := features.shape[1]) <= _MOST_FEATURES:
        return features
    draws = torch.randint(2 * _MOST_FEATURES, (width,), generator=torch.Generator().manual_seed(0)).to(features.device)
    return features.new_zeros(len(features), _MOST_FEATURES).index_add_(1, draws // 2, features * (1 - 2 * (draws % 2)))
