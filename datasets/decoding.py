"""Decoding a source's images, once and in parallel, into one uint8 array in the cache."""

import hashlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.datasets.reading.images import fit_pixels, name_of, read_image, shape_of
from shortcut_bench.datasets.reading.stored import ImagesInTable
from shortcut_bench.datasets.reading.unreadable import Unreadable, unreadable_images
from shortcut_bench.datasets.stamps import images_stamp
from shortcut_bench.store.cache.arrays import Writer, cached

VERSION = 1
_CHUNK_BYTES = 1 << 22
_MOST_THREADS = 8

Images = Sequence[Any] | np.ndarray | ImagesInTable


def decoded(images: Images, preprocessing: Mapping[str, Any], cache: Path) -> Path:
    """A folder with `pixels.npy`, and `contents.npy`, which is equal for identical images. Labels play no part."""
    if isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        planes = images.ndim == 3 or (images.ndim == 4 and images.shape[1] in (1, 3))
        if images.dtype != np.uint8 or not planes:
            raise InputError(
                f"the source's images are {images.dtype} of shape {images.shape}.\n"
                "Give uint8 of shape (n, height, width), or (n, channels, height, width) with 1 or 3 channels."
            )
    folder = cache / f"decoded-{digest([VERSION, images_stamp(images), dict(preprocessing)])}"

    def build(writer: Writer) -> None:
        contents: list[int] = []
        problems: list[str] = []

        def chunks() -> Iterator[np.ndarray]:
            for chunk, failed in _in_parallel(images, preprocessing):
                problems.extend(failed)
                contents.extend(int.from_bytes(hashlib.sha256(image.data).digest()[:7]) for image in chunk)
                if not problems:
                    yield chunk
            if problems:
                raise unreadable_images(problems, cache / "unreadable-images.txt")

        writer.stream("pixels", len(images), chunks())
        writer.save("contents", np.array(contents, np.int64))

    cached(folder, build)
    return folder


def _in_parallel(images: Images, preprocessing: Mapping[str, Any]) -> Iterator[tuple[np.ndarray, list[str]]]:
    """Threads, since Pillow lets go of the interpreter while it works, and a user's script needs no main guard."""
    threads = min(usable_cores(), _MOST_THREADS)
    step = max(1, min(64, _CHUNK_BYTES // prod(shape_of(preprocessing))))
    pending: deque[Future[tuple[np.ndarray, list[str]]]] = deque()
    starts, in_turn = range(0, len(images), step), iter(images)
    with counting("Decoding images") as progress, ThreadPoolExecutor(threads) as executor:
        for start in starts:
            if not isinstance(images, np.ndarray):  # Those take no time.
                progress(start, len(images))
            items = images[start : start + step] if isinstance(images, np.ndarray) else list(islice(in_turn, step))
            pending.append(executor.submit(_chunk, items, start, preprocessing))
            while pending and (len(pending) > 2 * threads or start == starts[-1]):
                yield pending.popleft().result()


def _chunk(items: Images, start: int, preprocessing: Mapping[str, Any]) -> tuple[np.ndarray, list[str]]:
    if isinstance(items, np.ndarray) and items.dtype == np.uint8:
        return np.ascontiguousarray(fit_pixels(items, preprocessing)), []
    chunk = np.zeros((len(items), *shape_of(preprocessing)), np.uint8)
    problems = []
    for index, item in enumerate(items):
        try:
            chunk[index] = read_image(item, preprocessing)
        except Unreadable as cause:
            problems.append(f"{name_of(item, start + index)}: {cause}")
    return chunk, problems
