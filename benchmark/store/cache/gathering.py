"""Bringing a split's images together in one array that holds no others, which is what a method is handed."""

import numpy as np

from shortcut_bench.core.console import say
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.indexed_images import IndexedImages, read_rows
from shortcut_bench.core.machine import usable_cores, usable_memory
from shortcut_bench.store.cache.arrays import Writer, cached, read_chunks

_MOST_BYTES_OF_FEATURES = 1 << 29
"""They are nearly all the memory that their runs need, so beyond this the workers share one copy."""


def fits_in_memory(n_bytes: int, are_features: bool = False) -> bool:
    """Every core may have a worker with its own copy, and a worker needs as much again for its networks."""
    return n_bytes <= min(usable_memory() / usable_cores() / 2, _MOST_BYTES_OF_FEATURES if are_features else n_bytes)


def gathered(images: IndexedImages) -> np.ndarray:
    """In memory if they fit. Otherwise a memory map of a copy in the cache, which all workers share."""
    if fits_in_memory(images.nbytes, len(images.shape) == 2):
        return read_rows(images.file, images.rows)
    decoded = images.file.parent
    folder = decoded.with_name(f"prepared-{digest([decoded.name, array_digest(images.rows)])}")

    def build(writer: Writer) -> None:
        say(f"Writing {len(images):,} examples to the cache, as they are too many for each worker to keep in memory.")
        writer.depend_on(decoded)
        writer.stream("images", len(images), read_chunks(images.file, images.rows))

    cached(folder, build)
    return np.load(folder / "images.npy", mmap_mode="r")
