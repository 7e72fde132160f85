"""The whole image in one colour for each class, as in ColoredMNIST."""

from colorsys import hsv_to_rgb
from dataclasses import dataclass

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.shortcut import Color, Scene, Shortcut, register_shortcut

_NAMED = {(255, 0, 0): "red", (0, 255, 0): "green", (0, 0, 255): "blue"}
_LUMA = np.array([299, 587, 114], np.uint32)


@register_shortcut("color")
@dataclass(frozen=True, kw_only=True)
class Tint(Shortcut):
    palette: tuple[Color, ...] = ()
    """Each class's colour, in order. By default they are evenly spaced hues, starting with red and green."""
    noise: Probability = 0.0
    """The deviation of Gaussian noise on each channel of an image's colour, as a share of the full range."""

    def __post_init__(self) -> None:
        if len(set(self.palette)) < len(self.palette):
            raise ValueError("the palette has a colour twice.\nGive each class its own.")

    def value_names(self, class_names: list[str]) -> list[str]:
        return [_NAMED.get(color, "#{:02x}{:02x}{:02x}".format(*color)) for color in self._colors(len(class_names))]

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        if images.shape[1] == 3:
            images = (np.einsum("nchw,c->nhw", images, _LUMA)[:, None] + 500) // 1000
        colors = np.array(self._colors(len(scene.class_names)))[values]
        if self.noise:
            colors = scene.random.normal(colors, 255 * self.noise).round().clip(0, 255)
        return ((images.astype(np.uint16) * colors.astype(np.uint16)[:, :, None, None] + 127) // 255).astype(np.uint8)

    def _colors(self, classes: int) -> list[Color]:
        if 0 < len(self.palette) < classes:
            raise InputError(
                f"shortcut.palette has too few colours: {len(self.palette)} for {classes} classes.\n"
                "Give one for each class, or set it to [] for evenly spaced hues."
            )
        hues = (hsv_to_rgb(index / max(classes, 3), 1, 255) for index in range(classes))
        return list(self.palette[:classes]) or [(round(red), round(green), round(blue)) for red, green, blue in hues]
