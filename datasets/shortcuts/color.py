"""The whole image in one colour for each class, as in ColoredMNIST."""

from colorsys import hsv_to_rgb
from dataclasses import dataclass

import numpy as np

from shortcut_bench.datasets.shortcut import Color, Scene, Shortcut, register_shortcut

_NAMED = {(255, 0, 0): "red", (0, 255, 0): "green", (0, 0, 255): "blue"}
_LUMA = np.array([299, 587, 114], np.uint32)


@register_shortcut("color")
@dataclass(frozen=True, kw_only=True)
class Tint(Shortcut):
    """Class 0 goes with red and class 1 with green. More classes get evenly spaced hues."""

    def value_names(self, class_names: list[str]) -> list[str]:
        return [_NAMED.get(color, "#{:02x}{:02x}{:02x}".format(*color)) for color in _palette(len(class_names))]

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        if images.shape[1] == 3:
            images = (np.einsum("nchw,c->nhw", images, _LUMA)[:, None] + 500) // 1000
        colors = np.array(_palette(len(scene.class_names)), np.uint16)[values]
        return ((images.astype(np.uint16) * colors[:, :, None, None] + 127) // 255).astype(np.uint8)


def _palette(classes: int) -> list[Color]:
    hues = (hsv_to_rgb(index / max(classes, 3), 1, 255) for index in range(classes))
    return [(round(red), round(green), round(blue)) for red, green, blue in hues]
