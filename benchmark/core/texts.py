"""Texts as an array, so that they are stored, compared and drawn into batches as images are.

An example is one text or a pair: int8, (texts, bytes), in UTF-8 and padded with zeros. A network tokenises its batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

MOST_BYTES = 8192
"""Of one text. That is well over 512 tokens in any script."""


def are_texts(shape: Sequence[int]) -> bool:
    """Whether examples of this shape are texts."""
    return len(shape) == 2


def packed(examples: Sequence[Sequence[str]], width: int | None = None) -> np.ndarray:
    """(examples, texts, width). By default, it is as wide as the longest text."""
    encoded = [[text.encode(errors="replace")[:MOST_BYTES] for text in example] for example in examples]
    return np.array(encoded, f"S{width or ''}")[..., None].view(np.int8)


def as_strings(examples: np.ndarray) -> list[Any]:
    """As users have them: a string for each example, or a tuple for each pair."""
    return [example if len(example) > 1 else example[0] for example in unpacked(examples)]


def unpacked(examples: np.ndarray) -> list[tuple[str, ...]]:
    encoded = np.ascontiguousarray(examples).view(f"S{examples.shape[2]}")[..., 0].tolist()
    return [tuple(text.decode(errors="ignore") for text in example) for example in encoded]
