"""A frozen encoder's features of a user's images, in the fastest precision, and cached as a suite's are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.machine import usable_cores
from shortcut_bench.launch.gpu_check import open_checked
from shortcut_bench.nets.encoders import ImageShape
from shortcut_bench.nets.features.cache import FeatureCache, image_key
from shortcut_bench.nets.features.encoding import KeyedImages, encode_into
from shortcut_bench.nets.features.precision import fastest_precision
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.nets.pixels import as_tensor, to_float, to_uint8
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.cache.locks import locked


@dataclass(frozen=True)
class FrozenEncoder:
    model: ModelSettings
    shape: ImageShape
    """Other images are resized to it."""
    cache: Path
    device: torch.device

    def encode(self, batches: Iterable[np.ndarray]) -> list[bytes]:
        """Put what is not yet there in the cache, and return every image's key."""
        cache, keys = self._features, list[bytes]()

        def unknown() -> Iterator[KeyedImages]:
            known = cache.keys()
            for pixels in map(self._resized, batches):
                keys.extend(own := list(map(image_key, pixels)))
                if new := [at for at, key in enumerate(own) if key not in known]:
                    yield [own[at] for at in new], pixels[new]

        with locked(cache.lock, "another process that is using the same encoder"):
            encode_into(cache, self.network, unknown(), self.device, usable_cores(), lambda _: None)
        return keys

    def features(self, keys: list[bytes]) -> Tensor:
        found = {key: row for own, rows in self._features.find(keys) for key, row in zip(own, rows, strict=True)}
        return torch.from_numpy(np.stack([found[key] for key in keys]))

    @cached_property
    def network(self) -> nn.Module:
        return kind_of(self.model).frozen(self.shape)

    @property
    def _features(self) -> FeatureCache:
        doubt = open_checked(str(self.device), self.cache)
        return FeatureCache(self.cache, self.model, self.shape, fastest_precision(self.device, doubt))

    def _resized(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[1:] == self.shape:
            return pixels
        return to_uint8(F.interpolate(to_float(as_tensor(pixels)), self.shape[1:], mode="bilinear", antialias=True))


def frozen_encoder(name: str, shape: ImageShape, cache: Path, device: torch.device) -> FrozenEncoder:
    """This fetches its weights."""
    return FrozenEncoder(resolve_model({"encoder": name, "frozen": True}, None), shape, cache, device)
