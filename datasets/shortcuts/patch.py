"""A coloured rectangle that marks the positive class."""

from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.shortcut import Color, Scene, Shortcut, register_shortcut


@register_shortcut("patch")
@dataclass(frozen=True, kw_only=True)
class Patch(Shortcut):
    probability: Probability = 0.9
    """How often a positive has the patch in training. No negative has it."""
    color: Color = (0, 0, 255)
    box: tuple[Probability, Probability, Probability, Probability] = (0.78125, 0.78125, 0.15625, 0.15625)
    """Top, left, height and width, as fractions of the image."""
    positives: tuple[str, ...] = ()
    """The classes that the patch marks. By default, the last."""

    def __post_init__(self) -> None:
        top, left, height, width = self.box
        if min(height, width) == 0 or max(top + height, left + width) > 1 + 1e-9:
            raise InputError(
                f"shortcut.box = {list(self.box)} is empty or reaches outside the image.\n"
                "Give [top, left, height, width] as fractions, with top + height and left + width at most 1."
            )

    def value_names(self, class_names: list[str]) -> list[str]:
        return ["no patch", "patch"]

    def rates(self, class_names: list[str], distribution: str) -> np.ndarray:
        for name in self.positives:
            if name not in class_names:
                raise unknown_name("class", name, class_names, "shortcut.positives")
        positive = np.isin(class_names, self.positives or class_names[-1:])
        if positive.all():
            raise InputError("shortcut.positives names every class.\nLeave one out, or the patch tells nothing.")
        on_positives, on_negatives = {
            "training": (self.probability, 0.0),
            "train": (1.0, 0.0),
            "neutral": (0.0, 0.0),
            "anti": (0.0, 1.0),
        }[distribution]
        patched = np.where(positive, on_positives, on_negatives)
        return np.stack([1 - patched, patched], axis=1)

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
