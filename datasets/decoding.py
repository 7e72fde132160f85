"""Decoding a source's images, once and in parallel, into one uint8 array in the cache."""

import hashlib
import os
import zipfile
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.datasets.reading.images import fit_pixels, read_some, shape_of
from shortcut_bench.datasets.reading.unreadable import unreadable_images
from shortcut_bench.datasets.source import Stored, content_ids
from shortcut_bench.store.cache.arrays import Writer, cached

VERSION = 2
_CHUNK_BYTES = 1 << 22
_MOST_THREADS = 8


def decoded(images: Any, preprocessing: Mapping[str, Any], cache: Path) -> Path:
    """A folder with `pixels.npy`, and `contents.npy`, which is equal for identical images. Labels play no part."""
    if _are_pixels(images):
        if images.ndim == 4 and images.shape[1] not in (1, 3):
            images = np.moveaxis(images, 3, 1)
        if images.dtype != np.uint8 or not (images.ndim == 3 or (images.ndim == 4 and images.shape[1] in (1, 3))):
            raise InputError(
                f"the source's images are {images.dtype} of shape {images.shape}.\n"
                "Give uint8 of shape (n, height, width), or with 1 or 3 channels before or after those two."
            )
    folder = cache / f"decoded-{digest([VERSION, images_stamp(images), dict(preprocessing)])}"

    def build(writer: Writer) -> None:
        contents = []

        def chunks() -> Iterator[np.ndarray]:
            for chunk in decoded_chunks(images, preprocessing, problem_list=cache / "unreadable-images.txt"):
                contents.append(content_ids(chunk))
                yield chunk

        writer.stream("pixels", len(images), chunks())
        writer.save("contents", np.concatenate(contents))

    cached(folder, build)
    return folder


def decoded_chunks(
    images: Any, preprocessing: Mapping[str, Any], what: str = "Decoding images", problem_list: Path | None = None
) -> Iterator[np.ndarray]:
    """Threads, since Pillow lets go of the interpreter while it works, and a user's script needs no main guard."""
    if _are_pixels(images):
        yield from (fit_pixels(images[start : start + 1024], preprocessing) for start in range(0, len(images), 1024))
        return
    threads, problems = min(usable_cores(), _MOST_THREADS), list[str]()
    step = max(1, min(64, _CHUNK_BYTES // prod(shape_of(preprocessing))))
    pending: deque[Future[tuple[np.ndarray, list[str]]]] = deque()
    starts, in_turn = range(0, len(images), step), iter(images)
    with counting(what) as progress, ThreadPoolExecutor(threads) as executor:
        for start in starts:
            progress(start, len(images))
            items = list(islice(in_turn, step))
            pending.append(executor.submit(copy_context().run, read_some, items, preprocessing, start))
            while pending and (len(pending) > 2 * threads or start == starts[-1]):
                chunk, failed = pending.popleft().result()
                problems += failed
                if not problems:
                    yield chunk
    if problems:
        raise unreadable_images(problems, problem_list)


def images_stamp(images: Any) -> str:
    """A cheap sign that the examples have changed. It keys the cache, while the fingerprint comes from the pixels."""
    if isinstance(images, Stored):
        files = images_stamp(list(map(str, images.rows)))
        return digest([files, list(map(array_digest, images.rows.values())), images.settings()])
    if _are_pixels(images):
        return array_digest(images)
    state = hashlib.sha256()
    for item in images:
        if isinstance(item, zipfile.Path):
            member = item.root.getinfo(item.at)
            state.update(f"{member.filename} {member.file_size} {member.CRC}\n".encode())
        elif isinstance(item, Image.Image):
            state.update(f"{item.mode} {item.size} {item.getpalette()}".encode() + item.tobytes())
        elif isinstance(item, str | os.PathLike):
            try:
                status = os.stat(item)  # noqa: PTH116 (a Path for each of 200,000 names doubles the time)
                state.update(os.fsencode(item) + f" {status.st_size} {status.st_mtime_ns}\n".encode())
            except (OSError, ValueError):
                state.update(b"missing\n")
    return state.hexdigest()[:16]


def _are_pixels(images: Any) -> bool:
    return isinstance(images, np.ndarray) and images.dtype.kind not in "OU"
