"""What a shortcut is: values, how often each goes with each class, and how a value is drawn on an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

import numpy as np
from msgspec import Meta

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.registry import Registry
from shortcut_bench.core.settings import Probability

Byte = Annotated[int, Meta(ge=0, le=255)]
Color = tuple[Byte, Byte, Byte]


@dataclass(frozen=True)
class Scene:
    """What `Shortcut.draw` may need besides the images."""

    class_names: list[str]
    """The names of the classes, in order."""
    random: np.random.RandomState
    """A NumPy `RandomState`. Take all randomness from it, so that the data is the same each time it is prepared."""
    split: int
    """0 for training images, 1 for validation, 2 for test."""
    data_root: Path
    """The folder with the data sets."""


@dataclass(frozen=True, kw_only=True)
class ShortcutKind:
    """Anything that `shortcut.kind` can name. Its fields are the keys of a suite's `[shortcut]` table."""

    version: ClassVar[int] = 1

    def fetch(self, data_root: Path) -> None:
        """Download what is missing. No other method may use the network."""

    def files(self, data_root: Path) -> list[Path]:
        """The files that the shortcut reads."""
        return []


@dataclass(frozen=True, kw_only=True)
class Shortcut(ShortcutKind):
    """The base class of a shortcut that is drawn on images. By default, value k goes with class k.

    Subclass it as a frozen dataclass, whose fields become keys of `[shortcut]`.
    """

    probability: Probability = 0.9
    """How often a training image has the value that goes with its class."""

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        """Return the images, uint8 (n, channels, height, width), with each one's value drawn. It may work in place."""
        raise InputError(f"{type(self).__name__} lacks a method.\nDefine draw(self, images, values, scene).")

    def value_names(self, class_names: list[str]) -> list[str]:
        """Return the name of each value."""
        return [f"mark of {name}" for name in class_names]

    def rates(self, class_names: list[str], distribution: str) -> np.ndarray:
        """Return each value's probability by class, (classes, values), for `training`, `train`, `neutral` or `anti`."""
        count = len(class_names)
        return agreement_rates(range(count), count, self.probability, distribution)


def drawn(shortcut: Shortcut, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
    result = np.asarray(shortcut.draw(images, values, scene))
    if result.dtype != np.uint8 or result.ndim != 4 or len(result) != len(images):
        raise InputError(
            f"{type(shortcut).__name__}.draw() returned {result.dtype} of shape {result.shape} "
            f"for {len(images)} images.\nReturn uint8 of shape (n, channels, height, width)."
        )
    return result


def agreement_rates(pairs: Sequence[int], values: int, probability: float, distribution: str) -> np.ndarray:
    """Class k has value pairs[k] at the distribution's rate, and the other values equally often.

    In `anti`, a class's own value is as rare as each of the others was in training.
    """
    agreement = {"neutral": 1 / values, "anti": (1 - probability) / (values - 1)}.get(distribution, probability)
    rates = np.full((len(pairs), values), (1 - agreement) / (values - 1))
    rates[np.arange(len(pairs)), list(pairs)] = agreement
    return rates


_BUILT_IN = ("patch", "color", "domino", "natural", "none", "mark", "watermark", "trace", "several")
_HOMES = {"none": "natural"}
SHORTCUTS: Registry[type[ShortcutKind]] = Registry(
    "shortcut kind", {name: f"shortcut_bench.datasets.shortcuts.{_HOMES.get(name, name)}" for name in _BUILT_IN}
)

S = TypeVar("S", bound=type[ShortcutKind])


def register_shortcut(name: str) -> Callable[[S], S]:
    """A class decorator that makes a `Shortcut` available as `shortcut.kind = NAME`. Put it above `@dataclass`."""

    def decorate(kind: S) -> S:
        if not (isinstance(kind, type) and issubclass(kind, ShortcutKind) and "__dataclass_fields__" in vars(kind)):
            raise TypeError("@register_shortcut goes above @dataclass(frozen=True), on a class that extends Shortcut")
        SHORTCUTS.add(name, kind)
        return kind

    return decorate


@dataclass(frozen=True, kw_only=True)
class OnPositives(Shortcut):
    """The rates of the Chroma-VAE paper's patch, for any shortcut that an image has (value 1) or lacks (0)."""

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
