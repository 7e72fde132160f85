"""Guessing, with an image-text encoder, at words that tell a slice from the rest of its class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.hub_files import find_folder

MOST_IMAGES = 200
_BATCH, _MOST_WORDS, _LEAST_T = 8, 5, 3.0


def vocabulary() -> list[str]:
    lines = Path(__file__).with_name("words.txt").read_text(encoding="utf-8").splitlines()
    return [
        phrase.strip() for line in lines if not line.startswith("#") for phrase in line.split(",") if phrase.strip()
    ]


def guess_words(encoder: str, pairs: Sequence[tuple[np.ndarray, np.ndarray]], device: torch.device) -> list[list[str]]:
    """For each pair of pixels in and outside a slice, the phrases that fit the first better."""
    from transformers import AutoImageProcessor, AutoModel, PreTrainedTokenizerFast
    from transformers.utils import logging

    folder, phrases = find_folder(encoder, download=True), vocabulary()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        model = AutoModel.from_pretrained(folder).to(device).eval()
        processor = AutoImageProcessor.from_pretrained(folder)
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)  # SigLIP's own class needs another package.
        length = model.config.text_config.max_position_embeddings
    except (AttributeError, ImportError, OSError, ValueError) as error:
        raise InputError(f"{encoder} cannot be read as an image-text encoder ({type(error).__name__}).") from None
    prompts = [f"a photo of {phrase}." for phrase in phrases]
    tokens = tokenizer(prompts, padding="max_length", max_length=length, return_tensors="pt")["input_ids"]
    sides = [torch.from_numpy(side).expand(-1, 3, -1, -1) for pair in pairs for side in pair]
    done, total, texts, images = 0, len(tokens) + sum(map(len, sides)), [], []
    with counting("Guessing words") as progress, torch.no_grad():
        for batch in tokens.split(_BATCH):
            texts.append(model.get_text_features(batch.to(device)).pooler_output)
            progress(done := done + len(batch), total)
        for batch in torch.cat(sides).split(_BATCH):
            fed = processor(list(batch.permute(0, 2, 3, 1).numpy()), return_tensors="pt")["pixel_values"]
            images.append(model.get_image_features(fed.to(device)).pooler_output)
            progress(done := done + len(batch), total)
    fits = (F.normalize(torch.cat(images)) @ F.normalize(torch.cat(texts)).T).cpu().split(list(map(len, sides)))
    return [[phrases[at] for at in telling_words(*pair)] for pair in zip(fits[::2], fits[1::2], strict=True)]


def telling_words(inside: Tensor, outside: Tensor) -> list[int]:
    """From each image's likeness to each phrase. Some images are more like all phrases, which says nothing."""
    inside, outside = (each - each.mean(1, keepdim=True) for each in (inside, outside))
    lead = inside.mean(0) - outside.mean(0)
    is_steady = lead > _LEAST_T * (inside.var(0) / len(inside) + outside.var(0) / len(outside)).sqrt()
    return [at for at in lead.argsort(descending=True).tolist() if is_steady[at]][:_MOST_WORDS]
