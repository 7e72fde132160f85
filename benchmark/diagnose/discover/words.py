"""Guessing, with an image-text encoder, at words that tell a slice from the rest of its class."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from torch import Tensor

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError, NotApplicable
from shortcut_bench.datasets.reading.images import shape_of
from shortcut_bench.diagnose.discover.slices import Slice
from shortcut_bench.diagnose.discover.views import Viewer
from shortcut_bench.diagnose.frozen_encoder import frozen_encoder
from shortcut_bench.nets.sentences import sentence_head

WORDS, NONE = "hf:google/siglip-base-patch16-224", "none"
_BATCH, _MOST_WORDS, _LEAST_T = 4, 5, 3.0


def vocabulary() -> list[str]:
    lines = Path(__file__).with_name("words.txt").read_text(encoding="utf-8").splitlines()
    return [
        phrase.strip() for line in lines if not line.startswith("#") for phrase in line.split(",") if phrase.strip()
    ]


class Describer:
    """Compares images with sentences, by the image-text encoder of that name."""

    def __init__(self, name: str, sentences: tuple[str, ...], viewer: Viewer) -> None:
        shape = shape_of(viewer.model.preprocessing)
        self._encoder = frozen_encoder(f"hf:{name.removeprefix('hf:')}", shape, viewer.cache, viewer.device)
        try:
            self._head = sentence_head(self._encoder.model, sentences)
        except NotApplicable:
            raise InputError(f"{name} has no text half.\nName a CLIP or SigLIP model, such as {WORDS}.") from None

    def likeness(self, pixels: np.ndarray, progress: Callable[[int], None]) -> Tensor:
        """(images, sentences). `progress` is told how many images are done."""

        def batches() -> Iterator[np.ndarray]:
            for start in range(0, len(pixels), _BATCH):
                progress(start)
                yield pixels[start : start + _BATCH]

        scores: Tensor = self._head(self._encoder.features(self._encoder.encode(batches())))
        return scores


def guessed_words(
    name: str | None, examples: Mapping[Slice, tuple[np.ndarray, np.ndarray]], viewer: Viewer, notes: list[str]
) -> dict[Slice, list[str]]:
    """For each slice, the phrases that fit its examples better than those outside it."""
    if not examples or name is None or name == NONE:
        return {}
    phrases, sides = vocabulary(), [side for pair in examples.values() for side in pair]
    pixels, prompts = np.concatenate(sides), tuple(f"a photo of {phrase}." for phrase in phrases)
    try:
        with counting("Guessing words") as progress:
            progress(0, len(pixels))
            likeness = Describer(name, prompts, viewer).likeness(pixels, lambda done: progress(done, len(pixels)))
    except InputError as error:
        notes.append(f"It did without words: {str(error).splitlines()[0]}")
        return {}
    fits = likeness.split(list(map(len, sides)))
    pairs = zip(examples, fits[::2], fits[1::2], strict=True)
    return {each: [phrases[at] for at in telling_words(inside, outside)] for each, inside, outside in pairs}


def telling_words(inside: Tensor, outside: Tensor) -> list[int]:
    """From each image's likeness to each phrase. Some images are more like all phrases, which says nothing."""
    inside, outside = (each - each.mean(1, keepdim=True) for each in (inside, outside))
    lead = inside.mean(0) - outside.mean(0)
    is_steady = lead > _LEAST_T * (inside.var(0) / len(inside) + outside.var(0) / len(outside)).sqrt()
    return [at for at in lead.argsort(descending=True).tolist() if is_steady[at]][:_MOST_WORDS]
