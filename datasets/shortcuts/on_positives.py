"""The rates of the Chroma-VAE paper's patch, for any shortcut that an image either has or lacks."""

from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.shortcut import Shortcut


@dataclass(frozen=True, kw_only=True)
class OnPositives(Shortcut):
    """Value 1 has the shortcut, and value 0 lacks it."""

    probability: Probability = 0.9
    """How often a positive has it in training."""
    negative_probability: Probability = 0.0
    """How often a negative has it in training."""
    positives: tuple[str, ...] = ()
    """The classes that it marks. By default, the last."""

    def rates(self, class_names: list[str], distribution: str) -> np.ndarray:
        for name in self.positives:
            if name not in class_names:
                raise unknown_name("class", name, class_names, "shortcut.positives")
        positive = np.isin(class_names, self.positives or class_names[-1:])
        if positive.all():
            raise InputError("shortcut.positives names every class.\nLeave one out, or the shortcut tells nothing.")
        if self.negative_probability > self.probability:
            raise InputError(
                "shortcut.negative_probability is above shortcut.probability, so `anti` would not mislead.\n"
                "To mark another class most, name it in shortcut.positives."
            )
        on_positives, on_negatives = {
            "training": (self.probability, self.negative_probability),
            "train": (1.0, 0.0),
            "neutral": (0.0, 0.0),
            "anti": (0.0, 1.0),
        }[distribution]
        marked = np.where(positive, on_positives, on_negatives)
        return np.stack([1 - marked, marked], axis=1)


def blended(images: np.ndarray, colors: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """Paint each image with its colour, (n, channels), as far as `cover` says: (n, height, width), from 0 to 1."""
    return np.rint(images + cover[:, None] * (colors[:, :, None, None].astype(np.float32) - images)).astype(np.uint8)
