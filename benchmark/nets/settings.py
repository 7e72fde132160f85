"""The suite's `[model]` table."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from shortcut_bench.core.settings import Count, Natural, identity

MOST_TOKENS = 2048
"""About as many as the bytes that are kept of a text can fill."""
_FILE_ENDINGS = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")


def is_weights_file(weights: str) -> bool:
    is_name = weights == "imagenet" or re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights)
    return weights.lower().endswith(_FILE_ENDINGS) or not is_name


def encoder_folder(encoder: str) -> str:
    """The folder in `hf:./folder` or `timm:/folder`. Empty for any other encoder."""
    found = re.fullmatch(r"(?:timm|hf):((?:[./~\\]|[A-Za-z]:).*)", encoder)
    return found[1] if found else ""


@dataclass(frozen=True)
class ModelSettings:
    version: ClassVar[int] = 1
    """Raise it when a default changes."""

    encoder: str = "conv"
    """A registered encoder, `timm:NAME` or `hf:REPOSITORY`."""
    channels: Annotated[tuple[Count, ...], Meta(min_length=1)] = (16, 32, 64)
    """The widths of the `conv` encoder, and in reverse of the decoder (`conv2` and the like bring their own)."""
    head_width: Natural = 128
    """The hidden layer of every head. With 0, a head is one linear layer."""
    weights: str = ""
    """`imagenet`, a Hugging Face repository or a local file. Empty starts from random weights."""
    contents: str = ""
    """Filled in by the planner: a digest of the weights, and of a plugin encoder's source."""
    frozen: bool = False
    """Encode each image once, and train every method on those features."""
    max_tokens: Annotated[int, Meta(ge=0, le=MOST_TOKENS)] = 0
    """Longer texts are cut. The planner fills in a text encoder's own length, so it is 0 only for images."""
    trained: str = ""
    """`FILE.py:FUNCTION`, which returns the user's trained model. It takes the place of all the keys above."""
    outputs: Literal["auto", "logits", "probabilities"] = "auto"
    """What the trained model returns. `auto` takes outputs that never leave 0 to 1 for probabilities."""
    answers: tuple[float, ...] = ()
    """Filled in by the planner: what the trained model gives for a few fixed images."""

    def identity(self) -> dict[str, Any]:
        """The weights count by their contents, never by their path."""
        encoder = f"{self.encoder.partition(':')[0]}:" if encoder_folder(self.encoder) else self.encoder
        known_by = {"version": self.version, "encoder": encoder, "weights": bool(self.weights)}
        return identity(replace(self, answers=())) | known_by | {"trained": bool(self.trained)}
