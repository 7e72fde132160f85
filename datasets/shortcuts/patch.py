"""A coloured rectangle that marks the positive class."""

from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.shortcut import Color, OnPositives, Scene, register_shortcut


@register_shortcut("patch")
@dataclass(frozen=True, kw_only=True)
class Patch(OnPositives):
    color: Color = (0, 0, 255)
    box: tuple[Probability, Probability, Probability, Probability] = (0.78125, 0.78125, 0.15625, 0.15625)
    """Top, left, height and width, as fractions of the image."""

    def __post_init__(self) -> None:
        top, left, height, width = self.box
        if min(height, width) == 0 or max(top + height, left + width) > 1 + 1e-9:
            raise InputError(
                f"shortcut.box = {list(self.box)} is empty or reaches outside the image.\n"
                "Give [top, left, height, width] as fractions, with top + height and left + width at most 1."
            )

    def value_names(self, class_names: list[str]) -> list[str]:
        return ["no patch", "patch"]

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        if images.shape[1] == 1 and len(set(self.color)) > 1:
            images = images.repeat(3, axis=1)
        top, left, height, width = self.box
        color = np.array(self.color[: images.shape[1]], np.uint8)[:, None, None]
        images[values == 1, :, _span(top, height, images.shape[2]), _span(left, width, images.shape[3])] = color
        return images


def _span(start: float, length: float, pixels: int) -> slice:
    count = max(1, round(length * pixels))
    first = min(round(start * pixels), pixels - count)
    return slice(first, first + count)
