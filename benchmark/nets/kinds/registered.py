"""The encoders that are registered under a name: ours, and users'."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

from shortcut_bench.core.code_versions import code_version
from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.encoders import ENCODERS, ImageShape, conv_widths
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.weights import IMAGENET, file_digest, find_weights, read_weights

MOST_WEIGHTS = 2_000_000_000
_CURE = "Give a file with the encoder's own state dict, or load settings.weights in the encoder."


class BuiltIn(EncoderKind):
    is_ours = True

    def resolved(self, image_size: int | None) -> ModelSettings:
        model = self.model
        if model.encoder not in IMAGENET and model.weights:
            raise InputError(
                f"model.weights is set, but the encoder {model.encoder!r} has no pretrained form.\n"
                f"Use one of {', '.join(IMAGENET)}, or --set 'model.weights=\"\"'."
            )
        smallest = 32 if model.encoder in IMAGENET else 2 ** len(conv_widths(model))
        if image_size is not None and image_size < smallest:
            raise InputError(
                f"the encoder {model.encoder!r} needs at least {smallest} pixels, and data.size is {image_size}.\n"
                'Raise data.size, or use model.encoder = "conv" with fewer model.channels.'
            )
        self._check_size(image_size or smallest)
        model = replace(model, contents=self.contents(download=True))
        if model.weights:
            self.build((3, smallest, smallest))  # stops here if the weights do not fit
        return model

    def contents(self, *, download: bool = False) -> str:
        return file_digest(find_weights(self.model, download=download)) if self.model.weights else ""

    def _check_size(self, image_size: int) -> None:
        """By arithmetic, since building such a network to see would take the login node's memory."""
        widths = () if self.model.encoder in IMAGENET else conv_widths(self.model)
        features = widths[-1] * (image_size >> len(widths)) ** 2 if widths else 512
        weights = features * self.model.head_width + sum(16 * inputs * outputs for inputs, outputs in pairwise(widths))
        if weights > MOST_WEIGHTS:
            raise InputError(
                f"this classifier would have {weights:,} weights, and the limit is {MOST_WEIGHTS:,}.\n"
                "Lower model.head_width or model.channels."
            )


class FromPlugin(EncoderKind):
    """Its `model.weights` are never silently ignored."""

    def resolved(self, image_size: int | None) -> ModelSettings:
        model = replace(self.model, contents=self.contents())
        if image_size:
            FromPlugin(model)._leaves_weights_to_us((3, image_size, image_size))  # stops here if nobody loads them
        return model

    def contents(self, *, download: bool = False) -> str:
        # The weights may be a file, a folder, or a name that only the encoder understands.
        path = Path(self.model.weights)
        files = sorted(file for file in (path, *path.rglob("*")) if file.is_file()) if path.is_absolute() else []
        return code_version(ENCODERS.get(self.name)) + ("".join(map(file_digest, files)) or self.model.weights)

    def build(self, shape: ImageShape) -> nn.Module:
        ours_to_load = self._leaves_weights_to_us(shape)
        encoder = super().build(shape)
        if ours_to_load:
            try:
                encoder.load_state_dict(read_weights(Path(self.model.weights), encoder.state_dict()))
            except RuntimeError as error:
                cause = " ".join(str(error).split())[:300]
                raise InputError(f"model.weights does not fit {self.name!r} ({cause}).\n{_CURE}") from None
        return encoder

    def _leaves_weights_to_us(self, shape: ImageShape) -> bool:
        """Whether the encoder comes out the same with the weights as without. If so, they must be a file."""

        def state(weights: str) -> list[torch.Tensor]:
            with torch.random.fork_rng([]):
                return list(ENCODERS.get(self.name)(shape, replace(self.model, weights=weights)).state_dict().values())

        if not (weights := self.model.weights):
            return False
        try:
            given, without = state(weights), state("")
        except Exception:  # It cannot be built without them, or has a mistake that the real build will show.
            return False
        if len(given) != len(without) or not all(map(torch.equal, given, without)):
            return False
        if not Path(weights).is_file():
            raise InputError(f"model.weights = {weights!r} is no file, and {self.name} ignores it.\n{_CURE}")
        return True
