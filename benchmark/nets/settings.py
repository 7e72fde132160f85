"""The suite's `[model]` table."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from shortcut_bench.core.settings import Count, identity

_FILE_ENDINGS = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")


def is_weights_file(weights: str) -> bool:
    is_name = weights == "imagenet" or re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights)
    return weights.lower().endswith(_FILE_ENDINGS) or not is_name


@dataclass(frozen=True)
class ModelSettings:
    encoder: str = "conv"
    """A registered encoder."""
    channels: Annotated[tuple[Count, ...], Meta(min_length=1)] = (16, 32, 64)
    """The widths of the `conv` encoder, and in reverse of the decoder (`conv2` and `conv4` bring their own)."""
    head_width: Count = 128
    """The hidden layer of every head."""
    weights: str = ""
    """`imagenet`, a Hugging Face repository or a local file. Empty starts from random weights."""
    contents: str = ""
    """Filled in by the planner: a digest of the weights, and of a plugin encoder's source."""

    def identity(self) -> dict[str, Any]:
        """The weights count by their contents, never by their path."""
        return identity(self) | {"weights": bool(self.weights)}
