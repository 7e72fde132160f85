"""Building a user's encoder, so that `model.weights` is never silently ignored."""

from pathlib import Path
from typing import Any

from torch import nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.encoders import EncoderFactory, ImageShape
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.weights import read_weights


def build_own_encoder(factory: EncoderFactory, shape: ImageShape, settings: ModelSettings) -> nn.Module:
    """An encoder that reads `settings.weights` loads them itself. For any other, we do."""
    read = set()

    class Watched(ModelSettings):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    watched = Watched(**vars(settings))
    read.clear()
    encoder = factory(shape, watched if settings.weights else settings)
    if not settings.weights or read & {"weights", "__dict__"}:
        return encoder
    cure = "Give a file with the encoder's own state dict, or read settings.weights in the encoder and load them there."
    if not Path(settings.weights).is_file():
        raise InputError(
            f"model.weights = {settings.weights!r} is not a file, and {settings.encoder} ignores it.\n{cure}"
        )
    try:
        encoder.load_state_dict(read_weights(Path(settings.weights)))
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"model.weights does not fit the encoder {settings.encoder!r} ({cause}).\n{cure}") from None
    return encoder
