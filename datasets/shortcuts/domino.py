"""An MNIST digit above the image: digit k goes with class k."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.reading.images import fit_pixels
from shortcut_bench.datasets.shortcut import Scene, Shortcut, register_shortcut
from shortcut_bench.datasets.sources.mnist import Mnist


@register_shortcut("domino")
@dataclass(frozen=True, kw_only=True)
class Domino(Shortcut):
    probability: Probability = 1.0

    def fetch(self, data_root: Path) -> None:
        Mnist().fetch(data_root)

    def files(self, data_root: Path) -> list[Path]:
        return Mnist().files(data_root)

    def value_names(self, class_names: list[str]) -> list[str]:
        if len(class_names) > 10:
            raise InputError(
                f'shortcut.kind = "domino" has ten digits, and the data has {len(class_names)} classes.\n'
                "Use fewer classes, or another kind of shortcut."
            )
        return [f"digit {digit}" for digit in range(len(class_names))]

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        times = tuple(path.stat().st_mtime_ns for path in self.files(scene.data_root))
        digits, labels, splits = _digits(scene.data_root, times)
        draws = scene.random.random_sample(len(images))
        chosen = np.zeros(len(images), np.int64)
        for digit in np.unique(values):
            candidates = np.flatnonzero((labels == digit) & (splits == scene.split))
            if not len(candidates):
                raise InputError(f"the MNIST files under {scene.data_root} lack the digit {digit}.\nFetch them again.")
            chosen[values == digit] = candidates[(draws[values == digit] * len(candidates)).astype(np.int64)]
        above = fit_pixels(digits[chosen], Mnist(size=images.shape[3]).preprocessing())
        return np.concatenate([above.repeat(images.shape[1], axis=1), images], axis=2)


@lru_cache(maxsize=1)
def _digits(data_root: Path, file_times: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last sixth of MNIST's training digits go to validation, so that no digit is in two splits."""
    digits, labels, splits = Mnist().read(data_root)
    training = np.count_nonzero(splits == 0)
    splits[training - training // 6 : training] = 1
    return digits, labels, splits
