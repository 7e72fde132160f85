"""Noticing 12-bit scans in 16-bit files, which decode to near black."""

import os
from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image

from shortcut_bench.core.notes import Note
from shortcut_bench.datasets.decoding import Images
from shortcut_bench.datasets.reading.bit_depth import is_deep
from shortcut_bench.datasets.reading.images import Embedded, header_of
from shortcut_bench.datasets.source import Source
from shortcut_bench.datasets.sources.own_data.keys import OwnData
from shortcut_bench.store.cache.arrays import read_chunks

_WITH_HEADERS = str | os.PathLike | Image.Image | Embedded
_DARK = 64
"""What the brightest value of 14 bits becomes. That of 12 bits becomes 16."""


def dark_image_warnings(source: Source, images: Images, pixels: Path) -> list[Note]:
    """`pixels` is the decoded source, so only the files that came out dark are opened again."""
    if "white_level" in source.preprocessing() or not isinstance(next(iter(images)), _WITH_HEADERS):
        return []
    brightest = np.concatenate([chunk.max(axis=(1, 2, 3)) for chunk in read_chunks(pixels, np.arange(len(images)))])
    headers = map(header_of, compress(images, brightest <= _DARK) if brightest.min() <= _DARK else ())
    if not (count := sum(header is not None and is_deep(header) for header in headers)):
        return []
    cure = (
        'Set data.white_level: 4095 for 12 bits, "brightest" to stretch each, or 65535 to keep them as they are.'
        if isinstance(source, OwnData)
        else "Have the source stretch them."
    )
    return [Note("dark_images", {"count": count, "cure": cure})]
