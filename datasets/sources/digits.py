"""scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak, 1998), enlarged with small turns and shifts."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from shortcut_bench.datasets.source import LabelledImages, Size, Source, register_source
from shortcut_bench.datasets.sources.mnist import DIGIT_NAMES, class_of_each
from shortcut_bench.datasets.splits.sampling import divide, random_for

_FILE = "sklearn/datasets/data/digits.csv.gz"
_MOST_DEGREES = 10.0
_MOST_SHIFT = 0.5
"""In pixels of the 8×8 original."""


@register_source("digits")
@dataclass(frozen=True, kw_only=True)
class Digits(Source):
    size: Size = 16
    channels: Literal[1, 3] = 1
    private: bool = False
    classes: tuple[str | int, ...] = ("0-4", "5-9")
    train_size: Annotated[int, Meta(ge=16, le=1_000_000)] = 10_000
    """How many training images are made from the training digits."""
    eval_copies: Annotated[int, Meta(ge=1, le=100)] = 3
    """How many images are made from each validation and test digit."""

    loads_pixels = True

    def __post_init__(self) -> None:
        class_of_each(self.classes, DIGIT_NAMES)
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share leave nothing to train on.\nLower them.")

    def files(self, data_root: Path) -> list[Path]:
        return []

    def load(self, data_root: Path) -> LabelledImages:
        # Importing scikit-learn for its load_digits would take longer than making all of the images.
        table = np.loadtxt(str(distribution("scikit-learn").locate_file(_FILE)), delimiter=",")
        digits, own_labels = table[:, :-1].reshape(-1, 8, 8), table[:, -1].astype(int)
        labels = class_of_each(self.classes, DIGIT_NAMES)[own_labels]
        shares = (1 - self.validation_share - self.test_share, self.validation_share, self.test_share)
        splits = divide(own_labels, np.arange(len(labels)), shares, random_for(self.seed, "splits"))
        splits[labels < 0] = -1
        held_out = np.repeat(np.flatnonzero(splits > 0), self.eval_copies)
        training = random_for(self.seed, "digits").permutation(np.flatnonzero(splits == 0))
        parts = {"enlarge": held_out, "enlarge for training": np.resize(training, self.train_size)}
        originals = np.concatenate(list(parts.values()))
        # A random stream for each, so that the size of one changes no pixel of the other.
        images = [_enlarged(digits[rows], self.size, random_for(self.seed, name)) for name, rows in parts.items()]
        return LabelledImages(
            images=np.concatenate(images),
            labels=labels[originals],
            class_names=[str(name) for name in self.classes],
            splits=splits[originals],
            originals=originals,
            notes=[
                "Each digit is shown several times, slightly turned and shifted; all its versions are in one split."
            ],
        )


def _enlarged(digits: np.ndarray, size: int, random: np.random.RandomState) -> np.ndarray:
    from scipy.ndimage import affine_transform

    images = np.empty((len(digits), size, size), np.uint8)
    for index, draws in enumerate(random.uniform(-1, 1, (len(digits), 3))):
        angle = np.radians(_MOST_DEGREES * draws[0])
        matrix = 8 / size * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        offset = 3.5 - matrix.sum(axis=1) * (size - 1) / 2 + _MOST_SHIFT * draws[1:]
        ink = affine_transform(digits[index], matrix, offset, (size, size), order=1, mode="grid-constant")
        images[index] = np.rint(ink * (255 / 16))
    return images
