"""Comparing a frozen encoder's features with sentences, through the text half of an image-text model."""

import json
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.errors import InputError, NotApplicable
from shortcut_bench.nets.hub_files import find_folder, load_transformer, refusing
from shortcut_bench.nets.settings import ModelSettings

_SCALE = 100
"""CLIP's inverse temperature. It changes the probabilities, and no prediction."""


class SentenceHead(nn.Module):
    """Scores features by their cosine with each sentence."""

    directions: Tensor
    projection: Tensor

    def __init__(self, directions: Tensor | None = None, projection: Tensor | None = None) -> None:
        """directions: (sentences, d), of length 1. projection: (d, features), unless the features have that space."""
        super().__init__()
        for name, given in (("directions", directions), ("projection", projection)):
            self.register_buffer(name, torch.empty(0, 0) if given is None else given.clone())

    def forward(self, features: Tensor) -> Tensor:
        shared = features @ self.projection.T if self.projection.numel() else features
        return _SCALE * F.normalize(shared) @ self.directions.T


def sentence_head(model: ModelSettings, sentences: tuple[str, ...]) -> SentenceHead:
    """On the CPU."""
    folder = find_folder(model.encoder, download=False) if model.frozen and model.encoder.startswith("hf:") else None
    if not folder or "text_config" not in json.loads((folder / "config.json").read_bytes()):
        raise NotApplicable("it needs a frozen encoder with a text half, such as hf:google/siglip-base-patch16-224")
    return SentenceHead(*_embedded(folder, model.contents, sentences))


def values_from_words(model: ModelSettings, features: Tensor, words: tuple[str, ...]) -> Tensor:
    """For each row of this frozen encoder's features, the position of the sentence that fits it best."""
    values: Tensor = sentence_head(model, words)(features.cpu()).argmax(1)
    return values


@cache
def _embedded(folder: Path, contents: str, sentences: tuple[str, ...]) -> tuple[Tensor, Tensor | None]:
    from transformers import PreTrainedTokenizerFast  # SigLIP's own class needs another package, for the same tokens.

    with refusing(f"the text half in {folder} does not load", "Name a whole CLIP or SigLIP model, with its tokenizer."):
        with torch.random.fork_rng([]):
            network, _ = load_transformer(folder)
        length = network.config.text_config.max_position_embeddings
        # SigLIP reads its last position, so it must be padded as in its training.
        tokens = PreTrainedTokenizerFast.from_pretrained(folder)(sentences, padding="max_length", max_length=length)
        for sentence, ids in zip(sentences, tokens["input_ids"], strict=True):
            if len(ids) > length:
                raise InputError(f"{sentence[:60]!r}... is over the encoder's {length} tokens.\nShorten it.")
        with torch.no_grad():
            vectors = network.get_text_features(**tokens.convert_to_tensors("pt")).pooler_output
        projection = network.visual_projection.weight.detach() if hasattr(network, "visual_projection") else None
    return F.normalize(vectors), projection
