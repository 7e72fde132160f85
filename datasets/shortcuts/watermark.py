"""A line of text that shows through the image, at a random place."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta
from PIL import Image, ImageDraw, ImageFont

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.shortcut import Color, OnPositives, Scene, blended, register_shortcut

_LONGEST = 100


@register_shortcut("watermark")
@dataclass(frozen=True, kw_only=True)
class Watermark(OnPositives):
    strength: Probability = 0.7
    """The text's opacity. At 0 nothing is drawn."""
    text: str = "COPY"
    color: Color = (255, 255, 255)
    width: Annotated[float, Meta(gt=0, le=1)] = 0.7
    """The text's width, as a share of the image's."""

    def __post_init__(self) -> None:
        if not (self.text.strip() and self.text.isascii() and self.text.isprintable() and len(self.text) <= _LONGEST):
            raise InputError(
                f"shortcut.text cannot be {self.text!r}.\n"
                f"Give one line of 1 to {_LONGEST} ASCII letters, digits and punctuation: the font has no others."
            )

    def value_names(self, class_names: list[str]) -> list[str]:
        return ["no watermark", "watermark"]

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        if images.shape[1] == 1 and len(set(self.color)) > 1:
            images = images.repeat(3, axis=1)
        channels, height, width = images.shape[1:]
        cover = self.strength * _lettering(self.text, height, max(1, round(self.width * width)))[None]
        color, marked = np.array([self.color[:channels]]), np.flatnonzero(values == 1)
        room = np.subtract((height, width), cover.shape[1:]) + 1
        corners = (scene.random.random_sample((len(marked), 2)) * room).astype(int)
        for row, (top, left) in zip(marked, corners, strict=True):
            box = images[row : row + 1, :, top : top + cover.shape[1], left : left + cover.shape[2]]
            box[:] = blended(box, color, cover)
        return images


@cache
def _lettering(text: str, height: int, width: int) -> np.ndarray:
    """From 0 to 1, as large as fits. It is set large and bold, then shrunk, so that it shows on small images too."""
    font = ImageFont.load_default(128)
    left, top, right, bottom = map(int, font.getbbox(text, stroke_width=4))
    page = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(page).text((-left, -top), text, 255, font, stroke_width=4)
    scale = min(width / page.width, height / page.height)
    size = max(1, round(page.width * scale)), max(1, round(page.height * scale))
    return np.asarray(page.resize(size, Image.Resampling.BOX), np.float32) / 255
