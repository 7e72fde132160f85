"""All that the rest of the package may ask about an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shortcut_bench.core.data import PreparedData
from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.encoders import ENCODERS, ImageShape
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.known_models import KnownModels


class TrainedLayer(NamedTuple):
    """The linear layer that turns an encoder's features into the scores of the model that it came from."""

    state: dict[str, Tensor]
    is_its_own: bool
    """False if the model ends in no linear layer. Its features are then its scores, which this layer passes on."""


@dataclass(frozen=True)
class EncoderKind(ABC):
    model: ModelSettings

    is_ours = False
    """Whether we know that it keeps no Python state, which a CUDA graph would silently freeze."""
    is_a_classifier = False
    """Whether it comes with a `last_layer` for the task."""

    @property
    def name(self) -> str:
        return self.model.encoder

    @property
    def is_pretrained(self) -> bool:
        return bool(self.model.weights)

    @abstractmethod
    def resolved(self, image_size: int | None) -> ModelSettings:
        """For the planner: the checked settings, with the weights fetched and `contents` filled in."""

    def examined(self, shape: Callable[[], ImageShape], known: KnownModels) -> ModelSettings:
        """For the planner, once it is resolved: with whatever only running it shows."""
        return self.model

    @abstractmethod
    def contents(self, *, download: bool = False) -> str:
        """A digest of what the settings only point to: the user's code, then the weights."""

    def architecture(self) -> list[Any]:
        """What decides its features, besides its contents."""
        return [self.model.identity()["encoder"], self.model.channels]

    def build(self, shape: ImageShape) -> nn.Module:
        return ENCODERS.get(self.model.encoder)(shape, self.model)

    def trainable(self, shape: ImageShape) -> tuple[nn.Module, int]:
        """The encoder, and the length of its output."""
        encoder = self.build(shape)
        with torch.no_grad():
            n_features = encoder.eval()(torch.zeros(1, *shape)).shape[1]
        return encoder.train(), n_features

    def frozen(self, shape: ImageShape, n_classes: int = 0) -> nn.Module:
        """It turns images into features. Without pretrained weights, it has the same random ones always."""
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            encoder, _ = self.trainable(shape)
        return encoder.eval().requires_grad_(False)

    def notes_on(self, data: PreparedData, cache: Path) -> list[str]:
        """What a table must say of the way that it reads this data."""
        return []

    def last_layer(self, shape: ImageShape, n_classes: int) -> TrainedLayer | None:
        return None

    def as_saved(self) -> ModelSettings:
        """For a finished model's file. Unless it is frozen, its pretrained weights are part of the saved ones."""
        return self.model if self.model.frozen else replace(self.model, weights="")

    def found_again(self, saved: Path, moved_to: Path | None, trained: str | None) -> ModelSettings:
        """A model's file does not hold a frozen encoder, so its weights are fetched and checked."""
        if not (self.model.frozen and self.model.weights):
            return self.model
        return self._fetched(replace(self.model, weights=str(moved_to or self.model.weights)), saved)

    def _fetched(self, model: ModelSettings, saved: Path) -> ModelSettings:
        cure = "Give the file or folder of the encoder that it was trained with: load_model(..., encoder=PATH)."
        try:
            contents = replace(self, model=model).contents(download=True)
        except InputError as error:
            raise InputError(f"{saved} needs its encoder: {str(error).splitlines()[0]}\n{cure}") from None
        if model.frozen and not self._has_weights_of(contents):
            raise InputError(f"{saved} was trained on the features of other weights than those found.\n{cure}")
        return model

    def _has_weights_of(self, contents: str) -> bool:
        """A user's code, which comes first, may have been edited."""
        return contents[-16:] == self.model.contents[-16:]
