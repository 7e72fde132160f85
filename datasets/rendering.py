"""Writing each split's arrays, with the shortcut drawn on, and describing the result."""

from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

from shortcut_bench.cache.arrays import Writer, read_rows
from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, TEST_PREFIX, TRAIN, DataInfo
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import digest
from shortcut_bench.datasets.reading.images import shape_of
from shortcut_bench.datasets.shortcut import Scene, Shortcut, ShortcutKind
from shortcut_bench.datasets.splits.image_list import Pool
from shortcut_bench.datasets.splits.split_plan import Layout

TINY_GROUP = 20
"""With fewer test images than this, a group's accuracy is uncertain by over 20 points either way."""
_CHUNK_BYTES = 1 << 23


def drawn(kind: ShortcutKind, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
    if not isinstance(kind, Shortcut):
        return images
    result = np.asarray(kind.draw(images, values, scene))
    if result.dtype != np.uint8 or result.ndim != 4 or len(result) != len(images):
        raise InputError(
            f"{type(kind).__name__}.draw() returned {result.dtype} of shape {result.shape} for {len(images)} images.\n"
            "Return uint8 of shape (n, channels, height, width)."
        )
    return result


def render(
    writer: Writer, pool: Pool, layout: Layout, kind: ShortcutKind, pixels: Path, data_root: Path
) -> tuple[int, int, int]:
    """Write every split, and return the shape of an image."""
    step = max(1, _CHUNK_BYTES // prod(shape_of(pool.source.preprocessing())))
    shapes: list[tuple[int, int, int]] = []

    def chunks(name: str, rows: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
        scene = Scene(pool.class_names, pool.random("draw", name), int(pool.splits[rows[0]]), data_root)
        for start in range(0, len(rows), step):
            chunk = drawn(kind, read_rows(pixels, rows[start : start + step]), values[start : start + step], scene)
            shapes.append(chunk.shape[1:])
            if shapes[-1] != shapes[0]:
                raise InputError(
                    f"{type(kind).__name__}.draw() returned images of shape {shapes[0]}, then {shapes[-1]}.\n"
                    "Return one shape whatever the values."
                )
            yield chunk

    for name, selection in layout.splits.items():
        rows = selection.rows
        writer.stream(f"{name}.images", len(rows), chunks(name, rows, selection.values))
        writer.save(f"{name}.labels", pool.labels[rows])
        writer.save(f"{name}.shortcuts", selection.values.astype(np.int64))
        writer.save(f"{name}.image_ids", pool.image_ids[rows])
        writer.save(f"{name}.patient_ids", pool.patient_ids[rows])
        writer.save(f"{name}.weights", np.ones(len(rows)) if selection.weights is None else selection.weights)
    return shapes[0]


def summarise(writer: Writer, pool: Pool, layout: Layout, shape: tuple[int, int, int], listed: int | None) -> DataInfo:
    grid = len(pool.class_names), len(layout.value_names)
    counts = {
        name: np.bincount(pool.labels[chosen.rows] * grid[1] + chosen.values, minlength=prod(grid)).reshape(grid)
        for name, chosen in layout.splits.items()
    }
    used = int(pool.image_ids.max()) + 1
    arrays = {name: [file["header"], file["content"]] for name, file in writer.files.items()}
    return DataInfo(
        fingerprint=digest([arrays, grid, used]),
        class_names=pool.class_names,
        shortcut_names=layout.value_names,
        image_shape=shape,
        distributions=[name.removeprefix(TEST_PREFIX) for name in counts if name.startswith(TEST_PREFIX)],
        counts={name: table.tolist() for name, table in counts.items()},
        images_used=used,
        images_listed=max(used, int(listed or 0)),
        preprocessing=pool.source.preprocessing() | dict(zip(("channels", "height", "width"), shape, strict=True)),
        unavailable=layout.unavailable,
        private=pool.source.private,
        notes=pool.notes + layout.notes,
        warnings=pool.warnings + _group_warnings(counts, pool.class_names, layout.value_names),
    )


def _group_warnings(counts: dict[str, np.ndarray], classes: list[str], values: list[str]) -> list[str]:
    def listing(table: np.ndarray, chosen: np.ndarray) -> str:
        cells = sorted(np.argwhere(chosen).tolist(), key=lambda cell: table[cell[0], cell[1]])
        named = [f"{classes[label]} / {values[value]} ({table[label, value]})" for label, value in cells[:8]]
        return ", ".join(named) + (f" and {len(cells) - 8:,} more" if len(cells) > 8 else "")

    train, halves = counts[TRAIN], np.minimum(counts[GROUP_FIT], counts[GROUP_SELECT])
    test = np.max([table for name, table in counts.items() if name.startswith(TEST_PREFIX)], axis=0)
    found = (
        ("Tiny groups in training", train, (train > 0) & (train < TINY_GROUP)),
        ("Tiny groups in a half of validation, so choices by worst group are noisy", halves, (test > 0) & (halves < 5)),
        ("Tiny groups in testing, so their accuracy is very uncertain", test, (train + test > 0) & (test < TINY_GROUP)),
    )
    return [f"{what}: {listing(table, chosen)}." for what, table, chosen in found if chosen.any()]
