"""Bringing grey images with more than 8 bits a pixel down to 8."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from shortcut_bench.datasets.reading.unreadable import Unreadable

_BITS_PER_SAMPLE, _PHOTOMETRIC_INTERPRETATION = 258, 262
_WHITE_IS_ZERO = 0


def is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def stated_tones(image: Image.Image) -> tuple[bool, bool]:
    """Whether a deep TIFF's tags say that it has 12 bits, and that zero is white. Pillow acts on neither."""
    tags = getattr(image, "tag_v2", {}) if is_deep(image) else {}
    return tags.get(_BITS_PER_SAMPLE) == (12,), tags.get(_PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO


def to_8_bits(image: Image.Image, twelve_bits: bool, inverted: bool, preprocessing: Mapping[str, Any]) -> np.ndarray:
    white_level = preprocessing.get("white_level")
    values = np.nan_to_num(np.asarray(image, np.float32))
    low, high = 0.0, 1.0 if image.mode == "F" else 4095.0 if twelve_bits else 65535.0
    if white_level == "brightest":
        high = values.max()
    elif white_level is not None and not (image.mode == "F" and values.max() <= 1):
        values, high = values.clip(0), white_level
        if values.max() > high:
            raise Unreadable(f'has values up to {values.max():g}; raise data.white_level, or set it to "brightest"')
    # A recipe without the key is of a model that was trained on such images as they came out.
    elif "white_level" in preprocessing and high == 65535 and values.min() >= 0 and 0 < values.max() < high / 4:
        raise Unreadable(
            f"has 16 bits and no value above {values.max():g}, so it would be nearly black; set data.white_level "
            "to 4095 for 12 bits, to brightest to stretch each image, or to 65535 to keep them as they are"
        )
    if values.min() < low or values.max() > high:
        low, high = values.min(), values.max()
    return scaled(values, low, high, inverted)


def scaled(values: np.ndarray, low: float, high: float, inverted: bool = False) -> np.ndarray:
    pixels = np.rint((values - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8)
    return 255 - pixels if inverted else pixels
