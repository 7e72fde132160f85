"""Reading an image as people save it, and bringing it to a suite's shape."""

import io
import os
import struct
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.limits import MAX_PIXELS
from shortcut_bench.datasets.reading import scans
from shortcut_bench.datasets.reading.unreadable import Missing, Unreadable, unidentified, unreadable_images

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF")
"""Pillow knows more, but hands some, such as PostScript, to other programs."""
_ORIENTATION = 0x0112
# Photo editors write more than Pillow's 1 MB into one text chunk. Its limit on all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


@dataclass(frozen=True, slots=True)
class Embedded:
    """An image file's bytes, from a table's cell."""

    content: bytes
    place: str

    def __str__(self) -> str:
        return self.place


def read_images(images: Iterable[Any], preprocessing: Mapping[str, Any]) -> np.ndarray:
    """Paths or PIL images as uint8 (n, channels, height, width), read as the suite's own images were."""
    pixels, problems = read_some([*images], preprocessing)
    if problems:
        raise unreadable_images(problems)
    return pixels


def read_some(images: Sequence[Any], preprocessing: Mapping[str, Any], start: int = 0) -> tuple[np.ndarray, list[str]]:
    """The pixels, and a line for each image that cannot be read. `start` is the first one's number."""
    pixels, problems = np.zeros((len(images), *shape_of(preprocessing)), np.uint8), []
    for index, image in enumerate(images):
        try:
            pixels[index] = read_image(image, preprocessing)
        except Unreadable as cause:
            problems.append(f"{name_of(image, start + index)}: {cause}")
    return pixels, problems


def read_image(item: Any, preprocessing: Mapping[str, Any]) -> np.ndarray:
    return fit(as_shown(item, preprocessing), preprocessing)


def as_shown(item: Any, preprocessing: Mapping[str, Any]) -> Image.Image:
    """As a viewer shows it, at its own size."""
    if isinstance(item, Image.Image):
        return _plain(item, preprocessing)
    if not isinstance(item, str | os.PathLike | zipfile.Path | Embedded):
        raise Unreadable(f"is a {type(item).__name__}, not a path or a PIL image")
    try:
        if isinstance(item, zipfile.Path):
            return _decode(io.BytesIO(item.root.read(item.at)), preprocessing)
        if isinstance(item, Embedded):
            return _decode(io.BytesIO(item.content), preprocessing)
        if not Path(item).is_file():
            raise Unreadable("is not a file") if Path(item).exists() else Missing()
        with Path(item).open("rb") as file:
            return _decode(file, preprocessing)
    except (Unreadable, InputError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Unreadable(f"has more than {MAX_PIXELS:,} pixels, which is the limit") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file.
        denied = getattr(error, "strerror", None)
        raise Unreadable(f"cannot be read ({denied})" if denied else f"is damaged ({error})") from None


def holds_image(path: Path) -> bool:
    """By content, for a file whose name does not say."""
    with suppress(Exception):  # Pillow raises many types.
        if path.is_file():
            _opened(path).close()
            return True
    return scans.is_dicom_image(path)


def fit(image: Image.Image, preprocessing: Mapping[str, Any]) -> np.ndarray:
    channels, height, width = shape_of(preprocessing)
    crop = preprocessing["crop"]
    resample = Image.Resampling[preprocessing["interpolation"].upper()]
    image = image.convert("L" if channels == 1 else "RGB")
    if (border := preprocessing.get("border")) and image.size == (border["side"], border["side"]):
        image = ImageOps.expand(image, border["pixels"])
    if crop == "pad":
        image = ImageOps.pad(image, (width, height), resample)
    elif isinstance(crop, list | tuple):
        image = image.resize((round(width / crop[1]), round(height / crop[0])), resample)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        image = image.crop((left, top, left + width, top + height))
    elif crop != "none":
        scale = min(image.width / width, image.height / height) * (1 if crop == "center" else crop)
        wide, high = max(1, round(width * scale)), max(1, round(height * scale))
        left, top = (image.width - wide) // 2, (image.height - high) // 2
        image = image.crop((left, top, left + wide, top + high))
    return np.asarray(image.resize((width, height), resample)).reshape(height, width, channels).transpose(2, 0, 1)


def fit_pixels(pixels: np.ndarray, preprocessing: Mapping[str, Any]) -> np.ndarray:
    """`fit` for a batch: uint8 (n, height, width) or (n, channels, height, width)."""
    pixels = pixels[:, None] if pixels.ndim == 3 else pixels
    if (border := preprocessing.get("border")) and pixels.shape[2:] == (border["side"], border["side"]):
        pixels = np.pad(pixels, [(0, 0), (0, 0), *[(border["pixels"], border["pixels"])] * 2])
    if pixels.shape[1:] == shape_of(preprocessing) and isinstance(preprocessing["crop"], str):
        return pixels
    planes = (image[0] if len(image) == 1 else image.transpose(1, 2, 0) for image in pixels)
    return np.stack([fit(Image.fromarray(plane), preprocessing) for plane in planes])


def shape_of(preprocessing: Mapping[str, Any]) -> tuple[int, int, int]:
    return preprocessing["channels"], preprocessing["height"], preprocessing["width"]


def name_of(item: Any, index: int) -> str:
    return str(item) if isinstance(item, str | os.PathLike | zipfile.Path | Embedded) else f"image {index}"


def _opened(file: Any) -> Image.Image:
    Image.init()
    return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])


def _decode(file: Any, preprocessing: Mapping[str, Any]) -> Image.Image:
    start = file.read(scans.START_BYTES)
    file.seek(0)
    # Before Pillow, since some DICOM files pass for TIFFs too.
    if scans.starts_as_dicom(start):
        return scans.read_dicom(file)
    try:
        image = _opened(file)
    except UnidentifiedImageError:
        raise unidentified(start) from None
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise Unreadable(f"has {image.width:,} × {image.height:,} pixels, and the limit is {MAX_PIXELS:,}")
        image.load()
        return _plain(image, preprocessing)


def _plain(image: Image.Image, preprocessing: Mapping[str, Any]) -> Image.Image:
    """Upright, with 8 bits a channel, and with white behind whatever is transparent."""
    upright = (ImageOps.exif_transpose(image) or image) if _is_turned(image) else image
    if scans.is_deep(image):
        return Image.fromarray(scans.to_8_bits(upright, getattr(image, "tag_v2", {}), preprocessing))
    if upright.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return upright


def _is_turned(image: Image.Image) -> bool:
    try:
        return bool(image.getexif().get(_ORIENTATION, 1) != 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers ignore EXIF that they cannot parse.
        return False
