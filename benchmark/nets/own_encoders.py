"""Building a user's encoder, so that `model.weights` is never silently ignored."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.encoders import EncoderFactory, ImageShape
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.weights import read_weights

_CURE = "Give a file with the encoder's own state dict, or load settings.weights in the encoder."


def build_own_encoder(factory: EncoderFactory, shape: ImageShape, settings: ModelSettings) -> nn.Module:
    ours_to_load = leaves_weights_to_us(factory, shape, settings)
    encoder = factory(shape, settings)
    if ours_to_load:
        try:
            encoder.load_state_dict(read_weights(Path(settings.weights)))
        except RuntimeError as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"model.weights does not fit {settings.encoder!r} ({cause}).\n{_CURE}") from None
    return encoder


def leaves_weights_to_us(factory: EncoderFactory, shape: ImageShape, settings: ModelSettings) -> bool:
    """Whether the encoder comes out the same with the weights as without. If so, they must be a file."""

    def state(weights: str) -> list[torch.Tensor]:
        with torch.random.fork_rng([]):
            return list(factory(shape, replace(settings, weights=weights)).state_dict().values())

    if not settings.weights:
        return False
    try:
        given, without = state(settings.weights), state("")
    except Exception:  # It cannot be built without them, or has a mistake that the real build will show.
        return False
    if len(given) != len(without) or not all(map(torch.equal, given, without)):
        return False
    if not Path(settings.weights).is_file():
        raise InputError(
            f"model.weights = {settings.weights!r} is no file, and {settings.encoder} ignores it.\n{_CURE}"
        )
    return True
