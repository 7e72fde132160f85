"""Each split's arrays in the cache: its images with the shortcut drawn on, or else their rows in the decoded source."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from shortcut_bench.core.data import Examples
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.datasets.shortcut import Scene, Shortcut, ShortcutKind
from shortcut_bench.datasets.splits.image_list import ImageList
from shortcut_bench.datasets.splits.split_plan import Selection, SplitPlan
from shortcut_bench.store.cache.arrays import Digests, Writer, digests_of, read_chunks


@dataclass(frozen=True)
class Written:
    image_shape: tuple[int, ...]
    digests: dict[str, Digests]
    """Of every array of every split as a run reads it, however it is stored."""
    indexed_file: str | None
    """The file that the splits' rows point into, from the cache's `data` folder. None if the splits hold pixels."""


def write_splits(
    writer: Writer, image_list: ImageList, plan: SplitPlan, kind: ShortcutKind, pixels: Path, data_root: Path
) -> Written:
    shapes: list[tuple[int, int, int]] = []

    def with_shortcut(shortcut: Shortcut, name: str, selection: Selection) -> Iterator[np.ndarray]:
        scene = Scene(
            image_list.class_names,
            image_list.random("draw", name),
            int(image_list.splits[selection.rows[0]]),
            data_root,
        )
        start = 0
        for plain in read_chunks(pixels, selection.rows):
            chunk = drawn(shortcut, plain, selection.values[start : start + len(plain)], scene)
            start += len(chunk)
            shapes.append(chunk.shape[1:])
            if shapes[-1] != shapes[0]:
                raise InputError(
                    f"{type(shortcut).__name__}.draw() returned images of shape {shapes[0]}, then {shapes[-1]}.\n"
                    "Return one shape whatever the values."
                )
            yield chunk

    digests = {}
    for name, selection in plan.splits.items():
        rows = selection.rows
        if isinstance(kind, Shortcut):
            digests[f"{name}.images"] = writer.stream(f"{name}.images", len(rows), with_shortcut(kind, name, selection))
        else:
            digests[f"{name}.images"] = digests_of(len(rows), read_chunks(pixels, rows))
            writer.save(f"{name}.rows", rows)
        for column, array in (
            ("labels", image_list.labels[rows]),
            ("shortcuts", selection.values.astype(np.int64)),
            ("image_ids", image_list.image_ids[rows]),
            ("patient_ids", image_list.patient_ids[rows]),
            ("weights", np.ones(len(rows)) if selection.weights is None else selection.weights),
        ):
            digests[f"{name}.{column}"] = writer.save(f"{name}.{column}", array)
    if isinstance(kind, Shortcut):
        return Written(shapes[0], digests, None)
    writer.depend_on(pixels.parent)
    return Written(np.load(pixels, mmap_mode="r").shape[1:], digests, f"{pixels.parent.name}/{pixels.name}")


def open_splits(folder: Path, names: Iterable[str], indexed_file: str | None) -> dict[str, Examples]:
    def images(name: str) -> np.ndarray | IndexedImages:
        if indexed_file:
            return IndexedImages(folder.absolute().parent / indexed_file, np.load(folder / f"{name}.rows.npy"))
        # Read-only: the system would refuse a copy-on-write map that is larger than memory.
        return np.load(folder / f"{name}.images.npy", mmap_mode="r")

    columns = [field.name for field in fields(Examples) if field.name != "images"]
    return {
        name: Examples(images(name), **{column: np.load(folder / f"{name}.{column}.npy") for column in columns})
        for name in names
    }


def drawn(shortcut: Shortcut, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
    result = np.asarray(shortcut.draw(images, values, scene))
    if result.dtype != np.uint8 or result.ndim != 4 or len(result) != len(images):
        raise InputError(
            f"{type(shortcut).__name__}.draw() returned {result.dtype} of shape {result.shape} "
            f"for {len(images)} images.\nReturn uint8 of shape (n, channels, height, width)."
        )
    return result
