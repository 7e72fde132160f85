"""A small mark whose place, size, shape, colour and opacity differ from image to image."""

from collections.abc import Callable
from colorsys import hsv_to_rgb
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.shortcut import Color, OnPositives, Scene, blended, register_shortcut

Shape = Literal["square", "disc", "ring", "cross", "triangle", "line"]
_Side = Annotated[float, Meta(gt=0, le=1)]

# How far a point lies outside each shape, whose box reaches from -1 to 1.
_OUTSIDE: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "square": lambda x, y: np.maximum(abs(x), abs(y)) - 0.85,
    "disc": lambda x, y: np.hypot(x, y) - 1,
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.75) - 0.25,
    "cross": lambda x, y: np.maximum(np.minimum(abs(x), abs(y)) - 0.33, np.maximum(abs(x), abs(y)) - 1),
    "triangle": lambda x, y: np.maximum(y - 0.6, 0.866 * abs(x) - 0.5 * y - 0.6),
    "line": lambda x, y: np.maximum(abs(x) - 1, abs(y) - 0.3),
}


@register_shortcut("mark")
@dataclass(frozen=True, kw_only=True)
class Mark(OnPositives):
    strength: Probability = 1.0
    """The opacity of the plainest mark. At 0 nothing is drawn."""
    fading: Probability = 0.3
    """Each mark loses a random part of its opacity, up to this share."""
    smallest: _Side = 0.12
    largest: _Side = 0.22
    """A mark's width, as a share of the image's shorter side."""
    shapes: Annotated[tuple[Shape, ...], Meta(min_length=1)] = ("square", "disc", "ring", "cross", "triangle")
    colors: tuple[Color, ...] = ()
    """By default, a bright colour of any hue."""

    def __post_init__(self) -> None:
        if self.smallest > self.largest:
            raise InputError(
                f"shortcut.smallest = {self.smallest:g} is above shortcut.largest = {self.largest:g}.\n"
                "Set both, with the smaller number first."
            )

    def value_names(self, class_names: list[str]) -> list[str]:
        return ["no mark", "mark"]

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        if images.shape[1] == 1 and not (self.colors and all(len(set(color)) == 1 for color in self.colors)):
            images = images.repeat(3, axis=1)
        marked = values == 1
        *outline, fade, hue = scene.random.random_sample((np.count_nonzero(marked), 7)).T
        if self.colors:
            colors = np.array(self.colors)[(hue * len(self.colors)).astype(int), : images.shape[1]]
        else:
            colors = np.array([hsv_to_rgb(each, 1, 255) for each in hue]).reshape(-1, 3)
        opacity = self.strength * (1 - self.fading * fade)
        cover = self._cover(np.array(outline), *images.shape[2:]) * opacity[:, None, None]
        images[marked] = blended(images[marked], colors, cover)
        return images

    def _cover(self, draws: np.ndarray, height: int, width: int) -> np.ndarray:
        """How much of each pixel each mark covers. `draws` has five rows of uniform numbers."""
        size, down, across, turn, shape = draws[:, :, None, None]
        radius = (self.smallest + size * (self.largest - self.smallest)) * min(height, width) / 2
        y = (np.arange(height)[:, None] + 0.5 - radius - down * (height - 2 * radius)) / radius
        x = (np.arange(width) + 0.5 - radius - across * (width - 2 * radius)) / radius
        cos, sin = np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)
        x, y = cos * x + sin * y, cos * y - sin * x
        outside = np.zeros_like(x)
        for index, name in enumerate(self.shapes):
            chosen = (shape.ravel() * len(self.shapes)).astype(int) == index
            outside[chosen] = _OUTSIDE[name](x[chosen], y[chosen])
        return np.clip(0.5 - outside * radius, 0, 1)
